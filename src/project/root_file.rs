//! Tells the sorts of root file apart, and reads those of package authors, whose dependencies serve as roots.

use std::path::Path;

use super::{Project, Result, Root, xpkg_yaml};
use crate::oci::{NameError, Repository};
use crate::package::{Dependency, Requirement, is_object_name, repository_for};
use crate::version::Target;
use crate::yaml::{self, Document, Node, Source};

/// Which sort of root file it is, which decides where its list is and how an entry is spelled.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Style {
    /// `xpkg.yaml`.
    Platform,
    /// `crossplane.yaml` and `upbound.yaml`.
    DependsOn,
    /// `crossplane-project.yaml`.
    Dependencies,
}

impl Style {
    pub fn list_path(self) -> &'static [&'static str] {
        match self {
            Self::Platform => &["packages"],
            Self::DependsOn => &["spec", "dependsOn"],
            Self::Dependencies => &["spec", "dependencies"],
        }
    }
}

/// Where the roots were written: the style, and each root's index in the list.
pub(super) struct Placement {
    pub style: Style,
    pub indexes: Vec<usize>,
}

/// The style of a package author's document; `None` for anything else.
pub(super) fn style_of(document: &Document<'_>) -> Option<Style> {
    match document.root().get("apiVersion")?.as_str()?.split('/').next()? {
        "meta.pkg.crossplane.io" | "meta.dev.upbound.io" => Some(Style::DependsOn),
        "dev.crossplane.io" => Some(Style::Dependencies),
        _ => None,
    }
}

pub(super) fn parse(path: &Path, source: &Source, target: Option<&Target>) -> Result<(Project, Placement)> {
    Ok(parse_any_style(path, source, target).map_err(|error| source.with_advice(error))?)
}

fn parse_any_style(path: &Path, source: &Source, target: Option<&Target>) -> Result<(Project, Placement), yaml::Error> {
    let documents = source.documents()?;
    documents.iter().try_for_each(Document::refuse_unquoted_operators)?;
    let mut project = Project::empty(path, target.cloned());
    let Some((document, style)) = documents.iter().find_map(|document| Some((document, style_of(document)?))) else {
        xpkg_yaml::parse(&source.only_document()?, &mut project)?;
        let indexes = (0..project.roots.len()).collect();
        return Ok((project, Placement { style: Style::Platform, indexes }));
    };
    if let Some(name) =
        document.root().at(&["metadata", "name"]).and_then(Node::as_str).filter(|name| is_object_name(name))
    {
        project.name = name.into();
    }
    let mut indexes = Vec::new();
    for (index, entry) in document.list(style.list_path())?.iter().enumerate() {
        // A project's other dependencies supply schemas, and are never installed.
        let is_installed = |node: &&Node<'_>| node.get("apiOnly").is_none_or(|flag| flag.to_json() != true);
        if let Some(node) =
            if style == Style::Dependencies { entry.get("xpkg").filter(is_installed) } else { Some(entry) }
        {
            project.roots.push(root_of(document, node, &Dependency::parse(document, node)?, project.target.as_ref())?);
            indexes.push(index);
        }
    }
    Ok((project, Placement { style, indexes }))
}

pub(super) fn repository_of(
    document: &Document<'_>,
    node: &Node<'_>,
    written: &str,
    target: Option<&Target>,
) -> Result<Repository, yaml::Error> {
    repository_for(written, target).map_err(|error| match error {
        NameError::NoRegistry(_) => document.error(node, error.to_string()).with_hint(
            "only Crossplane 1.x supplies a registry; for such a cluster, give its version with `--crossplane-version`",
        ),
        NameError::Versioned(_) => {
            document.error(node, error.to_string()).with_hint("the tag or digest goes in `version`")
        }
        _ => document.error(node, error.to_string()),
    })
}

pub(super) fn root_of(
    document: &Document<'_>,
    node: &Node<'_>,
    dependency: &Dependency,
    target: Option<&Target>,
) -> Result<Root, yaml::Error> {
    let package = repository_of(document, node, &dependency.package, target)?;
    if let (Requirement::Range(constraint), Some(target)) = (&dependency.version, target)
        && !constraint.is_valid_in(target.dialect())
    {
        return Err(document
            .error(node, format!("Crossplane {target} cannot parse `{constraint}`"))
            .with_hint("put a comma between the bounds"));
    }
    Ok(Root { kind: dependency.kind, ..Root::new(package, dependency.version.clone()) })
}
