//! The checks on a lock that is about to reach a cluster.

use async_trait::async_trait;

use super::checked_lock::{Tags, blame_file};
use super::{CheckedLock, Result, trust};
use crate::cluster::{Guard, GuardError, Proposal};
use crate::project::Project;
use crate::sign::{Policy, PolicyRecord};

/// Enforces the policy of the project at hand, and for any other project the one that its release recorded.
pub(super) struct ProjectGuard<'a> {
    pub project: Option<&'a Project>,
}

impl ProjectGuard<'_> {
    async fn check_lock(&self, proposal: Proposal<'_>) -> Result<()> {
        let Proposal { owner, lock, custom_runtimes, reader, is_audited, mut recorded } = proposal;
        if lock.packages().is_empty() {
            return Ok(());
        }
        let policy = self.project.map_or_else(Policy::default, |project| project.trust.clone());
        // Only a release replaces the record. For one package, files of the same name may be some other project's.
        let at_hand = if recorded.is_empty() { None } else { PolicyRecord::of(&policy)? };
        recorded.retain(|recorded| {
            let is_replaced = owner == Some(recorded.owner) && self.files_of(recorded.owner).is_some();
            !is_replaced && at_hand.as_ref() != Some(&recorded.policy)
        });
        // Going back to a release must not need a registry for anything but its signatures.
        if is_audited && policy.is_empty() && recorded.is_empty() {
            return Ok(());
        }
        trust::enforce_on_custom_runtimes(reader, &policy, custom_runtimes).await?;
        let tags = if is_audited { Tags::Ignore } else { Tags::Compare };
        let checked = CheckedLock::check(reader, lock.clone(), &policy, tags).await;
        let checked = checked.map_err(|error| match self.project {
            Some(project) => blame_file(project, error),
            None => error,
        })?;
        for recorded in recorded {
            let text = format!("the trust policy that the project `{}` recorded in the cluster", recorded.owner);
            reader.reporter().status("Enforcing", &text);
            let policy = recorded.policy.to_policy()?;
            let mut guarded = custom_runtimes.to_vec();
            guarded.retain(|runtime| recorded.packages.iter().any(|locked| locked.package == runtime.package));
            trust::enforce_on_custom_runtimes(reader, &policy, &guarded).await?;
            checked.also_enforce(&policy, &recorded.packages).await?;
        }
        Ok(())
    }

    /// A project's files are newer than its record, so they take its place.
    fn files_of(&self, owner: &str) -> Option<&Project> {
        self.project.filter(|project| project.name == owner)
    }
}

#[async_trait]
impl Guard for ProjectGuard<'_> {
    async fn check(&self, proposal: Proposal<'_>) -> Result<(), GuardError> {
        self.check_lock(proposal).await.map_err(|error| Box::new(error) as _)
    }

    fn policy_to_record(
        &self,
        owner: &str,
        recorded: Option<&PolicyRecord>,
    ) -> Result<Option<PolicyRecord>, GuardError> {
        match self.files_of(owner) {
            Some(project) => PolicyRecord::of(&project.trust).map_err(|error| Box::new(super::Error::from(error)) as _),
            None => Ok(recorded.cloned()),
        }
    }
}
