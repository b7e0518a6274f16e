//! What must change, as a pure function of a spec and of what was read from the cluster.

pub(super) mod changeset;
pub(super) mod desired;
mod step;

use serde::Serialize;

use self::changeset::{Changeset, Prune};
use self::desired::Member;
#[cfg(feature = "cli")]
pub(crate) use self::step::short_reference;
pub use self::step::{Action, Step};
use super::Spec;
use super::kube::object::{Key, Object};
use super::state::observed::Observed;
use crate::Warning;
use crate::json::Json;
use crate::oci::Repository;
use crate::project::Lock;
use crate::schema::ApiChange;

/// How one package's types change.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ApiChanges {
    /// The package's upstream name.
    pub package: Repository,
    /// How its locked types differ from those that the cluster has.
    pub changes: Vec<ApiChange>,
}

/// What an install, a rollback or an uninstall would do.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangePlan {
    /// One for each object, changed or not.
    pub steps: Vec<Step>,
    /// How the packages that move change their types.
    pub api_changes: Vec<ApiChanges>,
    /// What is allowed but worth knowing.
    #[serde(skip)]
    pub warnings: Vec<Warning>,
    #[serde(skip)]
    pub(super) changeset: Changeset,
}

impl ChangePlan {
    /// A plan that no check has seen yet.
    pub(super) fn new(spec: &Spec, observed: Observed, prune: &Prune) -> Self {
        let changeset = Changeset::new(spec, observed, prune);
        // A release holds no Secret, so a rollback would seem to have dropped each of them.
        let is_dropped = |key: &&Key| !key.is_core("Secret") || matches!(prune, Prune::Nothing);
        let warn = |key: &Key| {
            Warning::new(format!("{key} is no longer asked for, and stays"))
                .with_hint("`xpkg install --prune` removes it")
        };
        let warnings = changeset.spared.iter().filter(is_dropped).map(warn).collect();
        Self { steps: steps(&changeset), api_changes: Vec::new(), warnings, changeset }
    }

    /// The steps that change something.
    pub fn changes(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| step.action != Action::Keep)
    }

    /// The packages that the cluster has afterwards.
    pub(crate) fn lock(&self) -> &Lock {
        &self.changeset.spec.lock
    }

    pub(super) fn action(&self, key: &Key) -> Action {
        self.steps.iter().find(|step| step.key == *key).map_or(Action::Keep, |step| step.action)
    }
}

fn steps(changeset: &Changeset) -> Vec<Step> {
    let Changeset { observed, desired, .. } = changeset;
    let mut steps = Vec::new();
    for config in &desired.configs {
        steps.push(Step::of(config, observed.live.get(config.text_at("/kind"), config.name())));
    }
    for member in &desired.members {
        steps.push(package_step(changeset, member));
    }
    for (wanted, live) in changeset.resources.iter().zip(&observed.resources) {
        steps.push(Step::of(wanted, live.object.as_ref()));
    }
    for (_, resource) in &changeset.removed_resources {
        steps.push(Step::new(Action::Delete, resource.key()));
    }
    for package in changeset.packages_to_remove() {
        steps.push(Step { from: Some(package.source().into()), ..Step::new(Action::Delete, package.key()) });
    }
    for config in &desired.obsolete {
        steps.push(Step::new(Action::Delete, config.key()));
    }
    steps
}

fn package_step(changeset: &Changeset, member: &Member) -> Step {
    let installed = changeset.installed(member);
    let mut step = match &member.object {
        Some(wanted) => Step::of(wanted, installed.map(|found| found.object)),
        None => Step::new(Action::Keep, member.key.clone()),
    };
    if changeset.detach.contains(&member.key) {
        step.action = Action::Update;
    }
    Step { from: installed.map(|found| found.source().into()), to: Some(member.source.clone()), ..step }
}
