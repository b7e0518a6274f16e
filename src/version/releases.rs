//! The releases of Crossplane that a package's constraint admits.

use super::{Constraint, Target};

/// A major and a minor version.
pub(crate) type Series = (u64, u64);

/// The last series of 1.x. Older ones count only where a constraint admits nothing newer.
const OLDEST_IN_USE: Series = (1, 20);
/// The highest minor and patch numbers that are tried against a constraint.
const MAX_MINOR: u64 = 20;
const MAX_PATCH: u64 = 20;

impl Target {
    /// Whether a package with this `spec.crossplane.version` may be meant for this Crossplane.
    ///
    /// It may if this Crossplane cannot parse the constraint, so that lint goes on to report that.
    pub(crate) fn is_admitted_by(&self, constraint: Option<&Constraint>) -> bool {
        constraint
            .is_none_or(|constraint| !constraint.is_valid_in(self.dialect()) || self.objection(constraint).is_none())
    }
}

/// One release of each series that a constraint admits, oldest first.
pub(crate) fn releases(constraint: Option<&Constraint>) -> Vec<(Series, Target)> {
    let newest_admitted = |(major, minor): Series| {
        let mut patches = (0..=MAX_PATCH).rev().filter_map(|patch| format!("v{major}.{minor}.{patch}").parse().ok());
        Some(((major, minor), patches.find(|target: &Target| target.is_admitted_by(constraint))?))
    };
    let in_use = std::iter::once(OLDEST_IN_USE).chain((0..=MAX_MINOR).map(|minor| (2, minor)));
    let admitted: Vec<_> = in_use.filter_map(newest_admitted).collect();
    if admitted.is_empty() {
        (0..OLDEST_IN_USE.1).map(|minor| (1, minor)).filter_map(newest_admitted).collect()
    } else {
        admitted
    }
}
