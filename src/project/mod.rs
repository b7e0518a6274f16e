//! A project: the root file that says what is wanted, and the lock that says what that came to.

mod edit;
mod fresh;
mod graph;
mod lock;
mod lock_diff;
mod request;
mod root_file;
pub(crate) mod sbom;
mod trust_rules;
mod xpkg_yaml;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::xpkg_yaml::{NameRef, PackageOptions};
pub(crate) use edit::RootFile;
pub use fresh::Staleness;
pub(crate) use fresh::organisation;
pub use graph::{Graph, Link};
pub use lock::{Edge, Lock, Locked, LockedRoot, Resolution};
pub use lock_diff::{Change, changes};
pub(crate) use request::object_name;
pub use request::{Origin, Request, Root};

use crate::diagnostic::joined;
use crate::oci::{Client, MirrorRule, Repository};
use crate::package::Kind;
use crate::sign::Policy;
use crate::version::Target;
use crate::yaml::{self, Source};
use crate::{Diagnostic, Failure, FileError, files};

/// The names of an operator's root file, and those of a package's.
pub(crate) const PLATFORM_FILES: [&str; 2] = ["xpkg.yaml", "xpkg.yml"];
pub(crate) const META_FILES: [&str; 2] = ["crossplane.yaml", "crossplane.yml"];
/// The name of the lock, which lies beside its root file.
pub(crate) const LOCK_FILE: &str = "xpkg.lock";
/// The name of a project whose root file gives none.
pub(crate) const DEFAULT_NAME: &str = "default";
/// The root files, in the order in which a directory is searched for one.
const ROOT_FILES: [[&str; 2]; 3] = [PLATFORM_FILES, ["crossplane-project.yaml", "upbound.yaml"], META_FILES];

/// A project that cannot be read, or whose lock cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    #[error("`{}` has no `xpkg.yaml`, `crossplane.yaml`, `crossplane-project.yaml` or `upbound.yaml`", .0.display())]
    NoRootFile(PathBuf),
    #[error("`{}` does not exist", .0.display())]
    NoLock(PathBuf),
    #[error("`{}` is the lock of `{}`, and a directory has only one", .path.display(), .owner.display())]
    LockTaken { path: PathBuf, owner: PathBuf },
    #[error("`{}` is stale: {reason}", .path.display())]
    Stale {
        path: PathBuf,
        #[source]
        reason: Box<Staleness>,
    },
    #[error("`{name}` is not {among}")]
    NoSuchPackage { name: String, among: String },
    #[error("`{name}` could be {}", joined(.candidates.iter().map(|candidate| format!("`{candidate}`")), " or "))]
    AmbiguousPackage { name: String, candidates: Vec<Repository> },
    #[error("`{first}` and `{second}` would both be installed as the {kind} `{name}`")]
    NameClash { first: Repository, second: Repository, kind: Kind, name: String },
    #[error("the provider family `{}` is split between `{first}` and `{second}`", .family.escape_debug())]
    SplitFamily { family: String, first: Repository, second: Repository },
}

impl Diagnostic for Error {
    fn failure(&self) -> Failure {
        match self {
            Self::NoLock(_) | Self::Stale { .. } | Self::NameClash { .. } | Self::SplitFamily { .. } => {
                Failure::Refused
            }
            _ => Failure::Input,
        }
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::Yaml(error) => return error.hint(),
            Self::NoRootFile(_) => "name one with `-f PATH`, or start one with `xpkg init NAME platform`".into(),
            Self::NoLock(_) | Self::Stale { .. } => "run `xpkg lock` and commit the result".into(),
            Self::LockTaken { .. } => "give each root file that needs a lock a directory of its own".into(),
            Self::NameClash { .. } => "if they are one package, use it from one registry; if not, list one in `xpkg.yaml` with its own `name`".into(),
            Self::SplitFamily { .. } => "Crossplane lets a member use the family's ProviderConfig only within one registry and organisation; take all of them from one".into(),
            _ => return None,
        })
    }
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// How installed packages are held to their digests.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Pin {
    /// Each package is `repo:tag@digest`, and stays out of Crossplane's own Lock.
    #[default]
    Digest,
    /// Each package is `repo:tag` and joins Crossplane's Lock; an ImageConfig adds the digest.
    Tag,
}

/// A mirror that the project reads through and that its cluster pulls from.
#[derive(Clone, Debug)]
pub struct Mirror {
    /// Which packages the mirror holds, and under which names.
    pub rule: MirrorRule,
    /// The Secret, in Crossplane's namespace, with the mirror's login.
    pub pull_secret: Option<String>,
}

/// What a root file says.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Project {
    /// The root file.
    pub path: PathBuf,
    /// The name that marks what the project installs as its own.
    pub name: String,
    /// The Crossplane version to choose packages for.
    pub target: Option<Target>,
    /// How packages are held to their digests.
    pub pin: Pin,
    /// The packages that are asked for.
    pub roots: Vec<Root>,
    /// Files of further objects to apply.
    pub resources: Vec<PathBuf>,
    /// Where packages are read from, in place of their own registries.
    pub mirrors: Vec<Mirror>,
    /// Whose signatures are required.
    pub trust: Policy,
}

impl Project {
    /// Reads a root file, or the one in a directory. `target` overrides the file's.
    ///
    /// # Errors
    ///
    /// If there is no root file, or it is not valid.
    pub fn load(path: &Path, target: Option<&Target>) -> Result<Self> {
        let path = Self::find(path)?;
        root_file::parse(&path, &Source::read(&path)?, target).map(|(project, _)| project)
    }

    fn find(path: &Path) -> Result<PathBuf> {
        if !path.is_dir() {
            return Ok(path.into());
        }
        ROOT_FILES
            .as_flattened()
            .iter()
            .map(|name| files::join(path, name))
            .find(|file| file.is_file())
            .ok_or_else(|| Error::NoRootFile(path.into()))
    }

    /// A project that asks for nothing yet.
    pub(crate) fn empty(path: &Path, target: Option<Target>) -> Self {
        Self {
            path: path.into(),
            name: DEFAULT_NAME.into(),
            target,
            pin: Pin::default(),
            roots: Vec::new(),
            resources: Vec::new(),
            mirrors: Vec::new(),
            trust: Policy::default(),
        }
    }

    /// What the project asks of the solver.
    pub fn request(&self) -> Request {
        Request { origin: Origin::File(self.path.clone()), roots: self.roots.clone(), target: self.target.clone() }
    }

    /// What messages call the root file.
    pub(crate) fn label(&self) -> String {
        Origin::File(self.path.clone()).to_string()
    }

    /// The directory that the root file's paths are relative to.
    pub fn directory(&self) -> &Path {
        files::parent(&self.path)
    }

    /// Where the lock is kept.
    pub fn lock_path(&self) -> PathBuf {
        files::join(self.directory(), LOCK_FILE)
    }

    /// The lock, fresh or not, if there is one.
    ///
    /// # Errors
    ///
    /// If the lock is damaged, or belongs to another root file in the same directory.
    pub fn read_lock(&self) -> Result<Option<Lock>> {
        let Some(lock) = Lock::read(&self.lock_path())? else { return Ok(None) };
        let is_locked = |project: &Self| {
            let locked: HashSet<_> = lock.roots.iter().map(|root| (&root.package, root.version.to_string())).collect();
            locked == project.roots.iter().map(|root| (&root.package, root.version.to_string())).collect()
        };
        // A second root file must not replace the versions that the directory's first is locked to.
        if !is_locked(self)
            && let Ok(first) = Self::load(self.directory(), self.target.as_ref())
            && first.path.file_name() != self.path.file_name()
            && is_locked(&first)
        {
            return Err(Error::LockTaken { path: self.lock_path(), owner: first.path });
        }
        Ok(Some(lock))
    }

    /// The lock, provided that it still answers the root file. Makes no request, so the entries are not
    /// compared with their packages: to act on a lock, take a [`CheckedLock`](crate::ops::CheckedLock).
    ///
    /// # Errors
    ///
    /// If the lock is missing, stale or damaged.
    pub fn fresh_lock(&self) -> Result<Lock> {
        let lock = self.existing_lock()?;
        self.check_fresh(&lock)?;
        Ok(lock)
    }

    /// As [`Self::fresh_lock`], but whichever Crossplane version the lock was made for.
    pub(crate) fn fresh_lock_for_any_target(&self) -> Result<Lock> {
        let lock = self.existing_lock()?;
        self.check_answers(&self.request(), &lock)?;
        Ok(lock)
    }

    fn existing_lock(&self) -> Result<Lock> {
        self.read_lock()?.ok_or_else(|| Error::NoLock(self.lock_path()))
    }

    /// `client`, also reading through the project's mirrors.
    pub fn through_mirrors(&self, client: &Client) -> Client {
        client.with_mirrors(self.mirrors.iter().map(|mirror| mirror.rule.clone()))
    }

    /// The root for a package, if it is one.
    pub fn root(&self, package: &Repository) -> Option<&Root> {
        self.roots.iter().find(|root| root.package == *package)
    }
}

impl Mirror {
    /// A rule from the command line. It takes the pull secret that `listed` has for the same destination.
    pub(crate) fn given(rule: &MirrorRule, listed: &[Self]) -> Self {
        let same_rule = listed.iter().find(|mirror| mirror.rule == *rule);
        let same_destination = || listed.iter().find(|mirror| mirror.rule.to == rule.to);
        let pull_secret = same_rule.or_else(same_destination).and_then(|mirror| mirror.pull_secret.clone());
        Self { rule: rule.clone(), pull_secret }
    }
}

/// Picks the one package that `name` means: its whole name, or the last segments of it.
pub(crate) fn pick<'a>(
    name: &str,
    packages: impl IntoIterator<Item = &'a Repository>,
    among: &str,
) -> Result<&'a Repository> {
    let mut candidates: Vec<_> = packages
        .into_iter()
        .filter(|package| {
            package.as_str().strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
        })
        .collect();
    candidates.dedup();
    match candidates[..] {
        _ if let Some(exact) = candidates.iter().find(|package| package.as_str() == name) => Ok(exact),
        [only] => Ok(only),
        [] => Err(Error::NoSuchPackage { name: name.into(), among: among.into() }),
        _ => Err(Error::AmbiguousPackage { name: name.into(), candidates: candidates.into_iter().cloned().collect() }),
    }
}
