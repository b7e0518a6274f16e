//! The order in which packages are decided. One that is decided earlier gets its preferred version.
//!
//! Packages are decided in the order of discovery, so one may come before another that depends
//! on it and cannot accept the choice. PubGrub would then read every older version of the dependant
//! in search of one that can, and a success would be an ancient release that merely lacks the bound.
//! Instead the dependant is deferred, and the solver restarts with the dependency demoted to come after it.
//!
//! A package that is upgraded by name may push a locked dependant forward, but never back.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

/// How much a package's choice matters.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Urgency {
    /// It waits for the next round, which starts once nothing else is left.
    Deferred,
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
pub(super) struct DecisionOrder {
    /// Each demoted dependency, with the dependant that it must follow. A pair is recorded only once, or
    /// the packages of a cycle would demote each other and restart the solver for ever.
    demoted: BTreeSet<(usize, usize)>,
    deferred: HashSet<usize>,
    /// The upgrades of this round that some version of a locked package could not accept.
    blocked_upgrades: BTreeSet<usize>,
    /// The demoted packages and everything beneath them, with dependants first.
    demoted_ranks: HashMap<usize, usize>,
}

impl DecisionOrder {
    pub fn priority(&self, package: usize, urgency: Urgency) -> Priority {
        let urgency = if self.is_deferred(package) { Urgency::Deferred } else { urgency };
        (urgency, Reverse((self.demoted_ranks.get(&package).copied(), package)))
    }

    pub fn is_deferred(&self, package: usize) -> bool {
        self.deferred.contains(&package)
    }

    /// Notes that `dependant` cannot accept what was freely chosen for `dependency`.
    pub fn decide_after(&mut self, dependency: usize, dependant: usize) {
        if self.demoted.insert((dependency, dependant)) {
            self.deferred.insert(dependant);
        }
    }

    /// Notes that a dependant cannot accept the upgrade of `dependency`, though a newer version of it might.
    pub fn block_upgrade(&mut self, dependency: usize) {
        self.blocked_upgrades.insert(dependency);
    }

    /// Demotes the blocked upgrades to come after `dependant`, however far above them it is.
    pub fn demote_blocked_upgrades(&mut self, dependant: usize) {
        for dependency in std::mem::take(&mut self.blocked_upgrades) {
            self.decide_after(dependency, dependant);
        }
    }

    /// Starts a round. `movable_children` lists the dependencies of a package that are not roots.
    pub fn reorder(&mut self, movable_children: impl Fn(usize) -> Vec<usize>) {
        self.deferred.clear();
        self.blocked_upgrades.clear();
        let (mut entered, mut dependencies_first) = (HashSet::new(), Vec::new());
        let mut pending: Vec<_> = self.demoted.iter().map(|(dependency, _)| (*dependency, false)).collect();
        while let Some((package, is_finished)) = pending.pop() {
            if is_finished {
                dependencies_first.push(package);
            } else if entered.insert(package) {
                pending.push((package, true));
                pending.extend(movable_children(package).into_iter().map(|child| (child, false)));
            }
        }
        self.demoted_ranks = dependencies_first.into_iter().rev().zip(0..).collect();
    }
}
