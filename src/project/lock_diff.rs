//! What moved between two locks.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::{Lock, Locked};
use crate::diagnostic::joined;
use crate::oci::Repository;

/// A package that was added, removed or moved.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Change<'a> {
    /// The package's upstream name.
    pub package: &'a Repository,
    /// Its old entry.
    pub from: Option<&'a Locked>,
    /// Its new entry.
    pub to: Option<&'a Locked>,
}

/// The packages that differ, by name.
pub fn changes<'a>(old: Option<&'a Lock>, new: &'a Lock) -> Vec<Change<'a>> {
    let names: BTreeSet<_> =
        old.into_iter().chain([new]).flat_map(Lock::packages).map(|locked| &locked.package).collect();
    let change = |package| Change { package, from: old.and_then(|old| old.get(package)), to: new.get(package) };
    names
        .into_iter()
        .map(change)
        .filter(|change| change.from.map(Locked::reference) != change.to.map(Locked::reference))
        .collect()
}

impl Change<'_> {
    /// `Added`, `Removed`, `Upgraded`, `Downgraded` or `Changed`.
    pub fn verb(&self) -> &'static str {
        match (self.from.map(Locked::semver), self.to.map(Locked::semver)) {
            (None, _) => "Added",
            (_, None) => "Removed",
            (Some(Some(from)), Some(Some(to))) if from < to => "Upgraded",
            (Some(Some(from)), Some(Some(to))) if from > to => "Downgraded",
            _ => "Changed",
        }
    }
}

impl fmt::Display for Change<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.from, self.to) {
            (Some(from), Some(to)) if from.version == to.version => write!(
                f,
                "{} {}: the tag has moved, {} -> {}",
                self.package,
                to.version,
                from.digest.short(),
                to.digest.short()
            ),
            _ => write!(
                f,
                "{} {}",
                self.package,
                joined([self.from, self.to].into_iter().flatten().map(Locked::short_version), " -> ")
            ),
        }
    }
}
