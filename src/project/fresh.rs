//! Whether a lock still answers its root file, decided with no request.

use std::collections::HashMap;

use super::{Error, Graph, Lock, Locked, Project, Request, Result, object_name};
use crate::oci::{Host, Repository};
use crate::package::{Kind, Requirement};
use crate::version::{Dialect, Target};

/// Why a lock cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
#[non_exhaustive]
pub enum Staleness {
    #[error("it was made for {}, not for {}", describe(.locked.as_ref()), describe(.wanted.as_ref()))]
    Target { locked: Option<Target>, wanted: Option<Target> },
    #[error("it was not made for `{package}` at `{version}`")]
    NewRoot { package: Repository, version: Requirement },
    #[error("it was made for `{0}`, which is no longer asked for")]
    OldRoot(Repository),
    #[error("it lists `{0}` twice")]
    Twice(Repository),
    #[error("it lacks `{package}`, which {parent} requires")]
    Missing { package: Repository, parent: String },
    #[error("`{package}` is locked at {locked}, but {parent} requires `{wanted}`")]
    Outside { package: Repository, locked: String, parent: String, wanted: Box<Requirement> },
    #[error("`{package}` is locked as a {locked}, but is declared to be a {declared}")]
    Kind { package: Repository, locked: Kind, declared: Kind },
    #[error("`{package}` {objection}")]
    Incompatible { package: Repository, objection: String },
    #[error("nothing requires `{0}`")]
    Unreachable(Repository),
    #[error("its entry for `{package}` does not match that digest's {what}")]
    Edited { package: Repository, what: &'static str },
}

fn describe(target: Option<&Target>) -> String {
    target.map_or("any Crossplane version".into(), |target| format!("Crossplane {target}"))
}

impl Locked {
    /// Whether this version meets a requirement, as a Crossplane of that dialect would judge.
    pub(crate) fn satisfies(&self, requirement: &Requirement, dialect: Dialect) -> bool {
        match requirement {
            Requirement::Digest(digest) => *digest == self.digest,
            Requirement::Range(constraint) => {
                self.semver().is_some_and(|version| constraint.matches(&version, dialect))
            }
        }
    }
}

impl Project {
    /// The error for a lock that is stale for this reason.
    pub(crate) fn stale(&self, reason: Staleness) -> Error {
        Error::Stale { path: self.lock_path(), reason: reason.into() }
    }

    /// Compares a lock with the root file, and makes no request.
    ///
    /// # Errors
    ///
    /// Unless the roots and the target match, every edge holds, and nothing is unreachable.
    pub fn check_fresh(&self, lock: &Lock) -> Result<()> {
        let request = self.request();
        request.compare_target(lock).map_err(|reason| self.stale(reason))?;
        self.check_answers(&request, lock)
    }

    pub(super) fn check_answers(&self, request: &Request, lock: &Lock) -> Result<()> {
        request.compare_graph(lock).map_err(|reason| self.stale(reason))?;
        request.check_installable(lock)
    }
}

impl Request {
    /// Whether `lock` is a solution to this request as it stands.
    pub(crate) fn is_answered_by(&self, lock: &Lock) -> bool {
        self.compare_target(lock).is_ok() && self.compare_graph(lock).is_ok() && self.check_installable(lock).is_ok()
    }

    fn compare_target(&self, lock: &Lock) -> Result<(), Staleness> {
        if lock.crossplane != self.target {
            return Err(Staleness::Target { locked: lock.crossplane.clone(), wanted: self.target.clone() });
        }
        Ok(())
    }

    fn compare_graph(&self, lock: &Lock) -> Result<(), Staleness> {
        self.compare_roots(lock)?;
        self.check_edges(lock)
    }

    fn compare_roots(&self, lock: &Lock) -> Result<(), Staleness> {
        let roots = self.locked_roots();
        if roots == lock.roots {
            return Ok(());
        }
        if let Some(new) = roots.iter().find(|root| !lock.roots.contains(root)) {
            return Err(Staleness::NewRoot { package: new.package.clone(), version: new.version.clone() });
        }
        if let Some(old) = lock.roots.iter().find(|root| !roots.contains(root)) {
            return Err(Staleness::OldRoot(old.package.clone()));
        }
        Ok(())
    }

    fn check_edges(&self, lock: &Lock) -> Result<(), Staleness> {
        if let Some([twice, _]) = lock.packages().array_windows().find(|[left, right]| left.package == right.package) {
            return Err(Staleness::Twice(twice.package.clone()));
        }
        for (parent, package, wanted) in lock.demands() {
            let parent = || parent.map_or_else(|| self.origin.to_string(), |parent| format!("`{}`", parent.package));
            let locked =
                lock.get(package).ok_or_else(|| Staleness::Missing { package: package.clone(), parent: parent() })?;
            if !locked.satisfies(wanted, lock.dialect()) {
                return Err(Staleness::Outside {
                    package: package.clone(),
                    locked: locked.short_version(),
                    parent: parent(),
                    wanted: wanted.clone().into(),
                });
            }
        }
        for root in &self.roots {
            if let Some(declared) = root.kind
                && let Some(locked) = lock.get(&root.package)
                && locked.kind != declared
            {
                return Err(Staleness::Kind { package: root.package.clone(), locked: locked.kind, declared });
            }
        }
        let reachable = Graph::new(lock).reachable();
        for locked in lock.packages() {
            let package = || locked.package.clone();
            if !reachable.contains(&locked.package) {
                return Err(Staleness::Unreachable(package()));
            }
            if locked.version.digest().is_some_and(|digest| digest != locked.digest) {
                return Err(Staleness::Edited { package: package(), what: "version" });
            }
            if let Some(objection) = lock.crossplane.as_ref().and_then(|target| lock.objection_to(locked, target)) {
                return Err(Staleness::Incompatible { package: package(), objection });
            }
        }
        Ok(())
    }

    /// Fails for graphs that solve but that no cluster could run.
    pub(crate) fn check_installable(&self, lock: &Lock) -> Result<()> {
        let (mut names, mut families) = (HashMap::new(), HashMap::new());
        for Locked { package, kind, family, .. } in lock.packages() {
            if let Some(family) = family
                && let Some(first) =
                    families.insert(family, package).filter(|first| organisation(first) != organisation(package))
            {
                return Err(Error::SplitFamily {
                    family: family.clone(),
                    first: first.clone(),
                    second: package.clone(),
                });
            }
            let name = object_name(&self.roots, package);
            if let Some(first) = names.insert((*kind, name.clone()), package) {
                return Err(Error::NameClash { first: first.clone(), second: package.clone(), kind: *kind, name });
            }
        }
        Ok(())
    }
}

/// The registry and the first segment of the path. Crossplane's RBAC manager lets the members of a
/// family share a ProviderConfig only if these are the same.
pub(crate) fn organisation(package: &Repository) -> (Host, &str) {
    (package.host(), package.path().split('/').next().unwrap_or_default())
}

impl Lock {
    /// Why a Crossplane of this version would refuse one of the packages.
    pub(crate) fn objection_to(&self, locked: &Locked, target: &Target) -> Option<String> {
        target.objection(locked.crossplane.as_ref()?).filter(|_| !self.ignores_constraint_of(&locked.package))
    }
}
