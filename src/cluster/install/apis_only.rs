//! Establishes a closure's CRDs with no Crossplane, so that a bare API server can validate manifests.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::cluster::kube::api::{Detail, Write, all};
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::{Key, Object};
use crate::cluster::state::crossplane::Crossplane;
use crate::cluster::{Error, Installer, Refusal, Result, Spec};
use crate::diagnostic::Excerpt;
use crate::json::{Json, slot};
use crate::package::Kind;
use crate::project::Locked;
use crate::schema::{Crd, Era, Inventory};

/// The CRDs of a closure, by name.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Established {
    /// Those that were applied, or for a dry run would be.
    pub applied: Vec<String>,
    /// Those that Crossplane controls, which were left as they are.
    pub skipped: Vec<String>,
}

impl Installer<'_> {
    /// Applies the CRDs of every locked package, those derived from XRDs included, and waits until they are served.
    pub async fn install_apis(&self, spec: &Spec) -> Result<Established> {
        let (cluster, home, deadline) = (self.cluster, Collection::crds(), self.options.deadline());
        // A function's CRD describes its input, of which no object is ever made.
        let packages: Vec<_> = spec.lock.packages().iter().filter(|locked| locked.kind != Kind::Function).collect();
        let reading =
            async { Ok(Inventory::read_all(self.client, packages.iter().copied().map(Locked::reference)).await?) };
        let given = self.options.crossplane.as_ref();
        let (inventories, existing, crossplane) =
            tokio::try_join!(reading, cluster.list(&home, "", Detail::Metadata), Crossplane::detect(cluster, given))?;
        let clashes = Inventory::clashes(packages.iter().map(|locked| locked.package.to_string()).zip(&inventories));
        let clashes = clashes.iter().filter(|clash| clash.object.kind.ends_with("Definition"));
        Error::refuse(clashes.take(10).map(|it| Refusal::clash(it.object, &it.first, &it.second)).collect())?;

        let version = crossplane.and_then(|found| found.assumed()).or(given.cloned()).or(spec.lock.crossplane.clone());
        let (mut outcome, mut crds) = (Established::default(), Vec::new());
        for inventory in &inventories {
            for crd in inventory.crds(Era::of(version.as_ref()), |_| true)? {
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
        let manager = spec.manager();
        all(crds.iter().map(async |Crd(crd)| match self.options.dry_run {
            true => cluster.dry_run(&home, crd.name(), Write::Apply(&manager), crd).await.map(drop),
            false => cluster.write(&home, crd.name(), Write::Apply(&manager), crd).await.map(drop),
        }))
        .await?;
        if !self.options.dry_run {
            self.wait_until_served(&crds, deadline).await?;
        }
        Ok(outcome)
    }

    /// Discovery lists a type once it is established, and costs far less than watching whole CRDs.
    async fn wait_until_served(&self, crds: &[Crd], deadline: Instant) -> Result<()> {
        for crd in crds {
            let name = crd.type_name();
            for version in crd.served() {
                let key = Key::of_type(&format!("{}/{version}", name.group), &name.kind);
                while self.cluster.locate(&key).await?.is_none_or(|home| home.plural != name.plural) {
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
