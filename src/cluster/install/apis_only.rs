//! Establishes a closure's CRDs with no Crossplane, so that a bare API server can validate manifests.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::cluster::kube::api::{Detail, Write, all};
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::Object;
use crate::cluster::preflight::{self, crds, dry_run};
use crate::cluster::state::crossplane::Crossplane;
use crate::cluster::{Error, Installer, Proposal, Result, Spec};
use crate::diagnostic::Excerpt;
use crate::json::{Json, slot};
use crate::package::Kind;
use crate::schema::{Crd, Era, Inventory};

/// The CRDs of a closure, by name.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Established {
    /// Those that were applied, or for a dry run would be.
    pub applied: Vec<String>,
    /// Those that Crossplane controls, which were left as they are.
    pub skipped: Vec<String>,
}

impl Installer<'_> {
    /// Applies the CRDs of every locked package, those derived from XRDs included, and waits until they are served.
    ///
    /// # Errors
    ///
    /// [`Error::Refused`] if two packages define one type, or in a dry run if the server rejects a CRD.
    /// [`Error::Timeout`] if a CRD is not established in time.
    pub async fn install_apis(&self, spec: &Spec) -> Result<Established> {
        let cluster = self.cluster;
        let collection = Collection::crds();
        let deadline = self.options.deadline();
        let given = self.options.crossplane.as_ref();
        // A function's CRD describes its input, of which no object is ever made.
        let packages: Vec<_> = spec.lock.packages().iter().filter(|locked| locked.kind != Kind::Function).collect();
        let references = packages.iter().map(|locked| locked.reference()).collect();
        let (inventories, existing, crossplane) = tokio::try_join!(
            preflight::open_packages(self, Proposal::of_lock(&spec.lock, self.client), references),
            cluster.list(&collection, "", Detail::Metadata),
            Crossplane::detect(cluster, given)
        )?;
        let named: Vec<_> = packages.iter().map(|locked| locked.package.as_str()).zip(&inventories).collect();
        Error::refuse(crds::clashes(&named, &[], crds::defines_types))?;

        let version = crossplane.and_then(|found| found.assumed()).or(given.cloned()).or(spec.lock.crossplane.clone());
        let (outcome, crds) = select(&inventories, &existing, Era::of(version.as_ref()))?;
        let manager = spec.manager();
        let how = Write::Apply(&manager);
        if self.options.dry_run {
            let answers =
                all(crds.iter().map(|Crd(crd)| dry_run::ask(cluster, collection.clone(), how, crd, None))).await?;
            Error::refuse(answers.iter().filter_map(dry_run::Answer::refusal).collect())?;
            return Ok(outcome);
        }
        // No dry run comes first: the server would validate every schema twice, and no CRD depends on another.
        all(crds.iter().map(|Crd(crd)| cluster.write(&collection, crd.name(), how, crd))).await?;
        self.wait_until_served(&crds, deadline).await?;
        Ok(outcome)
    }

    /// Discovery lists a type once it is established, and costs far less than watching whole CRDs.
    async fn wait_until_served(&self, crds: &[Crd], deadline: Instant) -> Result<()> {
        for crd in crds {
            let name = crd.type_name();
            for version in crd.served() {
                let api_version = format!("{}/{version}", name.group);
                while self.cluster.served_as(&api_version, &name.kind).await?.as_ref() != Some(&name.plural) {
                    if Instant::now() > deadline {
                        let live = self.cluster.get(&Collection::crds(), &name.crd_name()).await?.unwrap_or_default();
                        let unmet = live.list_at("/status/conditions").iter().find(|it| it["status"] == "False");
                        let reason =
                            Excerpt(unmet.map_or("not established", |condition| condition.text_at("/message")));
                        let waiting = vec![format!("`{}`: {reason}", Excerpt(&name.crd_name()))];
                        return Err(Error::Timeout { after: self.options.timeout, waiting });
                    }
                    sleep(Duration::from_millis(50)).await;
                }
            }
        }
        Ok(())
    }
}

/// The CRDs to apply, which are those that Crossplane does not control.
fn select(inventories: &[Inventory], existing: &[Value], era: Era) -> Result<(Established, Vec<Crd>)> {
    let mut outcome = Established::default();
    let mut crds = Vec::new();
    for inventory in inventories {
        for crd in inventory.crds(era, |_| true)? {
            let name = crd.type_name().crd_name();
            let mut owners = existing.iter().filter(|live| live.name() == name).flat_map(Object::owner_references);
            if owners.any(|owner| owner.text_at("/apiVersion").contains(".crossplane.io/")) {
                outcome.skipped.push(name);
            } else {
                outcome.applied.push(name);
                crds.push(standalone(crd));
            }
        }
    }
    Ok((outcome, crds))
}

/// With no provider running, a conversion webhook would fail every request.
fn standalone(Crd(mut crd): Crd) -> Crd {
    if crd["spec"]["conversion"]["strategy"] == "Webhook" {
        *slot(&mut crd, &["spec", "conversion"]) = json!({"strategy": "None"});
    }
    if let Some(fields) = crd.as_object_mut() {
        fields.remove("status");
    }
    Crd(crd)
}
