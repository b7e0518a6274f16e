//! Tests of the cluster commands against a real API server.
//!
//! The package manager is Crossplane's own if `XPKG_TEST_CROSSPLANE` names its binary, and otherwise a stand-in.

#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../cli/sigstore.rs"]
mod sigstore;

mod adoption;
mod every_command;
mod export;
mod harness;
mod history;
mod journeys;
mod kubeconfig;
mod lifecycle;
mod manual;
mod packages;
mod peers;
mod policy;
mod released;
mod schemas;
mod secrets;
mod trouble;
