//! Where the API server keeps the objects of a type.

use serde_json::Value;
use url::form_urlencoded::byte_serialize;

use crate::cluster::Key;
use crate::package::Kind;

pub(crate) const PACKAGES: &str = "pkg.crossplane.io/v1";
pub(crate) const CONFIGS: &str = "pkg.crossplane.io/v1beta1";

/// The objects of one type, in one namespace or in all.
#[derive(Clone, Debug)]
pub(crate) struct Collection {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespace: String,
}

impl Collection {
    /// A type whose plural is regular.
    pub fn of(api_version: &str, kind: &str) -> Self {
        let plural = format!("{}s", kind.to_lowercase());
        Self { api_version: api_version.into(), kind: kind.into(), plural, namespace: String::new() }
    }

    pub fn crds() -> Self {
        Self::of("apiextensions.k8s.io/v1", "CustomResourceDefinition")
    }

    /// The collection of a package, or of one of the configs in `pkg.crossplane.io`.
    pub fn for_key(key: &Key) -> Self {
        Self::of(if key.kind.ends_with("Config") { CONFIGS } else { PACKAGES }, &key.kind)
    }

    pub fn revisions_of(kind: Kind) -> Self {
        Self::of(PACKAGES, &format!("{kind}Revision"))
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    pub fn path(&self) -> String {
        let scope =
            if self.namespace.is_empty() { String::new() } else { format!("/namespaces/{}", escape(&self.namespace)) };
        format!("{}{scope}/{}", root_of(&self.api_version), self.plural)
    }

    pub fn path_of(&self, name: &str) -> String {
        format!("{}/{}", self.path(), escape(name))
    }

    /// Sets an item's `apiVersion` and `kind`. The server leaves them out of a list of built-in objects,
    /// and calls every item of a metadata list a `PartialObjectMetadata`.
    pub fn with_type(&self, mut object: Value) -> Value {
        if let Some(fields) = object.as_object_mut() {
            fields.insert("apiVersion".into(), self.api_version.as_str().into());
            fields.insert("kind".into(), self.kind.as_str().into());
        }
        object
    }
}

pub(crate) fn root_of(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}

pub(crate) fn escape(text: &str) -> String {
    byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
