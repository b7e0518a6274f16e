//! The checks that a plan must pass before anything is written.

mod crds;
mod dry_run;
mod graph;
mod images;
pub(super) mod removal;
