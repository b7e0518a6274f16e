//! One package in a cluster: what it runs, what it needs, and whether it is healthy.

use serde::Serialize;
use serde_json::Value;

use super::live::Live;
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::{Key, OWNER, Object};
use crate::diagnostic::Excerpt;
use crate::json::Json;
use crate::oci::{Digest, Reference, Repository};
use crate::package::{Kind, reference_for};
use crate::project::Edge;

/// The annotation with a package's dependencies, which Crossplane does not record under digest pins.
pub(crate) const EDGES: &str = "xpkg/depends-on";
/// The annotation with what the cluster should pull. A change to it also makes Crossplane look again.
pub(crate) const PULLS: &str = "xpkg/pulls";

/// A Provider, Configuration or Function in the cluster.
#[derive(Clone, Copy)]
pub(crate) struct Installed<'a> {
    pub live: &'a Live,
    pub kind: Kind,
    pub object: &'a Value,
}

/// Whether a package runs what its spec asks for.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", tag = "state", content = "message")]
#[non_exhaustive]
pub enum Health {
    /// The revision for its current spec is active and healthy.
    Healthy,
    /// That revision exists, and waits to be activated by hand.
    Inactive,
    /// It is not healthy yet. The message says why, in Crossplane's own words where it has any.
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

/// One package in a cluster.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PackageState {
    /// Provider, Configuration or Function.
    pub kind: Kind,
    /// The name of its object.
    pub name: String,
    /// Its `spec.package`.
    pub package: String,
    /// The name of its current revision, once Crossplane has made one.
    pub revision: Option<String>,
    /// The health of that revision.
    #[serde(flatten)]
    pub health: Health,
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

    pub fn state(self) -> PackageState {
        PackageState {
            kind: self.kind,
            name: self.name().into(),
            package: self.source().into(),
            revision: self.revision().map(|revision| revision.name().into()),
            health: self.health(),
        }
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

    /// Its owner, if that wrote it by an install. An export carries the same label, but leaves no release.
    pub fn installing_project(self) -> Option<&'a str> {
        let mut managers = self.object.list_at("/metadata/managedFields").iter().map(|fields| fields["manager"].text());
        self.owner().filter(|owner| managers.any(|manager| manager.strip_prefix("xpkg/") == Some(owner)))
    }

    /// Whether Crossplane resolves its dependencies, and so enters it in the Lock.
    pub fn resolves(self) -> bool {
        self.object["spec"]["skipDependencyResolution"] != true
    }

    fn controls(self, revision: &Value) -> bool {
        revision.controller().is_some_and(|owner| owner["uid"] == self.object.uid())
    }

    pub fn revisions(self) -> impl Iterator<Item = &'a Value> {
        self.live.of_kind(&Collection::revisions_of(self.kind).kind).filter(move |revision| self.controls(revision))
    }

    pub fn revision(self) -> Option<&'a Value> {
        let name = self.object.text_at("/status/currentRevision");
        self.live.get(&Collection::revisions_of(self.kind).kind, name).filter(|revision| self.controls(revision))
    }

    /// The objects of its newest revision that got as far as making any.
    pub fn objects(self) -> &'a [Value] {
        let established = self.revisions().filter(|revision| !revision.list_at("/status/objectRefs").is_empty());
        let newest = established.max_by_key(|revision| revision["spec"]["revision"].as_u64());
        newest.map_or(&[], |revision| revision.list_at("/status/objectRefs"))
    }

    /// The entries that its revisions have in Crossplane's Lock.
    pub fn entries(self) -> impl Iterator<Item = &'a Value> {
        let names: Vec<_> = self.revisions().map(Object::name).collect();
        self.live.entries().iter().filter(move |entry| names.contains(&entry.text_at("/name")))
    }

    /// The digest that it is held to, by its own reference or by a rewrite.
    pub fn pinned_digest(self) -> Option<Digest> {
        let resolved = crate::image_config::rewrite(self.live.of_kind("ImageConfig"), self.source());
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
    pub fn is_in_crossplane_lock(self) -> bool {
        let (name, ..) = Reference::split(self.source());
        self.revision().filter(|revision| self.is_current(revision)).is_some_and(|revision| {
            self.live.entries().iter().any(|entry| entry["source"] == name && entry["name"] == revision.name())
        })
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
        for name in needed {
            match revision.fresh_condition(name) {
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
        if self.resolves() && !self.is_in_crossplane_lock() {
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
