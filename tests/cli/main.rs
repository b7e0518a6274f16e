//! Tests of the binary that need no cluster.

#[path = "../support/mod.rs"]
mod support;

mod batch;
mod build;
mod check;
mod examples;
mod faults;
mod guards;
mod hardening;
mod images;
mod journey;
mod library;
mod manual;
mod mirror;
mod protocol;
mod released;
mod resolve;
mod sigstore;
mod terminal;
mod transport;
mod trust;
mod vendors;
mod workflow;
mod world;
