//! Tests of the binary that need no cluster.

#[path = "../support/mod.rs"]
mod support;

mod check;
mod journey;
