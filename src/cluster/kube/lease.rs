//! Keeps two changes to one cluster from interleaving.
//!
//! Clocks differ, so no time in the Lease is trusted. A holder is alive if the Lease changes while
//! we look at it, and gone if it stays the same for its whole duration.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::api::{Cluster, Write};
use super::collection::Collection;
use crate::Reporter;
use crate::cluster::{Error, Result};
use crate::json::Json;

const NAME: &str = "xpkg";
const DURATION: Duration = Duration::from_secs(15);
const RENEWAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Lease {
    cluster: Cluster,
    leases: Collection,
    holder: String,
    held: Value,
}

fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

impl Lease {
    /// Takes the Lease, after waiting for one that its holder has abandoned. Others see `purpose`.
    pub async fn take(cluster: &Cluster, namespace: &str, purpose: &str, reporter: &dyn Reporter) -> Result<Self> {
        let leases = Collection::of("coordination.k8s.io/v1", "Lease").within(namespace);
        let holder = format!("{purpose} (process {}, {:08x})", std::process::id(), fastrand::u32(..));
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now()});
        let lease =
            json!({"apiVersion": leases.api_version, "kind": "Lease", "metadata": {"name": NAME}, "spec": spec});
        let mut first_seen: Option<(Value, Instant)> = None;
        loop {
            let Some(found) = cluster.get(&leases, NAME).await? else {
                match cluster.create(&leases, &lease).await {
                    Ok(held) => return Ok(Self { cluster: cluster.clone(), leases, holder, held }),
                    Err(Error::Api { code: 409, .. }) => continue,
                    Err(Error::Api { code: 404, .. }) => return Err(Error::NoNamespace { name: namespace.into() }),
                    Err(error) => return Err(error),
                }
            };
            let busy = || Error::Busy { holder: found.text_at("/spec/holderIdentity").into() };
            let (first, since) = first_seen.get_or_insert_with(|| {
                reporter.status("Waiting", &"to see whether another xpkg is still changing this cluster");
                (found.clone(), Instant::now())
            });
            if *first != found {
                return Err(busy());
            }
            if since.elapsed() > DURATION {
                let takeover =
                    json!({"metadata": {"resourceVersion": found["metadata"]["resourceVersion"]}, "spec": spec});
                return match cluster.write(&leases, NAME, Write::Merge, &takeover).await {
                    Ok(held) => Ok(Self { cluster: cluster.clone(), leases, holder, held }),
                    Err(Error::Api { code: 409, .. }) => Err(busy()),
                    Err(error) => Err(error),
                };
            }
            sleep(RENEWAL / 4).await;
        }
    }

    /// Runs `work`, and stops it if the Lease is lost.
    pub async fn hold<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        // On a task of its own, so that work on a large graph cannot delay it. Dropping the set ends it.
        let mut renewing = JoinSet::new();
        renewing.spawn(self.clone().renew());
        let outcome = tokio::select! {
            outcome = work => outcome,
            _ = renewing.join_next() => return Err(Error::LeaseLost),
        };
        drop(renewing);
        // A Lease that stays behind only makes the next run wait.
        let _ = self.cluster.delete(&self.leases, &self.held).await;
        outcome
    }

    /// Returns once another process has, or may have, taken the Lease.
    async fn renew(self) {
        let mut renewed = Instant::now();
        loop {
            sleep(RENEWAL).await;
            let operations = json!([
                {"op": "test", "path": "/spec/holderIdentity", "value": self.holder},
                {"op": "replace", "path": "/spec/renewTime", "value": now()},
            ]);
            let began = Instant::now();
            let renewing = self.cluster.write(&self.leases, NAME, Write::Operations, &operations);
            match tokio::time::timeout_at(renewed + DURATION, renewing).await {
                Ok(Ok(_)) => renewed = began,
                Ok(Err(error)) if error.is_transient() && renewed.elapsed() + RENEWAL < DURATION => {}
                _ => return,
            }
        }
    }
}
