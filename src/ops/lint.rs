//! `lint`.

use std::path::PathBuf;

use super::checked_lock::{Tags, fresh_lock_if_any};
use super::{CheckedLock, Error, Result, Session};
use crate::lint::{self, Closure, Code, Input, Report};
use crate::package::Tree;
use crate::project::{self, META_FILES, Project};
use crate::resolve::Preferences;
use crate::{Warning, files};

/// Options for [`lint()`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LintOptions {
    /// Further manifests: files, directories, or `-` for standard input.
    pub files: Vec<PathBuf>,
    /// A package's directory of examples. By default `./examples`, or else `examples` in its root.
    pub examples: Option<PathBuf>,
    /// Files and directories of a package to leave out, as for a build.
    pub ignore: Vec<String>,
    /// Leave out the findings of these codes.
    pub allow: Vec<Code>,
    /// Read no dependency, and count what needs one as not checked.
    pub skip_dependencies: bool,
}

/// Checks a package or a project, and further manifests, against the schemas of its whole graph.
pub async fn lint(session: &Session, options: &LintOptions) -> Result<Report> {
    let project = match session.project() {
        Err(Error::Project(project::Error::NoRootFile(_)))
            if !options.files.is_empty() && !session.is_project_named() =>
        {
            None
        }
        loaded => Some(loaded?),
    };
    let mut input = match &project {
        Some(project) => {
            warn_of_package_beside(session, project);
            let tree = Tree { ignore: options.ignore.clone(), ..Tree::new(project.directory()) };
            Input::of_project(project.clone(), &tree.with_examples(options.examples.clone()))?
        }
        None => Input::without_project(session.target().cloned()),
    };
    input.add_manifests(lint::read_manifests(&options.files)?)?;
    let _task = session.reporter().task("Checking");
    let closure = match &project {
        Some(project) if !options.skip_dependencies && !project.roots.is_empty() => {
            let checked = lock_or_solution(session, project).await?;
            Some(Closure::read(checked.client(), checked.lock()).await?)
        }
        _ => None,
    };
    Ok(lint::lint(&input, closure.as_ref(), &options.allow)?)
}

async fn lock_or_solution(session: &Session, project: &Project) -> Result<CheckedLock> {
    let client = session.reader(project);
    match fresh_lock_if_any(session, project)? {
        Some(lock) => CheckedLock::of_fresh(&client, project, lock, Tags::Ignore).await,
        None => CheckedLock::solve(&client, &project.request(), &Preferences::default(), &project.trust).await,
    }
}

/// A directory may have both an `xpkg.yaml` and a package, and naming the directory picks the first.
fn warn_of_package_beside(session: &Session, project: &Project) {
    let packages = META_FILES.map(|name| files::join(project.directory(), name));
    if session.project_path().is_dir()
        && !packages.contains(&project.path)
        && let Some(package) = packages.iter().find(|path| path.exists())
    {
        let warning = Warning::new(format!("this checks {}, and not the package beside it", project.label()));
        session.reporter().warning(&warning.with_hint(format!("`xpkg lint -f {}` checks that", package.display())));
    }
}
