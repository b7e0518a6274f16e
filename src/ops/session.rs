//! What every operation starts from: a client, and where to find the project.

use std::path::{Path, PathBuf};

use super::Result;
use crate::Reporter;
use crate::oci::{Client, Mirrors, Repository};
use crate::project::{PLATFORM_FILES, Project};
use crate::sign::Policy;
use crate::version::Target;

/// A client with its reporter, and the project whose mirrors and trust policy apply.
///
/// As on the command line, the project is that of the working directory unless another is named.
/// It is read anew for each operation, so a session may outlive an edit.
#[derive(Clone)]
pub struct Session {
    client: Client,
    named_project: Option<PathBuf>,
    target: Option<Target>,
}

impl Session {
    /// A session that reads through the client's own mirrors first, and then through the project's.
    pub fn new(client: Client) -> Self {
        Self { client, named_project: None, target: None }
    }

    /// Names the project, by its root file or the directory of that.
    #[must_use]
    pub fn with_project(self, path: impl Into<PathBuf>) -> Self {
        Self { named_project: Some(path.into()), ..self }
    }

    /// Gives the Crossplane version, in place of the root file's or the one that a cluster reports.
    #[must_use]
    pub fn with_target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    /// Reads the project.
    ///
    /// # Errors
    ///
    /// If there is no root file, or it is not valid.
    pub fn project(&self) -> Result<Project> {
        Ok(Project::load(self.project_path(), self.target())?)
    }

    pub(super) fn project_path(&self) -> &Path {
        self.named_project.as_deref().unwrap_or(Path::new("."))
    }

    /// Whether the caller chose the project, as opposed to it lying in the working directory.
    pub(super) fn is_project_named(&self) -> bool {
        self.named_project.is_some()
    }

    pub(super) fn target(&self) -> Option<&Target> {
        self.target.as_ref()
    }

    pub(super) fn reporter(&self) -> &dyn Reporter {
        self.client.reporter().as_ref()
    }

    /// The client without the project's mirrors, for writing and for images that are no packages.
    pub(super) fn direct_client(&self) -> &Client {
        &self.client
    }

    /// The mirrors that come before the project's.
    pub(super) fn mirror_overrides(&self) -> &Mirrors {
        self.client.mirrors()
    }

    /// The client with which to read a project's packages.
    pub(super) fn reader(&self, project: &Project) -> Client {
        project.through_mirrors(&self.client)
    }

    /// For operations that need no project, but obey an `xpkg.yaml` that is there.
    pub(super) fn surroundings(&self) -> Result<Surroundings<'_>> {
        let is_present = self.is_project_named() || PLATFORM_FILES.iter().any(|name| Path::new(name).exists());
        let project = if is_present { Some(self.project()?) } else { None };
        let client = project.as_ref().map_or_else(|| self.client.clone(), |project| self.reader(project));
        Ok(Surroundings { session: self, project, client })
    }
}

/// The project around an operation that needs none.
///
/// Whoever runs such an operation may not know that a project is there, so what it changes is reported.
pub(super) struct Surroundings<'a> {
    session: &'a Session,
    pub project: Option<Project>,
    client: Client,
}

impl Surroundings<'_> {
    /// The Crossplane version that was given, or else the project's.
    pub fn target(&self) -> Option<&Target> {
        self.session.target().or(self.project.as_ref().and_then(|project| project.target.as_ref()))
    }

    /// The client with which to read `packages` and their dependencies.
    pub fn reader<'a>(&self, packages: impl IntoIterator<Item = &'a Repository>) -> &Client {
        self.report_mirrors(packages);
        &self.client
    }

    /// The project's trust policy, which has no rules if there is no project.
    pub fn policy(&self) -> Policy {
        self.report_policy();
        self.project.as_ref().map_or_else(Policy::default, |project| project.trust.clone())
    }

    /// Names each of the project's mirrors that one of `packages` is read from.
    pub fn report_mirrors<'a>(&self, packages: impl IntoIterator<Item = &'a Repository>) {
        let Some(project) = &self.project else { return };
        let mut reported = Vec::new();
        for package in packages {
            if self.session.mirror_overrides().rule_for(package).is_none()
                && let Some(rule) = self.client.mirrors().rule_for(package)
                && !reported.contains(&rule)
            {
                reported.push(rule);
                let text = format!("{package} from {}, a mirror in `{}`", rule.to, project.path.display());
                self.session.reporter().status("Reading", &text);
            }
        }
    }

    pub fn report_policy(&self) {
        if let Some(project) = &self.project
            && !project.trust.is_empty()
        {
            self.session.reporter().status("Enforcing", &format!("the trust policy of `{}`", project.path.display()));
        }
    }
}
