//! OCI references, stores, and the one routine that copies between them.
//!
//! Bytes are identity: a manifest is stored and forwarded exactly as it was received, and every
//! blob is checked against its digest before it is used. Nothing here knows about Crossplane.

mod assembly;
mod attach;
pub(crate) mod attached;
mod blocking;
mod cache;
mod client;
mod content;
pub mod copy;
mod digest;
mod error;
mod fault;
mod layout;
mod location;
mod manifest;
mod mirrors;
mod reference;
mod registry;
mod retry;
mod store;
#[cfg(test)]
mod tests;
mod unpack;

pub(crate) use assembly::Assembly;
pub(crate) use attach::Attacher;
pub use cache::{Cache, Freed};
pub use client::{Client, Settings};
pub(crate) use content::{Content, decompressed};
pub use digest::Digest;
pub(crate) use digest::Hashing;
pub use error::Error;
pub use fault::{Answer, Fault, Restriction};
pub(crate) use layout::{file_header, padding};
pub use location::Location;
pub use manifest::{Descriptor, Manifest, ManifestError, Platform, media};
pub use mirrors::{Destination, MirrorRule, Mirrors, Prefix};
pub use reference::{Host, Identifier, NameError, Reference, Repository, Tag, after_login};
pub(crate) use registry::root_cause;
pub use registry::{Login, Transport};
pub use store::{Image, RepositoryReader, Sink};
pub(crate) use unpack::UnpackBudget;

/// The result of working with a store.
pub type Result<T, E = Error> = std::result::Result<T, E>;
