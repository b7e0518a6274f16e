//! Turns a lock into objects, and brings a cluster to them.
//!
//! A [`Spec`] becomes desired objects, those and the live ones become a [`ChangePlan`], and a plan is
//! applied. Install, dry run, status, rollback, uninstall and export all take that one path, and
//! nothing is written until every check on it has passed.
//!
//! | Step | Files |
//! |---|---|
//! | Read the cluster | `api`, `crossplane`, `live`, `installed`, `history`, `observed` |
//! | Decide | `spec`, `desired`, `images`, `plan` |
//! | Check | `checks`, `reach`, `removal`, `types`, `rehearsal` |
//! | Change | `lease`, `apply`, `watch` |
//!
//! [`Installer`] runs those steps. [`export`] and [`import`] exchange a project with other tools.

mod apply;
mod error;
pub mod export;
pub(crate) mod import;
mod install;
mod kube;
mod plan;
mod preflight;
mod refusal;
mod spec;
mod state;
mod status;

pub(crate) use self::install::Installer;
pub use self::install::apis_only::Established;
pub(crate) use self::install::guard::{Guard, GuardError, Proposal};
pub use self::install::one_package::Single;
pub use self::install::{Options, Outcome};
pub use self::kube::api::{Access, Cluster};
pub use self::kube::object::Key;
pub use self::state::history::State;
pub use self::state::installed::{Health, PackageState};
pub use self::status::problems::Problem;
pub use error::Error;
pub(crate) use plan::short_reference;
pub use plan::{Action, ApiChanges, ChangePlan, Step};
pub use refusal::Refusal;
pub(crate) use spec::{Spec, owned_by};
pub use status::{ReleaseSummary, Status};

type Result<T, E = Error> = std::result::Result<T, E>;
