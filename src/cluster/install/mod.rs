//! The operations that change a cluster: read it, plan, check, take the Lease, apply, record.

pub(super) mod apis_only;
pub(super) mod guard;
pub(super) mod one_package;

use std::time::Duration;

use serde::Serialize;

use super::apply::Applier;
use super::kube::api::Cluster;
use super::kube::lease::Lease;
use super::kube::object::Object;
use super::plan::{ChangePlan, Prune};
use super::state::history::{History, Release, State};
use super::state::installed::Installed;
use super::state::live::Live;
use super::state::observed::Observed;
use super::{Action, Error, Health, PackageState, Result, Spec};
use crate::Reporter;
use crate::diagnostic::{Excerpt, counted};
use crate::oci::Client;
use crate::version::Target;

const TIME_TO_UNDO: Duration = Duration::from_mins(5);

/// How to change a cluster.
#[derive(Clone, Debug)]
pub struct Options {
    /// ChangePlan and check, but write nothing.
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
    /// The cluster's Crossplane version, in place of the one detected.
    pub crossplane: Option<Target>,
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
pub struct Outcome {
    /// The plan.
    #[serde(flatten)]
    pub plan: ChangePlan,
    /// The locked packages afterwards; none for a dry run.
    pub packages: Vec<PackageState>,
    /// The number under which the cluster's history has it.
    pub release: Option<u64>,
}

/// Changes one cluster.
pub(crate) struct Installer<'a> {
    /// The cluster.
    pub cluster: &'a Cluster,
    /// Reads packages.
    pub client: &'a Client,
    pub guard: &'a dyn guard::Guard,
    /// How.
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

    /// Brings the cluster to `spec`.
    pub async fn install(&self, spec: &Spec) -> Result<Outcome> {
        let prune = if self.options.prune { Prune::AllBut(Vec::new()) } else { Prune::Nothing };
        self.run("install", spec.owner.as_deref(), |_| Ok((spec.clone(), prune.clone()))).await
    }

    /// Restores an earlier release: the one numbered, or else the last that worked before the newest.
    pub async fn rollback(&self, owner: &str, number: Option<u64>) -> Result<Outcome> {
        let choose = |history: &History| {
            let earlier = history.releases.iter().rev();
            let target = match number {
                Some(number) => earlier.clone().find(|release| release.number == number),
                None => earlier.skip(1).find(|release| release.state == State::Deployed),
            };
            let wanted =
                number.map_or("earlier release that was deployed".into(), |number| format!("release {number}"));
            let target = target.ok_or(Error::NoRelease { owner: owner.into(), wanted })?;
            self.reporter().status("Restoring", &format!("release {}, of {}", target.number, target.time));
            Ok(restoring(history, target))
        };
        self.run("rollback", Some(owner), choose).await
    }

    /// Removes everything that a project owns, and then its history.
    pub async fn uninstall(&self, owner: &str) -> Result<Outcome> {
        self.run("uninstall", Some(owner), |_| Ok((Spec::empty(owner), Prune::AllBut(Vec::new())))).await
    }

    async fn run(
        &self,
        verb: &str,
        owner: Option<&str>,
        choose: impl Fn(&History) -> Result<(Spec, Prune)>,
    ) -> Result<Outcome> {
        let plan = self.plan(self.read(owner).await?, &choose).await?;
        self.announce(&plan);
        if self.options.dry_run {
            return Ok(Outcome { plan, packages: Vec::new(), release: None });
        }
        let members = plan.work.desired.members.iter().filter_map(|member| plan.work.installed(member));
        let mut packages: Vec<_> = members.map(Installed::state).collect();
        // A revision that Crossplane has yet to make may turn out inactive.
        let may_be_inactive = |it: &PackageState| matches!(it.health, Health::Inactive | Health::Waiting(_));
        if plan.is_done() && !(self.options.activate && packages.iter().any(may_be_inactive)) {
            if packages.iter().any(|it| matches!(it.health, Health::Waiting(_))) {
                packages = Applier::run(self.cluster, &plan, &self.options, self.reporter()).await?;
            }
            let release = plan.work.observed.history.latest().map(|release| release.number);
            return Ok(Outcome { plan, packages, release });
        }
        let namespace = plan.work.observed.live.crossplane.namespace.clone();
        let purpose = owner.map_or_else(|| format!("xpkg {verb}"), |owner| format!("xpkg {verb} of `{owner}`"));
        let lease = Lease::take(self.cluster, &namespace, &purpose, self.reporter()).await?;
        let change = async {
            let (before, (live, history)) = (&plan.work.observed, self.read(owner).await?);
            if before.live.fingerprint() == live.fingerprint() && before.history.fingerprint() == history.fingerprint()
            {
                return self.apply_or_undo(plan).await;
            }
            let plan = self.plan((live, history), &choose).await?;
            self.reporter().status("Replanned", &"because the cluster changed meanwhile");
            self.announce(&plan);
            self.apply_or_undo(plan).await
        };
        lease.hold(Box::pin(change)).await
    }

    pub(super) async fn read(&self, owner: Option<&str>) -> Result<(Live, History)> {
        let live = Live::read(self.cluster, self.options.crossplane.as_ref()).await?;
        let history = History::read(self.cluster, &live.crossplane.namespace, owner).await?;
        Ok((live, history))
    }

    async fn plan(
        &self,
        (live, history): (Live, History),
        choose: impl Fn(&History) -> Result<(Spec, Prune)>,
    ) -> Result<ChangePlan> {
        let (spec, prune) = choose(&history)?;
        let spec = self.with_policy(spec, &history)?;
        let mut plan = ChangePlan::new(&spec, Observed::read(self.cluster, &spec, live, history).await?, &prune);
        let mut refusals = plan.check(self.options.activate);
        let moving = plan.work.unsettled().count();
        if moving > 0 {
            self.reporter().status("Checking", &counted(moving, "package"));
        }
        let reader = plan.work.reader(self.client);
        let ((unreachable, warning), removals) =
            tokio::try_join!(plan.work.survey(&reader), plan.work.check_removals(self.cluster))?;
        refusals.extend(unreachable.into_iter().chain(removals));
        plan.warnings.extend(warning);
        // The other checks read the packages, and take it that each has an object of its own.
        Error::refuse(refusals)?;
        self.consult_guard(&spec, &reader, &plan.work.observed.live, &plan.work.observed.history).await?;
        let mut refusals = plan.check_types(self.cluster, &reader).await?;
        refusals.extend(plan.dry_run(self.cluster).await?);
        Error::refuse(refusals).map(|()| plan)
    }

    async fn apply_or_undo(&self, plan: ChangePlan) -> Result<Outcome> {
        let owner = plan.work.spec.owner.clone();
        let (cause, owner) = match (self.apply(plan).await, owner) {
            (Err(cause), Some(owner)) if self.options.atomic => (Box::new(cause), owner),
            (outcome, _) => return outcome,
        };
        self.reporter().status("Undoing", &"the change, which failed");
        // A timeout that was too short for the change must not leave its undoing half done.
        let options = Options { timeout: self.options.timeout.max(TIME_TO_UNDO), ..self.options.clone() };
        match (Self { options, ..*self }).undo(&owner).await {
            Ok(()) => Err(Error::RolledBack { cause }),
            Err(reason) => Err(Error::NotRolledBack { cause, reason: reason.into() }),
        }
    }

    async fn undo(&self, owner: &str) -> Result<()> {
        let (live, history) = self.read(Some(owner)).await?;
        let deployed = history.releases.iter().rposition(|release| release.state == State::Deployed);
        let mut since = history.releases[deployed.map_or(0, |index| index + 1)..].iter();
        if let Some(key) = since.find_map(|release| release.adopted.first()) {
            return Err(Error::Adopted(key.clone()));
        }
        let target = match deployed {
            Some(index) => restoring(&history, &history.releases[index]),
            None => (Spec::empty(owner), Prune::AllBut(Vec::new())),
        };
        let plan = self.plan((live, history), |_| Ok(target.clone())).await?;
        self.announce(&plan);
        self.apply(plan).await.map(drop)
    }

    async fn apply(&self, plan: ChangePlan) -> Result<Outcome> {
        let (cluster, work) = (self.cluster, &plan.work);
        let (history, namespace) = (&work.observed.history, &work.observed.live.crossplane.namespace);
        // Until the removals are done, a rerun must still find what they are to remove.
        let mut owned = work.owned.clone();
        owned.extend(work.removed_resources.iter().map(|(_, object)| object.key()));
        let mut release = history.next(&work.spec, owned, work.adopted());
        release.write(cluster, namespace).await?;

        let packages = match Applier::run(cluster, &plan, &self.options, self.reporter()).await {
            Ok(packages) => packages,
            Err(error) => {
                // If this fails too, the release stays pending, which a rerun treats alike.
                release.state = State::Failed;
                let _ = release.write(cluster, namespace).await;
                return Err(error);
            }
        };
        let Some(owner) = work.spec.owner.as_deref() else { return Ok(Outcome { plan, packages, release: None }) };
        if work.spec == Spec::empty(owner) && work.owned.is_empty() {
            History::read(cluster, namespace, Some(owner)).await?.forget(cluster, namespace).await?;
            return Ok(Outcome { plan, packages, release: None });
        }
        (release.state, release.owned) = (State::Deployed, work.owned.clone());
        release.write(cluster, namespace).await?;
        history.trim(cluster, namespace).await?;
        Ok(Outcome { plan, packages, release: Some(release.number) })
    }
}

/// Going back removes what later releases made, but not what they found in the cluster, nor a
/// Secret, which no release could bring back.
fn restoring(history: &History, target: &Release) -> (Spec, Prune) {
    let later = history.releases.iter().filter(|release| release.number > target.number);
    let secrets = history.latest().into_iter().flat_map(|release| &release.owned).filter(|key| key.is_core("Secret"));
    let spared = target.owned.iter().chain(later.flat_map(|release| &release.adopted)).chain(secrets);
    (target.spec.clone(), Prune::AllBut(spared.cloned().collect()))
}
