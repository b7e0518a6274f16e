//! The meta object: what a package is, and what it needs.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::oci::{Digest, NameError, Repository};
use crate::text_form::serde_as_text;
use crate::version::Constraint;
use crate::yaml::{self, Document, Node};

pub(super) const META_GROUP: &str = "meta.pkg.crossplane.io";
const ANNOTATION_PREFIX: &str = "meta.crossplane.io/";
const FAMILY_LABEL: &str = "pkg.crossplane.io/provider-family";

/// The three kinds of package.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Kind {
    /// Composite types and their compositions.
    Configuration,
    /// A controller and the types that it manages.
    Provider,
    /// A step of a composition pipeline.
    Function,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Configuration, Self::Provider, Self::Function];

    /// The kind as Kubernetes spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Configuration => "Configuration",
            Self::Provider => "Provider",
            Self::Function => "Function",
        }
    }

    /// The kind as commands and the older `dependsOn` entries spell it.
    pub(crate) fn lowercase(self) -> String {
        self.name().to_lowercase()
    }

    fn meta_versions(self) -> [&'static str; 2] {
        if self == Self::Function { ["v1", "v1beta1"] } else { ["v1", "v1alpha1"] }
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL
            .into_iter()
            .find(|kind| kind.name().eq_ignore_ascii_case(text))
            .ok_or_else(|| "a package is a `configuration`, `provider` or `function`".into())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Which versions of a package will do.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Requirement {
    /// Any whose tag meets the constraint.
    Range(Constraint),
    /// Exactly this content.
    Digest(Digest),
}

impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            digest if digest.starts_with("sha256:") => {
                digest.parse().map(Self::Digest).map_err(|error| error.to_string())
            }
            both if both.contains("@sha256:") => Err("a version is a constraint or a digest, not both".into()),
            _ => text.parse().map(Self::Range).map_err(|error| error.to_string()),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Range(constraint) => constraint.fmt(f),
            Self::Digest(digest) => digest.fmt(f),
        }
    }
}

serde_as_text!(Requirement);

/// One entry of `dependsOn`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Dependency {
    /// The repository as it was written, which may lack a registry.
    pub package: String,
    /// The kind that it is declared to be.
    pub kind: Option<Kind>,
    /// The versions that will do.
    pub version: Requirement,
}

#[derive(Deserialize)]
#[serde(expecting = "a mapping with `package` and `version`")]
struct WrittenDependency {
    kind: Option<String>,
    package: Option<String>,
    configuration: Option<String>,
    provider: Option<String>,
    function: Option<String>,
    version: Requirement,
}

impl Dependency {
    /// Reads an entry in any of its spellings.
    pub(crate) fn parse(document: &Document<'_>, node: &Node<'_>) -> Result<Self, yaml::Error> {
        let written: WrittenDependency = document.deserialize(node)?;
        let older = [written.configuration, written.provider, written.function]
            .into_iter()
            .zip(Kind::ALL)
            .find_map(|(package, kind)| Some((package?, Some(kind))));
        let is_complete = written.kind.is_some() && node.get("apiVersion").is_some();
        // Other distributions have more kinds, which are packages all the same.
        let newer = written.package.map(|package| (package, written.kind.and_then(|kind| kind.parse().ok())));
        let chosen = if is_complete { newer.or(older) } else { older.or(newer) };
        let (package, kind) = chosen.ok_or_else(|| {
            document.error(node, "a dependency needs `package`, `configuration`, `provider` or `function`")
        })?;
        match package.parse::<Repository>() {
            Ok(_) | Err(NameError::NoRegistry(_)) => Ok(Self { package, kind, version: written.version }),
            Err(error) => Err(document.error(node, error.to_string())),
        }
    }
}

/// A package's meta object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Meta {
    /// The kind that the package gives itself, which a dependant may have declared wrongly.
    pub kind: Kind,
    /// `metadata.name`.
    pub name: String,
    /// The provider family that it belongs to.
    pub family: Option<String>,
    /// The annotations, less the icon and the readme.
    pub annotations: BTreeMap<String, String>,
    /// The separate image that Crossplane 1.x runs in place of the package itself.
    pub runtime_image: Option<String>,
    /// What it needs. Kept as a result, since a package with a bad entry can still be looked at.
    pub requires: Result<Requires, yaml::Error>,
}

/// What a package needs in order to run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Requires {
    /// `spec.crossplane.version`.
    pub crossplane: Option<Constraint>,
    /// `spec.dependsOn`.
    pub dependencies: Vec<Dependency>,
}

impl Meta {
    /// The annotation `meta.crossplane.io/<name>`, such as `license`, or else the bare `name` that early packages used.
    pub fn annotation(&self, name: &str) -> Option<&str> {
        let prefixed = self.annotations.get(&format!("{ANNOTATION_PREFIX}{name}"));
        prefixed.or_else(|| self.annotations.get(name)).map(String::as_str)
    }

    /// Reads the document if it is a meta object.
    pub(crate) fn parse(document: &Document<'_>) -> Result<Option<Self>, yaml::Error> {
        let root = document.root();
        let text = |path: &[&str]| root.at(path).and_then(Node::as_str);
        let Some((META_GROUP, version)) = text(&["apiVersion"]).and_then(|api_version| api_version.split_once('/'))
        else {
            return Ok(None);
        };
        let kind_node = root.get("kind").unwrap_or(root);
        let kind = Kind::ALL.into_iter().find(|kind| Some(kind.name()) == kind_node.as_str());
        let kind = kind.ok_or_else(|| {
            document.error(kind_node, "the `kind` of package metadata is Configuration, Provider or Function")
        })?;
        if !kind.meta_versions().contains(&version) {
            return Err(document.error(root, format!("a {kind} has no version `{version}`; use `{META_GROUP}/v1`")));
        }
        let name = text(&["metadata", "name"])
            .filter(|name| !name.is_empty())
            .ok_or_else(|| document.error(root, format!("the {kind} has no `metadata.name`")))?;
        let annotations = root.at(&["metadata", "annotations"]).into_iter().flat_map(Node::fields);
        let annotations = annotations.filter(|(key, _)| !key.contains("icon") && !key.ends_with("readme"));
        let runtime_image = match kind {
            Kind::Configuration => None,
            Kind::Provider => text(&["spec", "controller", "image"]),
            Kind::Function => text(&["spec", "image"]),
        };
        Ok(Some(Self {
            kind,
            name: name.into(),
            family: text(&["metadata", "labels", FAMILY_LABEL]).filter(|_| kind == Kind::Provider).map(Into::into),
            annotations: annotations
                .filter_map(|(key, value)| Some((key.into(), value.as_str()?.trim().into())))
                .collect(),
            runtime_image: runtime_image.filter(|image| !image.is_empty()).map(Into::into),
            requires: Requires::parse(document),
        }))
    }
}

impl Requires {
    fn parse(document: &Document<'_>) -> Result<Self, yaml::Error> {
        #[derive(Deserialize)]
        #[serde(expecting = "a mapping with `version`")]
        struct Crossplane {
            version: Constraint,
        }

        let spec = |key| document.root().at(&["spec", key]);
        let crossplane: Option<Crossplane> = spec("crossplane").map_or(Ok(None), |node| document.deserialize(node))?;
        let dependencies = document.list(&["spec", "dependsOn"])?.iter().map(|node| Dependency::parse(document, node));
        Ok(Self {
            crossplane: crossplane.map(|crossplane| crossplane.version),
            dependencies: dependencies.collect::<Result<_, _>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_annotation_is_found_with_its_prefix_first_and_then_without() {
        let annotations = "{license: old, meta.crossplane.io/license: new, source: bare}";
        let text = format!(
            "{{apiVersion: {META_GROUP}/v1, kind: Provider, metadata: {{name: a, annotations: {annotations}}}}}"
        );
        let source = yaml::Source::new("crossplane.yaml".into(), text);
        let meta = Meta::parse(&source.only_document().unwrap()).unwrap().unwrap();
        assert_eq!(
            ["license", "source", "maintainer"].map(|name| meta.annotation(name)),
            [Some("new"), Some("bare"), None]
        );
    }
}
