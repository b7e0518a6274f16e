//! What a cluster runs, and how that differs from a lock. Nothing is changed.

pub(super) mod problems;

use serde::Serialize;

use self::problems::{Problem, diagnose};
use super::plan::ChangePlan;
use super::plan::changeset::Prune;
use super::preflight::dry_run;
use super::state::history::History;
use super::state::installed::Installed;
use super::state::live::Live;
use super::state::observed::Observed;
use super::{Action, Error, Health, Installer, PackageState, Refusal, Result, Spec, State, Step};
use crate::project;
use crate::version::Target;

/// One entry of a project's history.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ReleaseSummary {
    /// The number that [`rollback`](crate::ops::rollback) takes.
    pub number: u64,
    /// How it ended.
    pub state: State,
    /// When it began, in RFC 3339.
    pub time: String,
    /// How many packages it locks.
    pub packages: usize,
    /// How its packages differ from those of the release before, if that is still kept.
    pub changes: Vec<String>,
}

/// A report on a cluster.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Crossplane's version, if it is known.
    pub crossplane: Option<Target>,
    /// Every package, the project's or not.
    pub packages: Vec<PackageState>,
    /// What `install --prune` would change.
    pub drift: Vec<Step>,
    /// What keeps Crossplane stuck, or keeps xpkg from changing the project.
    pub problems: Vec<Problem>,
    /// The project's history, oldest first. A release that cannot be read is among the problems instead.
    pub releases: Vec<ReleaseSummary>,
}

impl Installer<'_> {
    /// Reports on the packages and their problems, and on the history of the project named `owner`.
    ///
    /// # Errors
    ///
    /// If the cluster cannot be read, or has no Crossplane.
    pub async fn status(&self, owner: Option<&str>) -> Result<Status> {
        let live = Live::read(self.cluster, self.options.crossplane.as_ref()).await?;
        let history = async {
            match owner {
                Some(_) => History::read(self.cluster, &live.crossplane.namespace, owner).await,
                None => Ok(History::default()),
            }
        };
        let (problems, history) = tokio::try_join!(diagnose(self.cluster, &live), history)?;
        Ok(Status::new(&live, &history, problems))
    }

    /// As [`Self::status`], with the drift from `spec`.
    ///
    /// # Errors
    ///
    /// As [`Self::status`].
    pub async fn status_against(&self, spec: &Spec) -> Result<Status> {
        let (live, history) = self.read(spec.owner.as_deref()).await?;
        let (mut problems, plan) =
            tokio::try_join!(diagnose(self.cluster, &live), self.drift(spec, live.clone(), history))?;
        // The diagnosis has already named each duplicate, with a better fix.
        let conflicts = plan.changeset.desired.refusals.iter().filter(|it| !matches!(it, Refusal::Duplicate { .. }));
        problems.extend(conflicts.map(|conflict| Problem::of(conflict)));
        let status = Status::new(&live, &plan.changeset.observed.history, problems);
        Ok(Status { drift: plan.changes().cloned().collect(), ..status })
    }

    async fn drift(&self, spec: &Spec, live: Live, history: History) -> Result<ChangePlan> {
        let observed = Observed::read(self.cluster, spec, live, history).await?;
        let mut plan = ChangePlan::new(spec, observed, &Prune::ALL);
        match dry_run::ask_about(self.cluster, &plan.changeset).await {
            Ok(answers) => plan.steps = dry_run::exact_steps(&plan, &answers),
            // A dry run takes the right to write. Without it, `stringData` cannot be compared with what is stored.
            Err(Error::Api { code: 403, .. }) => plan.steps.retain(|step| {
                step.action != Action::Update || step.fields.iter().any(|field| !field.starts_with("stringData."))
            }),
            Err(error) => return Err(error),
        }
        Ok(plan)
    }
}

impl Status {
    fn new(live: &Live, history: &History, mut problems: Vec<Problem>) -> Self {
        problems.extend(history.errors().map(|error| Problem::of(&error)));
        let befores = [None].into_iter().chain(history.releases().map(Some));
        let releases = history.releases().zip(befores).map(|(release, before)| {
            let changes = before.map(|before| project::changes(Some(before.lock()), release.lock()));
            let describe = |change: &project::Change<'_>| format!("{} {change}", change.verb().to_lowercase());
            ReleaseSummary {
                number: release.number,
                state: release.state,
                time: release.time.clone(),
                packages: release.lock().packages().len(),
                changes: changes.iter().flatten().map(describe).collect(),
            }
        });
        Self {
            crossplane: live.crossplane.version.clone(),
            packages: live.packages().map(Installed::state).collect(),
            drift: Vec::new(),
            problems,
            releases: releases.collect(),
        }
    }

    /// Whether there is no drift and no problem, and no package is unhealthy.
    pub fn is_sound(&self) -> bool {
        self.drift.is_empty()
            && self.problems.is_empty()
            && self.packages.iter().all(|package| package.health == Health::Healthy)
    }
}
