//! A lock seen as a graph.

use std::collections::{HashMap, HashSet};

use super::{Lock, Locked};
use crate::oci::Repository;
use crate::package::Requirement;

/// One edge, with both of its ends.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    /// The package that has the dependency; `None` is the root file.
    pub parent: Option<&'a Locked>,
    /// The versions that it accepts.
    pub version: &'a Requirement,
    /// The package that it depends on.
    pub child: &'a Locked,
}

/// The edges of a lock, in both directions.
pub struct Graph<'a> {
    /// The lock.
    pub lock: &'a Lock,
    down: HashMap<Option<&'a Repository>, Vec<Link<'a>>>,
    up: HashMap<&'a Repository, Vec<Link<'a>>>,
}

impl<'a> Graph<'a> {
    /// Edges to packages that the lock lacks are left out.
    pub fn new(lock: &'a Lock) -> Self {
        let mut graph = Self { lock, down: HashMap::new(), up: HashMap::new() };
        for (parent, package, version) in lock.demands() {
            if let Some(child) = lock.get(package) {
                let link = Link { parent, version, child };
                graph.down.entry(parent.map(|parent| &parent.package)).or_default().push(link);
                graph.up.entry(&child.package).or_default().push(link);
            }
        }
        graph
    }

    /// What a package, or with `None` the root file, depends on.
    pub fn below(&self, parent: Option<&'a Repository>) -> &[Link<'a>] {
        self.down.get(&parent).map_or(&[], Vec::as_slice)
    }

    /// What depends on a package.
    pub fn above(&self, child: &Repository) -> &[Link<'a>] {
        self.up.get(child).map_or(&[], Vec::as_slice)
    }

    /// The packages that the roots lead to.
    pub fn reachable(&self) -> HashSet<&'a Repository> {
        self.closure(self.below(None).iter().map(|link| &link.child.package))
    }

    /// `packages`, and everything that they depend on.
    pub(crate) fn closure(&self, packages: impl IntoIterator<Item = &'a Repository>) -> HashSet<&'a Repository> {
        reached_from(packages, |parent| self.below(Some(parent)).iter().map(|link| &link.child.package).collect())
    }

    /// `packages`, and everything that leads to one of them.
    pub(crate) fn ancestry(&self, packages: impl IntoIterator<Item = &'a Repository>) -> HashSet<&'a Repository> {
        reached_from(packages, |child| {
            self.above(child).iter().filter_map(|link| Some(&link.parent?.package)).collect()
        })
    }

    /// The packages in waves, each needing only earlier waves; then those that a cycle holds up.
    pub fn waves(&self) -> (Vec<Vec<&'a Locked>>, Vec<&'a Locked>) {
        let mut waiting: HashMap<_, _> = self
            .lock
            .packages()
            .iter()
            .map(|locked| (&locked.package, self.below(Some(&locked.package)).len()))
            .collect();
        let mut wave: Vec<_> = self.lock.packages().iter().filter(|locked| waiting[&locked.package] == 0).collect();
        let mut waves = Vec::new();
        while !wave.is_empty() {
            let parents = wave.iter().flat_map(|locked| self.above(&locked.package)).filter_map(|link| link.parent);
            let is_freed =
                |parent: &&'a Locked| *waiting.entry(&parent.package).and_modify(|count| *count -= 1).or_default() == 0;
            let mut next: Vec<_> = parents.filter(is_freed).collect();
            next.sort_by_key(|locked| &locked.package);
            waves.push(std::mem::replace(&mut wave, next));
        }
        (waves, self.lock.packages().iter().filter(|locked| waiting[&locked.package] > 0).collect())
    }

    /// One cycle, with its first package repeated at the end.
    pub fn cycle(&self) -> Option<Vec<&'a Repository>> {
        let held_up: HashSet<_> = self.waves().1.into_iter().map(|locked| &locked.package).collect();
        let mut path = vec![*held_up.iter().min()?];
        loop {
            let next = self
                .below(path.last().copied())
                .iter()
                .map(|link| &link.child.package)
                .find(|child| held_up.contains(child))?;
            let start = path.iter().position(|package| *package == next);
            path.push(next);
            if let Some(start) = start {
                return Some(path.split_off(start));
            }
        }
    }
}

fn reached_from<T: Copy + Eq + std::hash::Hash>(
    start: impl IntoIterator<Item = T>,
    next: impl Fn(T) -> Vec<T>,
) -> HashSet<T> {
    let (mut seen, mut pending) = (HashSet::new(), Vec::from_iter(start));
    while let Some(item) = pending.pop() {
        if seen.insert(item) {
            pending.extend(next(item));
        }
    }
    seen
}

impl Lock {
    /// Every requirement: who makes it (`None` is the root file), on which package, for which versions.
    pub(crate) fn demands(&self) -> impl Iterator<Item = (Option<&Locked>, &Repository, &Requirement)> {
        let edges = self
            .packages()
            .iter()
            .flat_map(|parent| parent.depends_on.iter().map(move |edge| (Some(parent), &edge.package, &edge.version)));
        self.roots.iter().map(|root| (None, &root.package, &root.version)).chain(edges)
    }
}
