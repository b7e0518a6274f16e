//! The local files that lint looks at.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::finding::{Lines, Remark};
use super::{Code, Finding, Result};
use crate::files::{self, AtPath};
use crate::package::{self, Kind, Meta, Tree};
use crate::project::Project;
use crate::schema::Inventory;
use crate::yaml::{self, Node, Source};

/// Why a file is looked at, which decides how much is expected of it.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Role {
    /// It ships in the package.
    Content,
    /// It is in a package of the closure.
    Dependency,
    /// It will be applied: a project's resource, or a file that was named.
    Manifest,
    /// It may rely on things that the package does not depend on.
    Example,
}

/// A package tree or a project, and any further manifests.
#[derive(Default)]
pub struct Subject {
    pub(super) project: Project,
    pub(super) root_file: Option<Source>,
    /// The metadata, if the root file is a package's.
    pub(super) meta: Option<Meta>,
    /// Whether a build adds functions of its own, as it does for `crossplane-project.yaml`.
    pub(super) embeds_functions: bool,
    pub(super) files: Vec<(Role, Inventory)>,
    pub(super) malformed: Vec<Finding>,
}

/// Reads files, the YAML under directories, and standard input for `-`.
pub fn read_manifests(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            let bytes = files::read_bounded(std::io::stdin(), 0, yaml::MAX_SIZE).at("read", path)?;
            sources.push(Source::decode("<stdin>".into(), bytes)?);
        } else if path.is_dir() {
            sources.extend(Tree::new(path).all_sources()?);
        } else {
            sources.push(Source::read(path.strip_prefix(".").unwrap_or(path))?);
        }
    }
    Ok(sources)
}

impl Subject {
    /// Reads what belongs to a project. `tree` says which files those are if it is a package.
    pub fn of_project(project: Project, tree: &Tree) -> Result<Self> {
        let root_file = Source::read(&project.path)?;
        let mut subject = Self::default();
        let documents = root_file.documents()?;
        subject.meta = documents.iter().find_map(|document| Meta::parse(document).transpose()).transpose()?;
        let root = documents.first().map(|document| document.root());
        subject.embeds_functions = root.and_then(|root| root.get("kind")?.as_str()) == Some("Project");
        if let Some(meta) = &subject.meta {
            // A provider's CRDs are generated, and reading them all is what lint avoids.
            let built = (meta.kind != Kind::Provider).then(|| tree.read());
            let (content, examples) = tree.sources()?;
            if let Some(Err(package::Error::Invalid(errors))) = built {
                subject.malformed = all_malformed(&errors, content.iter().chain(&examples))?;
            }
            subject.add(Role::Content, content)?;
            subject.add(Role::Example, examples)?;
        } else if subject.embeds_functions {
            for (role, name) in [(Role::Content, "apis"), (Role::Content, "operations"), (Role::Example, "examples")] {
                let chosen = root.and_then(|root| root.at(&["spec", "paths", name])).and_then(Node::as_str);
                let directory = files::join(project.directory(), chosen.unwrap_or(name));
                if directory.is_dir() {
                    subject.add(role, read_manifests(&[directory])?)?;
                }
            }
        }
        subject.add(Role::Manifest, read_manifests(&project.resources)?)?;
        drop(documents);
        Ok(Self { project, root_file: Some(root_file), ..subject })
    }

    /// A subject with no files yet and no root file.
    pub fn without_files(project: Project) -> Self {
        Self { project, ..Self::default() }
    }

    /// The project.
    pub fn project(&self) -> &Project {
        &self.project
    }

    /// Adds manifests that will be applied. Naming an example holds it to that standard.
    pub fn add_manifests(&mut self, sources: Vec<Source>) -> Result<()> {
        let real = |source: &Source| Path::new(source.name()).canonicalize().unwrap_or_else(|_| source.name().into());
        let named: HashSet<_> = sources.iter().map(real).collect();
        let mut seen = HashSet::new();
        for (role, inventory) in &mut self.files {
            for path in inventory.sources().iter().map(real) {
                if *role == Role::Example && named.contains(&path) {
                    *role = Role::Manifest;
                }
                seen.insert(path);
            }
        }
        self.add(Role::Manifest, sources.into_iter().filter(|source| seen.insert(real(source))).collect())
    }

    fn add(&mut self, role: Role, sources: Vec<Source>) -> Result<()> {
        for listed in sources.into_par_iter().map(Inventory::new_or_source).collect::<Vec<_>>() {
            match listed {
                Ok(inventory) => self.files.push((role, inventory)),
                Err(failure) => {
                    let (error, source) = *failure;
                    self.malformed.push(malformed(error, &Lines::of_file(source.name(), source.text()))?);
                }
            }
        }
        Ok(())
    }
}

/// An error in `lines` as a finding, so that it does not hide the others.
pub(super) fn malformed(error: yaml::Error, lines: &Lines<'_>) -> Result<Finding> {
    let yaml::Error::Invalid { line, message, hint, .. } = error else { return Err(error.into()) };
    Ok(Remark::error(Code::Malformed, message, hint.unwrap_or("correct the file at this line".into())).at(line, lines))
}

/// Errors that may be in any of `sources`, as findings.
fn all_malformed<'a>(errors: &'a [yaml::Error], sources: impl Iterator<Item = &'a Source>) -> Result<Vec<Finding>> {
    let mut files: HashMap<_, _> =
        sources.map(|source| (source.name(), Lines::of_file(source.name(), source.text()))).collect();
    let finding = |error: &'a yaml::Error| {
        let file = if let yaml::Error::Invalid { file, .. } = error { file } else { "" };
        malformed(error.clone(), files.entry(file).or_insert_with(|| Lines::of_file(file, "")))
    };
    errors.iter().map(finding).collect()
}
