//! Writes a project and its lock from what a team already has.

mod scan;
mod write;

use std::path::Path;

use serde_json::{Value, json};

use super::kube::api::{Cluster, all};
use super::kube::object::Object;
use super::state::installed::Installed;
use super::state::live::Live;
use super::{Error, Result};
use crate::diagnostic::counted;
use crate::image_config::{self, BASE, PINS, redirect};
use crate::json::Json;
use crate::oci::{self, Client, Reference};
use crate::package::{default_object_name, reference_for};
use crate::project::{DEFAULT_NAME, Graph, Lock, Mirror, NameRef, PackageOptions, Pin, Project, Resolution, Root};
use crate::version::Target;
use crate::{Warning, resolve};

/// Package objects and ImageConfigs, wherever they were found.
pub(crate) struct Installation {
    live: Live,
    is_cluster: bool,
    /// The objects that are neither.
    ignored: Vec<String>,
}

/// A project that is not yet written.
pub(crate) struct Imported {
    /// What `xpkg.yaml` will say.
    pub project: Project,
    /// Its lock.
    pub lock: Lock,
    /// What was left out, or was odd.
    pub warnings: Vec<Warning>,
}

impl Installation {
    /// What a cluster has installed.
    pub async fn in_cluster(cluster: &Cluster, version: Option<&Target>) -> Result<Self> {
        Ok(Self { live: Live::read(cluster, version).await?, is_cluster: true, ignored: Vec::new() })
    }

    /// Locks each package at the version that was found, and solves only for what is missing.
    pub async fn solve(&self, client: &Client, path: &Path, name: Option<&str>) -> Result<Imported> {
        let live = &self.live;
        let mut packages = Vec::<(Installed<'_>, Reference)>::new();
        for found in live.packages() {
            let reference =
                reference_for(found.source(), live.crossplane.assumed().as_ref()).map_err(oci::Error::from)?;
            match packages.iter().find(|(_, other)| other.repository() == reference.repository()) {
                Some((first, _)) if first.source() == found.source() && first.name() == found.name() => {}
                Some(_) => return Err(Error::ImportedTwice { package: reference.repository().clone() }),
                None => packages.push((found, reference)),
            }
        }
        if packages.is_empty() {
            return Err(Error::NothingToImport);
        }
        packages.sort_by(|(_, left), (_, right)| left.repository().cmp(right.repository()));
        let owner = packages.iter().find_map(|(found, _)| found.owner());
        let mut project = Project {
            name: name.or(owner).unwrap_or(DEFAULT_NAME).into(),
            pin: if packages.iter().any(|(found, _)| found.resolves()) { Pin::Tag } else { Pin::Digest },
            mirrors: self.mirrors(packages.iter().map(|(_, reference)| reference)),
            ..Project::empty(path, live.crossplane.assumed())
        };
        let reader = project.through_mirrors(client);
        let roots = all(packages.iter().map(async |(found, reference)| {
            let digest = match found.pinned_digest() {
                Some(digest) => digest,
                None => reader.image(reference)?.digest().await?,
            };
            if found.object.text_at("/status/currentIdentifier") == found.source() && !found.runs(digest) {
                return Err(Error::ImportedTagMoved { key: found.key(), reference: reference.clone().into() });
            }
            Ok(Root::exactly(reference, digest))
        }))
        .await?;
        for ((found, _), root) in packages.iter().zip(roots) {
            let name =
                Some(found.name()).filter(|name| !name.is_empty() && *name != default_object_name(&root.package));
            project.roots.push(Root { name: name.map(Into::into), options: self.options(*found)?, ..root });
        }
        let resolve::Solution { lock, mut warnings, .. } =
            resolve::resolve(&reader, &project.request(), &resolve::Preferences::default()).await?;

        // What Crossplane installed by itself is a dependency, which the lock alone should hold.
        let graph = Graph::new(&lock);
        let is_plain_dependency = |root: &Root| {
            let is_needed = graph.above(&root.package).iter().any(|link| link.parent.is_some());
            is_needed && root.name.is_none() && root.options == PackageOptions::default()
        };
        if self.is_cluster && graph.cycle().is_none() {
            project.roots.retain(|root| !is_plain_dependency(root));
        }
        if let Some(first) = self.ignored.first() {
            let message =
                format!("{} other than packages stayed behind, such as {first}", counted(self.ignored.len(), "object"));
            warnings
                .push(Warning::new(message).with_hint("list their files under `resources` to have xpkg apply them"));
        }
        if live.of_kind("ImageConfig").any(|config| !config["spec"]["verification"].is_null()) {
            let warning = Warning::new("an ImageConfig verifies signatures, and that was not imported");
            warnings.push(warning.with_hint("say the same under `trust` in `xpkg.yaml`"));
        }
        if packages.iter().any(|(found, _)| found.installing_project() == Some(&project.name)) {
            let message = format!(
                "the project `{}` is in this cluster, and its `trust` and `resources` were not imported",
                project.name
            );
            warnings.push(Warning::new(message).with_hint("if it has any, copy them from its own `xpkg.yaml`"));
        }
        let lock = Lock::new(&project.request(), Resolution::default(), lock.packages().to_vec());
        Ok(Imported { project, lock, warnings })
    }

    /// The widest rule that sends each package where the ImageConfigs do.
    fn mirrors<'a>(&self, references: impl Iterator<Item = &'a Reference>) -> Vec<Mirror> {
        let configs = || self.live.of_kind("ImageConfig");
        let mut mirrors = Vec::<Mirror>::new();
        for reference in references {
            let (package, rewritten) =
                (reference.repository(), image_config::rewrite(configs(), &reference.to_string()));
            let Some(pulled) = self.live.repository(&rewritten).filter(|pulled| pulled != package) else { continue };
            let rules = configs().filter(|config| config.annotation(PINS).is_none()).flat_map(image_config::as_mirrors);
            let wide = oci::Mirrors::default().or(rules).rule_for(package).cloned();
            let wide = wide.filter(|rule| rule.rename(package).is_ok_and(|renamed| renamed == pulled));
            let pull_secret = image_config::pull_secret(configs(), &rewritten).map(Into::into);
            let rule =
                wide.or_else(|| redirect(package, &pulled)).filter(|rule| mirrors.iter().all(|it| it.rule != *rule));
            mirrors.extend(rule.map(|rule| Mirror { rule, pull_secret }));
        }
        mirrors
    }

    /// The options that differ from Crossplane's defaults.
    fn options(&self, found: Installed<'_>) -> Result<PackageOptions> {
        let defaults = json!({
            "revisionActivationPolicy": "Automatic",
            "revisionHistoryLimit": 1,
            "packagePullPolicy": "IfNotPresent",
            "ignoreCrossplaneConstraints": false,
        });
        let fields = found.object["spec"].as_object().into_iter().flatten();
        let chosen: Value =
            fields.filter(|(key, value)| defaults[key] != **value).map(|(key, value)| (key, value.clone())).collect();
        let mut options: PackageOptions = serde_json::from_value(chosen)
            .map_err(|error| Error::ImportedOptions { key: found.key(), cause: crate::Cause::new(error) })?;
        options.runtime_config_ref = options.runtime_config_ref.and_then(|NameRef { name, .. }| {
            let base = self.live.get("DeploymentRuntimeConfig", &name).and_then(|config| config.annotation(BASE));
            Some(NameRef::new(base.unwrap_or(&name))).filter(|chosen| chosen.name != "default")
        });
        Ok(options)
    }
}
