//! Writes packages and waits for their revisions, and removes packages.

use std::collections::HashMap;

use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::{Applier, GRACE, is_fatal};
use crate::cluster::kube::api::all;
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::{Key, Object};
use crate::cluster::plan::desired::Member;
use crate::cluster::state::installed::Installed;
use crate::cluster::state::live::Live;
use crate::cluster::{Error, Health, PackageState, Result};
use crate::diagnostic::Excerpt;
use crate::image_config::{PINS, prefixes};
use crate::project::Pin;

/// The packages that are still to be written, with their objects.
type Unwritten<'a> = [(&'a Member, &'a Value)];

/// Each package's last state, by its place in the plan, and when it began.
type Seen = HashMap<usize, Sighting>;

struct Sighting {
    state: PackageState,
    since: Instant,
    /// Lasts for as long as the package is waited for.
    task: Option<Box<dyn crate::Task>>,
}

fn is_among(unwritten: &Unwritten<'_>, key: &Key) -> bool {
    unwritten.iter().any(|(member, _)| member.key == *key)
}

impl<'a> Applier<'a> {
    pub(super) async fn write_packages(&mut self) -> Result<()> {
        let (work, mut seen) = (self.work, Seen::new());
        let mut unwritten: Vec<_> = work.desired.managed().filter(|(member, _)| self.changes(&member.key)).collect();
        let mut old_pins: Vec<_> = work.desired.obsolete.iter().filter(|it| it.annotation(PINS).is_some()).collect();
        loop {
            let (ready, held): (Vec<_>, Vec<_>) =
                unwritten.iter().partition(|(member, _)| self.missing_dependency(member, &unwritten).is_none());
            unwritten = held;
            self.write(ready.iter().map(|(_, object)| *object).collect()).await?;
            // An old pin of `repo:tag` also matches `repo:tag@digest`. It goes only now, so that no tag is ever unpinned.
            let written = work.desired.members.iter().filter(|member| !is_among(&unwritten, &member.key));
            let catches =
                |pin: &mut &Value| prefixes(pin).any(|prefix| written.clone().any(|it| it.source.starts_with(prefix)));
            self.delete_configs(old_pins.extract_if(.., catches).collect()).await?;
            self.activate(&unwritten).await?;

            let waiting = self.review(&unwritten, &mut seen)?;
            if unwritten.is_empty() && (waiting.is_empty() || self.options.no_wait) {
                break;
            }
            if Instant::now() >= self.deadline {
                return Err(self.timed_out(waiting));
            }
            if ready.is_empty() {
                // A fatal message outlasts its grace with no event to say so.
                let next_look = self.deadline.min(Instant::now() + GRACE / 3);
                timeout_at(next_look, self.watch.advance()).await.unwrap_or(Ok(()))?;
            }
        }
        // A reconcile that began before the packages were detached may have entered one again.
        if work.spec.pin == Pin::Digest && !work.detach.is_empty() {
            self.sweep(&work.detach).await?;
        }
        Ok(())
    }

    /// Under tag pins, a parent that came before its dependencies would have the resolver install them unpinned.
    fn missing_dependency(&self, member: &Member, unwritten: &Unwritten<'_>) -> Option<&'a Key> {
        let dependencies = member.locked.depends_on.iter().filter_map(|edge| self.work.desired.member(&edge.package));
        dependencies
            .map(|dependency| &dependency.key)
            .filter(|_| self.work.spec.pin == Pin::Tag)
            .find(|key| is_among(unwritten, key) || !self.watch.live.package(key).is_some_and(Installed::is_entered))
    }

    /// Reports each package whose state has changed, and says what is still awaited.
    fn review(&self, unwritten: &Unwritten<'_>, seen: &mut Seen) -> Result<Vec<String>> {
        let mut waiting = Vec::new();
        for (index, member) in self.work.desired.members.iter().enumerate() {
            let key = &member.key;
            if is_among(unwritten, key) {
                let dependency = self.missing_dependency(member, unwritten).map(Key::to_string);
                waiting.push(format!("{key}: not changed, until {} is ready", dependency.unwrap_or_default()));
                continue;
            }
            let deleted = || Error::Failed { key: key.clone(), message: "it was deleted meanwhile".into() };
            let state = self.watch.live.package(key).ok_or_else(deleted)?.state();
            if seen.get(&index).is_none_or(|last| last.state != state) {
                let task = self.report(&state, seen.remove(&index));
                seen.insert(index, Sighting { state: state.clone(), since: Instant::now(), task });
            }
            if let Health::Waiting(message) = state.health {
                if is_fatal(&message, seen[&index].since) {
                    return Err(Error::Failed { key: key.clone(), message });
                }
                waiting.push(format!("{key}: {}", Excerpt(&message)));
            }
        }
        Ok(waiting)
    }

    /// Reports a package's new state. One that was healthy from the start is no news.
    fn report(&self, state: &PackageState, last: Option<Sighting>) -> Option<Box<dyn crate::Task>> {
        let name = format!("{} `{}`", state.kind, state.name);
        let was_seen = last.is_some();
        let task = last.and_then(|last| last.task);
        if let Health::Waiting(_) = state.health {
            let task = task.unwrap_or_else(|| self.reporter.task(&name));
            task.waiting(&state.health);
            return Some(task);
        }
        drop(task);
        if state.health == Health::Inactive {
            self.reporter.status("Inactive", &format!("{name}; `xpkg install --activate` activates it"));
        } else if was_seen {
            self.reporter.status("Healthy", &name);
        }
        None
    }

    async fn activate(&mut self, unwritten: &Unwritten<'_>) -> Result<()> {
        if !self.options.activate {
            return Ok(());
        }
        let keys = self.work.desired.managed().map(|(member, _)| &member.key).filter(|key| !is_among(unwritten, key));
        let inactive = keys.filter_map(|key| self.watch.live.package(key)).filter(|it| it.health() == Health::Inactive);
        let revisions =
            inactive.filter_map(|it| Some((Collection::revisions_of(it.kind), it.revision()?.name().into())));
        self.patch(revisions.collect(), &json!({"spec": {"desiredState": "Active"}})).await
    }

    /// Parents go first, or Crossplane would install their dependencies again.
    pub(super) async fn remove_packages(&mut self) -> Result<()> {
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
                self.cluster.delete(&Collection::home_of(&found.key()), found.object).await?;
                for revision in found.revisions() {
                    self.cluster.delete(&Collection::revisions_of(found.kind), revision).await?;
                }
                Ok(())
            }))
            .await?;
            let uids: Vec<_> =
                now.iter().flat_map(|found| found.revisions().chain([found.object])).map(Object::uid).collect();
            self.until(|live| {
                let present = live.objects().filter(|object| uids.contains(&object.uid()));
                present.map(|object| format!("{}: being deleted", object.key())).collect()
            })
            .await?;
            now.iter().for_each(|found| self.reporter.status("Removed", &found.key().to_string()));
        }
        Ok(())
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
}
