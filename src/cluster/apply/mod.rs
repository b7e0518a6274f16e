//! Carries out a plan, in an order in which every step is safe to be the last.
//!
//! Configs come before the packages that use them, leaves before their parents, and removals after
//! everything else. Each wait is on a watch, so no step sleeps past the event that it needs.

mod confirm;
mod detach;
mod packages;
mod resources;

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::kube::api::{Cluster, Write, all};
use super::kube::collection::Collection;
use super::kube::object::{Key, Object};
use super::plan::{ChangePlan, Work};
use super::spec::Stage;
use super::state::installed::Installed;
use super::state::watch::Watch;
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
/// How long such a message must stand, since one can be left over from before the change.
const GRACE: Duration = Duration::from_secs(3);
/// For what has no watch: discovery, and the deletion of objects of any type.
const POLL: Duration = Duration::from_millis(100);

/// Whether a message that has stood `since` then ends the wait.
fn is_fatal(message: &str, since: Instant) -> bool {
    FATAL.iter().any(|fatal| message.contains(fatal)) && since.elapsed() >= GRACE
}

pub(super) struct Applier<'a> {
    cluster: &'a Cluster,
    plan: &'a ChangePlan,
    work: &'a Work,
    options: &'a Options,
    reporter: &'a dyn Reporter,
    watch: Watch,
    deadline: Instant,
}

impl<'a> Applier<'a> {
    pub async fn run(
        cluster: &'a Cluster,
        plan: &'a ChangePlan,
        options: &'a Options,
        reporter: &'a dyn Reporter,
    ) -> Result<Vec<PackageState>> {
        let work = &plan.work;
        let watch = Watch::start(cluster, work.observed.live.crossplane.clone()).await?;
        let deadline = options.deadline();
        let mut applier = Self { cluster, plan, work, options, reporter, watch, deadline };
        // A pin serves the old revision until the new one is in place; a mirror that has gone must not catch the new.
        let (mirrors, pins): (Vec<_>, Vec<_>) = work
            .desired
            .obsolete
            .iter()
            .partition(|config| config["kind"] == "ImageConfig" && config.annotation(PINS).is_none());

        applier.write_resources(Stage::Namespace).await?;
        applier.write_resources(Stage::BeforePackages).await?;
        applier.detach().await?;
        applier.write(work.desired.configs.iter().filter(|config| applier.changes(&config.key())).collect()).await?;
        applier.delete_configs(mirrors).await?;
        applier.write_packages().await?;
        applier.confirm().await?;
        applier.write_resources(Stage::AfterPackages).await?;
        applier.remove_resources(Stage::AfterPackages).await?;
        applier.remove_packages().await?;
        applier.remove_resources(Stage::BeforePackages).await?;
        applier.delete_configs(pins).await?;

        let installed = work.desired.members.iter().filter_map(|member| applier.watch.live.package(&member.key));
        Ok(installed.map(Installed::state).collect())
    }

    fn changes(&self, key: &Key) -> bool {
        self.plan.action(key) != Action::Keep
    }

    fn timed_out(&self, waiting: Vec<String>) -> Error {
        Error::Timeout { after: self.options.timeout, waiting }
    }

    async fn write(&mut self, objects: Vec<&Value>) -> Result<()> {
        let manager = self.work.spec.manager();
        let writing = objects.into_iter().map(async |object| {
            let exists = self.watch.live.get(object.text_at("/kind"), object.name()).is_some();
            self.cluster
                .write(&Collection::home_of(&object.key()), object.name(), self.work.method(&manager, exists), object)
                .await
        });
        all(writing).await?.into_iter().for_each(|written| self.watch.wrote(written));
        Ok(())
    }

    /// Merges `patch` into each object, which is given by where it is kept and its name.
    async fn patch(&mut self, objects: Vec<(Collection, String)>, patch: &Value) -> Result<()> {
        let writing = objects.iter().map(|(home, name)| self.cluster.write(home, name, Write::Merge, patch));
        all(writing).await?.into_iter().for_each(|written| self.watch.wrote(written));
        Ok(())
    }

    async fn delete_configs(&self, configs: Vec<&Value>) -> Result<()> {
        all(configs
            .into_iter()
            .map(async |config| self.cluster.delete(&Collection::home_of(&config.key()), config).await))
        .await
        .map(drop)
    }

    /// Sleeps before the next try, unless there is nothing to wait for or no time left.
    async fn pause(&self, waiting: Vec<String>) -> Result<()> {
        match waiting.is_empty() {
            true => {}
            false if Instant::now() >= self.deadline => return Err(self.timed_out(waiting)),
            false => sleep(POLL).await,
        }
        Ok(())
    }
}
