//! Fetches tags and releases once each, and ahead of the solver.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::Deref;
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::candidate::Candidate;
use super::preference::Ranking;
use super::{Error, MAX_PACKAGES, Result};
use crate::oci::{Client, Digest, Reference, Repository, Tag};
use crate::package::Requirement;
use crate::version::{Constraint, Dialect, Version};

/// Where packages come from.
#[async_trait]
pub(super) trait Universe: Send + Sync {
    async fn tags(&self, package: &Repository) -> Result<Vec<Tag>>;
    async fn release(&self, reference: &Reference) -> Result<Candidate>;
    async fn digest_of(&self, reference: &Reference) -> Result<Option<Digest>>;
}

/// The tags of a repository that are full versions, oldest first.
#[derive(Debug)]
pub struct Versions(Vec<(Version, Tag)>);

impl Versions {
    fn new(tags: impl IntoIterator<Item = Tag>) -> Self {
        let mut versions: Vec<_> = tags.into_iter().filter_map(|tag| Some((tag.version()?, tag))).collect();
        versions.sort();
        versions.dedup();
        versions.shrink_to_fit();
        Self(versions)
    }

    /// The tags that meet a constraint, oldest first.
    pub fn matching<'a>(
        &'a self,
        constraint: &'a Constraint,
        dialect: Dialect,
    ) -> impl DoubleEndedIterator<Item = &'a Tag> {
        self.iter().filter(move |(version, _)| constraint.matches(version, dialect)).map(|(_, tag)| tag)
    }

    /// The newest release, or the newest prerelease if there is no release.
    pub fn latest(&self) -> Option<&(Version, Tag)> {
        self.iter().rfind(|(version, _)| !version.is_prerelease()).or(self.last())
    }
}

impl Deref for Versions {
    type Target = [(Version, Tag)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// Lists the versions of a package.
///
/// # Errors
///
/// If its tags cannot be listed.
pub async fn versions(client: &Client, package: &Repository) -> Result<Versions> {
    Ok(Versions::new(client.repo(package)?.tags().await?))
}

type Pending<T> = Shared<BoxFuture<'static, Result<T>>>;

pub(super) struct Catalog {
    universe: Arc<dyn Universe>,
    pub ranking: Ranking,
    versions: Mutex<HashMap<Repository, Pending<Arc<Versions>>>>,
    releases: Mutex<HashMap<Reference, Pending<Arc<Candidate>>>>,
    digests: Mutex<HashMap<Reference, Pending<Option<Digest>>>>,
    explored: Mutex<HashSet<Reference>>,
    stop: CancellationToken,
}

impl Catalog {
    pub fn new(universe: Arc<dyn Universe>, ranking: Ranking) -> Arc<Self> {
        Arc::new(Self {
            universe,
            ranking,
            versions: Mutex::default(),
            releases: Mutex::default(),
            digests: Mutex::default(),
            explored: Mutex::default(),
            stop: CancellationToken::new(),
        })
    }

    pub fn stop_on_drop(&self) -> DropGuard {
        self.stop.clone().drop_guard()
    }

    fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<Option<T>> {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(work))
    }

    /// Starts the work for `key` unless it was started before. Its error waits for whoever needs it.
    fn once<K: Clone + Eq + Hash, T: Clone + Send + Sync + 'static, F>(
        &self,
        table: &Mutex<HashMap<K, Pending<T>>>,
        key: &K,
        work: impl FnOnce(Arc<dyn Universe>, K) -> F,
    ) -> Pending<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let start = || {
            self.spawn(work(self.universe.clone(), key.clone()))
                .map(|joined| joined.ok().flatten().unwrap_or(Err(Error::Stopped)))
                .boxed()
                .shared()
        };
        table.lock().entry(key.clone()).or_insert_with(start).clone()
    }

    pub fn versions(&self, package: &Repository) -> Pending<Arc<Versions>> {
        let preference = self.ranking.of(package);
        self.once(&self.versions, package, |universe, package| async move {
            let listed = if preference.is_exact { Vec::new() } else { universe.tags(&package).await? };
            // A locked version stays a candidate when its tag has been deleted.
            Ok(Arc::new(Versions::new(listed.into_iter().chain(preference.locked().cloned()))))
        })
    }

    pub fn release(&self, reference: &Reference) -> Pending<Arc<Candidate>> {
        self.once(&self.releases, reference, |universe, reference| async move {
            universe.release(&reference).await.map(Arc::new)
        })
    }

    pub fn digest_of(&self, reference: &Reference) -> Pending<Option<Digest>> {
        self.once(&self.digests, reference, |universe, reference| async move {
            match reference.identifier().digest() {
                None => universe.digest_of(&reference).await,
                locked => Ok(locked),
            }
        })
    }

    /// Fetches the version that the solver will probably choose for a requirement, and so on down.
    pub fn anticipate(self: &Arc<Self>, package: &Repository, requirement: &Requirement, member: Option<Version>) {
        let constraint = match requirement {
            Requirement::Digest(digest) => return self.explore(package.at(*digest)),
            Requirement::Range(constraint) => constraint.clone(),
        };
        let (catalog, package, versions) = (self.clone(), package.clone(), self.versions(package));
        self.spawn(async move {
            let (versions, preference) = (versions.await.ok()?, catalog.ranking.of(&package));
            let best = preference
                .order(&versions, member.as_ref())
                .find(|index| constraint.matches(&versions[*index].0, catalog.ranking.dialect))?;
            catalog.explore(preference.reference(&package, &versions[best].1));
            Some(())
        });
    }

    /// Fetches a release and anticipates its dependencies.
    pub fn explore(self: &Arc<Self>, reference: Reference) {
        if self.versions.lock().len() > MAX_PACKAGES || !self.explored.lock().insert(reference.clone()) {
            return;
        }
        let (catalog, release) = (self.clone(), self.release(&reference));
        self.spawn(async move {
            let release = release.await.ok()?;
            for (edge, _) in &release.declared {
                catalog.anticipate(
                    &edge.package,
                    &edge.version,
                    release.entry.semver().filter(|_| release.is_member_of(&edge.package)),
                );
            }
            Some(())
        });
    }
}
