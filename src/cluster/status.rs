//! What a cluster runs, and how that differs from a lock. Nothing is changed.

use serde::Serialize;

use super::diagnose::{Problem, diagnose};
use super::history::{History, State};
use super::live::{Installed, Live};
use super::plan::{Observed, Plan, Prune};
use super::{Action, Cluster, Error, Health, PackageState, Refusal, Result, Spec, Step};
use crate::Diagnostic;
use crate::version::Target;

/// One entry of a project's history.
#[derive(Clone, Debug, Serialize)]
pub struct ReleaseSummary {
    /// What `rollback` calls it.
    pub number: u64,
    /// How it ended.
    pub state: State,
    /// When it began.
    pub time: String,
    /// How many packages it locks.
    pub packages: usize,
}

/// A report on a cluster.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// Crossplane's version, if it is known.
    pub crossplane: Option<Target>,
    /// Every package, the project's or not.
    pub packages: Vec<PackageState>,
    /// What `install --prune` would change.
    pub drift: Vec<Step>,
    /// What keeps Crossplane stuck.
    pub problems: Vec<Problem>,
    /// The project's history, oldest first.
    pub releases: Vec<ReleaseSummary>,
}

impl Status {
    /// With no `spec` there is no drift and no history, only the packages and their problems.
    pub async fn read(cluster: &Cluster, spec: Option<&Spec>, version: Option<&Target>) -> Result<Self> {
        let live = Live::read(cluster, version).await?;
        let mut status = Self {
            crossplane: live.crossplane.version.clone(),
            packages: live.packages().map(Installed::state).collect(),
            drift: Vec::new(),
            problems: diagnose(cluster, &live).await?,
            releases: Vec::new(),
        };
        let Some(spec) = spec else { return Ok(status) };
        let history = History::read(cluster, &live.crossplane.namespace, spec.owner.as_deref()).await?;
        status.releases.extend(history.releases.iter().map(|release| ReleaseSummary {
            number: release.number,
            state: release.state,
            time: release.time.clone(),
            packages: release.spec.lock.packages().len(),
        }));
        let mut plan = Plan::new(spec, Observed::read(cluster, spec, live, history).await?, &Prune::AllBut(Vec::new()));
        match plan.rehearse(cluster).await {
            Ok(_) => {}
            // A dry run takes the right to write. Without it, `stringData` cannot be compared with what is stored.
            Err(Error::Api { code: 403, .. }) => plan.steps.retain(|step| {
                step.action != Action::Update || step.fields.iter().any(|field| !field.starts_with("stringData."))
            }),
            Err(error) => return Err(error),
        }
        status.drift = plan.changes().cloned().collect();
        let conflicts = plan.work.desired.refusals.iter().filter(|it| !matches!(it, Refusal::Duplicate { .. }));
        status
            .problems
            .extend(conflicts.map(|it| Problem { message: it.to_string(), fix: it.hint().unwrap_or_default() }));
        Ok(status)
    }

    /// Whether there is no drift and no problem, and no package is unhealthy.
    pub fn is_sound(&self) -> bool {
        self.drift.is_empty()
            && self.problems.is_empty()
            && self.packages.iter().all(|package| package.health == Health::Healthy)
    }
}
