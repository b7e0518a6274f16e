//! Plain Kubernetes: requests, objects and the Lease. Nothing here plans a change.

pub(super) mod api;
pub(super) mod collection;
pub(super) mod kubeconfig;
pub(super) mod lease;
pub(super) mod object;
mod redact;
