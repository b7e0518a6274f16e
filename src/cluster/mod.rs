//! Turns a lock into objects, and brings a cluster to them.
//!
//! A project and its lock become desired objects, those and the live ones become a [`ChangePlan`], and a plan is
//! applied. Install, dry run, status, rollback, uninstall and export all take that one path, and
//! nothing is written until every check on it has passed. Its entry points are in [`ops`](crate::ops).
//!
//! | Module | Job |
//! |---|---|
//! | `kube` | Requests to the API server, the kubeconfig and the Lease |
//! | `state` | Reads Crossplane, its packages and the history of releases |
//! | `plan` | Compares a spec with that state. Pure |
//! | `preflight` | The checks on a plan. Each reads what it needs, and then judges it in a pure function |
//! | `apply` | Carries out a plan, and waits for Crossplane |
//! | `install`, `status` | The operations of the installer, which put those steps together |
//! | [`export`], `import` | Exchange a project with other tools |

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
#[cfg(test)]
mod tests;

pub(crate) use self::install::Installer;
pub use self::install::apis_only::Established;
pub(crate) use self::install::guard::{Guard, GuardError, Proposal};
pub use self::install::one_package::Single;
pub use self::install::{Options, Outcome};
pub use self::kube::api::Cluster;
pub use self::kube::kubeconfig::{Access, KubeconfigError};
pub use self::kube::object::Key;
pub use self::state::installed::{Health, PackageState};
pub use self::state::release::{RecordError, State};
pub use self::status::problems::Problem;
pub use error::Error;
pub(crate) use plan::desired::CustomRuntime;
#[cfg(feature = "cli")]
pub(crate) use plan::short_reference;
pub use plan::{Action, ApiChanges, ChangePlan, Step};
pub use refusal::Refusal;
pub(crate) use spec::{Spec, owned_by};
pub use status::{ReleaseSummary, Status};

type Result<T, E = Error> = std::result::Result<T, E>;
