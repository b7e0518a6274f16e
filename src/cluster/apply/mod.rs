//! Carries out a plan, in an order in which every step is safe to be the last.
//!
//! Configs come before the packages that use them, leaves before their parents, and removals after
//! everything else. Each wait is on a watch, so no step sleeps past the event that it needs.

mod confirm;
mod detach;
mod packages;
mod progress;
mod resources;

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::kube::api::{Cluster, Write, all};
use super::kube::collection::Collection;
use super::kube::object::{Key, Object};
use super::plan::ChangePlan;
use super::plan::changeset::Changeset;
use super::spec::Stage;
use super::state::installed::Installed;
use super::state::watch::LiveWatch;
use super::{Action, Error, Options, PackageState, Result};
use crate::Reporter;
use crate::image_config::PINS;
use crate::json::Json;

/// Parts of the messages that Crossplane's retries never get past.
const FATAL: [&str; 7] = [
    "incompatible Crossplane version",
    "linting package contents failed",
    "cannot parse package contents",
    "cannot lint package",
    " is invalid: ",
    "unable to apply CustomResourceDefinition",
    "unable to form CustomResourceDefinition",
];
/// How long such a message must persist, since one can be left over from before the change.
const GRACE: Duration = Duration::from_secs(3);
/// For what has no watch: discovery, and the deletion of objects of any type.
const POLL: Duration = Duration::from_millis(100);

/// Whether to give up on a message that Crossplane has shown ever `since`.
fn is_fatal(message: &str, since: Instant) -> bool {
    FATAL.iter().any(|fatal| message.contains(fatal)) && since.elapsed() >= GRACE
}

pub(super) struct Applier<'a> {
    cluster: &'a Cluster,
    plan: &'a ChangePlan,
    changeset: &'a Changeset,
    options: &'a Options,
    reporter: &'a dyn Reporter,
    watch: LiveWatch,
    deadline: Instant,
}

impl<'a> Applier<'a> {
    /// Returns the state of each locked package at the end.
    pub async fn run(
        cluster: &'a Cluster,
        plan: &'a ChangePlan,
        options: &'a Options,
        reporter: &'a dyn Reporter,
    ) -> Result<Vec<PackageState>> {
        let changeset = &plan.changeset;
        let watch = LiveWatch::start(cluster, changeset.observed.live.crossplane.clone()).await?;
        let deadline = options.deadline();
        let mut applier = Self { cluster, plan, changeset, options, reporter, watch, deadline };
        // An obsolete mirror goes before the packages move, or it would rewrite their new references.
        // An obsolete pin or runtime config goes afterwards, because the old revision uses it until then.
        let (mirrors, pins): (Vec<_>, Vec<_>) = changeset
            .desired
            .obsolete
            .iter()
            .partition(|config| config["kind"] == "ImageConfig" && config.annotation(PINS).is_none());

        applier.write_resources(Stage::Namespace).await?;
        applier.write_resources(Stage::BeforePackages).await?;
        applier.detach().await?;
        applier
            .write(changeset.desired.configs.iter().filter(|config| applier.changes(&config.key())).collect())
            .await?;
        applier.delete_configs(mirrors).await?;
        applier.write_packages().await?;
        applier.confirm().await?;
        applier.write_resources(Stage::AfterPackages).await?;
        applier.remove_resources(Stage::AfterPackages).await?;
        applier.remove_packages().await?;
        applier.remove_resources(Stage::BeforePackages).await?;
        applier.delete_configs(pins).await?;

        let installed = changeset.desired.members.iter().filter_map(|member| applier.watch.live.package(&member.key));
        Ok(installed.map(Installed::state).collect())
    }

    fn changes(&self, key: &Key) -> bool {
        self.plan.action(key) != Action::Keep
    }

    fn timed_out(&self, waiting: Vec<String>) -> Error {
        Error::Timeout { after: self.options.timeout, waiting }
    }

    async fn write(&mut self, objects: Vec<&Value>) -> Result<()> {
        let manager = self.changeset.spec.manager();
        let cluster = self.cluster;
        let writing = objects.into_iter().map(|object| {
            let exists = self.watch.live.get(object.text_at("/kind"), object.name()).is_some();
            let how = self.changeset.write_method(&manager, exists);
            async move { cluster.write(&Collection::for_key(&object.key()), object.name(), how, object).await }
        });
        for written in all(writing).await? {
            self.watch.update(written);
        }
        Ok(())
    }

    /// Merges `patch` into each object, which is given by where it is kept and its name.
    async fn patch(&mut self, objects: Vec<(Collection, String)>, patch: &Value) -> Result<()> {
        let writing =
            objects.iter().map(|(collection, name)| self.cluster.write(collection, name, Write::Merge, patch));
        for written in all(writing).await? {
            self.watch.update(written);
        }
        Ok(())
    }

    async fn delete_configs(&self, configs: Vec<&Value>) -> Result<()> {
        let cluster = self.cluster;
        let delete = |config| async move { cluster.delete(&Collection::for_key(&Object::key(config)), config).await };
        all(configs.into_iter().map(delete)).await.map(drop)
    }

    /// Sleeps before the next try, unless there is nothing to wait for or no time left.
    async fn pause(&self, waiting: Vec<String>) -> Result<()> {
        if waiting.is_empty() {
            return Ok(());
        }
        if Instant::now() >= self.deadline {
            return Err(self.timed_out(waiting));
        }
        sleep(POLL).await;
        Ok(())
    }
}
