//! The operations that write the lock: `lock`, `add` and `remove`.

use std::path::PathBuf;

use super::{CheckedLock, Result, Session};
use crate::Warning;
use crate::package::{Requirement, repository_for};
use crate::project::{self, Lock, Project, Resolution, Root, RootFile};
use crate::resolve::{self, Preferences};

/// Which locked versions to let go of.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub enum Upgrade {
    /// Only those that no longer fit.
    #[default]
    Nothing,
    /// These, and whatever must move for them. Each is a whole name or its last segments.
    Packages(Vec<String>),
    /// All of them.
    Everything,
}

/// Options for [`lock`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LockOptions {
    /// Which locked versions to let go of.
    pub upgrade: Upgrade,
    /// Which end of a range to try first. By default an upgrade takes the newest, and otherwise the
    /// lock stays solved as it was.
    pub resolution: Option<Resolution>,
    /// Report what would move, and write nothing.
    pub dry_run: bool,
}

/// A project's lock, after an operation on it.
#[derive(Debug)]
#[non_exhaustive]
pub struct LockOutcome {
    /// The file.
    pub path: PathBuf,
    /// Its content.
    pub lock: Lock,
    /// Whether the file changed, or in a dry run would.
    pub is_changed: bool,
}

/// Solves the project's graph, enforces its trust policy, and writes `xpkg.lock`.
pub async fn lock(session: &Session, options: &LockOptions) -> Result<LockOutcome> {
    let project = session.project()?;
    let mut preferences = Preferences::keeping(project.read_lock()?);
    preferences.upgrade = match (&options.upgrade, &preferences.previous) {
        (Upgrade::Nothing, _) => resolve::Upgrade::Nothing,
        (Upgrade::Packages(names), Some(lock)) => {
            let packages = names.iter().map(|name| lock.pick(name).cloned());
            resolve::Upgrade::Packages(packages.collect::<Result<_, _>>()?)
        }
        _ => resolve::Upgrade::Everything,
    };
    if options.resolution.is_some() || options.upgrade != Upgrade::Nothing {
        preferences.resolution = options.resolution.unwrap_or_default();
    }
    let solved = solve(session, &project, &preferences).await?;
    report_changes(session, &preferences, &solved);
    if options.dry_run {
        let is_changed = preferences.previous.as_ref() != Some(solved.lock());
        return Ok(LockOutcome { path: project.lock_path(), lock: solved.into_lock(), is_changed });
    }
    save(&project, solved)
}

/// Fails unless the lock answers the root file. Makes no request, and so does not look at the packages.
pub fn check_lock(session: &Session) -> Result<LockOutcome> {
    let project = session.project()?;
    Ok(LockOutcome { lock: project.fresh_lock()?, path: project.lock_path(), is_changed: false })
}

/// Adds a package to the root file, or changes its constraint, and locks. Nothing is written unless that solves.
///
/// With no `version`, a new package is allowed from the newest version that fits up to its next breaking one.
pub async fn add(session: &Session, package: &str, version: Option<Requirement>) -> Result<LockOutcome> {
    let mut file = RootFile::open(session.project_path(), session.target())?;
    let project = file.project();
    let preferences = Preferences::keeping(project.read_lock()?);
    let package = repository_for(package, project.target.as_ref())?;
    let chosen = version.or_else(|| Some(project.root(&package)?.version.clone()));
    let asked = chosen.clone().unwrap_or_else(any_release);

    let mut request = project.request();
    match request.roots.iter_mut().find(|root| root.package == package) {
        Some(root) => root.version = asked.clone(),
        None => request.roots.push(Root::new(package.clone(), asked.clone())),
    }
    let solved = CheckedLock::solve(&session.reader(project), &request, &preferences, &project.trust).await?;
    let locked = solved.lock().get(&package).expect("a solution holds every root");
    let version = match locked.semver() {
        Some(newest) if chosen.is_none() && !newest.is_prerelease() => {
            format!(">={newest}, <{}", newest.next_breaking()).parse().unwrap_or(asked)
        }
        _ => asked,
    };
    file.require(&package, locked.kind, &version)?;
    session.reporter().status("Requires", &format!("{package} `{version}`"));
    save_both(session, &file, &preferences, solved)
}

fn any_release() -> Requirement {
    ">=v0.0.0".parse().expect("the constraint is valid")
}

/// Removes packages from the root file, and locks. Each name is a whole name or its last segments.
pub async fn remove(session: &Session, names: &[String]) -> Result<LockOutcome> {
    let mut file = RootFile::open(session.project_path(), session.target())?;
    let preferences = Preferences::keeping(file.project().read_lock()?);
    for name in names {
        let roots = file.project().roots.iter().map(|root| &root.package);
        let package = project::pick(name, roots, &format!("listed in {}", file.project().label()))?.clone();
        file.remove(&package)?;
    }
    let solved = solve(session, file.project(), &preferences).await?;
    save_both(session, &file, &preferences, solved)
}

async fn solve(session: &Session, project: &Project, preferences: &Preferences) -> Result<CheckedLock> {
    CheckedLock::solve(&session.reader(project), &project.request(), preferences, &project.trust).await
}

fn report_changes(session: &Session, preferences: &Preferences, solved: &CheckedLock) {
    for change in project::changes(preferences.previous.as_ref(), solved.lock()) {
        let is_moved_tag = change.from.zip(change.to).is_some_and(|(from, to)| from.version == to.version);
        if is_moved_tag {
            session.reporter().warning(&Warning::new(change.to_string()));
        } else {
            session.reporter().status(change.verb(), &change);
        }
    }
}

fn save_both(
    session: &Session,
    file: &RootFile,
    preferences: &Preferences,
    solved: CheckedLock,
) -> Result<LockOutcome> {
    let solved = solved.answering(file.project())?;
    file.save()?;
    report_changes(session, preferences, &solved);
    save(file.project(), solved)
}

fn save(project: &Project, solved: CheckedLock) -> Result<LockOutcome> {
    let path = project.lock_path();
    let is_changed = solved.lock().write(&path)?;
    Ok(LockOutcome { path, lock: solved.into_lock(), is_changed })
}
