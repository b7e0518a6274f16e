//! What the target lacks, and which repository gets each blob first. Making a plan changes nothing.

use std::collections::HashMap;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::compare::plan_job;
use super::tree::Tree;
use super::{JOBS_AT_ONCE, Job, Options, Outcome};
use crate::diagnostic::counted;
use crate::oci::attached::Referrers;
use crate::oci::{Descriptor, Digest, Error, Manifest, RepositoryReader, Result, Tag};

/// An image, or a cosign attachment, and the tag that should point at it.
pub(super) struct Tagged {
    pub tree: Tree,
    pub tag: Option<Tag>,
    pub is_in_place: bool,
}

/// The referrers of one subject that need attention.
pub(super) struct Referring {
    pub subject: Digest,
    pub trees: Vec<Tree>,
    /// What the fallback tag must hold, if the target lists too few referrers and has no API.
    /// An error here counts only once the target has shown that it needs the tag.
    pub fallback: Option<Result<Manifest>>,
    pub held: Referrers,
}

pub(super) struct JobPlan {
    pub job: Job,
    pub image: Tagged,
    pub attached: Vec<Tagged>,
    pub referring: Vec<Referring>,
    pub attachments: usize,
    /// Whether the target holds each manifest and blob that it was asked about.
    pub target_holds: HashMap<Digest, bool>,
}

impl JobPlan {
    /// Whether any part of `tree` is known to be missing.
    pub fn has_gaps(&self, tree: &Tree) -> bool {
        let mut parts = tree
            .nodes()
            .into_iter()
            .map(|node| node.manifest.digest())
            .chain(tree.blobs().map(|(_, blob)| blob.digest));
        parts.any(|digest| self.target_holds.get(&digest) == Some(&false))
    }

    pub fn needs(&self, tagged: &Tagged) -> bool {
        !tagged.is_in_place || self.has_gaps(&tagged.tree)
    }

    pub fn needs_referrers(&self, referring: &Referring) -> bool {
        referring.fallback.is_some() || referring.trees.iter().any(|tree| self.has_gaps(tree))
    }

    /// The blobs that may have to be sent.
    pub fn wanted_blobs(&self) -> impl Iterator<Item = (&RepositoryReader, &Descriptor)> {
        let tagged = std::iter::once(&self.image)
            .chain(&self.attached)
            .filter(|tagged| self.needs(tagged))
            .map(|tagged| &tagged.tree);
        let referring = self
            .referring
            .iter()
            .filter(|referring| self.needs_referrers(referring))
            .flat_map(|referring| &referring.trees);
        tagged
            .chain(referring)
            .flat_map(Tree::blobs)
            .filter(|(_, blob)| self.target_holds.get(&blob.digest) != Some(&true))
    }

    pub fn outcome(&self, bytes: u64) -> Outcome {
        let digest = self.image.tree.manifest.digest();
        let mut missing = Vec::new();
        if !self.image.is_in_place {
            missing.push(self.job.tag.as_ref().map_or_else(|| "the image".into(), |tag| format!("tag {tag}")));
        } else if self.has_gaps(&self.image.tree) {
            let nodes = self.image.tree.nodes().into_iter().map(|node| ("manifest", node.manifest.digest()));
            let parts = nodes.chain(self.image.tree.blobs().map(|(_, blob)| ("blob", blob.digest)));
            missing.extend(
                parts
                    .filter(|(_, digest)| self.target_holds.get(digest) == Some(&false))
                    .map(|(kind, digest)| format!("{kind} {digest}")),
            );
        }
        missing.extend(
            self.attached
                .iter()
                .filter(|tagged| self.needs(tagged))
                .filter_map(|tagged| Some(format!("tag {}", tagged.tag.as_ref()?))),
        );
        let referring = self.referring.iter().filter(|referring| self.needs_referrers(referring));
        missing.extend(referring.map(|referring| {
            format!("{} of {}", counted(referring.trees.len(), "referrer"), referring.subject.short())
        }));
        let tag = self.job.tag.as_ref().map(|tag| format!(":{tag}")).unwrap_or_default();
        Outcome {
            source: self.job.from.place(),
            target: self.job.to.place_with(&format!("{tag}@{digest}")),
            target_without_digest: self.job.to.place_with(&tag),
            digest,
            attachments: self.attachments,
            missing,
            bytes,
        }
    }
}

/// What a copy will do.
pub struct Plan {
    pub(super) jobs: Vec<JobPlan>,
    /// For each blob in each target store, the job whose repository has it or will get it first.
    pub(super) owners: HashMap<(usize, Digest), Owner>,
}

#[derive(Clone, Copy)]
pub(super) struct Owner {
    pub job: usize,
    pub has_it: bool,
}

impl Plan {
    /// Compares each image with its target. Nothing is written.
    ///
    /// # Errors
    ///
    /// [`Error::TagTaken`] if a release tag would be overwritten, [`Error::SharedTarget`] if two images
    /// would get one tag, or the failure of a store.
    pub async fn new(jobs: Vec<Job>, options: Options) -> Result<Self> {
        let planning: Vec<_> = jobs.into_iter().map(|job| plan_job(job, options).boxed()).collect();
        let mut jobs: Vec<_> = stream::iter(planning).buffered(JOBS_AT_ONCE).try_collect().await?;
        refuse_shared_tags(&jobs)?;
        if jobs.iter().any(|plan| plan.needs(&plan.image)) {
            // Reading the images that are in place shows which layers the rest can mount from them.
            let unread = jobs.iter_mut().map(|plan| &mut plan.image.tree).filter(|tree| tree.children.is_empty());
            let reading: Vec<_> = unread
                .map(|tree| {
                    async {
                        Tree::load(&tree.from.clone(), tree.manifest.clone(), 0).await.map(|loaded| *tree = loaded)
                    }
                    .boxed()
                })
                .collect();
            stream::iter(reading).buffer_unordered(JOBS_AT_ONCE).try_collect::<()>().await?;
        }
        let mut owners = HashMap::new();
        for (job, plan) in jobs.iter().enumerate() {
            let held = plan
                .image
                .tree
                .blobs()
                .filter(|(_, blob)| plan.target_holds.get(&blob.digest).copied().unwrap_or(plan.image.is_in_place));
            owners.extend(held.map(|(_, blob)| ((plan.job.to.store_id(), blob.digest), Owner { job, has_it: true })));
        }
        // Always the first in order, so that a rerun looks for a blob where the last run put it.
        for (job, plan) in jobs.iter().enumerate() {
            for (_, blob) in plan.wanted_blobs() {
                owners.entry((plan.job.to.store_id(), blob.digest)).or_insert(Owner { job, has_it: false });
            }
        }
        Ok(Self { jobs, owners })
    }

    /// What each image lacks, and at most how many bytes it would take.
    pub fn preview(&self) -> Vec<Outcome> {
        let preview = |(index, plan): (usize, &JobPlan)| {
            let is_sent = |blob: &&Descriptor| {
                self.owners
                    .get(&(plan.job.to.store_id(), blob.digest))
                    .is_some_and(|owner| owner.job == index && !owner.has_it)
            };
            let sizes: HashMap<_, _> = plan
                .wanted_blobs()
                .map(|(_, blob)| blob)
                .filter(is_sent)
                .map(|blob| (blob.digest, blob.size))
                .collect();
            plan.outcome(sizes.values().fold(0, |sum, size| sum.saturating_add(*size)))
        };
        self.jobs.iter().enumerate().map(preview).collect()
    }
}

/// Two sources that map to one target would overwrite each other.
fn refuse_shared_tags(jobs: &[JobPlan]) -> Result<()> {
    let mut claimed = HashMap::new();
    for plan in jobs {
        let Some(tag) = &plan.job.tag else { continue };
        let offered = plan.image.tree.manifest.digest();
        if let Some((earlier, other)) = claimed.insert((plan.job.to.place(), tag), (offered, &plan.job.from))
            && earlier != offered
        {
            let target = format!("{}:{tag}", plan.job.to.place());
            return Err(Error::SharedTarget { first: other.place(), second: plan.job.from.place(), target });
        }
    }
    Ok(())
}
