//! Parses `xpkg.yaml`, in which an operator describes a cluster.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::root_file::{repository_of, root_of};
use super::{Mirror, Pin, Project, Result, Root, trust_rules};
use crate::files;
use crate::oci::{Destination, MirrorRule, Prefix};
use crate::package::{Dependency, Kind, NAME_RULE, Requirement, is_object_name};
use crate::sign::Policy;
use crate::version::Target;
use crate::yaml::{self, Document, Node};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[expect(dead_code, reason = "the lists are named here so that a misspelt key is refused, and read entry by entry")]
struct XpkgFile {
    name: Option<String>,
    crossplane: Option<Target>,
    pin: Option<Pin>,
    packages: IgnoredAny,
    resources: Option<Vec<PathBuf>>,
    mirrors: Option<IgnoredAny>,
    trust: Option<IgnoredAny>,
    trusted_root: Option<PathBuf>,
}

/// A reference to another object.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping with `name`")]
#[allow(missing_docs, reason = "Kubernetes defines the fields")]
pub struct NameRef {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    pub name: String,
}

impl NameRef {
    /// A reference by name alone.
    pub fn new(name: impl Into<String>) -> Self {
        Self { api_version: None, kind: None, name: name.into() }
    }
}

macro_rules! package_options {
    ($($field:ident: $type:ty,)+) => {
        /// The fields of a package object's spec that a project may set.
        #[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
        #[serde(rename_all = "camelCase")]
        #[allow(missing_docs, reason = "Crossplane defines the fields")]
        pub struct PackageOptions {
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<$type>,)+
        }

        /// Repeats the options, because serde cannot refuse unknown keys beside a flattened struct.
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        struct PackageEntry {
            package: String,
            version: Requirement,
            kind: Option<Kind>,
            name: Option<String>,
            $($field: Option<$type>,)+
        }

        impl PackageEntry {
            fn options(&self) -> PackageOptions {
                PackageOptions { $($field: self.$field.clone(),)+ }
            }
        }
    };
}

package_options! {
    runtime_config_ref: NameRef,
    controller_config_ref: NameRef,
    revision_activation_policy: String,
    revision_history_limit: u32,
    package_pull_policy: String,
    package_pull_secrets: Vec<NameRef>,
    ignore_crossplane_constraints: bool,
    common_labels: BTreeMap<String, String>,
    common_annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping with `from` and `to`")]
struct MirrorEntry {
    from: Option<Prefix>,
    to: Destination,
    pull_secret: Option<String>,
}

pub(super) fn parse(document: &Document<'_>, project: &mut Project) -> Result<(), yaml::Error> {
    document.refuse_duplicate_keys()?;
    let (root, directory) = (document.root(), project.directory().to_owned());
    let resolve = |path: PathBuf| files::join(&directory, path);
    if root.type_name() != "object" {
        return Err(document.error(root, "the file must be a mapping, with its list of packages under `packages`"));
    }
    let file: XpkgFile = document.deserialize(root)?;
    check_name(document, root, "name", file.name.as_deref())?;
    if let Some(name) = file.name {
        project.name = name;
    }
    project.target = project.target.take().or(file.crossplane);
    project.pin = file.pin.unwrap_or_default();
    project.resources = file.resources.into_iter().flatten().map(resolve).collect();

    let mut listed = HashSet::new();
    for node in document.list(&["packages"])? {
        let root = parse_package(document, node, project.target.as_ref())?;
        if !listed.insert(root.package.clone()) {
            return Err(document.error(node, format!("`{}` is listed twice", root.package)));
        }
        project.roots.push(root);
    }
    for node in document.list(&["mirrors"])? {
        let MirrorEntry { from, to, pull_secret } = document.deserialize(node)?;
        if project.mirrors.iter().any(|earlier| earlier.rule.from == from) {
            return Err(document.error(node, "another mirror has the same `from`"));
        }
        let to = if let Destination::Layout(path) = to { Destination::Layout(resolve(path)) } else { to };
        project.mirrors.push(Mirror { rule: MirrorRule { from, to }, pull_secret });
    }
    project.trust = Policy::new(trust_rules::parse(document, &directory)?, file.trusted_root.map(resolve));
    Ok(())
}

fn check_name(document: &Document<'_>, parent: &Node<'_>, key: &str, name: Option<&str>) -> Result<(), yaml::Error> {
    match name.filter(|name| !is_object_name(name)) {
        Some(name) => {
            Err(document.error(parent.get(key).unwrap_or(parent), format!("`{name}` is not a name: {NAME_RULE}")))
        }
        None => Ok(()),
    }
}

fn parse_package(document: &Document<'_>, node: &Node<'_>, target: Option<&Target>) -> Result<Root, yaml::Error> {
    if node.type_name() != "object" {
        return Err(document.error(node, "a package is a mapping with `package` and `version`"));
    }
    // A tag in `package` explains a missing `version` better than the reverse.
    if let Some(package) = node.get("package").and_then(Node::as_str) {
        repository_of(document, node, package, target)?;
    }
    let entry: PackageEntry = document.deserialize(node)?;
    check_name(document, node, "name", entry.name.as_deref())?;
    let options = entry.options();
    for (key, value, allowed) in [
        ("revisionActivationPolicy", &options.revision_activation_policy, &["Automatic", "Manual"][..]),
        ("packagePullPolicy", &options.package_pull_policy, &["IfNotPresent", "Always", "Never"]),
    ] {
        if let Some(value) = value.as_deref().filter(|value| !allowed.contains(value)) {
            return Err(document
                .error(node.get(key).unwrap_or(node), format!("`{key}` is {}, not `{value}`", allowed.join(" or "))));
        }
    }
    let root = root_of(
        document,
        node,
        &Dependency { package: entry.package, kind: entry.kind, version: entry.version },
        target,
    )?;
    Ok(Root { name: entry.name, options, ..root })
}
