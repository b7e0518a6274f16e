//! One view of the three objects that define a type: the CRD, the MRD and the XRD.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use super::{copy_fields, xrd};
use crate::diagnostic::Excerpt;
use crate::json::{Json, slot};
use crate::version::Target;

pub(super) const CRD: &str = "CustomResourceDefinition";
pub(super) const MRD: &str = "ManagedResourceDefinition";
pub(super) const XRD: &str = "CompositeResourceDefinition";

/// Which Crossplane turns XRDs into CRDs.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Era {
    /// 1.x, whose composites and claims also have `publishConnectionDetailsTo`.
    V1,
    /// 2.x.
    V2,
}

impl Era {
    /// The era of a target; the current one if there is no target.
    pub fn of(target: Option<&Target>) -> Self {
        if target.is_some_and(Target::is_v1) { Self::V1 } else { Self::V2 }
    }
}

/// The names of a type.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct TypeName {
    /// Such as `s3.aws.upbound.io`.
    pub group: String,
    /// Such as `Bucket`.
    pub kind: String,
    /// Such as `buckets`.
    pub plural: String,
}

impl TypeName {
    /// The types that an object defines: one, or a composite and its claim.
    pub(super) fn defined_by(object: &Value) -> Vec<Self> {
        let spec = &object["spec"];
        let keys: &[_] = match object["kind"].text() {
            CRD | MRD => &["names"],
            XRD => &["names", "claimNames"],
            _ => &[],
        };
        let names = keys.iter().map(|key| Self::new(spec, &spec[key]));
        names.filter(|name| [&name.group, &name.kind, &name.plural].iter().all(|part| !part.is_empty())).collect()
    }

    fn new(spec: &Value, names: &Value) -> Self {
        Self {
            group: spec["group"].text().into(),
            kind: names["kind"].text().into(),
            plural: names["plural"].text().into(),
        }
    }

    /// The name of the type's CRD.
    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }
}

impl fmt::Display for TypeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", Excerpt(&self.kind), Excerpt(&self.group))
    }
}

/// A CustomResourceDefinition of `apiextensions.k8s.io/v1`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Crd(pub Value);

impl Crd {
    /// The CRDs that a cluster gets from an object; none if the object defines no type.
    pub fn from_object(object: Value, era: Era) -> Vec<Self> {
        match object["kind"].text() {
            _ if TypeName::defined_by(&object).is_empty() => Vec::new(),
            XRD => xrd::convert(&object, era),
            MRD => vec![Self::from_managed(&object)],
            _ if object["apiVersion"].text().ends_with("/v1beta1") => vec![Self::from_beta(&object)],
            _ => vec![Self(object)],
        }
    }

    pub(super) fn new(metadata: Value, spec: Value) -> Self {
        Self(json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": CRD, "metadata": metadata, "spec": spec}))
    }

    fn from_managed(object: &Value) -> Self {
        let mut spec = json!({"scope": "Namespaced"});
        copy_fields(&object["spec"], &mut spec, &["group", "names", "scope", "versions", "conversion"]);
        Self::new(object["metadata"].clone(), spec)
    }

    /// `v1beta1` lets the versions share one schema, and keeps unknown fields unless told not to.
    fn from_beta(object: &Value) -> Self {
        let old = &object["spec"];
        let only = [json!({"name": old["version"], "served": true, "storage": true})];
        let listed = if old["versions"].items().is_empty() { &only } else { old["versions"].items() };
        let convert = |listed: &Value| {
            let mut version = json!({"schema": old["validation"]});
            copy_fields(old, &mut version, &["subresources"]);
            copy_fields(listed, &mut version, &["name", "served", "storage", "deprecated", "schema", "subresources"]);
            let root = slot(&mut version["schema"], &["openAPIV3Schema"]);
            if root.is_null() {
                *root = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
            }
            version
        };
        let mut spec = json!({"scope": "Namespaced", "versions": listed.iter().map(convert).collect::<Value>()});
        copy_fields(old, &mut spec, &["group", "names", "scope"]);
        Self::new(object["metadata"].clone(), spec)
    }

    /// The names of the type.
    pub fn type_name(&self) -> TypeName {
        TypeName::new(&self.0["spec"], &self.0["spec"]["names"])
    }

    /// Whether its objects live in namespaces.
    pub fn is_namespaced(&self) -> bool {
        self.0["spec"]["scope"] == "Namespaced"
    }

    /// Whether its names list a category, such as `composite`, `claim` or `managed`.
    pub fn has_category(&self, category: &str) -> bool {
        self.0["spec"]["names"]["categories"].items().iter().any(|listed| listed == category)
    }

    /// The entries of `spec.versions`.
    pub fn versions(&self) -> &[Value] {
        self.0["spec"]["versions"].items()
    }

    /// One entry of `spec.versions`.
    pub fn version(&self, name: &str) -> Option<&Value> {
        self.versions().iter().find(|version| version["name"] == name)
    }

    /// The names of the versions that are served.
    pub fn served(&self) -> impl Iterator<Item = &str> {
        self.versions().iter().filter(|version| version["served"] == true).map(|version| version["name"].text())
    }

    /// The version that is stored, which for an XRD is the one that is referenceable.
    pub fn storage(&self) -> Option<&str> {
        self.versions().iter().find(|version| version["storage"] == true).map(|version| version["name"].text())
    }

    /// The OpenAPI schema of one version.
    pub fn schema(&self, version: &str) -> Option<&Value> {
        self.version(version)?.pointer("/schema/openAPIV3Schema")
    }
}
