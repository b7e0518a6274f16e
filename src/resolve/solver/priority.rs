//! Which package is decided first, and so gets its way.
//!
//! Packages take turns in the order of discovery, so one may be decided before another that depends
//! on it and cannot accept the choice. PubGrub would then read every older version of the dependant
//! in search of one that can, and a success would be an ancient release that merely lacks the bound.
//! Instead the dependant sits out the round, and in the next its dependency comes after it.
//!
//! A package that is upgraded by name may push a locked dependant forward, but never back.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

/// How much a package's choice matters.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Urgency {
    /// It waits for the next round, which starts once nothing else is left.
    SittingOut,
    /// It follows its members, so it waits for them.
    FamilyRoot,
    Free,
    Locked,
    Upgrading,
    /// There is no choice to make.
    Forced,
}

/// The greatest goes first.
pub(crate) type Priority = (Urgency, Reverse<(Option<usize>, usize)>);

#[derive(Default)]
pub(super) struct Turns {
    /// Each package that has given way, and to whom. A pair counts once, which ends a cycle's quarrel.
    given_way: BTreeSet<(usize, usize)>,
    sitting_out: HashSet<usize>,
    /// The upgrades of this round that some version of a locked package could not accept.
    resisted: BTreeSet<usize>,
    /// Those that have given way and everything beneath them, with dependants first.
    late_places: HashMap<usize, usize>,
}

impl Turns {
    pub fn priority(&self, package: usize, urgency: Urgency) -> Priority {
        let urgency = if self.sits_out(package) { Urgency::SittingOut } else { urgency };
        (urgency, Reverse((self.late_places.get(&package).copied(), package)))
    }

    pub fn sits_out(&self, package: usize) -> bool {
        self.sitting_out.contains(&package)
    }

    /// Notes that `dependant` cannot accept what was freely chosen for `dependency`.
    pub fn give_way(&mut self, dependency: usize, dependant: usize) {
        if self.given_way.insert((dependency, dependant)) {
            self.sitting_out.insert(dependant);
        }
    }

    /// Notes that a dependant cannot accept the upgrade of `dependency`, though a newer version of it might.
    pub fn resist(&mut self, dependency: usize) {
        self.resisted.insert(dependency);
    }

    /// Makes the resisted upgrades give way to `dependant`, however far above them it is.
    pub fn stand_firm(&mut self, dependant: usize) {
        for dependency in std::mem::take(&mut self.resisted) {
            self.give_way(dependency, dependant);
        }
    }

    /// Starts a round. `movable_children` lists the dependencies of a package that are not roots.
    pub fn reorder(&mut self, movable_children: impl Fn(usize) -> Vec<usize>) {
        self.sitting_out.clear();
        self.resisted.clear();
        let (mut entered, mut dependencies_first) = (HashSet::new(), Vec::new());
        let mut pending: Vec<_> = self.given_way.iter().map(|(dependency, _)| (*dependency, false)).collect();
        while let Some((package, is_finished)) = pending.pop() {
            if is_finished {
                dependencies_first.push(package);
            } else if entered.insert(package) {
                pending.push((package, true));
                pending.extend(movable_children(package).into_iter().map(|child| (child, false)));
            }
        }
        self.late_places = dependencies_first.into_iter().rev().zip(0..).collect();
    }
}
