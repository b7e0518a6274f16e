//! Installs or updates one package named on the command line, solved against what is installed.

use futures::future::join_all;

use crate::cluster::kube::object::Object;
use crate::cluster::state::installed::{Installed, PULLS};
use crate::cluster::state::live::Live;
use crate::cluster::{Error, Installer, Outcome, Refusal, Result, Spec};
use crate::image_config::{self, redirect};
use crate::oci::{self, Client, Digest, Identifier, Reference};
use crate::package::{Kind, Requirement, reference_for};
use crate::project::{Lock, Locked, PackageOptions, Pin, Project, Resolution, Root};
use crate::resolve;

/// One package to install.
#[derive(Clone, Debug)]
pub struct Single {
    /// Its kind.
    pub kind: Kind,
    /// Its reference, as it was written.
    pub reference: String,
    /// The name of its object.
    pub name: Option<String>,
    /// Further fields for that object's spec.
    pub options: PackageOptions,
    /// Whether it must be installed already.
    pub is_update: bool,
}

/// As much of a lock entry as the solver needs in order to keep a version.
pub(crate) fn held_at(kind: Kind, reference: &Reference, digest: Digest) -> Locked {
    Locked {
        package: reference.repository().clone(),
        kind,
        version: reference.tag().filter(|tag| tag.version().is_some()).cloned().map_or(digest.into(), Identifier::Tag),
        digest,
        crossplane: None,
        family: None,
        runtime: None,
        depends_on: Vec::new(),
    }
}

/// The requirement that only this entry meets. A floating tag is no version, so it becomes its digest.
pub(crate) fn exactly(locked: &Locked) -> Requirement {
    locked.tag().and_then(|tag| tag.as_str().parse().ok()).unwrap_or(Requirement::Digest(locked.digest))
}

impl Live {
    /// `client`, also reading through the cluster's rewrites.
    fn reader(&self, client: &Client, wanted: &Reference) -> Client {
        let configs: Vec<_> =
            self.of_kind("ImageConfig").filter(|it| it.annotation(image_config::PINS).is_none()).collect();
        let known = self.packages().filter_map(Installed::reference).chain([wanted.clone()]);
        let exact = known.filter_map(|reference| {
            let pulled = self.repository(&image_config::rewrite(configs.iter().copied(), &reference.to_string()))?;
            redirect(reference.repository(), &pulled)
        });
        client.with_mirrors(exact).with_mirrors(configs.iter().flat_map(|config| image_config::as_mirrors(config)))
    }

    /// Digests where xpkg has pinned any package that way, and otherwise what Crossplane's own CLI writes.
    fn pin(&self) -> Pin {
        let is_by_digest = |found: Installed<'_>| found.object.annotation(PULLS).is_some() && !found.resolves();
        if self.packages().any(is_by_digest) { Pin::Digest } else { Pin::Tag }
    }
}

impl Installer<'_> {
    /// Installs the package and whatever it lacks, and moves an installed dependency only if it must.
    pub async fn install_single(&self, single: &Single) -> Result<Outcome> {
        let live = Live::read(self.cluster, self.options.crossplane.as_ref()).await?;
        let target = live.crossplane.assumed();
        let reference = reference_for(&single.reference, target.as_ref()).map_err(oci::Error::from)?;
        let package = reference.repository();
        let of_kind = || live.packages().filter(|found| found.kind == single.kind);
        let named = of_kind().find(|found| Some(found.name()) == single.name.as_deref());
        let same = of_kind().find(|found| found.repository().as_ref() == Some(package));
        match (&single.name, named) {
            (Some(name), None) if single.is_update => {
                return Err(Error::NotInstalled { kind: single.kind, wanted: format!("under the name `{name}`") });
            }
            (None, _) if single.is_update && same.is_none() => {
                return Err(Error::NotInstalled { kind: single.kind, wanted: format!("from `{package}`") });
            }
            (_, Some(holder)) if !single.is_update && holder.repository().as_ref() != Some(package) => {
                let (package, key, by) = (package.clone(), holder.key(), holder.source().into());
                return Err(Error::Refused(vec![Refusal::NameTaken { package, key, by }]));
            }
            _ => {}
        }

        let reader = live.reader(self.client, &reference);
        let wanted = held_at(single.kind, &reference, reader.image(&reference)?.digest().await?);
        let root = Root {
            kind: Some(single.kind),
            name: single.name.clone(),
            options: single.options.clone(),
            ..Root::new(package.clone(), exactly(&wanted))
        };
        let mut project = Project { pin: live.pin(), ..Project::of_roots(vec![root], target) };
        // An installed package that cannot be read matters only if the solver needs it, and then the solver says so.
        let hold = async |found: Installed<'_>| {
            let reference = found.reference().filter(|reference| reference.repository() != package)?;
            let digest = match found.pinned_digest() {
                Some(digest) => digest,
                None => reader.image(&reference).ok()?.digest().await.ok()?,
            };
            Some(held_at(found.kind, &reference, digest))
        };
        let held = join_all(live.packages().map(hold)).await.into_iter().flatten().chain([wanted]).collect();
        let installed = Lock::new(&Project::default(), Resolution::default(), held);
        let asked = project.clone();
        let solution = loop {
            let solution = resolve::resolve(&reader, &project, Some(&installed), &resolve::Options::default()).await?;
            // The packages outside the solution have their own demands on it.
            let outside =
                live.packages().filter(|found| found.repository().is_none_or(|it| solution.lock.get(&it).is_none()));
            let unmet = outside.flat_map(Installed::edges).find(|edge| {
                edge.package != *package
                    && solution
                        .lock
                        .get(&edge.package)
                        .is_some_and(|it| !it.satisfies(&edge.version, project.dialect()))
            });
            match unmet {
                Some(edge) => project.roots.push(Root::new(edge.package, edge.version)),
                None => break solution,
            }
        };
        let mut spec = Spec::new(&asked, solution.lock, self.client.mirrors())?;
        spec.owner = None;
        self.reporter().warnings(&solution.warnings);
        self.install(&spec).await
    }
}
