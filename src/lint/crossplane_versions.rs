//! The Crossplane versions that a subject may be installed on.

use super::Subject;
use crate::project::Locked;
use crate::schema::{Era, Inventory};
use crate::version::{Constraint, Target};

/// A major and a minor version.
pub(super) type Series = (u64, u64);

/// The last series of 1.x. Older ones count only where a constraint admits nothing newer.
const OLDEST_IN_USE: Series = (1, 20);
/// How far to look for releases that a constraint admits.
const MINORS: u64 = 20;
const PATCHES: u64 = 20;

pub(super) struct Admitted {
    /// What the target, or else the package's own constraint, admits. Oldest first.
    pub declared: Vec<(Series, Target)>,
    /// Those of them that every dependency admits too, or all of them if there are none.
    pub usable: Vec<(Series, Target)>,
}

impl Subject {
    /// The package's own `spec.crossplane.version`.
    pub(super) fn constraint(&self) -> Option<&Constraint> {
        self.meta.as_ref()?.requires.as_ref().ok()?.crossplane.as_ref()
    }

    /// A dependency's `spec.crossplane.version`, unless the project disregards it.
    pub(super) fn constraint_of<'a>(&self, locked: &'a Locked) -> Option<&'a Constraint> {
        let ignores = self.project.root(&locked.package).and_then(|root| root.options.ignore_crossplane_constraints);
        locked.crossplane.as_ref().filter(|_| ignores != Some(true))
    }
}

/// A cluster that cannot parse the constraint stays in, so that this gets reported.
fn admits(constraint: Option<&Constraint>, target: &Target) -> bool {
    constraint
        .is_none_or(|constraint| !constraint.is_valid_in(target.dialect()) || target.objection(constraint).is_none())
}

/// One release of each series that a constraint admits, oldest first.
pub(crate) fn releases(constraint: Option<&Constraint>) -> Vec<(Series, Target)> {
    let member = |(major, minor): Series| {
        let mut patches = (0..=PATCHES).rev().filter_map(|patch| format!("v{major}.{minor}.{patch}").parse().ok());
        Some(((major, minor), patches.find(|target| admits(constraint, target))?))
    };
    let in_use = std::iter::once(OLDEST_IN_USE).chain((0..=MINORS).map(|minor| (2, minor)));
    let admitted: Vec<_> = in_use.filter_map(member).collect();
    if admitted.is_empty() {
        (0..OLDEST_IN_USE.1).map(|minor| (1, minor)).filter_map(member).collect()
    } else {
        admitted
    }
}

impl Admitted {
    pub fn new(subject: &Subject, dependencies: &[(Locked, Inventory)]) -> Self {
        let declared = match &subject.project.target {
            Some(target) => vec![(target.series(), target.clone())],
            None => releases(subject.constraint()),
        };
        let mut usable = declared.clone();
        usable
            .retain(|(_, target)| dependencies.iter().all(|(locked, _)| admits(subject.constraint_of(locked), target)));
        Self { usable: if usable.is_empty() { declared.clone() } else { usable }, declared }
    }

    /// 1.x gives composites a superset of the fields, so it wins if it is admitted at all.
    pub fn era(&self) -> Era {
        Era::of(self.usable.first().map(|(_, target)| target))
    }
}
