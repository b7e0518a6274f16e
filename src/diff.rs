//! What changed between two packages, or between two locks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;

use crate::diagnostic::Excerpt;
use crate::oci::{Client, Digest, Location};
use crate::package::{self, Meta, ObjectName, Package, Requires, Tree};
use crate::project::{LOCK_FILE, Lock, Locked, META_FILES, PLATFORM_FILES};
use crate::schema::{ApiChange, Crd, Era, Impact, Inventory, Item, compare};
use crate::yaml::{self, Source};
use crate::{Diagnostic, Failure, files, project, version};

/// Two things that cannot be compared.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    #[error(transparent)]
    Package(#[from] package::Error),
    #[error("`{}` is neither a file, a directory nor a package's location", Excerpt(.operand))]
    NoSuchOperand { operand: String },
    #[error("a lockfile cannot be compared with a package")]
    LockAndPackage,
}

impl Diagnostic for Error {
    fn failure(&self) -> Failure {
        if let Self::Package(error) = self { error.failure() } else { Failure::Input }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Yaml(error) => error.hint(),
            Self::Package(error) => error.hint(),
            Self::NoSuchOperand { .. } => Some("a location is HOST/PATH:TAG, oci:PATH[:REF] or a .xpkg file".into()),
            Self::LockAndPackage => Some("name two lockfiles, or two packages".into()),
        }
    }
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// What an argument of `diff` names.
pub(crate) enum Operand {
    Tree(PathBuf),
    Location(Location),
    Lock(Lock),
}

/// One of the two things that are compared, once it has been read.
pub(crate) enum Side {
    Package {
        meta: Box<Meta>,
        inventory: Inventory,
        /// `None` for a source tree.
        digest: Option<Digest>,
    },
    Lock(Lock),
}

/// Whether a path is a pipe or a text file, rather than a package's tar, which has a NUL in its first block.
fn is_text(path: &Path) -> bool {
    let mut head = Vec::new();
    let mut read = || File::open(path)?.take(512).read_to_end(&mut head);
    path.exists()
        && path.extension().is_none_or(|extension| extension != "xpkg")
        && (!path.is_file() || read().is_ok() && !head.contains(&0))
}

impl Operand {
    /// Tells a directory, a lockfile and a location apart. A lock is read at once, since it may be a pipe.
    pub fn parse(argument: &str) -> Result<Self> {
        let path = Path::new(argument);
        let path = if META_FILES.iter().any(|name| path.ends_with(name)) { files::parent(path) } else { path };
        let lock = |path: &Path| Ok(Self::Lock(Lock::parse(&Source::read(path)?)?));
        if path.is_dir() {
            let has = |names: [&str; 2]| names.iter().any(|name| path.join(name).exists());
            let is_project = has(PLATFORM_FILES) && !has(META_FILES);
            return if is_project { lock(&path.join(LOCK_FILE)) } else { Ok(Self::Tree(path.into())) };
        }
        match argument.parse() {
            Ok(Location::Registry(_)) | Err(_) if path.exists() => lock(path),
            Ok(Location::File(_)) if is_text(path) => lock(path),
            Ok(location) => Ok(Self::Location(location)),
            Err(_) => Err(Error::NoSuchOperand { operand: argument.into() }),
        }
    }
}

impl Side {
    /// `ignore` applies to a source tree.
    pub async fn read(client: &Client, operand: Operand, ignore: &[String]) -> Result<Self> {
        match operand {
            Operand::Lock(lock) => Ok(Self::Lock(lock)),
            Operand::Tree(path) => {
                let tree = Tree { ignore: ignore.into(), ..Tree::new(path) };
                let meta = tree.read()?.meta.into();
                Ok(Self::Package { meta, inventory: Inventory::of_sources(tree.sources()?.0)?, digest: None })
            }
            Operand::Location(location) => {
                let package = Package::open(&package::open(client, &location).await?).await?;
                let meta = package.meta().await?.into();
                let inventory = Inventory::new(package.stream().await?)?;
                Ok(Self::Package { meta, inventory, digest: Some(package.digest()) })
            }
        }
    }
}

/// Which number of a semantic version must go up.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Bump {
    /// Nothing differs.
    None,
    /// Something differs, but no API.
    Patch,
    /// An API grew, or moved one way.
    Minor,
    /// Something broke.
    Major,
}

impl fmt::Display for Bump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::None => "none",
            Self::Patch => "patch",
            Self::Minor => "minor",
            Self::Major => "major",
        })
    }
}

/// A locked package or a dependency that was added, removed or moved.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PackageChange {
    /// How much it matters, apart from the changes to its types.
    pub impact: Impact,
    /// The package's name.
    pub package: String,
    /// Its old version or constraint.
    pub from: Option<String>,
    /// Its new one.
    pub to: Option<String>,
}

impl PackageChange {
    fn new(package: &str, from: Option<String>, to: Option<String>) -> Self {
        Self {
            impact: if to.is_none() { Impact::Breaking } else { Impact::Compatible },
            package: package.into(),
            from,
            to,
        }
    }

    fn as_change(&self) -> ApiChange {
        let change = match (&self.from, &self.to) {
            (Some(from), Some(to)) => format!("moved from {from} to {to}"),
            (None, Some(to)) => format!("was added at {to}"),
            _ => "was removed".into(),
        };
        ApiChange::new(self.impact, &self.package, &change)
    }
}

/// Every difference.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// The bump that is due.
    pub bump: Bump,
    /// The packages that differ.
    pub packages: Vec<PackageChange>,
    /// The types and other objects that differ, the gravest first.
    pub changes: Vec<ApiChange>,
}

impl Diff {
    fn new(packages: Vec<PackageChange>, mut changes: Vec<ApiChange>, differs: bool) -> Self {
        changes.sort_by_key(|change| std::cmp::Reverse(change.impact));
        let of_packages = packages.iter().map(|change| (change.impact, change.from.is_none()));
        let bumps = of_packages.chain(changes.iter().map(|change| (change.impact, true))).map(|change| match change {
            (Impact::Breaking, _) => Bump::Major,
            (_, true) => Bump::Minor,
            (_, false) => Bump::Patch,
        });
        Self { bump: bumps.max().unwrap_or(if differs { Bump::Patch } else { Bump::None }), packages, changes }
    }

    /// Whether any change is breaking.
    pub fn is_breaking(&self) -> bool {
        self.bump == Bump::Major
    }

    /// The packages and then the other changes, in one form.
    pub fn rows(&self) -> Vec<ApiChange> {
        self.packages.iter().map(PackageChange::as_change).chain(self.changes.iter().cloned()).collect()
    }
}

/// Compares two packages or two locks. Of a lock, only the packages that differ are read.
pub(crate) async fn diff(client: &Client, old: Side, new: Side) -> Result<Diff> {
    match (old, new) {
        (Side::Lock(old), Side::Lock(new)) => {
            let moved = project::changes(Some(&old), &new);
            let [before, after] = [true, false].map(|is_old| {
                let entries = moved.iter().filter_map(|change| if is_old { change.from } else { change.to });
                Inventory::read_all(client, entries.map(Locked::reference).collect::<Vec<_>>())
            });
            let (before, after) = tokio::try_join!(before, after)?;
            let (changes, _) = compare_objects(&before, &after, Era::of(new.crossplane.as_ref()))?;
            let packages = moved.iter().map(|change| {
                let is_retagged = change.from.map(|from| &from.version) == change.to.map(|to| &to.version);
                let label = |locked: &Locked| {
                    if is_retagged {
                        format!("{}@{}", locked.short_version(), locked.digest.short())
                    } else {
                        locked.short_version()
                    }
                };
                PackageChange::new(change.package.as_str(), change.from.map(label), change.to.map(label))
            });
            Ok(Diff::new(packages.collect(), changes, false))
        }
        (
            Side::Package { meta: old, inventory: before, digest: from },
            Side::Package { meta: new, inventory: after, digest: to },
        ) => {
            let (mut changes, differs) = compare_objects(&[before], &[after], Era::V2)?;
            if old.kind != new.kind {
                changes.push(ApiChange::new(Impact::Breaking, "the package", &format!("became a {}", new.kind)));
            }
            let is_rebuilt = from.zip(to).is_some_and(|(from, to)| from != to) || old.annotations != new.annotations;
            let (old, new) = (old.requires?, new.requires?);
            changes.extend(compare_crossplane(&old, &new));
            Ok(Diff::new(compare_dependencies(&old, &new), changes, differs || is_rebuilt))
        }
        _ => Err(Error::LockAndPackage),
    }
}

fn compare_dependencies(old: &Requires, new: &Requires) -> Vec<PackageChange> {
    let [old, new] = [old, new].map(|requires| {
        let entries = requires.dependencies.iter().map(|entry| (entry.package.as_str(), entry.version.to_string()));
        entries.collect::<BTreeMap<_, _>>()
    });
    let names: BTreeSet<_> = old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name)).collect();
    names.into_iter().map(|name| PackageChange::new(name, old.get(name).cloned(), new.get(name).cloned())).collect()
}

fn compare_crossplane(old: &Requires, new: &Requires) -> Option<ApiChange> {
    let [before, after] = [old, new].map(|requires| version::releases(requires.crossplane.as_ref()));
    let (impact, change) = match before.iter().find(|(series, _)| after.iter().all(|(kept, _)| kept != series)) {
        Some(((major, minor), _)) => (Impact::Breaking, format!("no longer admits Crossplane {major}.{minor}")),
        None if old.crossplane != new.crossplane => (Impact::Compatible, "changed its Crossplane constraint".into()),
        None => return None,
    };
    Some(ApiChange::new(impact, "the package", &change))
}

/// What an object is matched by, so that a type may move between packages, or from a CRD to an MRD.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
enum Identity<'a> {
    Type(String),
    Object(&'a str, &'a str),
}

fn by_identity(inventories: &[Inventory]) -> BTreeMap<Identity<'_>, (&Inventory, &Item)> {
    let items = inventories.iter().flat_map(|inventory| inventory.items().iter().map(move |item| (inventory, item)));
    let entries = items.map(|(inventory, item)| match (item.types.first(), &item.name) {
        (Some(name), _) => (Identity::Type(name.crd_name()), (inventory, item)),
        (None, ObjectName { kind, name, .. }) => (Identity::Object(kind, name), (inventory, item)),
    });
    entries.collect()
}

/// The changes, and whether anything at all differs. One pair of schemas is in memory on each core.
fn compare_objects(old: &[Inventory], new: &[Inventory], era: Era) -> Result<(Vec<ApiChange>, bool)> {
    let (old, new) = (by_identity(old), by_identity(new));
    let compare_one = |identity: &Identity<'_>| {
        let pair = [old.get(identity), new.get(identity)];
        let [before, after] = pair.map(|side| side.map(|(inventory, item)| inventory.chunk(item).text()));
        if before == after {
            return Ok(None);
        }
        let [before, after] = pair.map(|side| side.map(|(inventory, item)| inventory.object(item)).transpose());
        Ok(match (identity, before?, after?) {
            (_, before, after) if before == after => None,
            (Identity::Type(_), before, after) => {
                let [before, after] = [before, after].map(|object| Crd::from_object(object.unwrap_or_default(), era));
                Some(compare(&before, &after))
            }
            // A composite may name its Composition, and would be stranded without it.
            (Identity::Object(kind @ "Composition", name), before, after) if before.is_none() || after.is_none() => {
                let (impact, change) =
                    if after.is_none() { (Impact::Breaking, "was removed") } else { (Impact::Compatible, "was added") };
                Some(vec![ApiChange::new(impact, &format!("{kind} {name}"), change)])
            }
            _ => Some(Vec::new()),
        })
    };
    let identities: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let differences = identities.into_par_iter().map(compare_one).collect::<Result<Vec<_>, yaml::Error>>()?;
    let differs = differences.iter().any(Option::is_some);
    Ok((differences.into_iter().flatten().flatten().collect(), differs))
}
