//! The operations that change a cluster: read it, plan, check, take the Lease, apply, record.

pub(super) mod apis_only;
pub(super) mod guard;
pub(super) mod one_package;
mod operation;

use std::time::Duration;

use serde::Serialize;

use self::guard::Guard;
use self::operation::Operation;
use super::apply::Applier;
use super::kube::api::Cluster;
use super::kube::lease::Lease;
use super::plan::changeset::Changeset;
use super::state::history::History;
use super::state::installed::Installed;
use super::state::live::Live;
use super::state::observed::Observed;
use super::state::release::{Release, State};
use super::{Action, ChangePlan, Error, Health, PackageState, Result, Spec, preflight};
use crate::diagnostic::Excerpt;
use crate::oci::Client;
use crate::version::Target;
use crate::{Reporter, Warning};

/// The least time that `atomic` gives a rollback: a timeout too short for the change must not leave that half done.
const TIME_TO_UNDO: Duration = Duration::from_mins(5);

/// How to change a cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Plan and check, but write nothing.
    pub dry_run: bool,
    /// Remove what the project owns and no longer asks for.
    pub prune: bool,
    /// Activate the revisions of packages whose activation is manual.
    pub activate: bool,
    /// Roll back on failure.
    pub atomic: bool,
    /// Return once every package is written, healthy or not.
    pub no_wait: bool,
    /// How long a change may take; ten minutes by default.
    pub timeout: Duration,
    /// The cluster's Crossplane version, in place of the one detected. It is the session's target.
    pub(crate) crossplane: Option<Target>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            dry_run: false,
            prune: false,
            activate: false,
            atomic: false,
            no_wait: false,
            timeout: Duration::from_mins(10),
            crossplane: None,
        }
    }
}

impl Options {
    pub(super) fn deadline(&self) -> tokio::time::Instant {
        tokio::time::Instant::now() + self.timeout.min(Duration::from_hours(24 * 365))
    }
}

/// What was done, or for a dry run what would be.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The steps, with the API changes and warnings that the checks found.
    #[serde(flatten)]
    pub plan: ChangePlan,
    /// The locked packages afterwards; none for a dry run.
    pub packages: Vec<PackageState>,
    /// The number under which the cluster's history has it.
    pub release: Option<u64>,
}

/// Changes one cluster.
pub(crate) struct Installer<'a> {
    /// The cluster to read and change.
    pub cluster: &'a Cluster,
    /// Reads the packages from their registries, and carries the reporter.
    pub client: &'a Client,
    /// Audits each lock and enforces trust on it, before anything is written.
    pub guard: &'a dyn Guard,
    /// The settings for every operation.
    pub options: Options,
}

impl Installer<'_> {
    fn reporter(&self) -> &dyn Reporter {
        self.client.reporter().as_ref()
    }

    /// Reports a plan's warnings and the packages that it moves. Pins and mirrors follow from those.
    fn announce(&self, plan: &ChangePlan) {
        self.reporter().warnings(&plan.warnings);
        if self.options.dry_run {
            return;
        }
        for step in plan.changes().filter(|step| step.to.is_some()) {
            let verb = if step.action == Action::Create { "Installing" } else { "Updating" };
            self.reporter().status(verb, &format!("{} {}", step.key, Excerpt(&step.detail())));
        }
    }

    /// Brings the cluster to `spec`, and records that as a release.
    ///
    /// # Errors
    ///
    /// [`Error::Refused`] if a check fails, and [`Error::Busy`] if another change is under way; nothing
    /// has then been changed. After [`Error::Failed`] or [`Error::Timeout`], calling this again carries on.
    pub async fn install(&self, spec: &Spec) -> Result<Outcome> {
        self.run(Operation::Install { spec, prune: self.options.prune }).await
    }

    /// Restores an earlier release: the one numbered, or else the last that worked before the newest.
    ///
    /// # Errors
    ///
    /// As [`Self::install`], and if there is no such release or its Secret cannot be read.
    pub async fn rollback(&self, owner: &str, number: Option<u64>) -> Result<Outcome> {
        self.run(Operation::Rollback { owner, number }).await
    }

    /// Removes everything that a project owns, and then its history.
    ///
    /// # Errors
    ///
    /// As [`Self::install`].
    pub async fn uninstall(&self, owner: &str) -> Result<Outcome> {
        self.run(Operation::Uninstall { owner }).await
    }

    async fn run(&self, operation: Operation<'_>) -> Result<Outcome> {
        let (live, history) = self.read(operation.owner()).await?;
        let plan = self.plan(operation, live, history).await?;
        if self.options.dry_run {
            return Ok(Outcome { plan, packages: Vec::new(), release: None });
        }
        if let Some(packages) = self.finish_without_writing(&plan).await? {
            let release = plan.changeset.observed.history.latest().map(|release| release.number);
            return Ok(Outcome { plan, packages, release });
        }
        let lease =
            Lease::take(self.cluster, plan.changeset.namespace(), &operation.purpose(), self.reporter()).await?;
        lease.hold(Box::pin(self.change(operation, plan))).await
    }

    pub(super) async fn read(&self, owner: Option<&str>) -> Result<(Live, History)> {
        let live = Live::read(self.cluster, self.options.crossplane.as_ref()).await?;
        let history = History::read(self.cluster, &live.crossplane.namespace, owner).await?;
        Ok((live, history))
    }

    /// A plan that has passed every check, and has been reported.
    async fn plan(&self, operation: Operation<'_>, live: Live, history: History) -> Result<ChangePlan> {
        // Without all of its own releases, a project knows neither what it owns nor what it must leave alone.
        if let Some(error) = history.errors().next() {
            return Err(error);
        }
        let (mut spec, prune) =
            operation.goal(self.cluster, &live.crossplane.namespace, &history, self.reporter()).await?;
        if let Some(owner) = operation.owner() {
            // A rollback keeps today's policy, rather than that of the release which it restores.
            let recorded = history.latest().and_then(Release::policy);
            let policy = self.guard.policy_to_record(owner, recorded).map_err(Error::Guard)?;
            let is_undo = matches!(operation, Operation::Undo { .. });
            if policy.is_none() && recorded.is_some() && !is_undo {
                let message = format!("this lifts the trust policy that the project `{owner}` recorded in the cluster");
                self.reporter().warning(&Warning::new(message).with_hint("to keep it, add `trust` to `xpkg.yaml`"));
            }
            // If the change that failed had lifted the policy, undoing it brings that back.
            spec.policy = policy.or(spec.policy.filter(|_| is_undo));
        }
        let observed = Observed::read(self.cluster, &spec, live, history).await?;
        let plan = preflight::check(self, ChangePlan::new(&spec, observed, &prune)).await?;
        self.announce(&plan);
        Ok(plan)
    }

    /// If there is nothing to write, not even a release: the packages, once they are healthy.
    async fn finish_without_writing(&self, plan: &ChangePlan) -> Result<Option<Vec<PackageState>>> {
        let changeset = &plan.changeset;
        let installed = changeset.desired.members.iter().filter_map(|member| changeset.installed(member));
        let packages: Vec<_> = installed.map(Installed::state).collect();
        let is_waiting = packages.iter().any(|package| matches!(package.health, Health::Waiting(_)));
        // A revision that Crossplane has yet to make may turn out inactive.
        let may_be_inactive = is_waiting || packages.iter().any(|package| package.health == Health::Inactive);
        if plan.changes().next().is_some() || self.options.activate && may_be_inactive {
            return Ok(None);
        }
        let is_recorded = match changeset.observed.history.latest() {
            Some(latest) => latest.state == State::Deployed && self.is_release_of(latest, changeset).await?,
            None => changeset.spec.owner.is_none() || plan.steps.is_empty(),
        };
        if !is_recorded {
            return Ok(None);
        }
        if is_waiting {
            return Applier::run(self.cluster, plan, &self.options, self.reporter()).await.map(Some);
        }
        Ok(Some(packages))
    }

    async fn is_release_of(&self, release: &Release, changeset: &Changeset) -> Result<bool> {
        release.records(&changeset.spec, self.cluster, changeset.namespace()).await
    }

    /// Runs under the Lease. Another change may have ended between `plan` and the taking of it.
    async fn change(&self, operation: Operation<'_>, mut plan: ChangePlan) -> Result<Outcome> {
        let (live, history) = self.read(operation.owner()).await?;
        let before = &plan.changeset.observed;
        if before.live.fingerprint() != live.fingerprint() || before.history.fingerprint() != history.fingerprint() {
            self.reporter().status("Replanning", &"because the cluster changed meanwhile");
            plan = self.plan(operation, live, history).await?;
        }
        let release = self.begin_release(&plan.changeset).await?;
        match (self.apply(plan, release).await, operation.owner()) {
            (Err(cause), Some(owner)) if self.options.atomic => Err(match self.undo(owner).await {
                Ok(()) => Error::RolledBack { cause: cause.into() },
                Err(reason) => Error::NotRolledBack { cause: cause.into(), reason: reason.into() },
            }),
            (outcome, _) => outcome,
        }
    }

    async fn undo(&self, owner: &str) -> Result<()> {
        self.reporter().status("Undoing", &"the change, which failed");
        let options = Options { timeout: self.options.timeout.max(TIME_TO_UNDO), ..self.options.clone() };
        let installer = Self { options, ..*self };
        let (live, history) = installer.read(Some(owner)).await?;
        let plan = installer.plan(Operation::Undo { owner }, live, history).await?;
        let release = installer.begin_release(&plan.changeset).await?;
        installer.apply(plan, release).await.map(drop)
    }

    /// Records the change as pending. One that was interrupted is finished under its own number.
    async fn begin_release(&self, changeset: &Changeset) -> Result<Option<Release>> {
        let Some(mut release) = changeset.pending_release() else { return Ok(None) };
        let history = &changeset.observed.history;
        if let Some(latest) = history.latest()
            && latest.state != State::Deployed
            && self.is_release_of(latest, changeset).await?
        {
            release.number = latest.number;
            release.adopted.extend(latest.adopted.iter().cloned());
        }
        history.migrate(self.cluster, changeset.namespace()).await?;
        release.write(self.cluster, changeset.namespace()).await.map(Some)
    }

    /// Carries out the plan, and records how its pending release ended.
    async fn apply(&self, plan: ChangePlan, release: Option<Release>) -> Result<Outcome> {
        let applied = Applier::run(self.cluster, &plan, &self.options, self.reporter()).await;
        let Some(mut release) = release else { return Ok(Outcome { plan, packages: applied?, release: None }) };
        let changeset = &plan.changeset;
        let namespace = changeset.namespace();
        if applied.is_err() {
            // If this fails too, the release stays pending, which a rerun treats alike.
            release.state = State::Failed;
            let _ = release.write(self.cluster, namespace).await;
        }
        let packages = applied?;
        release.state = State::Deployed;
        release.owned = changeset.owned();

        let owner = changeset.spec.owner.as_deref();
        if release.owned.is_empty() && changeset.spec.is_empty() {
            History::read(self.cluster, namespace, owner).await?.delete(self.cluster, namespace).await?;
            return Ok(Outcome { plan, packages, release: None });
        }
        release.write(self.cluster, namespace).await?;
        changeset.observed.history.trim(self.cluster, namespace).await?;
        Ok(Outcome { plan, packages, release: Some(release.number) })
    }
}
