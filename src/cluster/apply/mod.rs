//! Carries out a plan, in an order in which every step is safe to be the last.
//!
//! Configs come before the packages that use them, leaves before their parents, and removals after
//! everything else. Each wait is on a watch, so no step sleeps past the event that it needs.

mod confirm;

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::api::{Cluster, Collection, Write, all};
use super::desired::Member;
use super::images::{PINS, prefixes};
use super::live::{CONFIGS, Health, Installed, Live, Watch, revisions_of};
use super::object::{Key, Object};
use super::plan::{Plan, Work};
use super::preflight::home_of;
use super::spec::Stage;
use super::{Action, Error, Options, PackageState, Progress, Result};
use crate::diagnostic::{Excerpt, counted};
use crate::project::Pin;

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

pub(super) struct Applier<'a> {
    cluster: &'a Cluster,
    plan: &'a Plan,
    work: &'a Work,
    options: &'a Options,
    progress: &'a dyn Progress,
    watch: Watch,
    deadline: Instant,
}

impl<'a> Applier<'a> {
    pub async fn run(
        cluster: &'a Cluster,
        plan: &'a Plan,
        options: &'a Options,
        progress: &'a dyn Progress,
    ) -> Result<Vec<PackageState>> {
        let work = &plan.work;
        let watch = Watch::start(cluster, work.observed.live.crossplane.clone()).await?;
        let deadline = options.deadline();
        let mut applier = Self { cluster, plan, work, options, progress, watch, deadline };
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

    /// Waits until `pending` names nothing.
    async fn until(&mut self, pending: impl Fn(&Live) -> Vec<String>) -> Result<()> {
        loop {
            let waiting = pending(&self.watch.live);
            if waiting.is_empty() {
                return Ok(());
            }
            timeout_at(self.deadline, self.watch.advance()).await.map_err(|_| self.timed_out(waiting))??;
        }
    }

    async fn write(&mut self, objects: Vec<&Value>) -> Result<()> {
        let manager = self.work.spec.manager();
        let writing = objects.into_iter().map(async |object| {
            let exists = self.watch.live.get(object.text_at("/kind"), object.name()).is_some();
            self.cluster.write(&home_of(&object.key()), object.name(), self.work.method(&manager, exists), object).await
        });
        all(writing).await?.into_iter().for_each(|written| self.watch.wrote(written));
        Ok(())
    }

    async fn delete_configs(&self, configs: Vec<&Value>) -> Result<()> {
        all(configs.into_iter().map(async |config| self.cluster.delete(&home_of(&config.key()), config).await))
            .await
            .map(drop)
    }

    /// Takes packages out of Crossplane's Lock without changing their revisions.
    async fn detach(&mut self) -> Result<()> {
        let keys = &self.work.detach;
        if keys.is_empty() {
            return Ok(());
        }
        self.progress.note("Detaching", &format!("{} from Crossplane's Lock", counted(keys.len(), "package")));
        let skip = json!({"spec": {"skipDependencyResolution": true}});
        let written =
            all(keys.iter().map(async |key| self.cluster.write(&home_of(key), &key.name, Write::Merge, &skip).await));
        written.await?.into_iter().for_each(|object| self.watch.wrote(object));

        // Crossplane copies the flag to the revision only if it can still pull the package, so we set it there too.
        let is_resolving = |revision: &&Value| {
            revision["spec"]["desiredState"] == "Active" && revision["spec"]["skipDependencyResolution"] != true
        };
        let packages = keys.iter().filter_map(|key| self.watch.live.package(key));
        let revisions =
            packages.flat_map(|found| found.revisions().filter(is_resolving).map(move |it| (found.kind, it)));
        let written = all(revisions
            .map(async |(kind, it)| self.cluster.write(&revisions_of(kind), it.name(), Write::Merge, &skip).await));
        written.await?.into_iter().for_each(|object| self.watch.wrote(object));
        while self.sweep(keys).await? {
            sleep(POLL).await;
            if Instant::now() > self.deadline {
                return Err(self.timed_out(vec!["Crossplane keeps entering the packages in its Lock".into()]));
            }
        }
        Ok(())
    }

    /// Removes the packages' entries from the Lock in one write, and says whether there were any.
    async fn sweep(&mut self, keys: &[Key]) -> Result<bool> {
        let locks = Collection::of(CONFIGS, "Lock");
        let Some(lock) = self.cluster.get(&locks, "lock").await? else { return Ok(false) };
        let packages = keys.iter().filter_map(|key| self.watch.live.package(key));
        let revisions: Vec<_> = packages.flat_map(Installed::revisions).map(Object::name).collect();
        let entries = lock.list_at("/packages").iter().enumerate().rev();
        let operations: Vec<_> = entries
            .filter(|(_, entry)| revisions.contains(&entry.text_at("/name")))
            .flat_map(|(index, entry)| {
                let test = json!({"op": "test", "path": format!("/packages/{index}/name"), "value": entry["name"]});
                [test, json!({"op": "remove", "path": format!("/packages/{index}")})]
            })
            .collect();
        if operations.is_empty() {
            return Ok(false);
        }
        match self.cluster.write(&locks, "lock", Write::Operations, &operations.into()).await {
            // The entries moved between the read and the write.
            Ok(_) | Err(Error::Api { code: 409 | 422, .. }) => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// Under tag pins, a parent that came before its dependencies would have the resolver install them unpinned.
    fn missing_dependency(&self, member: &Member, unwritten: &[(&Member, &Value)]) -> Option<&'a Key> {
        let dependencies = member.locked.depends_on.iter().filter_map(|edge| self.work.desired.member(&edge.package));
        dependencies.map(|dependency| &dependency.key).filter(|_| self.work.spec.pin == Pin::Tag).find(|key| {
            unwritten.iter().any(|(other, _)| other.key == **key)
                || !self.watch.live.package(key).is_some_and(Installed::is_entered)
        })
    }

    async fn write_packages(&mut self) -> Result<()> {
        let work = self.work;
        let mut unwritten: Vec<_> = work.desired.managed().filter(|(member, _)| self.changes(&member.key)).collect();
        let mut old_pins: Vec<_> = work.desired.obsolete.iter().filter(|it| it.annotation(PINS).is_some()).collect();
        let mut seen: HashMap<usize, (PackageState, Instant)> = HashMap::new();
        loop {
            let (ready, held): (Vec<_>, Vec<_>) =
                unwritten.iter().partition(|(member, _)| self.missing_dependency(member, &unwritten).is_none());
            unwritten = held;
            self.write(ready.iter().map(|(_, object)| *object).collect()).await?;
            // An old pin of `repo:tag` also matches `repo:tag@digest`. It goes only now, so that no tag is ever unpinned.
            let written =
                work.desired.members.iter().filter(|it| !unwritten.iter().any(|(other, _)| other.key == it.key));
            let catches =
                |pin: &&Value| prefixes(pin).any(|prefix| written.clone().any(|it| it.source.starts_with(prefix)));
            let catching;
            (catching, old_pins) = old_pins.into_iter().partition(catches);
            self.delete_configs(catching).await?;
            self.activate(&unwritten).await?;

            let mut waiting = Vec::new();
            for (index, member) in work.desired.members.iter().enumerate() {
                let key = &member.key;
                if unwritten.iter().any(|(other, _)| other.key == *key) {
                    let dependency = self.missing_dependency(member, &unwritten).map(Key::to_string);
                    waiting.push(format!("{key}: not changed, until {} is ready", dependency.unwrap_or_default()));
                    continue;
                }
                let deleted = || Error::Failed { key: key.clone(), message: "it was deleted meanwhile".into() };
                let state = self.watch.live.package(key).ok_or_else(deleted)?.state();
                if seen.get(&index).is_none_or(|(last, _)| *last != state) {
                    if seen.contains_key(&index) || state.health != Health::Healthy {
                        self.progress.package(&state);
                    }
                    seen.insert(index, (state.clone(), Instant::now()));
                }
                if let Health::Waiting(message) = &state.health {
                    if FATAL.iter().any(|fatal| message.contains(fatal)) && seen[&index].1.elapsed() >= GRACE {
                        return Err(Error::Failed { key: key.clone(), message: message.clone() });
                    }
                    waiting.push(format!("{key}: {}", Excerpt(message)));
                }
            }
            if unwritten.is_empty() && (waiting.is_empty() || self.options.no_wait) {
                break;
            }
            if Instant::now() >= self.deadline {
                return Err(self.timed_out(waiting));
            }
            if ready.is_empty() {
                timeout_at(self.deadline.min(Instant::now() + GRACE / 3), self.watch.advance())
                    .await
                    .unwrap_or(Ok(()))?;
            }
        }
        // A reconcile that began before the packages were detached may have entered one again.
        if work.spec.pin == Pin::Digest && !work.detach.is_empty() {
            self.sweep(&work.detach).await?;
        }
        Ok(())
    }

    async fn activate(&mut self, unwritten: &[(&Member, &Value)]) -> Result<()> {
        let is_written = |member: &&Member| !unwritten.iter().any(|(other, _)| other.key == member.key);
        let members = self.work.desired.managed().map(|(member, _)| member).filter(is_written);
        let packages =
            members.filter(|_| self.options.activate).filter_map(|member| self.watch.live.package(&member.key));
        let inactive = packages.filter(|found| found.health() == Health::Inactive);
        let active = json!({"spec": {"desiredState": "Active"}});
        let written =
            all(inactive.filter_map(|found| Some((found.kind, found.revision()?))).map(async |(kind, revision)| {
                self.cluster.write(&revisions_of(kind), revision.name(), Write::Merge, &active).await
            }));
        written.await?.into_iter().for_each(|revision| self.watch.wrote(revision));
        Ok(())
    }

    /// Goes round the resources until each one's type is served and its webhook answers.
    async fn write_resources(&mut self, stage: Stage) -> Result<()> {
        let manager = self.work.spec.manager();
        let is_due = |resource: &&Value| Stage::of(&resource.key()) == stage && self.changes(&resource.key());
        let mut pending: Vec<_> = self.work.resources.iter().filter(is_due).collect();
        let is_held_up = self.watch.live.packages().any(|found| {
            found.health() == Health::Inactive && self.work.desired.members.iter().any(|it| it.key == found.key())
        });
        while !pending.is_empty() {
            let (mut waiting, mut remaining) = (Vec::new(), Vec::new());
            for resource in pending {
                let key = resource.key();
                let reason = match self.cluster.locate(&key).await? {
                    None if is_held_up => {
                        self.progress.note("Skipped", &format!("{key}, until its package is activated"));
                        continue;
                    }
                    None => "its type is not served".into(),
                    Some(home) => match self.cluster.write(&home, &key.name, Write::Apply(&manager), resource).await {
                        Ok(_) => {
                            self.progress.note("Applied", &key.to_string());
                            continue;
                        }
                        Err(Error::Api { code: 404 | 405 | 503, message, .. }) => message,
                        Err(Error::Api { message, .. }) if message.contains("failed calling webhook") => message,
                        Err(error) => return Err(error),
                    },
                };
                waiting.push(format!("{key}: {}", Excerpt(&reason)));
                remaining.push(resource);
            }
            pending = remaining;
            self.pause(waiting).await?;
        }
        Ok(())
    }

    async fn pause(&self, waiting: Vec<String>) -> Result<()> {
        match waiting.is_empty() {
            true => {}
            false if Instant::now() >= self.deadline => return Err(self.timed_out(waiting)),
            false => sleep(POLL).await,
        }
        Ok(())
    }

    /// Waits until they are gone, since their finalizers need the packages that go next.
    async fn remove_resources(&self, stage: Stage) -> Result<()> {
        let removed = self.work.removed_resources.iter().rev();
        let due: Vec<_> = removed.filter(|(_, object)| Stage::of(&object.key()) == stage).collect();
        for (home, object) in &due {
            self.cluster.delete(home, object).await?;
        }
        for (home, object) in due {
            while let Some(found) = self.cluster.get(home, object.name()).await?.filter(|it| it.uid() == object.uid()) {
                let finalizers = &found["metadata"]["finalizers"];
                self.pause(vec![format!("{}: held by the finalizers {finalizers}", object.key())]).await?;
            }
            self.progress.note("Removed", &object.key().to_string());
        }
        Ok(())
    }

    /// Parents go first, or Crossplane would install their dependencies again.
    async fn remove_packages(&mut self) -> Result<()> {
        let work = self.work;
        let mut remaining: Vec<_> =
            work.removed_packages.iter().filter_map(|key| work.observed.live.package(key)).collect();
        if !remaining.is_empty() {
            // Time has passed since the plan, and this cannot be undone.
            Error::refuse(work.check_removals(self.cluster).await?)?;
        }
        while !remaining.is_empty() {
            let needed: Vec<_> =
                remaining.iter().flat_map(|found| found.edges()).map(|edge| Some(edge.package)).collect();
            let (mut later, mut now): (Vec<Installed<'_>>, Vec<_>) =
                remaining.iter().partition(|found| needed.contains(&found.repository()));
            if now.is_empty() {
                now = std::mem::take(&mut later);
            }
            remaining = later;
            all(now.iter().map(async |found| {
                self.cluster.delete(&home_of(&found.key()), found.object).await?;
                for revision in found.revisions() {
                    self.cluster.delete(&revisions_of(found.kind), revision).await?;
                }
                Ok(())
            }))
            .await?;
            let uids: Vec<_> =
                now.iter().flat_map(|found| found.revisions().chain([found.object])).map(Object::uid).collect();
            self.until(|live| {
                let present = live.objects.iter().filter(|object| uids.contains(&object.uid()));
                present.map(|object| format!("{}: being deleted", object.key())).collect()
            })
            .await?;
            now.iter().for_each(|found| self.progress.note("Removed", &found.key().to_string()));
        }
        Ok(())
    }
}
