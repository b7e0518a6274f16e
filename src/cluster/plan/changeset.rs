//! The objects that a plan writes and removes.

use serde_json::Value;

use super::desired::{Desired, Member};
use crate::cluster::Spec;
use crate::cluster::kube::api::Write;
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::{Key, OWNER, Object};
use crate::cluster::state::installed::{Health, Installed};
use crate::cluster::state::live::Live;
use crate::cluster::state::observed::{LiveResource, Observed};
use crate::cluster::state::release::Release;
use crate::image_config;
use crate::oci::Reference;
use crate::package::default_object_name;
use crate::project::{Graph, Pin};
use crate::schema::Era;

/// Which of the objects that a project owns and no longer asks for are removed.
#[derive(Clone)]
pub(crate) enum Prune {
    Nothing,
    AllBut(Vec<Key>),
}

impl Prune {
    pub const ALL: Self = Self::AllBut(Vec::new());

    fn spares(&self, key: &Key) -> bool {
        match self {
            Self::Nothing => true,
            Self::AllBut(spared) => spared.contains(key),
        }
    }
}

/// The objects behind a plan's steps, with the spec and the state that they were worked out from.
#[derive(Clone)]
pub(crate) struct Changeset {
    pub spec: Spec,
    pub observed: Observed,
    pub desired: Desired,
    /// The spec's resources, with a namespace, and with our label on those that we own.
    pub resources: Vec<Value>,
    /// The packages to take out of Crossplane's Lock before anything moves.
    pub detach: Vec<Key>,
    pub removed_packages: Vec<Key>,
    pub removed_resources: Vec<(Collection, Value)>,
    /// What the project owns and no longer asks for, but is not pruned.
    pub spared: Vec<Key>,
}

impl Changeset {
    pub(super) fn new(spec: &Spec, observed: Observed, prune: &Prune) -> Self {
        let desired = Desired::new(spec, &observed.live, |key| prune.spares(key));
        let resources = spec
            .resources
            .iter()
            .zip(&observed.resources)
            .map(|(wanted, live)| as_written(spec, wanted, live))
            .collect();
        let (mut spared, removed_packages): (Vec<_>, Vec<_>) =
            desired.leftovers.iter().cloned().partition(|key| prune.spares(key));
        let mut removed_resources = Vec::new();
        for (collection, owned) in &observed.owned {
            if observed.resources.iter().flat_map(|live| &live.object).any(|wanted| wanted.uid() == owned.uid()) {
                continue;
            }
            if prune.spares(&owned.key()) {
                spared.push(owned.key());
            } else {
                removed_resources.push((collection.clone(), owned.clone()));
            }
        }
        let detach = to_detach(spec, &observed.live, &desired, &removed_packages);
        Self { spec: spec.clone(), observed, desired, resources, detach, removed_packages, removed_resources, spared }
    }

    /// Crossplane's namespace, which also holds the history and the Lease.
    pub fn namespace(&self) -> &str {
        &self.observed.live.crossplane.namespace
    }

    /// Decides which CRDs this cluster's Crossplane derives from an XRD.
    pub fn era(&self) -> Era {
        Era::of(self.observed.live.crossplane.assumed().as_ref())
    }

    /// The object that stands for a member now, if there is one.
    pub fn installed(&self, member: &Member) -> Option<Installed<'_>> {
        self.observed.live.package(&member.key)
    }

    pub fn packages_to_remove(&self) -> impl Iterator<Item = Installed<'_>> {
        self.removed_packages.iter().filter_map(|key| self.observed.live.package(key))
    }

    /// Whether a member already runs its locked content, and is healthy.
    pub fn is_ready(&self, member: &Member) -> bool {
        self.installed(member)
            .is_some_and(|found| found.runs(member.locked.digest) && found.health() == Health::Healthy)
    }

    /// The members that we write and that are not ready.
    pub fn unready(&self) -> impl Iterator<Item = &Member> {
        self.desired.managed().map(|(member, _)| member).filter(|member| !self.is_ready(member))
    }

    /// Whether the cluster will ask a registry for something that it has not pulled before.
    pub fn needs_pull(&self, member: &Member) -> bool {
        self.installed(member).is_none_or(|found| {
            let before = image_config::rewrite(self.observed.live.of_kind("ImageConfig"), found.source());
            !found.runs(member.locked.digest)
                || self.observed.live.repository(&before).as_ref() != Some(member.pulls.repository())
        })
    }

    /// A project applies, which drops the fields that it no longer sets. A lone package must drop none.
    pub fn write_method<'a>(&self, manager: &'a str, exists: bool) -> Write<'a> {
        if self.spec.owner.is_none() && exists { Write::Merge } else { Write::Apply(manager) }
    }

    /// What the project owns once the change is complete.
    pub fn owned(&self) -> Vec<Key> {
        let packages = self.desired.managed().map(|(member, _)| member.key.clone());
        let resources = self.resources.iter().filter(|resource| resource.label(OWNER) == self.spec.owner.as_deref());
        packages.chain(resources.map(Object::key)).chain(self.spared.iter().cloned()).collect()
    }

    /// The release to record before the first write. A lone package has no history, and so none.
    pub fn pending_release(&self) -> Option<Release> {
        self.spec.owner.as_ref()?;
        // Until the removals are done, a rerun must still find what they are to remove.
        let mut owned = self.owned();
        owned.extend(self.removed_resources.iter().map(|(_, object)| object.key()));
        let installed = self.desired.managed().filter_map(|(member, _)| self.installed(member));
        let adopted = installed.filter(|found| found.owner().is_none()).map(Installed::key).collect();
        Some(Release::new(self.observed.history.next_number(), &self.spec, owned, adopted))
    }
}

/// A resource is ours only if we made it. A Namespace never is, since deleting one deletes all within it.
fn as_written(spec: &Spec, wanted: &Value, live: &LiveResource) -> Value {
    let mut resource = wanted.clone();
    if let Some(collection) = &live.collection
        && let Some(metadata) = resource["metadata"].as_object_mut()
    {
        match collection.namespace.as_str() {
            "" => metadata.remove("namespace"),
            namespace => metadata.insert("namespace".into(), namespace.into()),
        };
    }
    let is_ours = live.object.as_ref().is_none_or(|object| object.label(OWNER) == spec.owner.as_deref());
    if is_ours && !resource.key().is_core("Namespace") { spec.labelled(resource) } else { resource }
}

/// Whether Crossplane could install a second copy of this package during the change.
///
/// While a package changes revision it is missing from Crossplane's Lock. If a dependant is there,
/// the resolver installs the package again under its default name, and the duplicate stops them all.
pub(crate) fn risks_duplicate(member: &Member, live: &Live) -> bool {
    member.key.name != default_object_name(&member.locked.package)
        && live.package(&member.key).is_some_and(|found| {
            !found.runs(member.locked.digest)
                || Reference::split(found.source()).0 != Reference::split(&member.source).0
        })
}

/// Under digest pins, every package that is in Crossplane's Lock. Under tag pins, the dependants of
/// those that risk a duplicate.
fn to_detach(spec: &Spec, live: &Live, desired: &Desired, removed: &[Key]) -> Vec<Key> {
    let managed = || desired.managed().map(|(member, _)| member);
    let at_risk: Vec<_> =
        managed().filter(|member| risks_duplicate(member, live)).map(|it| &it.locked.package).collect();
    let graph = Graph::new(&spec.lock);
    // The installed versions may have edges that the locked ones have dropped.
    let needs_at_risk = |found: Installed<'_>| found.edges().iter().any(|edge| at_risk.contains(&&edge.package));
    let parents = managed().filter(|member| {
        graph.below(Some(&member.locked.package)).iter().any(|link| at_risk.contains(&&link.child.package))
            || live.package(&member.key).is_some_and(needs_at_risk)
    });
    let ancestors = graph.ancestry(parents.map(|member| &member.locked.package));
    let members = managed().filter(|member| spec.pin == Pin::Digest || ancestors.contains(&member.locked.package));
    let mut keys: Vec<_> = members.map(|member| &member.key).collect();
    if !keys.is_empty() || !at_risk.is_empty() {
        keys.extend(removed);
    }
    let is_attached = |found: &Installed<'_>| found.resolves() || found.entries().next().is_some();
    keys.into_iter().filter_map(|key| live.package(key)).filter(is_attached).map(Installed::key).collect()
}
