//! The order in which a package's versions are tried. The solver and the fetching ahead of it share it.

use std::collections::{HashMap, HashSet};

use super::catalog::Versions;
use crate::oci::{Digest, Reference, Repository, Tag};
use crate::project::{Graph, Lock, Locked, Request, Resolution};
use crate::version::{Dialect, Version};

/// Which versions in use to let go of.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub enum Upgrade {
    /// Only those that no longer fit.
    #[default]
    Nothing,
    /// These, and whatever must move for them.
    Packages(HashSet<Repository>),
    /// All of them.
    Everything,
}

/// Which of the solutions to a request is best. By default, that with the newest versions.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Preferences {
    /// The last lock, whose versions are kept where they still fit.
    pub previous: Option<Lock>,
    /// Further versions to keep, such as those that a cluster runs. Each has a tag and a digest.
    pub installed: Vec<Reference>,
    /// Which of those versions to let go of.
    pub upgrade: Upgrade,
    /// Which end of a range to try first. If the last lock used another, all its versions are let go,
    /// unless `upgrade` names packages.
    pub resolution: Resolution,
}

impl Preferences {
    /// Keeps a lock's versions, and chooses any others in the way that it was solved.
    pub fn keeping(previous: Option<Lock>) -> Self {
        Self {
            resolution: previous.as_ref().map(|lock| lock.resolution).unwrap_or_default(),
            previous,
            ..Self::default()
        }
    }

    fn keeps_versions(&self) -> bool {
        match self.upgrade {
            Upgrade::Nothing => self.previous.as_ref().is_none_or(|lock| lock.resolution == self.resolution),
            Upgrade::Packages(_) => true,
            Upgrade::Everything => false,
        }
    }

    fn names(&self, package: &Repository) -> bool {
        matches!(&self.upgrade, Upgrade::Packages(packages) if packages.contains(package))
    }

    /// The last lock, if solving again could only give the same.
    pub(super) fn settled_lock(&self, request: &Request) -> Option<&Lock> {
        let lock = self.previous.as_ref()?;
        let is_settled = self.upgrade == Upgrade::Nothing
            && self.keeps_versions()
            && request.roots.iter().all(|root| root.exact.is_none())
            && request.is_answered_by(lock);
        is_settled.then_some(lock)
    }

    /// Whether this very image was in use before.
    pub(super) fn had(&self, image: &Reference) -> bool {
        let locked = self.previous.as_ref().and_then(|lock| lock.get(image.repository()));
        locked.is_some_and(|locked| locked.reference() == *image) || self.installed.contains(image)
    }

    /// The runtime image that the last lock pinned for the same content.
    pub(super) fn kept_runtime(&self, entry: &Locked) -> Option<&Reference> {
        let old = self.previous.as_ref()?.get(&entry.package)?;
        if old.digest == entry.digest && !self.names(&entry.package) { old.runtime.as_ref() } else { None }
    }
}

/// A request's preferences, indexed by package.
pub(super) struct Ranking {
    pub dialect: Dialect,
    resolution: Resolution,
    roots: HashSet<Repository>,
    /// The roots that accept only their entry in `pinned`.
    exact: HashSet<Repository>,
    /// A locked tag keeps its digest, even when every version is let go, unless its package is named.
    pinned: HashMap<Repository, (Tag, Digest)>,
    keeps_versions: bool,
    /// The packages to upgrade, and those that lead to them.
    upgrading: HashSet<Repository>,
}

impl Ranking {
    pub fn new(request: &Request, preferences: &Preferences) -> Self {
        let locked = preferences.previous.iter().flat_map(Lock::packages).map(Locked::reference);
        let mut pinned = HashMap::new();
        for image in locked.chain(preferences.installed.iter().cloned()) {
            if let Some(tag) = image.tag()
                && let Some(digest) = image.identifier().digest()
                && tag.version().is_some()
                && !preferences.names(image.repository())
            {
                pinned.insert(image.repository().clone(), (tag.clone(), digest));
            }
        }
        let mut exact = HashSet::new();
        for root in &request.roots {
            if let Some(image) = &root.exact {
                pinned.insert(root.package.clone(), image.clone());
                exact.insert(root.package.clone());
            }
        }
        let upgrading = match (&preferences.previous, &preferences.upgrade) {
            (Some(lock), Upgrade::Packages(named)) => Graph::new(lock).ancestry(named).into_iter().cloned().collect(),
            _ => HashSet::new(),
        };
        Self {
            dialect: request.dialect(),
            resolution: preferences.resolution,
            roots: request.roots.iter().map(|root| root.package.clone()).collect(),
            exact,
            pinned,
            keeps_versions: preferences.keeps_versions(),
            upgrading,
        }
    }

    pub fn of(&self, package: &Repository) -> Preference {
        let is_root = self.roots.contains(package);
        let is_exact = self.exact.contains(package);
        Preference {
            is_root,
            is_exact,
            is_upgrading: self.upgrading.contains(package),
            lowest_first: self.resolution == Resolution::Lowest
                || self.resolution == Resolution::LowestDirect && is_root,
            pinned: self.pinned.get(package).cloned(),
            keeps_version: self.keeps_versions || is_exact,
        }
    }
}

/// What the preferences mean for one package.
#[derive(Default)]
pub(super) struct Preference {
    pub is_root: bool,
    /// Whether the locked version is the only candidate.
    pub is_exact: bool,
    /// Whether it is to be upgraded, or leads to a package that is.
    pub is_upgrading: bool,
    lowest_first: bool,
    pinned: Option<(Tag, Digest)>,
    keeps_version: bool,
}

impl Preference {
    /// The version to keep if it fits.
    pub fn locked(&self) -> Option<&Tag> {
        self.pinned.as_ref().map(|(tag, _)| tag).filter(|_| self.keeps_version)
    }

    pub fn locked_index(&self, versions: &Versions) -> Option<usize> {
        self.locked().and_then(|locked| versions.iter().rposition(|(_, tag)| tag == locked))
    }

    /// Whether `candidate` is further from the preferred end than the locked version.
    pub fn is_step_back(&self, versions: &Versions, candidate: usize) -> bool {
        let is_worse = |locked| if self.lowest_first { candidate > locked } else { candidate < locked };
        self.locked_index(versions).is_some_and(is_worse)
    }

    /// What to fetch for a tag.
    pub fn reference(&self, package: &Repository, tag: &Tag) -> Reference {
        match &self.pinned {
            Some((locked, digest)) if locked == tag => package.pinned(Some(tag), *digest),
            _ => package.at(tag.clone()),
        }
    }

    /// The indexes of `versions`, best first. A family's root starts from the version of its newest `member`.
    pub fn order(&self, versions: &Versions, member: Option<&Version>) -> impl Iterator<Item = usize> + use<> {
        let start = match member {
            Some(member) => versions.partition_point(|(version, _)| version <= member),
            None if self.lowest_first => 0,
            None => versions.len(),
        };
        let locked = self.locked_index(versions);
        locked
            .into_iter()
            .chain((0..start).rev().chain(start..versions.len()).filter(move |index| Some(*index) != locked))
    }
}
