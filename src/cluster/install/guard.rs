//! What every change to a cluster must ask before it writes a package.

use async_trait::async_trait;

use crate::Diagnostic;
use crate::cluster::plan::changeset::Changeset;
use crate::cluster::state::installed::Installed;
use crate::cluster::{CustomRuntime, Error, Result};
use crate::oci::Client;
use crate::project::{Graph, Lock, Locked};
use crate::sign::PolicyRecord;

/// The error of a [`Guard`], whose type belongs to a module above this one.
pub(crate) type GuardError = Box<dyn Diagnostic>;

/// Audits a lock and enforces trust on it. An installer cannot be made without one.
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
    /// The project whose release this is, if it is one.
    pub owner: Option<&'a str>,
    pub lock: &'a Lock,
    pub custom_runtimes: &'a [CustomRuntime],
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
    pub policy: PolicyRecord,
    pub packages: Vec<&'a Locked>,
}

impl<'a> Proposal<'a> {
    /// A lock whose CRDs alone are written, so that no project's package is touched.
    pub fn of_lock(lock: &'a Lock, reader: &'a Client) -> Self {
        Self { owner: None, lock, custom_runtimes: &[], reader, is_audited: false, recorded: Vec::new() }
    }

    pub fn of_change(changeset: &'a Changeset, reader: &'a Client) -> Result<Self> {
        let lock = &changeset.spec.lock;
        let owner = changeset.spec.owner.as_deref();
        let history = &changeset.observed.history;
        let mut recorded = policies_of_other_projects(changeset)?;
        if let (Some(owner), Some(policy)) = (owner, history.latest().and_then(|release| release.policy())) {
            recorded.push(RecordedPolicy { owner, policy: policy.clone(), packages: lock.packages().iter().collect() });
        }
        let is_audited = owner.is_none() || history.releases().any(|release| release.lock() == lock);
        Ok(Self { owner, lock, custom_runtimes: &changeset.desired.custom_runtimes, reader, is_audited, recorded })
    }
}

/// A package that is written may be in another project's lock. That project's policy then guards it,
/// and whatever it depends on.
fn policies_of_other_projects(changeset: &Changeset) -> Result<Vec<RecordedPolicy<'_>>> {
    let lock = &changeset.spec.lock;
    let graph = Graph::new(lock);
    let written: Vec<_> = changeset.desired.managed().map(|(member, _)| member).collect();
    let others = &changeset.observed.history.others;
    for found in written.iter().filter_map(|member| changeset.installed(member)) {
        if let Some(owner) = found.installing_project()
            && Some(owner) != changeset.spec.owner.as_deref()
            && others.iter().all(|other| other.name != owner)
        {
            return Err(Error::NoHistory {
                key: found.key().into(),
                owner: owner.into(),
                namespace: changeset.namespace().into(),
            });
        }
    }
    let mut recorded = Vec::new();
    for other in others {
        let is_labelled = |member| changeset.installed(member).and_then(Installed::owner) == Some(&other.name);
        let release = match other.newest() {
            Ok(release) => release,
            // Its policy is unknown, which matters only if one of its packages is written.
            Err(error) if written.iter().any(|member| is_labelled(member)) => return Err(error),
            Err(_) => continue,
        };
        let Some(policy) = release.policy() else { continue };
        let owned =
            written.iter().filter(|member| is_labelled(member) || release.lock().get(&member.locked.package).is_some());
        let guarded = graph.closure(owned.map(|member| &member.locked.package));
        if !guarded.is_empty() {
            let packages = lock.packages().iter().filter(|locked| guarded.contains(&locked.package)).collect();
            recorded.push(RecordedPolicy { owner: &other.name, policy: policy.clone(), packages });
        }
    }
    Ok(recorded)
}
