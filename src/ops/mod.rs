//! One function for each command of `xpkg`. Start here.
//!
//! Each takes a [`Session`], and does all that the command does but print. No check can be left
//! out: a session reads through the project's mirrors, and whatever acts on a lock first makes a
//! [`CheckedLock`] of it. Warnings and progress go to the client's [`Reporter`](crate::Reporter).
//!
//! # Errors
//!
//! Every function fails with an [`Error`], whose [`Diagnostic::failure`](crate::Diagnostic::failure)
//! says whether the answer was no, the input was wrong, or a registry or cluster failed. An answer
//! that has findings, such as that of [`lint()`], [`diff()`], [`check_mirror`] or [`status`], is `Ok`,
//! and has a method that says whether it passes.

mod batch;
mod build;
mod checked_lock;
mod cluster;
mod crds;
mod diff;
mod error;
mod export;
mod graph;
mod guard;
mod import;
mod inspect;
mod lint;
mod lock;
mod mirror;
mod publish;
mod session;
mod setup;
mod transfer;
mod trust;
mod verify;

pub use self::batch::{BatchOptions, ServicePackage, batch};
pub use self::build::{BuildOptions, BuiltFiles, build, list_contents};
pub use self::checked_lock::CheckedLock;
pub use self::cluster::{install, install_apis, install_package, rollback, status, uninstall};
pub use self::crds::{CrdOptions, get_crds};
pub use self::diff::diff;
pub use self::error::Error;
pub use self::export::{ExportOptions, Exported, export};
pub use self::graph::{ProjectGraph, Sbom, graph, outdated, sbom, versions};
pub use self::import::{ImportOptions, ImportSource, import};
pub use self::inspect::{Inspection, inspect};
pub use self::lint::{LintOptions, lint};
pub use self::lock::{LockOptions, LockOutcome, Upgrade, add, check_lock, lock, remove};
pub use self::mirror::{MirrorCheck, MirrorOptions, Mirrored, check_mirror, mirror};
pub use self::publish::{Identity, Password, PushOptions, Pushed, Signed, Signing, push, sign};
pub use self::session::Session;
pub use self::setup::{init, keygen, login, logout, prune_cache};
pub use self::transfer::{CopyOptions, PackageSource, copy, extract, pull};
pub use self::verify::{VerifyOptions, verify};

/// The result of an operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;
