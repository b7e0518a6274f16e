//! The CRDs that a set of manifests stands for, written out as files.

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::diagnostic::Excerpt;
use crate::json::Json;
use crate::oci::{self, Client, Content, Reference, UnpackBudget};
use crate::package::{self, Meta, reference_for, repository_for};
use crate::project::{LOCK_FILE, Lock, Locked, Root};
use crate::schema::{Crd, Era, Inventory};
use crate::version::Target;
use crate::yaml::{self, Source};
use crate::{Diagnostic, Failure, FileError, files};

/// CRDs that cannot be gathered or written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    #[error(transparent)]
    Store(#[from] oci::Error),
    #[error(transparent)]
    Package(#[from] package::Error),
    #[error("a type's name makes no safe file name: `{}`", Excerpt(.name))]
    UnsafeName { name: String },
}

impl Diagnostic for Error {
    fn failure(&self) -> Failure {
        match self {
            Self::Store(error) => error.failure(),
            Self::Package(error) => error.failure(),
            _ => Failure::Input,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Yaml(error) => error.hint(),
            Self::Store(error) => error.hint(),
            Self::Package(error) => error.hint(),
            _ => None,
        }
    }
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// The packages that a set of manifests names.
#[derive(Default)]
pub(crate) struct NamedPackages {
    /// The dependencies in package metadata.
    pub dependencies: Vec<Root>,
    /// The packages of Provider, Configuration and Function objects.
    pub references: Vec<Reference>,
    /// Where the lock of each file of package metadata would be.
    pub lock_paths: Vec<PathBuf>,
}

impl NamedPackages {
    pub fn find(sources: &[Source], target: Option<&Target>) -> Result<Self> {
        let mut named = Self::default();
        for source in sources {
            for chunk in source.chunks().into_iter().filter(|chunk| chunk.text().contains("pkg.crossplane.io/")) {
                let Some(document) = chunk.parse()? else { continue };
                let object = document.root().to_json();
                let bad_name = |error: oci::NameError| document.error(document.root(), error.to_string());
                if let Some(meta) = Meta::parse(&document)? {
                    for dependency in meta.requires?.dependencies {
                        let package = repository_for(&dependency.package, target).map_err(bad_name)?;
                        named.dependencies.push(Root::new(package, dependency.version));
                    }
                    named.lock_paths.push(files::parent(Path::new(source.name())).join(LOCK_FILE));
                } else if object["apiVersion"].text().starts_with("pkg.crossplane.io/")
                    && let Some(written) = object["spec"]["package"].as_str()
                {
                    named.references.push(reference_for(written, target).map_err(bad_name)?);
                }
            }
        }
        Ok(named)
    }
}

/// The CRDs and XRDs of some manifests and of the packages that they need.
pub(crate) struct Definitions {
    /// Where two define one type, the later wins.
    inventories: Vec<Inventory>,
    era: Era,
}

/// Which files to write.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Naming {
    /// One directory, in place of one for each group and version.
    pub is_flat: bool,
    /// A JSON Schema for each version, in place of the CRD.
    pub is_json_schema: bool,
}

impl Definitions {
    pub async fn read(client: &Client, lock: &Lock, sources: Vec<Source>) -> Result<Self> {
        let packages: Vec<_> = lock.packages().iter().map(Locked::reference).collect();
        let mut inventories = Inventory::read_all(client, packages).await?;
        inventories.push(Inventory::of_sources(sources)?);
        Ok(Self { inventories, era: Era::of(lock.crossplane.as_ref()) })
    }

    /// Adds Crossplane's own CRDs, which its image keeps in a directory `crds`.
    pub async fn add_crossplane(&mut self, client: &Client, reference: &Reference) -> Result<()> {
        let image = client.image(reference)?;
        let mut manifest = image.manifest().await?;
        let child = manifest.platform_children().next().map(|child| child.digest);
        if let Some(child) = child {
            manifest = image.repo.manifest(&child.into()).await?;
        }
        let mut found = CrdFiles::default();
        for layer in manifest.layers() {
            let content = image.repo.fetch_blob(layer).await?;
            found.add_layer(&content).map_err(|error| package::Error::UnreadableLayer {
                place: image.place(),
                layer: layer.digest,
                cause: crate::Cause::new(error),
            })?;
        }
        if found.files.is_empty() {
            return Err(package::Error::NoCrdDirectory { place: image.place() }.into());
        }
        let sources = found.files.into_iter().map(|(name, bytes)| Source::decode(name, bytes));
        self.inventories.insert(0, Inventory::of_sources(sources.collect::<Result<_, _>>()?)?);
        Ok(())
    }

    /// Writes the files under `directory`, and lists them in order.
    pub fn write(&self, directory: &Path, naming: Naming) -> Result<Vec<PathBuf>> {
        let items =
            self.inventories.iter().flat_map(|inventory| inventory.items().iter().map(move |item| (inventory, item)));
        let latest: BTreeMap<_, _> =
            items.filter_map(|entry| Some((entry.1.types.first()?.crd_name(), entry))).collect();
        let write = |(_, (inventory, item)): (_, (&Inventory, _))| {
            let mut written = Vec::new();
            for crd in Crd::from_object(inventory.object(item)?, self.era) {
                for (name, text) in naming.files(&crd)? {
                    let path = files::join(directory, name);
                    files::write_derived(&path, text.as_bytes())?;
                    written.push(path);
                }
            }
            Ok(written)
        };
        let mut written = latest.into_par_iter().map(write).collect::<Result<Vec<_>>>()?.concat();
        written.sort();
        Ok(written)
    }
}

/// The YAML files of an image's directories named `crds`, within the limit of one package.
#[derive(Default)]
struct CrdFiles {
    budget: UnpackBudget,
    size: u64,
    files: BTreeMap<String, Vec<u8>>,
}

impl CrdFiles {
    fn add_layer(&mut self, layer: &Content) -> io::Result<()> {
        let visit = |path: &str, _: &tar::Header, size: u64, content: &mut dyn io::Read| {
            let file = Path::new(path);
            if files::parent(file).ends_with("crds") && file.extension().is_some_and(|extension| extension == "yaml") {
                self.size = self.size.saturating_add(size).saturating_add(path.len() as u64);
                if self.size > yaml::MAX_SIZE {
                    return Err(io::Error::other("its CRDs are larger than the limit of 200 MiB"));
                }
                self.files.insert(path[1..].into(), files::read_bounded(content, size, yaml::MAX_SIZE)?);
            }
            Ok(ControlFlow::<()>::Continue(()))
        };
        self.budget.scan(layer, visit).map(drop)
    }
}

impl Naming {
    fn files(self, crd: &Crd) -> Result<Vec<(PathBuf, String)>> {
        let name = crd.type_name();
        let (group, kind) = (name.group.as_str(), name.kind.to_lowercase());
        let path = |version: &str, flat: String, extension: &str| {
            // A package chooses these names, and must not choose where we write.
            let is_safe = |part: &&str| {
                part.starts_with(|first: char| first.is_ascii_alphanumeric())
                    && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
            };
            match [group, version, &kind, &name.plural].into_iter().find(|part| !is_safe(part)) {
                Some(part) => Err(Error::UnsafeName { name: part.into() }),
                None if self.is_flat => Ok(PathBuf::from(format!("{flat}.{extension}"))),
                None => Ok(Path::new(group).join(version).join(format!("{kind}.{extension}"))),
            }
        };
        let mut versions = crd.versions().iter().map(|version| version["name"].text());
        if !self.is_json_schema {
            let version = crd.storage().or(versions.next()).unwrap_or_default();
            return Ok(vec![(path(version, name.crd_name(), "yaml")?, yaml::to_string(crd))]);
        }
        let schemas = versions.filter_map(|version| Some((version, crd.json_schema(version)?)));
        schemas
            .map(|(version, schema)| {
                Ok((path(version, format!("{group}_{version}_{kind}"), "json")?, format!("{schema:#}\n")))
            })
            .collect()
    }
}
