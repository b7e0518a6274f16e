//! What every change to a cluster must ask before it writes a package.

use async_trait::async_trait;

use super::Installer;
use crate::Diagnostic;
use crate::cluster::state::history::History;
use crate::cluster::state::live::Live;
use crate::cluster::{Error, Result, Spec};
use crate::oci::Client;
use crate::project::{Graph, Lock, Locked};
use crate::sign::PolicyRecord;

/// The error of a [`Guard`], whose type belongs to a module above this one.
pub(crate) type GuardError = Box<dyn Diagnostic>;

/// Audits a lock and enforces trust on it. An [`Installer`] cannot be made without one.
///
/// The installer calls it, rather than taking a lock that is already checked, because only the
/// plan knows which lock a rollback restores and through which rewrites the cluster pulls.
#[async_trait]
pub(crate) trait Guard: Sync {
    async fn check(&self, proposal: Proposal<'_>) -> Result<(), GuardError>;

    /// The policy for the next release of `owner` to record, given the one that is recorded now.
    fn policy_to_record(
        &self,
        owner: &str,
        recorded: Option<&PolicyRecord>,
    ) -> Result<Option<PolicyRecord>, GuardError>;
}

/// The packages that a change would leave in a cluster.
pub(crate) struct Proposal<'a> {
    pub lock: &'a Lock,
    /// Reads each package from where the cluster would pull it, unless a mirror says otherwise.
    pub reader: &'a Client,
    /// Whether the entries are known to match their packages: they were solved just now, or an earlier release had them.
    pub is_audited: bool,
    /// The recorded policies of the projects whose packages the change touches.
    pub recorded: Vec<RecordedPolicy<'a>>,
}

/// The policy that a project's newest release recorded, and the entries of a lock that it guards.
pub(crate) struct RecordedPolicy<'a> {
    pub owner: &'a str,
    pub policy: &'a PolicyRecord,
    pub packages: Vec<&'a Locked>,
}

impl Installer<'_> {
    /// Puts a spec's lock to the guard. Every change calls this before it writes.
    pub(super) async fn consult_guard(
        &self,
        spec: &Spec,
        reader: &Client,
        live: &Live,
        history: &History,
    ) -> Result<()> {
        let lock = &spec.lock;
        if lock.packages().is_empty() {
            return Ok(());
        }
        let (is_audited, recorded) = match &spec.owner {
            Some(owner) => {
                let recorded = history.policy().map(|policy| RecordedPolicy {
                    owner,
                    policy,
                    packages: lock.packages().iter().collect(),
                });
                (history.releases.iter().any(|release| release.spec.lock == *lock), Vec::from_iter(recorded))
            }
            None => (true, policies_of_owners(lock, live, history)),
        };
        self.guard.check(Proposal { lock, reader, is_audited, recorded }).await.map_err(Error::Guard)
    }

    /// `spec`, with the policy that its release will record. A rollback keeps today's policy, not the old release's.
    pub(super) fn with_policy(&self, mut spec: Spec, history: &History) -> Result<Spec> {
        if let Some(owner) = &spec.owner
            && !spec.lock.packages().is_empty()
        {
            spec.policy = self.guard.policy_to_record(owner, history.policy()).map_err(Error::Guard)?;
        }
        Ok(spec)
    }
}

/// For a package that is installed on its own: each project's policy, with the entries that are
/// that project's and whatever they depend on.
fn policies_of_owners<'a>(lock: &'a Lock, live: &Live, history: &'a History) -> Vec<RecordedPolicy<'a>> {
    let graph = Graph::new(lock);
    let mut recorded = Vec::new();
    for other in &history.others {
        let (Some(owner), Some(policy)) = (&other.owner, &other.policy) else { continue };
        let _ = live;
        let owned = lock.packages().iter().filter(|locked| other.lock.get(&locked.package).is_some());
        let guarded = graph.closure(owned.map(|locked| &locked.package));
        if !guarded.is_empty() {
            let packages = lock.packages().iter().filter(|locked| guarded.contains(&locked.package)).collect();
            recorded.push(RecordedPolicy { owner, policy, packages });
        }
    }
    recorded
}
