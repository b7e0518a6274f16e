//! Adds and removes roots, keeping the file's comments and layout.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::root_file::{self, Placement, Style};
use super::{Project, Result};
use crate::files::{self, Readers};
use crate::oci::Repository;
use crate::package::{Kind, Requirement};
use crate::version::Target;
use crate::yaml::{self, Document, Editor, Source};

/// A root file whose changes stay in memory until they are saved.
pub struct RootFile {
    path: PathBuf,
    source: Source,
    project: Project,
    placement: Placement,
}

impl RootFile {
    /// Reads a root file, or the one in a directory.
    pub fn open(path: &Path, target: Option<&Target>) -> Result<Self> {
        let path = Project::find(path)?;
        let source = Source::read(&path)?;
        let (project, placement) = root_file::parse(&path, &source, target)?;
        Ok(Self { path, source, project, placement })
    }

    /// What the file says now.
    pub fn project(&self) -> &Project {
        &self.project
    }

    fn index_of(&self, package: &Repository) -> Option<usize> {
        self.project.roots.iter().position(|root| root.package == *package).map(|root| self.placement.indexes[root])
    }

    fn change(&mut self, edit: impl FnOnce(Editor<'_>, &Document<'_>) -> Result<Source, yaml::Error>) -> Result<()> {
        let (documents, path) = (self.source.documents()?, self.placement.style.list_path());
        let document = documents.iter().find(|document| root_file::style_of(document).is_some()).or(documents.first());
        let Some(document) = document else { return Err(self.source.error(1, "the file is empty").into()) };
        let source = edit(Editor::new(&self.source, document, path), document)?;
        (self.project, self.placement) = root_file::parse(&self.path, &source, self.project.target.as_ref())?;
        self.source = source;
        Ok(())
    }

    /// Adds a package, or changes its version if it is there.
    pub fn require(&mut self, package: &Repository, kind: Kind, version: &Requirement) -> Result<()> {
        let (style, index) = (self.placement.style, self.index_of(package));
        self.change(|editor, document| {
            if let Some(index) = index {
                return editor.set(
                    index,
                    if style == Style::Dependencies { &["xpkg", "version"] } else { &["version"] },
                    &version.to_string(),
                );
            }
            let full =
                json!({"apiVersion": "pkg.crossplane.io/v1", "kind": kind, "package": package, "version": version});
            // Crossplane before 1.19 knows only the older spelling, so a file that uses it keeps to it.
            let is_older = document.list(style.list_path())?.iter().any(|entry| entry.get("package").is_none());
            editor.append(&match style {
                Style::Platform => json!({"package": package, "version": version}),
                Style::DependsOn if is_older => json!({kind.lowercase(): package, "version": version}),
                Style::DependsOn => full,
                Style::Dependencies => json!({"type": "xpkg", "xpkg": full}),
            })
        })
    }

    /// Removes every entry for a package.
    pub fn remove(&mut self, package: &Repository) -> Result<()> {
        while let Some(index) = self.index_of(package) {
            self.change(|editor, _| editor.remove(index))?;
        }
        Ok(())
    }

    /// Writes the file.
    pub fn save(&self) -> Result<()> {
        Ok(files::write(&self.path, self.source.to_saved_text().as_bytes(), Readers::Anyone)?)
    }
}
