//! Installs or updates one package named on the command line, solved against what is installed.

use futures::future::join_all;

use crate::cluster::kube::object::Object;
use crate::cluster::state::installed::{Installed, PULLS};
use crate::cluster::state::live::Live;
use crate::cluster::{Error, Installer, Outcome, Refusal, Result, Spec};
use crate::image_config::{self, redirect};
use crate::oci::{self, Client, MirrorRule, Mirrors, Reference, Repository};
use crate::package::{Kind, reference_for};
use crate::project::{Mirror, PackageOptions, Pin, Request, Root};
use crate::resolve::{self, Preferences, Solution};

/// One package to install.
#[derive(Clone, Debug)]
#[non_exhaustive]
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

impl Single {
    /// Installs `reference` under its default name, with Crossplane's default options.
    pub fn new(kind: Kind, reference: impl Into<String>) -> Self {
        Self { kind, reference: reference.into(), name: None, options: PackageOptions::default(), is_update: false }
    }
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
    ///
    /// The cluster pulls through `overrides`, and then through `listed`, the mirrors of a project at hand.
    pub(crate) async fn install_single(
        &self,
        single: &Single,
        overrides: &Mirrors,
        listed: &[Mirror],
    ) -> Result<Outcome> {
        let live = Live::read(self.cluster, self.options.crossplane.as_ref()).await?;
        let target = live.crossplane.assumed();
        let reference = reference_for(&single.reference, target.as_ref()).map_err(oci::Error::from)?;
        single.check_name(&live, reference.repository())?;

        let reader = live.reader(self.client, &reference);
        let (exact, _) = resolve::exact_root(&reader, &reference).await?;
        let root =
            Root { kind: Some(single.kind), name: single.name.clone(), options: single.options.clone(), ..exact };
        let solution = solve_among_installed(&reader, &live, Request::new(vec![root.clone()], target)).await?;
        self.client.reporter().warnings(&solution.warnings);
        // The project's own install has usually given the cluster these rewrites, and a copy would outlive it.
        let is_lacking = |mirror: &&Mirror| {
            let mut rules = live.of_kind("ImageConfig").flat_map(image_config::as_mirrors);
            !rules.any(|rule| sends_alike(&rule, &mirror.rule, reference.repository()))
        };
        let listed: Vec<_> = listed.iter().filter(is_lacking).cloned().collect();
        self.install(&Spec::of_packages(&[root], live.pin(), solution.lock, overrides, &listed)).await
    }
}

/// Whether two rules give a package the same name in a registry.
fn sends_alike(left: &MirrorRule, right: &MirrorRule, package: &Repository) -> bool {
    let place = |rule: &MirrorRule| Mirrors::default().or([rule.clone()]).rule_for(package)?.rename(package).ok();
    place(left).is_some_and(|name| Some(name) == place(right))
}

impl Single {
    /// An update needs its package to be there, and an install must not take another package's name.
    fn check_name(&self, live: &Live, package: &Repository) -> Result<()> {
        let of_kind = || live.packages().filter(|found| found.kind == self.kind);
        let is_same = |found: &Installed<'_>| found.repository().as_ref() == Some(package);
        let named = of_kind().find(|found| Some(found.name()) == self.name.as_deref());
        match (&self.name, named) {
            (Some(name), None) if self.is_update => {
                Err(Error::NotInstalled { kind: self.kind, wanted: format!("under the name `{name}`") })
            }
            (None, _) if self.is_update && !of_kind().any(|found| is_same(&found)) => {
                Err(Error::NotInstalled { kind: self.kind, wanted: format!("from `{package}`") })
            }
            (_, Some(holder)) if !self.is_update && !is_same(&holder) => {
                let taken =
                    Refusal::NameTaken { package: package.clone(), key: holder.key(), by: holder.source().into() };
                Err(Error::Refused(vec![taken]))
            }
            _ => Ok(()),
        }
    }
}

/// Solves for the request's one root, keeping installed versions and what installed packages require of them.
async fn solve_among_installed(reader: &Client, live: &Live, mut request: Request) -> Result<Solution> {
    let package = request.roots[0].package.clone();
    let installed = join_all(live.packages().map(|found| installed_image(reader, found, &package))).await;
    let preferences = Preferences { installed: installed.into_iter().flatten().collect(), ..Preferences::default() };
    loop {
        let solution = resolve::resolve(reader, &request, &preferences).await?;
        let lock = &solution.lock;
        let outside = live.packages().filter(|found| found.repository().is_none_or(|name| lock.get(&name).is_none()));
        let unmet = outside.flat_map(Installed::edges).find(|edge| {
            edge.package != package
                && lock.get(&edge.package).is_some_and(|locked| !locked.satisfies(&edge.version, lock.dialect()))
        });
        match unmet {
            Some(edge) => request.roots.push(Root::new(edge.package, edge.version)),
            None => return Ok(solution),
        }
    }
}

/// The image that an installed package runs, unless it is `replaced`.
///
/// One that cannot be read matters only if the solver needs it, and then the solver says so.
async fn installed_image(reader: &Client, found: Installed<'_>, replaced: &Repository) -> Option<Reference> {
    let reference = found.reference().filter(|reference| reference.repository() != replaced)?;
    let digest = match found.pinned_digest() {
        Some(digest) => digest,
        None => reader.image(&reference).ok()?.digest().await.ok()?,
    };
    Some(reference.repository().pinned(reference.tag(), digest))
}
