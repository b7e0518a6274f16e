//! What a project asks of a cluster, complete enough to be kept in history and asked for again.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Result;
use super::kube::object::{Key, OWNER, Object};
use crate::json::slot;
use crate::oci::{Destination, MirrorRule, Mirrors, Prefix, Repository};
use crate::project::{Lock, Mirror, PackageOptions, Pin, Project, Root};
use crate::sign::PolicyRecord;
use crate::yaml::Source;

/// A lock, and everything else that decides the objects in a cluster.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub(crate) struct Spec {
    /// The project that owns them. `None` is a single package from the command line, which owns nothing.
    pub(super) owner: Option<String>,
    pub(super) pin: Pin,
    pub(super) lock: Lock,
    pub(super) roots: BTreeMap<Repository, Choices>,
    mirrors: Vec<ClusterMirror>,
    pub(super) resources: Vec<Value>,
    /// The trust policy that guards the packages where the project's files are not. The installer fills it in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) policy: Option<PolicyRecord>,
}

/// Names the resources without their content, which may be secret.
impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spec")
            .field("owner", &self.owner)
            .field("pin", &self.pin)
            .field("lock", &self.lock)
            .field("roots", &self.roots)
            .field("mirrors", &self.mirrors)
            .field("resources", &Vec::from_iter(self.resources.iter().map(Object::key)))
            .finish()
    }
}

/// What the root file says about one package's object.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub(super) struct Choices {
    pub name: Option<String>,
    pub options: PackageOptions,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct ClusterMirror {
    from: Option<Prefix>,
    to: Prefix,
    pull_secret: Option<String>,
}

impl Spec {
    /// Reads the project's `resources`. The registries among `overrides` come before the project's mirrors.
    ///
    /// # Errors
    ///
    /// If a file of `resources` cannot be read, or holds an object that has no name, is a package, or is
    /// there twice.
    pub fn new(project: &Project, lock: Lock, overrides: &Mirrors) -> Result<Self> {
        Ok(Self {
            owner: Some(project.name.clone()),
            resources: read_resources(project)?,
            ..Self::of_packages(&project.roots, project.pin, lock, overrides, &project.mirrors)
        })
    }

    /// Packages that no project owns. The registries among `overrides` come before the mirrors `listed`.
    pub(super) fn of_packages(roots: &[Root], pin: Pin, lock: Lock, overrides: &Mirrors, listed: &[Mirror]) -> Self {
        let mut mirrors: Vec<_> =
            overrides.rules().filter_map(|rule| ClusterMirror::of(Mirror::given(rule, listed))).collect();
        let is_overridden = |mirror: &&Mirror| mirrors.iter().any(|first| first.covers(mirror.rule.from.as_ref()));
        let remaining: Vec<_> = listed.iter().filter(|mirror| !is_overridden(mirror)).cloned().collect();
        mirrors.extend(remaining.into_iter().filter_map(ClusterMirror::of));
        let choices = |root: &Root| Choices { name: root.name.clone(), options: root.options.clone() };
        let roots = roots.iter().map(|root| (root.package.clone(), choices(root))).collect();
        Self { owner: None, pin, lock, roots, mirrors, resources: Vec::new(), policy: None }
    }

    /// A project that asks for nothing.
    pub(super) fn empty(owner: &str) -> Self {
        let nothing = Self::of_packages(&[], Pin::default(), Lock::empty(), &Mirrors::default(), &[]);
        Self { owner: Some(owner.into()), ..nothing }
    }

    /// Whether it is [`Self::empty`], whatever policy it carries on from the release before.
    pub(super) fn is_empty(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| *self == Self { policy: self.policy.clone(), ..Self::empty(owner) })
    }

    pub(super) fn mirrors(&self) -> Vec<Mirror> {
        let mirror = |mirror: &ClusterMirror| Mirror {
            rule: MirrorRule { from: mirror.from.clone(), to: Destination::Registry(mirror.to.clone()) },
            pull_secret: mirror.pull_secret.clone(),
        };
        self.mirrors.iter().map(mirror).collect()
    }

    /// The field manager under which its objects are applied.
    pub(super) fn manager(&self) -> String {
        self.owner.as_ref().map_or("xpkg".into(), |owner| format!("xpkg/{owner}"))
    }

    /// `object`, marked as this project's.
    pub(super) fn labelled(&self, object: Value) -> Value {
        match &self.owner {
            Some(owner) => owned_by(owner, object),
            None => object,
        }
    }

    /// The resources that a release keeps, which are all but the Secrets.
    pub(super) fn recorded_resources(&self) -> impl Iterator<Item = &Value> {
        self.resources.iter().filter(|resource| !resource.key().is_core("Secret"))
    }

    pub(super) fn without_resources(&self) -> Self {
        Self {
            owner: self.owner.clone(),
            pin: self.pin,
            lock: self.lock.clone(),
            roots: self.roots.clone(),
            mirrors: self.mirrors.clone(),
            policy: self.policy.clone(),
            resources: Vec::new(),
        }
    }
}

/// `object`, marked as the project's.
pub(crate) fn owned_by(owner: &str, mut object: Value) -> Value {
    *slot(&mut object, &["metadata", "labels", OWNER]) = owner.into();
    object
}

impl ClusterMirror {
    /// A cluster cannot pull from a layout.
    fn of(Mirror { rule, pull_secret }: Mirror) -> Option<Self> {
        let Destination::Registry(to) = rule.to else { return None };
        Some(Self { from: rule.from, to, pull_secret })
    }

    fn covers(&self, other: Option<&Prefix>) -> bool {
        let is_within = |from: &Prefix, other: &Prefix| format!("{other}/").starts_with(&format!("{from}/"));
        self.from.as_ref().is_none_or(|from| other.is_some_and(|other| is_within(from, other)))
    }
}

fn read_resources(project: &Project) -> Result<Vec<Value>> {
    let mut resources = Vec::new();
    let mut seen = Vec::new();
    for path in &project.resources {
        let source = Source::read(path)?;
        for document in source.documents()? {
            let root = document.root();
            let is_list = root.get("kind").and_then(|kind| kind.as_str()) == Some("List");
            for node in if is_list { document.list(&["items"])? } else { std::slice::from_ref(root) } {
                let object = node.to_json();
                let key = object.key();
                let error = if [&key.api_version, &key.kind, &key.name].iter().any(|field| field.is_empty()) {
                    document.error(node, "a resource needs `apiVersion`, `kind` and `metadata.name`")
                } else if key.is_package() {
                    document.error(node, format!("{key} is a package")).with_hint("list it under `packages`")
                } else if seen.contains(&key) {
                    document.error(node, format!("{key} is among the resources twice"))
                } else {
                    seen.push(key);
                    resources.push(object);
                    continue;
                };
                return Err(error.into());
            }
        }
    }
    // A stable sort, so that the files' order decides the rest.
    resources.sort_by_key(|resource| Stage::of(&resource.key()));
    Ok(resources)
}

/// When a resource is applied.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Stage {
    /// First, because other resources go into it.
    Namespace,
    /// Its type is Kubernetes' or Crossplane's own, and a package may need it in order to start.
    BeforePackages,
    /// Its type may come from a package.
    AfterPackages,
}

impl Stage {
    pub fn of(key: &Key) -> Self {
        let group = key.group();
        let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
        match key.kind.as_str() {
            _ if key.is_core("Namespace") => Self::Namespace,
            "ManagedResourceActivationPolicy" => Self::BeforePackages,
            _ if is_built_in || group == "pkg.crossplane.io" => Self::BeforePackages,
            _ => Self::AfterPackages,
        }
    }
}
