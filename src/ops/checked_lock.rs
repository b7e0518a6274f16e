//! A lock that has passed every check. The fields are private to this file, so nothing else can make one.

use std::collections::HashMap;

use super::{Error, Result, Session, trust};
use crate::oci::{Client, Repository};
use crate::package::Meta;
use crate::project::{self, Lock, Locked, Project, Request};
use crate::resolve::{self, MovedTag, Preferences};
use crate::sign::{Policy, Verdict};

/// A lock that is fresh, agrees with its packages, and satisfies the trust policy.
///
/// ```compile_fail
/// # fn forge(lock: xpkg::project::Lock, other: xpkg::ops::CheckedLock) -> xpkg::ops::CheckedLock {
/// xpkg::ops::CheckedLock { lock, ..other }
/// # }
/// ```
pub struct CheckedLock {
    lock: Lock,
    client: Client,
    verdicts: Vec<Verdict>,
    /// The packages whose tags were seen to point elsewhere.
    moved_tags: Vec<Repository>,
    /// The packages that name a separate runtime image which the lock could not pin.
    unpinned_runtimes: Vec<Repository>,
    /// Empty for a lock that was solved just now.
    metas: HashMap<Repository, Meta>,
}

/// Whether to ask the registry if each locked tag still points at its digest.
///
/// Nothing is read by tag, so a tag that has moved is only a warning. An operation that can work
/// from the cache alone does not spend a request on it.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Tags {
    Compare,
    Ignore,
}

impl Session {
    /// Reads the project's lock and checks it, as every operation that acts on it does.
    ///
    /// # Errors
    ///
    /// If the lock is missing, stale or edited, or if a package is not trusted or cannot be read.
    pub async fn checked_lock(&self) -> Result<CheckedLock> {
        let project = self.project()?;
        CheckedLock::of_project(&self.reader(&project), &project, Tags::Compare).await
    }
}

impl CheckedLock {
    /// The lock.
    pub fn lock(&self) -> &Lock {
        &self.lock
    }

    /// The client through which it was checked, and so through which to read its packages.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Who signed each image. Empty if there is no trust policy.
    pub fn verdicts(&self) -> &[Verdict] {
        &self.verdicts
    }

    pub(super) fn moved_tags(&self) -> &[Repository] {
        &self.moved_tags
    }

    pub(super) fn metas(&self) -> &HashMap<Repository, Meta> {
        &self.metas
    }

    pub(super) fn into_lock(self) -> Lock {
        self.lock
    }

    /// Checks the lock that lies beside a project's root file.
    pub(super) async fn of_project(client: &Client, project: &Project, tags: Tags) -> Result<Self> {
        Self::of_fresh(client, project, project.fresh_lock()?, tags).await
    }

    /// As [`Self::of_project`], for a lock that the project has already given as fresh.
    pub(super) async fn of_fresh(client: &Client, project: &Project, lock: Lock, tags: Tags) -> Result<Self> {
        Self::check(client, lock, &project.trust, tags).await.map_err(|error| blame_file(project, error))
    }

    /// Checks a lock that answers no root file, such as that of an earlier release.
    pub(super) async fn check(client: &Client, lock: Lock, policy: &Policy, tags: Tags) -> Result<Self> {
        let reporter = client.reporter();
        let task = reporter.task("Checking the lock");
        let auditing = async {
            let audit = resolve::audit(client, &lock).await?;
            refuse_unpinned(policy, &audit.unpinned_runtimes)?;
            Ok::<_, Error>(audit)
        };
        let comparing = async {
            Ok(if tags == Tags::Compare { resolve::moved_tags(client, lock.packages()).await } else { Vec::new() })
        };
        // The three run side by side. The audit's error comes first, since a wrong digest has no signature either.
        let judging = async {
            Ok(trust::judge(policy, &trust::images_of(client, lock.packages())?, lock.crossplane.as_ref()).await)
        };
        let (audit, moved, judgement) = tokio::try_join!(auditing, comparing, judging)?;
        drop(task);
        reporter.warnings(&moved.iter().map(MovedTag::warning).collect::<Vec<_>>());
        let verdicts = judgement?.report(reporter.as_ref());
        let moved_tags = moved.into_iter().filter(|tag| tag.now.is_ok()).map(|tag| tag.package).collect();
        Ok(Self {
            lock,
            client: client.clone(),
            verdicts,
            moved_tags,
            unpinned_runtimes: audit.unpinned_runtimes,
            metas: audit.metas,
        })
    }

    /// Solves a request. The solver reads each entry from its package, which leaves only trust to check.
    pub(super) async fn solve(
        client: &Client,
        request: &Request,
        preferences: &Preferences,
        policy: &Policy,
    ) -> Result<Self> {
        let solution = solve_unchecked(client, request, preferences).await?;
        refuse_unpinned(policy, &solution.unpinned_runtimes)?;
        let lock = solution.lock;
        let images = trust::images_of(client, lock.packages())?;
        let verdicts = trust::enforce(policy, &images, lock.crossplane.as_ref(), client.reporter().as_ref()).await?;
        Ok(Self {
            lock,
            client: client.clone(),
            verdicts,
            moved_tags: Vec::new(),
            unpinned_runtimes: solution.unpinned_runtimes,
            metas: HashMap::new(),
        })
    }

    /// Enforces a second policy on some of the packages.
    pub(super) async fn also_enforce(&self, policy: &Policy, packages: &[&Locked]) -> Result<()> {
        let is_among = |name: &&Repository| packages.iter().any(|locked| locked.package == **name);
        refuse_unpinned(policy, self.unpinned_runtimes.iter().filter(is_among))?;
        let images = trust::images_of(&self.client, packages.iter().copied())?;
        trust::enforce(policy, &images, self.lock.crossplane.as_ref(), self.client.reporter().as_ref()).await?;
        Ok(())
    }

    /// The same packages, as the answer to a root file whose wording has changed since they were solved.
    pub(super) fn answering(self, project: &Project) -> Result<Self> {
        let lock = Lock::new(&project.request(), self.lock.resolution, self.lock.packages().to_vec());
        project.check_fresh(&lock)?;
        Ok(Self { lock, ..self })
    }
}

/// Solves with no trust policy, for operations that only describe the graph.
pub(super) async fn solve_unchecked(
    client: &Client,
    request: &Request,
    preferences: &Preferences,
) -> Result<resolve::Solution> {
    let _task = client.reporter().task("Solving");
    let solution = resolve::resolve(client, request, preferences).await?;
    client.reporter().warnings(&solution.warnings);
    Ok(solution)
}

/// An image that the lock does not pin could be anything when the cluster pulls it.
fn refuse_unpinned<'a>(policy: &Policy, packages: impl IntoIterator<Item = &'a Repository>) -> Result<()> {
    match packages.into_iter().next() {
        Some(package) if !policy.is_empty() => Err(Error::UncheckedRuntime(package.clone())),
        _ => Ok(()),
    }
}

/// Names the lock's file in an audit's error.
pub(super) fn blame_file(project: &Project, error: Error) -> Error {
    match error {
        Error::Resolve(resolve::Error::Edited(reason)) => project.stale(*reason).into(),
        other => other,
    }
}

/// The project's lock if it has one of its own. Otherwise reports that the graph will be solved instead.
pub(super) fn fresh_lock_if_any(session: &Session, project: &Project) -> Result<Option<Lock>> {
    let reason = match project.fresh_lock() {
        Ok(lock) => return Ok(Some(lock)),
        Err(project::Error::NoLock(path)) => format!("there is no `{}`", path.display()),
        Err(project::Error::LockTaken { path, owner }) => {
            format!("`{}` is the lock of `{}`", path.display(), owner.display())
        }
        Err(error) => return Err(error.into()),
    };
    if !project.roots.is_empty() {
        session.reporter().status("Solving", &format!("in memory for the newest versions, since {reason}"));
    }
    Ok(None)
}

/// For a cluster, the session's target says what runs there rather than what to lock for.
pub(super) fn fresh_lock_for_cluster(session: &Session, project: &Project) -> Result<Lock> {
    Ok(if session.target().is_some() { project.fresh_lock_for_any_target()? } else { project.fresh_lock()? })
}
