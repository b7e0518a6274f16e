//! Waits for what a healthy revision does not guarantee: its types, and on Crossplane 1.x its reactivation.

use serde_json::Value;
use tokio::time::Instant;

use super::{Applier, is_fatal};
use crate::cluster::kube::api::{Detail, all};
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::Object;
use crate::cluster::state::installed::Installed;
use crate::cluster::{Error, Health, Result, State};
use crate::diagnostic::Excerpt;
use crate::json::Json;
use crate::package::Kind;

impl Applier<'_> {
    pub(super) async fn confirm(&self) -> Result<()> {
        if self.options.no_wait {
            return Ok(());
        }
        let changeset = self.changeset;
        let is_resumed = changeset.observed.history.latest().is_some_and(|release| release.state != State::Deployed);
        let moved: Vec<_> =
            if is_resumed { changeset.desired.members.iter().collect() } else { changeset.unready().collect() };
        let moved = moved.into_iter().filter_map(|member| self.watch.live.package(&member.key));
        let running: Vec<_> = moved.filter(|found| found.health() == Health::Healthy).collect();
        if changeset.observed.live.crossplane.is_v1 {
            for package in &running {
                if let Some(revision) = package.revision()
                    && changeset.observed.live.objects().any(|old| old.uid() == revision.uid())
                {
                    self.wait_for_reactivation(*package, revision).await?;
                }
            }
        }
        let references = running.iter().flat_map(|found| found.objects().iter().map(move |it| (*found, it)));
        let indirect = references
            .filter(|(_, it)| it["kind"] == "CompositeResourceDefinition" || it["kind"] == "ManagedResourceDefinition");
        all(indirect.map(|(package, reference)| self.wait_for_type(package, reference))).await.map(drop)
    }

    /// Crossplane 1.x leaves an inactive revision marked healthy, so after a rollback that mark proves
    /// nothing. The revision is back once it controls its objects and its Deployment is available.
    async fn wait_for_reactivation(&self, package: Installed<'_>, revision: &Value) -> Result<()> {
        let is_its = |object: &Value| object.controller().is_some_and(|owner| owner["uid"] == revision.uid());
        let wait = |reference| async move {
            while let Some(other) = self.cluster.referred_to(reference).await?.filter(|it| !is_its(it)) {
                self.pause(vec![format!("{}: its revision does not control {}", package.key(), other.key())]).await?;
            }
            Ok(())
        };
        all(revision.list_at("/status/objectRefs").iter().map(wait)).await?;

        let crossplane = &self.changeset.observed.live.crossplane;
        let deployments = Collection::of("apps/v1", "Deployment").within(&crossplane.namespace);
        if package.kind == Kind::Configuration || crossplane.has_external_runtime {
            return Ok(());
        }
        loop {
            let listed = self.cluster.list(&deployments, "", Detail::Whole).await?;
            let message =
                match listed.iter().find(|deployment| is_its(deployment)).and_then(|it| it.condition("Available")) {
                    Some(condition) if condition["status"] == "True" => return Ok(()),
                    Some(condition) => condition.text_at("/message"),
                    None => "its Deployment has not started",
                };
            self.pause(vec![format!("{}: {}", package.key(), Excerpt(message))]).await?;
        }
    }

    /// A revision is healthy once its XRDs and MRDs exist, before their CRDs do and even if those are refused.
    async fn wait_for_type(&self, package: Installed<'_>, reference: &Value) -> Result<()> {
        let began = Instant::now();
        while let Some(definition) = self.cluster.referred_to(reference).await? {
            let Some(message) = unestablished(&definition) else { break };
            if is_fatal(message, began) {
                return Err(Error::Failed { key: package.key(), message: format!("{}: {message}", definition.key()) });
            }
            self.pause(vec![format!("{}: {}", definition.key(), Excerpt(message))]).await?;
        }
        Ok(())
    }
}

/// Why an XRD or an active MRD has no usable CRD yet.
fn unestablished(definition: &Value) -> Option<&str> {
    let needed = [
        ("Established", definition["spec"]["state"] != "Inactive"),
        ("Offered", definition["spec"]["claimNames"].is_object()),
    ];
    needed.into_iter().filter(|(_, is_needed)| *is_needed).find_map(|(name, _)| {
        match definition.fresh_condition(name) {
            Some(condition) if condition["status"] == "True" => None,
            condition => Some(condition.and_then(|it| it["message"].as_str()).unwrap_or("its CRD is not established")),
        }
    })
}
