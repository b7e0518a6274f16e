//! What must change, as a pure function of the desired objects and the live ones.

pub(super) mod desired;

use serde::Serialize;
use serde_json::Value;

use self::desired::{Desired, Member};
use super::Spec;
use super::kube::api::Write;
use super::kube::collection::Collection;
use super::kube::object::{Key, OWNER, Object, unmet_fields};
use super::state::history::State;
use super::state::installed::{Health, Installed};
use super::state::live::Live;
use super::state::observed::Observed;
use crate::Warning;
use crate::image_config;
use crate::json::Json;
use crate::oci::{Reference, Repository};
use crate::package::default_object_name;
use crate::project::{Graph, Lock, Pin};
use crate::schema::ApiChange;

/// What happens to one object.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Action {
    Create,
    Update,
    Keep,
    Delete,
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Keep => "keep",
            Self::Delete => "delete",
        })
    }
}

/// One object of a plan.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    /// What happens.
    pub action: Action,
    /// To which object.
    #[serde(flatten)]
    pub key: Key,
    /// A package's reference before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// A package's reference afterwards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// The paths of the fields that change, never their values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<String>,
}

impl Step {
    fn new(action: Action, key: Key) -> Self {
        Self { action, key, from: None, to: None, fields: Vec::new() }
    }

    fn of(wanted: &Value, live: Option<&Value>) -> Self {
        let fields = live.map(|live| unmet_fields(wanted, live));
        let action = match &fields {
            None => Action::Create,
            Some(fields) if fields.is_empty() => Action::Keep,
            Some(_) => Action::Update,
        };
        Self { fields: fields.unwrap_or_default(), ..Self::new(action, wanted.key()) }
    }
}

/// A reference with its digest cut to what a person compares.
pub(crate) fn short_reference(reference: &str) -> &str {
    reference.find("@sha256:").and_then(|at| reference.get(..at + "@sha256:".len() + 12)).unwrap_or(reference)
}

impl Step {
    /// What changes, in a few words: a package's old and new version, or the fields.
    pub fn detail(&self) -> String {
        match (self.from.as_deref(), self.to.as_deref()) {
            (Some(from), Some(to)) if from != to => {
                let name = Reference::split(from).0;
                let new = if name == Reference::split(to).0 {
                    short_reference(to)[name.len()..].trim_start_matches(':')
                } else {
                    short_reference(to)
                };
                format!("{} -> {new}", short_reference(from))
            }
            (None, Some(only)) | (Some(only), None) => short_reference(only).into(),
            _ => self.fields.join(", "),
        }
    }
}

/// How one package's types change.
#[derive(Clone, Debug, Serialize)]
pub struct ApiChanges {
    /// The package.
    pub package: Repository,
    /// The changes.
    pub changes: Vec<ApiChange>,
}

/// Which of the objects that a project owns and no longer asks for are removed.
#[derive(Clone)]
pub(super) enum Prune {
    Nothing,
    AllBut(Vec<Key>),
}

impl Prune {
    pub fn spares(&self, key: &Key) -> bool {
        match self {
            Self::Nothing => true,
            Self::AllBut(spared) => spared.contains(key),
        }
    }
}

/// What an install would do.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangePlan {
    /// One for each object.
    pub steps: Vec<Step>,
    /// How the packages that move change their types.
    pub api_changes: Vec<ApiChanges>,
    /// What is allowed but worth knowing.
    #[serde(skip)]
    pub warnings: Vec<Warning>,
    #[serde(skip)]
    pub(super) work: Work,
}

#[derive(Clone)]
pub(super) struct Work {
    pub spec: Spec,
    pub observed: Observed,
    pub desired: Desired,
    /// The spec's resources, with a namespace, and with our label on those that we own.
    pub resources: Vec<Value>,
    /// The packages to take out of Crossplane's Lock before anything moves.
    pub detach: Vec<Key>,
    pub removed_packages: Vec<Key>,
    pub removed_resources: Vec<(Collection, Value)>,
    /// What the project owns afterwards.
    pub owned: Vec<Key>,
}

impl ChangePlan {
    pub(super) fn new(spec: &Spec, observed: Observed, prune: &Prune) -> Self {
        let live = &observed.live;
        let desired = Desired::new(spec, live, |key| prune.spares(key));
        let resources: Vec<_> =
            spec.resources.iter().zip(&observed.resources).map(|(wanted, found)| place(spec, wanted, found)).collect();

        let is_wanted =
            |made: &Value| observed.resources.iter().flat_map(|found| &found.1).any(|it| it.uid() == made.uid());
        let dropped = observed.made.iter().filter(|(_, made)| !is_wanted(made)).cloned();
        let (kept_resources, removed_resources): (Vec<_>, Vec<_>) =
            dropped.partition(|(_, made)| prune.spares(&made.key()));
        let (mut kept, removed_packages): (Vec<_>, Vec<_>) =
            desired.leftovers.iter().cloned().partition(|key| prune.spares(key));
        kept.extend(kept_resources.iter().map(|(_, made)| made.key()));

        let mut steps: Vec<_> = desired
            .configs
            .iter()
            .map(|config| Step::of(config, live.get(config.text_at("/kind"), config.name())))
            .collect();
        let detach = to_detach(spec, live, &desired, &removed_packages);
        steps.extend(desired.members.iter().map(|member| package_step(member, live, &detach)));
        steps.extend(
            resources.iter().zip(&observed.resources).map(|(wanted, found)| Step::of(wanted, found.1.as_ref())),
        );
        steps.extend(removed_resources.iter().map(|(_, object)| Step::new(Action::Delete, object.key())));
        let removed = removed_packages.iter().filter_map(|key| live.package(key));
        steps.extend(
            removed.map(|found| Step { from: Some(found.source().into()), ..Step::new(Action::Delete, found.key()) }),
        );
        steps.extend(desired.obsolete.iter().map(|config| Step::new(Action::Delete, config.key())));

        // A release holds no Secret, so a rollback seems not to ask for any.
        let is_absent = |key: &&Key| !key.is_core("Secret") || matches!(prune, Prune::Nothing);
        let warn = |key: &Key| {
            Warning::new(format!("{key} is no longer asked for, and stays"))
                .with_hint("`xpkg install --prune` removes it")
        };
        let warnings = kept.iter().filter(is_absent).map(warn).collect();
        let mut owned: Vec<_> = desired.managed().map(|(member, _)| member.key.clone()).collect();
        owned.extend(
            resources.iter().filter(|resource| resource.label(OWNER) == spec.owner.as_deref()).map(Object::key),
        );
        owned.extend(kept);
        let work = Work {
            spec: spec.clone(),
            observed,
            desired,
            resources,
            detach,
            removed_packages,
            removed_resources,
            owned,
        };
        Self { steps, api_changes: Vec::new(), warnings, work }
    }

    /// The steps that change something.
    pub fn changes(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| step.action != Action::Keep)
    }

    /// The packages that the cluster has afterwards.
    pub(crate) fn lock(&self) -> &Lock {
        &self.work.spec.lock
    }

    pub(super) fn action(&self, key: &Key) -> Action {
        self.steps.iter().find(|step| step.key == *key).map_or(Action::Keep, |step| step.action)
    }

    /// Whether the cluster and its history already say all that the spec does.
    pub(super) fn is_done(&self) -> bool {
        let Work { spec, observed, .. } = &self.work;
        let is_recorded = match observed.history.latest() {
            Some(latest) => latest.state == State::Deployed && latest.spec == spec.without_secrets(),
            None => spec.owner.is_none() || self.steps.is_empty(),
        };
        is_recorded && self.changes().next().is_none()
    }
}

impl Work {
    pub fn installed(&self, member: &Member) -> Option<Installed<'_>> {
        self.observed.live.package(&member.key)
    }

    /// The members whose locked content is not yet running.
    pub fn unsettled(&self) -> impl Iterator<Item = &Member> {
        let is_settled = |member: &Member| {
            self.installed(member)
                .is_some_and(|found| found.runs(member.locked.digest) && found.health() == Health::Healthy)
        };
        self.desired.managed().map(|(member, _)| member).filter(move |member| !is_settled(member))
    }

    /// Whether the cluster will ask a registry for something that it has not pulled before.
    pub fn pulls_anew(&self, member: &Member) -> bool {
        self.installed(member).is_none_or(|found| {
            let before = image_config::rewrite(self.observed.live.of_kind("ImageConfig"), found.source());
            !found.runs(member.locked.digest)
                || self.observed.live.repository(&before).as_ref() != Some(member.pulls.repository())
        })
    }

    /// A project applies, which drops the fields that it no longer sets. A lone package must drop none.
    pub fn method<'a>(&self, manager: &'a str, exists: bool) -> Write<'a> {
        if self.spec.owner.is_none() && exists { Write::Merge } else { Write::Apply(manager) }
    }

    /// The packages that this install takes over from others.
    pub fn adopted(&self) -> Vec<Key> {
        let installed = self.desired.managed().filter_map(|(member, _)| self.installed(member));
        installed.filter(|found| found.owner().is_none()).map(Installed::key).collect()
    }
}

/// A resource is ours only if we made it. A Namespace never is, since deleting one deletes all within it.
fn place(spec: &Spec, wanted: &Value, (collection, live): &(Option<Collection>, Option<Value>)) -> Value {
    let mut resource = wanted.clone();
    if let (Some(collection), Some(metadata)) = (collection, resource["metadata"].as_object_mut()) {
        match collection.namespace.as_str() {
            "" => metadata.remove("namespace"),
            namespace => metadata.insert("namespace".into(), namespace.into()),
        };
    }
    let is_ours = live.as_ref().is_none_or(|live| live.label(OWNER) == spec.owner.as_deref());
    if is_ours && !resource.key().is_core("Namespace") { spec.labelled(resource) } else { resource }
}

fn package_step(member: &Member, live: &Live, detach: &[Key]) -> Step {
    let installed = live.package(&member.key);
    let mut step = match &member.object {
        Some(wanted) => Step::of(wanted, installed.map(|found| found.object)),
        None => Step::new(Action::Keep, member.key.clone()),
    };
    if detach.contains(&member.key) {
        step.action = Action::Update;
    }
    Step { from: installed.map(|found| found.source().into()), to: Some(member.source.clone()), ..step }
}

/// While a package changes revision it is missing from Crossplane's Lock. If a dependant is there,
/// the resolver installs the package again under its default name, and the duplicate stops them all.
pub(super) fn is_exposed(member: &Member, live: &Live) -> bool {
    member.key.name != default_object_name(&member.locked.package)
        && live.package(&member.key).is_some_and(|found| {
            !found.runs(member.locked.digest)
                || Reference::split(found.source()).0 != Reference::split(&member.source).0
        })
}

fn to_detach(spec: &Spec, live: &Live, desired: &Desired, removed: &[Key]) -> Vec<Key> {
    let managed = || desired.managed().map(|(member, _)| member);
    let exposed: Vec<_> = managed().filter(|member| is_exposed(member, live)).map(|it| &it.locked.package).collect();
    let graph = Graph::new(&spec.lock);
    // The installed versions may have edges that the locked ones have dropped.
    let needs_exposed = |found: Installed<'_>| found.edges().iter().any(|edge| exposed.contains(&&edge.package));
    let parents = managed().filter(|member| {
        graph.below(Some(&member.locked.package)).iter().any(|link| exposed.contains(&&link.child.package))
            || live.package(&member.key).is_some_and(needs_exposed)
    });
    let ancestors = graph.ancestry(parents.map(|member| &member.locked.package));
    let members = managed().filter(|member| spec.pin == Pin::Digest || ancestors.contains(&member.locked.package));
    let mut keys: Vec<_> = members.map(|member| &member.key).collect();
    if !keys.is_empty() || !exposed.is_empty() {
        keys.extend(removed);
    }
    let is_attached = |found: &Installed<'_>| found.resolves() || found.entries().next().is_some();
    keys.into_iter().filter_map(|key| live.package(key)).filter(is_attached).map(Installed::key).collect()
}
