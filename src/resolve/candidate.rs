//! One version of one package, as the solver and the lock see it.

use std::sync::Arc;

use async_trait::async_trait;

use super::catalog::Universe;
use super::{Error, Result};
use crate::oci::{Client, Digest, Identifier, NameError, Reference, Repository, Tag};
use crate::package::{Kind, Meta, Package, reference_for, repository_for};
use crate::project::{Edge, Locked, Request};
use crate::version::Target;

const FAMILY_ROOT_PREFIX: &str = "provider-family-";

#[derive(Debug)]
pub(super) struct Candidate {
    /// Its lock entry, but for the runtime.
    pub entry: Locked,
    /// Its dependencies in the order written, with the kinds that they are declared to be.
    pub declared: Vec<(Edge, Option<Kind>)>,
    pub runtime_image: Option<String>,
}

impl Candidate {
    pub fn new(reference: &Reference, digest: Digest, meta: &Meta, target: Option<&Target>) -> Result<Self> {
        let (package, requires) = (reference.repository(), meta.requires.as_ref().map_err(Clone::clone)?);
        let mut declared = Vec::new();
        for dependency in &requires.dependencies {
            let bad_name = |cause| Error::BadName {
                parent: reference.tag().map_or_else(|| reference.to_string(), |tag| format!("{package}:{tag}")),
                cause,
            };
            let repository = repository_for(&dependency.package, target).map_err(bad_name)?;
            let spelled = Some(dependency.package.clone()).filter(|written| written != repository.as_str());
            declared
                .push((Edge { package: repository, version: dependency.version.clone(), spelled }, dependency.kind));
        }
        let mut depends_on: Vec<_> = declared.iter().map(|(edge, _)| edge.clone()).collect();
        depends_on.sort_by_cached_key(|edge| (edge.package.clone(), edge.version.to_string()));
        depends_on.dedup();
        // Families that predate the label are known by their root's name.
        let by_name = std::iter::once(package)
            .chain(depends_on.iter().map(|edge| &edge.package))
            .map(Repository::base_name)
            .find(|name| name.starts_with(FAMILY_ROOT_PREFIX));
        let family = meta.family.clone().or(by_name.filter(|_| meta.kind == Kind::Provider).map(Into::into));
        let version = reference.tag().cloned().map_or(digest.into(), Identifier::Tag);
        let entry = Locked {
            package: package.clone(),
            kind: meta.kind,
            version,
            digest,
            crossplane: requires.crossplane.clone(),
            family,
            runtime: None,
            depends_on,
        };
        Ok(Self { entry, declared, runtime_image: meta.runtime_image.clone() })
    }

    /// Whether `package` is the root of this version's family.
    pub fn is_member_of(&self, package: &Repository) -> bool {
        self.entry.family.as_deref() == Some(package.base_name()) && self.entry.package != *package
    }

    /// The separate runtime image, unless the target is one that ignores it.
    pub fn runtime(&self, target: Option<&Target>) -> Option<Result<Reference, NameError>> {
        self.runtime_image
            .as_ref()
            .filter(|_| target.is_none_or(Target::is_v1))
            .map(|image| reference_for(image, target))
    }
}

pub(super) struct Registries {
    client: Client,
    target: Option<Target>,
}

impl Registries {
    pub fn new(client: &Client, request: &Request) -> Arc<Self> {
        Arc::new(Self { client: client.clone(), target: request.target.clone() })
    }
}

pub(super) async fn read(client: &Client, reference: &Reference, target: Option<&Target>) -> Result<(Candidate, Meta)> {
    let package = Package::open(&client.image(reference)?).await?;
    if !package.has_cluster_platform() {
        return Err(Error::NoClusterPlatform(reference.to_string()));
    }
    let meta = package.meta().await?;
    Ok((Candidate::new(reference, package.digest(), &meta, target)?, meta))
}

#[async_trait]
impl Universe for Registries {
    async fn tags(&self, package: &Repository) -> Result<Vec<Tag>> {
        Ok(self.client.repo(package)?.tags().await?)
    }

    async fn release(&self, reference: &Reference) -> Result<Candidate> {
        Ok(read(&self.client, reference, self.target.as_ref()).await?.0)
    }

    async fn digest_of(&self, reference: &Reference) -> Result<Option<Digest>> {
        Ok(self.client.repo(reference.repository())?.digest_of(reference.identifier()).await?)
    }
}
