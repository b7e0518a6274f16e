//! The rules, one file for each kind of thing that is checked.

pub(super) mod composition;
pub(super) mod definition;
pub(super) mod features;
pub(super) mod graph;
pub(super) mod image_config;
pub(super) mod patches;
pub(super) mod trust;
pub(super) mod types;
