//! Carries out a plan.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};

use super::plan::{JobPlan, Referring, Tagged};
use super::tree::Tree;
use super::{JOBS_AT_ONCE, Outcome, Plan, Progress};
use crate::oci::attached::Attachments;
use crate::oci::retry::retry;
use crate::oci::store::BlobSource;
use crate::oci::{Descriptor, Digest, Identifier, Manifest, Repository, RepositoryReader, Result};

/// Each large transfer holds buffers at both ends, so these bound memory.
const LARGE_TRANSFERS_AT_ONCE: usize = 12;
const LARGE: u64 = 256 << 10;

/// A blob or a manifest in one repository of one store.
type Placement = (usize, Repository, Digest);

/// Once a manifest has been put, whether the store lists it as a referrer by itself.
type Written = tokio::sync::Mutex<Option<bool>>;

struct Execution<'a> {
    plan: &'a Plan,
    progress: Arc<dyn Progress>,
    placed: Mutex<HashMap<Placement, Arc<OnceCell<()>>>>,
    written: Mutex<HashMap<Placement, Arc<Written>>>,
    sent: Vec<AtomicU64>,
    large_transfers: Arc<Semaphore>,
}

impl Plan {
    /// Sends what is missing, and says what that was for each image, in order.
    ///
    /// # Errors
    ///
    /// If a store fails or gives damaged content. No tag then points at part of an image.
    pub async fn execute(&self, progress: Arc<dyn Progress>) -> Result<Vec<Outcome>> {
        progress.planned(self.preview().iter().fold(0, |sum, outcome| sum.saturating_add(outcome.bytes)));
        let sent = self.jobs.iter().map(|_| AtomicU64::new(0)).collect();
        let execution = Execution {
            plan: self,
            progress,
            placed: Mutex::default(),
            written: Mutex::default(),
            sent,
            large_transfers: Arc::new(Semaphore::new(LARGE_TRANSFERS_AT_ONCE)),
        };
        let running: Vec<_> = (0..self.jobs.len()).map(|index| execution.run(index).boxed()).collect();
        stream::iter(running).buffer_unordered(JOBS_AT_ONCE).try_collect::<()>().await?;
        for plan in &self.jobs {
            plan.job.to.target.commit().await?;
        }
        Ok((0..self.jobs.len()).map(|index| execution.outcome(index)).collect())
    }
}

impl Execution<'_> {
    fn job(&self, index: usize) -> &JobPlan {
        &self.plan.jobs[index]
    }

    fn outcome(&self, index: usize) -> Outcome {
        self.job(index).outcome(self.sent[index].load(Ordering::Relaxed))
    }

    async fn run(&self, index: usize) -> Result<()> {
        let plan = self.job(index);
        let is_needed = plan.needs(&plan.image);
        let referring: Vec<_> = plan.referring.iter().filter(|referring| plan.needs_referrers(referring)).collect();
        let image = async {
            if is_needed {
                self.put_parts(index, &plan.image.tree).await?;
            }
            // Some registries take a referrer only once they have its subject.
            if is_needed && !referring.is_empty() {
                self.put_manifest(index, &plan.image.tree, None).await?;
            }
            Ok(())
        };
        let referrer_parts = try_join_all(
            referring.iter().flat_map(|referring| &referring.trees).map(|tree| self.put_parts(index, tree)),
        );
        let attached =
            try_join_all(plan.attached.iter().filter(|tagged| plan.needs(tagged)).map(|tagged| async move {
                self.put_parts(index, &tagged.tree).await?;
                self.put_name(index, tagged).await
            }));
        tokio::try_join!(image, referrer_parts, attached)?;
        self.put_referrers(index, referring).await?;
        if is_needed {
            self.put_name(index, &plan.image).await?;
        }
        self.progress.finished(&self.outcome(index));
        Ok(())
    }

    /// Writes referrers in waves, so that each follows its subject.
    async fn put_referrers(&self, index: usize, mut waiting: Vec<&Referring>) -> Result<()> {
        while !waiting.is_empty() {
            let is_pending = |subject| {
                waiting.iter().flat_map(|referring| &referring.trees).any(|tree| tree.manifest.digest() == subject)
            };
            let (later, now): (Vec<_>, Vec<_>) = waiting.iter().partition(|referring| is_pending(referring.subject));
            try_join_all(now.into_iter().map(|referring| self.put_referrers_of_one(index, referring))).await?;
            waiting = later;
        }
        Ok(())
    }

    async fn put_referrers_of_one(&self, index: usize, referring: &Referring) -> Result<()> {
        let (sink, held) = (&self.job(index).job.to, &referring.held);
        let listed = try_join_all(referring.trees.iter().map(|tree| self.put_manifest(index, tree, None)));
        // GitLab answers for the tag `sha256-<hex>` with the image of that digest, once it has that image.
        // So whether the fallback tag is usable can be known only after the subject has been pushed.
        // Asking while the referrers are being written costs no further round trip.
        let fallback = async {
            if referring.fallback.is_some() && !held.has_api && held.fallback.may_become_shadowed() {
                Attachments::of(sink).fallback(referring.subject).await
            } else {
                Ok(held.fallback.clone())
            }
        };
        let (listed, fallback) = tokio::try_join!(listed, fallback)?;
        let are_all_listed = !listed.contains(&false);
        let planned = match &referring.fallback {
            Some(planned) if !are_all_listed => planned.clone()?,
            _ => return Ok(()),
        };
        let entries = fallback.entries_with(planned.children())?;
        let is_as_planned = entries.len() == planned.children().len();
        fallback.write(sink, &if is_as_planned { planned } else { Manifest::index(&entries) }).await
    }

    async fn put_name(&self, index: usize, tagged: &Tagged) -> Result<()> {
        let name = tagged.tag.clone().map_or(tagged.tree.manifest.digest().into(), Identifier::Tag);
        // A registry with immutable tags refuses even the same content twice.
        let name = if tagged.is_in_place { None } else { Some(&name) };
        self.put_manifest(index, &tagged.tree, name).await.map(drop)
    }

    async fn put_manifest(&self, index: usize, tree: &Tree, name: Option<&Identifier>) -> Result<bool> {
        let sink = &self.job(index).job.to;
        // The distribution registry can fail when one manifest is put twice at once, as under two tags.
        let written = self
            .written
            .lock()
            .entry((sink.store_id(), sink.name().clone(), tree.manifest.digest()))
            .or_default()
            .clone();
        let mut earlier = written.lock().await;
        match *earlier {
            Some(is_listed) if name.is_none() => Ok(is_listed),
            _ => Ok(*earlier.insert(sink.target.put_manifest(sink.name(), &tree.manifest, name).await?)),
        }
    }

    /// Writes everything that the top manifest of `tree` names.
    fn put_parts<'a>(&'a self, index: usize, tree: &'a Tree) -> BoxFuture<'a, Result<()>> {
        let blobs = try_join_all(tree.manifest.blobs().map(move |blob| self.place_blob(index, &tree.from, blob)));
        let children = try_join_all(tree.children.iter().map(move |child| async move {
            self.put_parts(index, child).await?;
            if self.job(index).target_holds.get(&child.manifest.digest()) != Some(&true) {
                self.put_manifest(index, child, None).await?;
            }
            Ok(())
        }));
        async { tokio::try_join!(blobs, children).map(drop) }.boxed()
    }

    fn place_blob<'a>(
        &'a self,
        index: usize,
        from: &'a RepositoryReader,
        blob: &'a Descriptor,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            let plan = self.job(index);
            let sink = &plan.job.to;
            let store = sink.store_id();
            let is_held = plan.target_holds.get(&blob.digest).copied();
            if is_held == Some(true) {
                return Ok(());
            }
            let Some(owner) = self.plan.owners.get(&(store, blob.digest)) else { return Ok(()) };
            let home = self.job(owner.job).job.to.name();
            let once = self.placed.lock().entry((store, sink.name().clone(), blob.digest)).or_default().clone();
            let place = || async {
                if home != sink.name() {
                    if !owner.has_it {
                        self.place_blob(owner.job, from, blob).await?;
                    }
                    self.send(index, from, blob, Some(home)).await
                } else if owner.has_it {
                    Ok(())
                } else if is_held.is_none() && sink.target.has_blob(home, blob).await? {
                    self.progress.advanced(blob.size);
                    Ok(())
                } else {
                    self.send(index, from, blob, None).await
                }
            };
            once.get_or_try_init(place).await.copied()
        }
        .boxed()
    }

    async fn send(
        &self,
        index: usize,
        from: &RepositoryReader,
        descriptor: &Descriptor,
        sibling: Option<&Repository>,
    ) -> Result<()> {
        let sink = &self.job(index).job.to;
        // A later attempt reports only the bytes beyond those of the earlier ones, so that the bar does not overrun.
        let furthest = Arc::new(AtomicU64::new(0));
        let attempt = || async {
            let progress = self.progress.clone();
            let furthest = furthest.clone();
            let position = AtomicU64::new(0);
            let on_bytes = Arc::new(move |bytes| {
                let position = position.fetch_add(bytes, Ordering::Relaxed) + bytes;
                progress.advanced(position.saturating_sub(furthest.fetch_max(position, Ordering::Relaxed)));
            });
            let limit = if descriptor.size > LARGE { Some(&self.large_transfers) } else { None };
            sink.target.put_blob(sink.name(), &BlobSource { from, descriptor, on_bytes, limit }, sibling).await
        };
        if retry(attempt).await? {
            self.sent[index].fetch_add(descriptor.size, Ordering::Relaxed);
        }
        Ok(())
    }
}
