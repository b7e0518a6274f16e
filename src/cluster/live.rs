//! What a cluster's package manager holds.

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use serde::Serialize;
use serde_json::Value;

use super::api::{Cluster, Collection, Detail, Event, all};
use super::crossplane::Crossplane;
use super::object::{Key, OWNER, Object};
use super::{Error, Result};
use crate::diagnostic::Excerpt;
use crate::oci::{Digest, Reference, Repository};
use crate::package::{Kind, reference_for, repository_for};
use crate::project::Edge;
use crate::version::Target;

/// The annotation with a package's dependencies, which Crossplane does not record under digest pins.
pub(super) const EDGES: &str = "xpkg/depends-on";
/// The annotation with what the cluster should pull. A change to it also makes Crossplane look again.
pub(super) const PULLS: &str = "xpkg/pulls";

pub(super) const PACKAGES: &str = "pkg.crossplane.io/v1";
pub(super) const CONFIGS: &str = "pkg.crossplane.io/v1beta1";

pub(super) fn revisions_of(kind: Kind) -> Collection {
    Collection::of(PACKAGES, &format!("{kind}Revision"))
}

/// The objects of `pkg.crossplane.io`, at one moment.
#[derive(Clone, Default)]
pub(super) struct Live {
    pub crossplane: Crossplane,
    pub objects: Vec<Value>,
}

impl Live {
    fn collections() -> Vec<Collection> {
        let packages =
            Kind::ALL.into_iter().flat_map(|kind| [Collection::of(PACKAGES, kind.name()), revisions_of(kind)]);
        packages
            .chain(["Lock", "ImageConfig", "DeploymentRuntimeConfig"].map(|kind| Collection::of(CONFIGS, kind)))
            .collect()
    }

    /// Fails if Crossplane is not installed. `version` stands in for the one that would be detected.
    pub async fn read(cluster: &Cluster, version: Option<&Target>) -> Result<Self> {
        let collections = Self::collections();
        let lists = all(collections.iter().map(|collection| cluster.list(collection, "", Detail::Whole)));
        let (crossplane, lists) = tokio::try_join!(Crossplane::detect(cluster, version), lists)?;
        Ok(Self { crossplane: crossplane.ok_or(Error::NoCrossplane)?, objects: lists.concat() })
    }

    pub fn of_kind<'a>(&'a self, kind: &str) -> impl Iterator<Item = &'a Value> {
        self.objects.iter().filter(move |object| object["kind"] == kind)
    }

    pub fn get(&self, kind: &str, name: &str) -> Option<&Value> {
        self.of_kind(kind).find(|object| object.name() == name)
    }

    pub fn packages(&self) -> impl Iterator<Item = Installed<'_>> {
        let of = move |kind: Kind| self.of_kind(kind.name()).map(move |object| Installed { live: self, kind, object });
        Kind::ALL.into_iter().flat_map(of)
    }

    pub fn package(&self, key: &Key) -> Option<Installed<'_>> {
        self.packages().find(|package| package.kind.name() == key.kind && package.name() == key.name)
    }

    /// The entries of Crossplane's own Lock.
    pub fn entries(&self) -> &[Value] {
        self.get("Lock", "lock").map_or(&[], |lock| lock.list_at("/packages"))
    }

    /// The repository that a name means to this cluster.
    pub fn repository(&self, written: &str) -> Option<Repository> {
        repository_for(Reference::split(written).0, self.crossplane.assumed().as_ref()).ok()
    }

    /// Equal for two readings between which nobody changed what is asked of Crossplane.
    pub fn fingerprint(&self) -> Vec<(&str, &Value, Option<&str>)> {
        let asked = self.objects.iter().filter(|object| object["kind"] != "Lock" && object.controller().is_none());
        asked.map(|object| (object.uid(), &object["metadata"]["generation"], object.label(OWNER))).collect()
    }
}

/// A Provider, Configuration or Function in the cluster.
#[derive(Clone, Copy)]
pub(super) struct Installed<'a> {
    live: &'a Live,
    pub kind: Kind,
    pub object: &'a Value,
}

/// How far a package has come.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", tag = "state", content = "message")]
pub enum Health {
    /// The revision for its current spec is active and healthy.
    Healthy,
    /// That revision exists, and waits to be activated by hand.
    Inactive,
    /// Not yet, in Crossplane's own words where it has any.
    Waiting(String),
}

impl std::fmt::Display for Health {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Healthy => f.write_str("healthy"),
            Self::Inactive => f.write_str("waiting for manual activation"),
            Self::Waiting(message) => Excerpt(message).fmt(f),
        }
    }
}

impl<'a> Installed<'a> {
    pub fn name(self) -> &'a str {
        self.object.name()
    }

    pub fn key(self) -> Key {
        self.object.key()
    }

    pub fn source(self) -> &'a str {
        self.object.text_at("/spec/package")
    }

    pub fn reference(self) -> Option<Reference> {
        reference_for(self.source(), self.live.crossplane.assumed().as_ref()).ok()
    }

    pub fn repository(self) -> Option<Repository> {
        self.live.repository(self.source())
    }

    pub fn owner(self) -> Option<&'a str> {
        self.object.label(OWNER)
    }

    /// Whether Crossplane resolves its dependencies, and so enters it in the Lock.
    pub fn resolves(self) -> bool {
        self.object["spec"]["skipDependencyResolution"] != true
    }

    pub fn revisions(self) -> impl Iterator<Item = &'a Value> {
        let (kind, uid) = (revisions_of(self.kind).kind, self.object.uid());
        let is_ours = move |object: &&Value| object.controller().is_some_and(|owner| owner["uid"] == uid);
        self.live.objects.iter().filter(move |object| object["kind"] == kind).filter(is_ours)
    }

    pub fn revision(self) -> Option<&'a Value> {
        self.revisions().find(|revision| revision.name() == self.object.text_at("/status/currentRevision"))
    }

    /// The entries that its revisions have in Crossplane's Lock.
    pub fn entries(self) -> impl Iterator<Item = &'a Value> {
        let names: Vec<_> = self.revisions().map(Object::name).collect();
        self.live.entries().iter().filter(move |entry| names.contains(&entry.text_at("/name")))
    }

    /// The digest that it is held to, by its own reference or by a rewrite.
    pub fn pinned_digest(self) -> Option<Digest> {
        let resolved = super::images::rewrite(self.live.of_kind("ImageConfig"), self.source());
        Reference::split(&resolved).2?.parse().ok()
    }

    /// Whether its current revision is of this digest.
    pub fn runs(self, digest: Digest) -> bool {
        self.revision().is_some_and(|revision| {
            is_named_for(revision, digest)
                || self.object.text_at("/status/resolvedPackage").ends_with(&digest.hex())
                    && !self.live.crossplane.freezes_tags()
        })
    }

    /// Whether Crossplane's Lock has the revision for its current spec, so that dependants will find it.
    pub fn is_entered(self) -> bool {
        let (name, ..) = Reference::split(self.source());
        let is_current = |entry: &Value| {
            self.revision().is_some_and(|revision| {
                entry["name"] == revision.name() && entry["source"] == name && self.is_current(revision)
            })
        };
        self.entries().any(is_current)
    }

    /// What it depends on, as Crossplane or an earlier install recorded.
    pub fn edges(self) -> Vec<Edge> {
        let edge = |dependency: &Value| {
            let package = self.live.repository(dependency.text_at("/package"))?;
            Some(Edge { package, version: dependency.text_at("/constraints").parse().ok()?, spelled: None })
        };
        match self.entries().next() {
            Some(entry) => entry.list_at("/dependencies").iter().filter_map(edge).collect(),
            None => self.object.annotation(EDGES).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default(),
        }
    }

    /// Judged by the revision for the current spec: the package's own conditions outlive an upgrade.
    pub fn health(self) -> Health {
        let waiting = |message: &str| Health::Waiting(message.into());
        if self.object.is_terminating() {
            return waiting("being deleted");
        }
        let unpacking = self.object.condition("Installed").filter(|found| found["reason"] == "UnpackingPackage");
        let Some(revision) = self.revision().filter(|revision| self.is_current(revision)) else {
            let message = unpacking.and_then(|condition| condition["message"].as_str());
            return waiting(message.unwrap_or("waiting for Crossplane to make a revision"));
        };
        if revision["spec"]["desiredState"] != "Active" {
            let is_manual = self.object["spec"]["revisionActivationPolicy"] == "Manual";
            return if is_manual { Health::Inactive } else { waiting("waiting for the revision to be activated") };
        }
        let needed: &[_] = match self.kind {
            _ if self.live.crossplane.is_v1 => &["Healthy"],
            Kind::Configuration => &["RevisionHealthy"],
            _ => &["RevisionHealthy", "RuntimeHealthy"],
        };
        let generation = &revision["metadata"]["generation"];
        let is_fresh = |condition: &&Value| condition.get("observedGeneration").is_none_or(|seen| seen == generation);
        for name in needed {
            match revision.condition(name).filter(is_fresh) {
                Some(condition) if condition["status"] == "True" => {}
                Some(condition) => {
                    return waiting(condition["message"].as_str().unwrap_or(condition.text_at("/reason")));
                }
                None => {
                    let unverified = revision.condition("Verified").filter(|found| found["status"] == "False");
                    return waiting(unverified.map_or("waiting for the revision", |found| found.text_at("/message")));
                }
            }
        }
        if self.resolves() && !self.is_entered() {
            return waiting("waiting for an entry in Crossplane's Lock");
        }
        Health::Healthy
    }

    fn is_current(self, revision: &Value) -> bool {
        // A pin changes what a tag means without changing the package's spec.
        let pinned = self.pinned_digest().filter(|_| !self.source().contains('@'));
        self.object.text_at("/status/currentIdentifier") == self.source()
            && revision.text_at("/spec/image") == self.source()
            && (revision["spec"]["skipDependencyResolution"] != true) == self.resolves()
            && pinned.is_none_or(|digest| self.runs(digest))
    }
}

/// Whether a revision's name ends in the start of a digest, as in every released Crossplane.
fn is_named_for(revision: &Value, digest: Digest) -> bool {
    revision.name().ends_with(&digest.hex()[..12])
}

/// A [`Live`] that keeps up with the cluster.
pub(super) struct Watch {
    pub live: Live,
    events: BoxStream<'static, (String, Result<Event>)>,
}

impl Watch {
    /// Returns once every collection has been listed afresh.
    pub async fn start(cluster: &Cluster, crossplane: Crossplane) -> Result<Self> {
        let follow = |collection: Collection| {
            let kind = collection.kind.clone();
            cluster.follow(collection).map(move |event| (kind.clone(), event)).boxed()
        };
        let mut streams: Vec<_> = Live::collections().into_iter().map(follow).collect();
        let lists = futures::future::join_all(streams.iter_mut().map(StreamExt::next)).await;
        let live = Live { crossplane, objects: Vec::new() };
        let mut watch = Self { live, events: stream::select_all(streams).boxed() };
        lists.into_iter().flatten().try_for_each(|(kind, event)| event.map(|event| watch.absorb(&kind, event)))?;
        Ok(watch)
    }

    /// Waits for news, and takes in all that has arrived.
    pub async fn advance(&mut self) -> Result<()> {
        let mut next = self.events.next().await;
        while let Some((kind, event)) = next {
            self.absorb(&kind, event?);
            next = self.events.next().now_or_never().flatten();
        }
        Ok(())
    }

    /// Takes in the answer to a write, so that nothing is judged by the state before it.
    pub fn wrote(&mut self, object: Value) {
        self.absorb("", Event::Changed(object));
    }

    fn absorb(&mut self, kind: &str, event: Event) {
        let objects = &mut self.live.objects;
        match event {
            Event::Listed(listed) => {
                objects.retain(|object| object["kind"] != kind);
                objects.extend(listed);
            }
            Event::Deleted(deleted) => objects.retain(|object| object.uid() != deleted.uid()),
            Event::Changed(changed) => {
                let generation = |object: &Value| object["metadata"]["generation"].as_u64();
                match objects.iter_mut().find(|object| object.uid() == changed.uid()) {
                    Some(known) if generation(known) > generation(&changed) => {}
                    Some(known) => *known = changed,
                    None => objects.push(changed),
                }
            }
        }
    }
}
