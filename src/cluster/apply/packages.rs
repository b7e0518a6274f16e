//! Writes packages and waits for their revisions, and removes packages.

use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::progress::Progress;
use super::{Applier, GRACE, is_fatal};
use crate::cluster::kube::api::all;
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::{Key, Object};
use crate::cluster::plan::desired::Member;
use crate::cluster::preflight::removal;
use crate::cluster::state::installed::Installed;
use crate::cluster::state::live::Live;
use crate::cluster::{Error, Health, Result};
use crate::diagnostic::Excerpt;
use crate::image_config::{PINS, prefixes};
use crate::project::Pin;

/// The packages that are still to be written, with their objects.
type Unwritten<'a> = [(&'a Member, &'a Value)];

fn is_among(unwritten: &Unwritten<'_>, key: &Key) -> bool {
    unwritten.iter().any(|(member, _)| member.key == *key)
}

impl<'a> Applier<'a> {
    pub(super) async fn write_packages(&mut self) -> Result<()> {
        let changeset = self.changeset;
        let mut progress = Progress::new(self.reporter);
        let mut unwritten: Vec<_> =
            changeset.desired.managed().filter(|(member, _)| self.changes(&member.key)).collect();
        let mut old_pins: Vec<_> =
            changeset.desired.obsolete.iter().filter(|it| it.annotation(PINS).is_some()).collect();
        loop {
            let (ready, held): (Vec<_>, Vec<_>) =
                unwritten.iter().partition(|(member, _)| self.missing_dependency(member, &unwritten).is_none());
            unwritten = held;
            self.write(ready.iter().map(|(_, object)| *object).collect()).await?;
            // An old pin of `repo:tag` also matches `repo:tag@digest`. It goes only now, so that no tag is ever unpinned.
            let written = changeset.desired.members.iter().filter(|member| !is_among(&unwritten, &member.key));
            let catches =
                |pin: &mut &Value| prefixes(pin).any(|prefix| written.clone().any(|it| it.source.starts_with(prefix)));
            self.delete_configs(old_pins.extract_if(.., catches).collect()).await?;
            self.activate(&unwritten).await?;

            let waiting = self.awaited(&unwritten, &mut progress)?;
            if unwritten.is_empty() && (waiting.is_empty() || self.options.no_wait) {
                break;
            }
            if Instant::now() >= self.deadline {
                return Err(self.timed_out(waiting));
            }
            if ready.is_empty() {
                // No event marks the end of the grace period of a fatal message, so look again before long.
                let next_look = self.deadline.min(Instant::now() + GRACE / 3);
                timeout_at(next_look, self.watch.advance()).await.unwrap_or(Ok(()))?;
            }
        }
        // A reconcile that began before the packages were detached may have entered one again.
        if changeset.spec.pin == Pin::Digest && !changeset.detach.is_empty() {
            self.remove_lock_entries(&changeset.detach).await?;
        }
        Ok(())
    }

    /// Under tag pins, a parent that came before its dependencies would have the resolver install them unpinned.
    fn missing_dependency(&self, member: &Member, unwritten: &Unwritten<'_>) -> Option<&'a Key> {
        if self.changeset.spec.pin == Pin::Digest {
            return None;
        }
        let dependencies =
            member.locked.depends_on.iter().filter_map(|edge| self.changeset.desired.member(&edge.package));
        dependencies.map(|dependency| &dependency.key).find(|key| {
            is_among(unwritten, key) || !self.watch.live.package(key).is_some_and(Installed::is_in_crossplane_lock)
        })
    }

    /// Reports each package whose state has changed, and says what is still awaited.
    fn awaited(&self, unwritten: &Unwritten<'_>, progress: &mut Progress<'_>) -> Result<Vec<String>> {
        let mut waiting = Vec::new();
        for (index, member) in self.changeset.desired.members.iter().enumerate() {
            let key = &member.key;
            if is_among(unwritten, key) {
                let dependency = self.missing_dependency(member, unwritten).map(Key::to_string);
                waiting.push(format!("{key}: not changed, until {} is ready", dependency.unwrap_or_default()));
                continue;
            }
            let deleted = || Error::Failed { key: key.clone(), message: "it was deleted meanwhile".into() };
            let state = self.watch.live.package(key).ok_or_else(deleted)?.state();
            let since = progress.update(index, &state);
            if let Health::Waiting(message) = state.health {
                if is_fatal(&message, since) {
                    return Err(Error::Failed { key: key.clone(), message });
                }
                waiting.push(format!("{key}: {}", Excerpt(&message)));
            }
        }
        Ok(waiting)
    }

    async fn activate(&mut self, unwritten: &Unwritten<'_>) -> Result<()> {
        if !self.options.activate {
            return Ok(());
        }
        let keys =
            self.changeset.desired.managed().map(|(member, _)| &member.key).filter(|key| !is_among(unwritten, key));
        let inactive = keys.filter_map(|key| self.watch.live.package(key)).filter(|it| it.health() == Health::Inactive);
        let revisions =
            inactive.filter_map(|it| Some((Collection::revisions_of(it.kind), it.revision()?.name().into())));
        self.patch(revisions.collect(), &json!({"spec": {"desiredState": "Active"}})).await
    }

    /// Parents go first, or Crossplane would install their dependencies again.
    pub(super) async fn remove_packages(&mut self) -> Result<()> {
        let changeset = self.changeset;
        let mut remaining: Vec<_> = changeset.packages_to_remove().collect();
        if !remaining.is_empty() {
            // Objects may have been created since the plan was checked, and deleting them cannot be undone.
            let cascades = removal::read(self.cluster, changeset).await?;
            Error::refuse(removal::judge(changeset, &cascades))?;
        }
        while !remaining.is_empty() {
            let needed: Vec<_> =
                remaining.iter().flat_map(|found| found.edges()).map(|edge| Some(edge.package)).collect();
            let (mut later, mut now): (Vec<Installed<'_>>, Vec<_>) =
                remaining.iter().partition(|found| needed.contains(&found.repository()));
            // The packages that are left depend on each other in a cycle.
            if now.is_empty() {
                now = std::mem::take(&mut later);
            }
            remaining = later;
            all(now.iter().map(|package| self.delete_package(*package))).await?;
            let uids: Vec<_> =
                now.iter().flat_map(|found| found.revisions().chain([found.object])).map(Object::uid).collect();
            self.until(|live| {
                let present = live.objects().filter(|object| uids.contains(&object.uid()));
                present.map(|object| format!("{}: being deleted", object.key())).collect()
            })
            .await?;
            for package in &now {
                self.reporter.status("Removed", &package.key());
            }
        }
        Ok(())
    }

    async fn delete_package(&self, package: Installed<'_>) -> Result<()> {
        self.cluster.delete(&Collection::for_key(&package.key()), package.object).await?;
        for revision in package.revisions() {
            self.cluster.delete(&Collection::revisions_of(package.kind), revision).await?;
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
