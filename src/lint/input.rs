//! The local files that lint looks at.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::finding::PendingFinding;
use super::lines::Lines;
use super::{Code, Finding, Result};
use crate::files::{self, AtPath};
use crate::oci::Repository;
use crate::package::{self, Kind, Meta, Tree};
use crate::project::{Locked, Project, Root};
use crate::schema::Inventory;
use crate::version::{Constraint, Target};
use crate::yaml::{self, Node, Source};

/// Where a file comes from, which decides how much is expected of it.
///
/// Where two files define one type, the one whose origin is listed first wins.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Origin {
    /// It ships in the package.
    Package,
    /// It is in a package of the closure.
    Dependency,
    /// It will be applied: a project's resource, or a file that was named.
    Manifest,
    /// It is an example, and may rely on things that the package does not depend on.
    Example,
}

/// A package tree or a project, and any further manifests.
pub struct Input {
    /// `None` when only the files that were named are checked.
    project: Option<Project>,
    /// The Crossplane version to check for, if one was chosen.
    pub(super) target: Option<Target>,
    /// The text of the project's root file.
    pub(super) root_file: Option<Source>,
    /// The metadata, if the root file is a package's.
    pub(super) meta: Option<Meta>,
    /// Whether a build adds functions of its own, as it does for `crossplane-project.yaml`.
    pub(super) embeds_functions: bool,
    pub(super) files: Vec<(Origin, Inventory)>,
    /// The findings on files that are not YAML, or that would stop a build.
    pub(super) malformed: Vec<Finding>,
}

/// Reads files, the YAML under directories, and standard input for `-`.
///
/// # Errors
///
/// If a file cannot be read, or is not text. Nothing is parsed yet.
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

impl Input {
    /// Reads the files of a project. If it is a package, `tree` says which those are.
    ///
    /// # Errors
    ///
    /// If a file cannot be read as text, or the root file is not valid. Any other file that is not YAML
    /// becomes a finding.
    pub fn of_project(project: Project, tree: &Tree) -> Result<Self> {
        let root_file = Source::read(&project.path)?;
        let mut input = Self::without_project(project.target.clone());
        let documents = root_file.documents()?;
        input.meta = documents.iter().find_map(|document| Meta::parse(document).transpose()).transpose()?;
        let root = documents.first().map(|document| document.root());
        input.embeds_functions = root.and_then(|root| root.get("kind")?.as_str()) == Some("Project");
        if let Some(meta) = &input.meta {
            let (content, examples) = tree.sources()?;
            // A provider's CRDs are generated, and parsing them all would take most of lint's time.
            if meta.kind != Kind::Provider
                && let Err(package::Error::Invalid(errors)) = tree.read()
            {
                input.malformed = all_malformed(&errors, content.iter().chain(&examples))?;
            }
            input.add(Origin::Package, content)?;
            input.add(Origin::Example, examples)?;
        } else if input.embeds_functions {
            for (origin, name) in
                [(Origin::Package, "apis"), (Origin::Package, "operations"), (Origin::Example, "examples")]
            {
                let chosen = root.and_then(|root| root.at(&["spec", "paths", name])).and_then(Node::as_str);
                let directory = files::join(project.directory(), chosen.unwrap_or(name));
                if origin == Origin::Example {
                    input.add(
                        origin,
                        Tree { examples: directory, ..Tree::new(project.directory()) }.example_sources()?,
                    )?;
                } else if directory.is_dir() {
                    input.add(origin, read_manifests(&[directory])?)?;
                }
            }
        }
        input.add(Origin::Manifest, read_manifests(&project.resources)?)?;
        drop(documents);
        Ok(Self { project: Some(project), root_file: Some(root_file), ..input })
    }

    /// An input with no root file, which holds only what [`Self::add_manifests`] adds.
    ///
    /// With no `target`, it is checked for every version of Crossplane that is in use.
    pub fn without_project(target: Option<Target>) -> Self {
        Self {
            project: None,
            target,
            root_file: None,
            meta: None,
            embeds_functions: false,
            files: Vec::new(),
            malformed: Vec::new(),
        }
    }

    /// The project, if there is a root file.
    pub fn project(&self) -> Option<&Project> {
        self.project.as_ref()
    }

    /// The packages that the root file asks for.
    pub(super) fn roots(&self) -> &[Root] {
        self.project().map_or(&[], |project| &project.roots)
    }

    pub(super) fn root(&self, package: &Repository) -> Option<&Root> {
        self.project()?.root(package)
    }

    /// The package's own `spec.crossplane.version`.
    pub(super) fn own_constraint(&self) -> Option<&Constraint> {
        self.meta.as_ref()?.requires.as_ref().ok()?.crossplane.as_ref()
    }

    /// A dependency's `spec.crossplane.version`, unless the project ignores it.
    pub(super) fn constraint_of<'a>(&self, locked: &'a Locked) -> Option<&'a Constraint> {
        let is_ignored =
            self.root(&locked.package).is_some_and(|root| root.options.ignore_crossplane_constraints == Some(true));
        if is_ignored { None } else { locked.crossplane.as_ref() }
    }

    /// Adds manifests that will be applied. An example that is among them is checked as one of them.
    ///
    /// # Errors
    ///
    /// Only if a file cannot be checked. One that is not YAML becomes a finding, and so do sources that
    /// are all empty.
    pub fn add_manifests(&mut self, sources: Vec<Source>) -> Result<()> {
        let canonical =
            |source: &Source| Path::new(source.name()).canonicalize().unwrap_or_else(|_| source.name().into());
        let named: HashSet<_> = sources.iter().map(canonical).collect();
        let mut seen = HashSet::new();
        for (origin, inventory) in &mut self.files {
            for path in inventory.sources().iter().map(canonical) {
                if *origin == Origin::Example && named.contains(&path) {
                    *origin = Origin::Manifest;
                }
                seen.insert(path);
            }
        }
        // `helm template | xpkg lint -` must not pass when Helm has failed. As with `kubectl apply`, an
        // empty file among others is fine.
        if let Some(first) = sources.first()
            && sources.iter().all(Source::is_empty)
        {
            let message = "this is empty, and no other file that was named holds an object";
            let finding =
                PendingFinding::error(Code::Malformed, message, "check that the command which wrote it worked");
            self.malformed.push(finding.at(1, &Lines::of_source(first)));
        }
        self.add(Origin::Manifest, sources.into_iter().filter(|source| seen.insert(canonical(source))).collect())
    }

    fn add(&mut self, origin: Origin, sources: Vec<Source>) -> Result<()> {
        for listed in sources.into_par_iter().map(Inventory::new_or_source).collect::<Vec<_>>() {
            match listed {
                Ok(inventory) => self.files.push((origin, inventory)),
                Err(failure) => {
                    let (error, source) = *failure;
                    self.malformed.push(malformed(error, &Lines::of_source(&source))?);
                }
            }
        }
        Ok(())
    }
}

/// An error in `lines` as a finding, so that it does not hide the others.
pub(super) fn malformed(error: yaml::Error, lines: &Lines<'_>) -> Result<Finding> {
    let yaml::Error::Invalid { line, message, hint, .. } = error else { return Err(error.into()) };
    Ok(PendingFinding::error(Code::Malformed, message, hint.unwrap_or("correct the file at this line".into()))
        .at(line, lines))
}

/// Errors that may be in any of `sources`, as findings.
fn all_malformed<'a>(errors: &'a [yaml::Error], sources: impl Iterator<Item = &'a Source>) -> Result<Vec<Finding>> {
    let mut files: HashMap<_, _> = sources.map(|source| (source.name(), Lines::of_source(source))).collect();
    let finding = |error: &'a yaml::Error| {
        let file = if let yaml::Error::Invalid { file, .. } = error { file } else { "" };
        malformed(error.clone(), files.entry(file).or_insert_with(|| Lines::without_text(file)))
    };
    errors.iter().map(finding).collect()
}
