//! The Crossplane versions that an input may be installed on.

use super::Input;
use crate::project::Locked;
use crate::schema::{Era, Inventory};
use crate::version::{Series, Target, releases};

/// One release of each series of Crossplane that is admitted, oldest first.
pub(super) struct CrossplaneVersions {
    /// The target, or else what the package's own constraint admits.
    pub declared: Vec<(Series, Target)>,
    /// Those of them that every dependency admits too. If none is left, all of them.
    pub usable: Vec<(Series, Target)>,
}

impl CrossplaneVersions {
    pub fn new(input: &Input, dependencies: &[(Locked, Inventory)]) -> Self {
        let declared = match &input.target {
            Some(target) => vec![(target.series(), target.clone())],
            None => releases(input.own_constraint()),
        };
        let mut usable = declared.clone();
        usable.retain(|(_, target)| {
            dependencies.iter().all(|(locked, _)| target.is_admitted_by(input.constraint_of(locked)))
        });
        if usable.is_empty() {
            usable = declared.clone();
        }
        Self { declared, usable }
    }

    /// Crossplane 1.x gives composites every field that 2.x does, so it is chosen if it is admitted at all.
    pub fn era(&self) -> Era {
        Era::of(self.usable.first().map(|(_, target)| target))
    }
}
