//! Compares one image, and all that is attached to it, with its target.

use std::collections::{HashMap, HashSet};

use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use parking_lot::Mutex;

use super::plan::{JobPlan, Referring, Tagged};
use super::tree::Tree;
use super::{Job, Options};
use crate::oci::attached::{self, ATTESTATIONS, Attachments, SBOM, SIGNATURES};
use crate::oci::{Assembly, Descriptor, Digest, Error, Identifier, Manifest, RepositoryReader, Result, Tag};

const MAX_ATTACHMENTS: usize = 10_000;

struct Planner<'a> {
    job: &'a Job,
    options: Options,
    target_holds: Mutex<HashMap<Digest, bool>>,
    attachments: Mutex<AttachmentPlans>,
}

/// What is attached to the image, as far as that has been discovered.
#[derive(Default)]
struct AttachmentPlans {
    subjects: HashSet<Digest>,
    attached: Vec<Tagged>,
    referring: Vec<Referring>,
    count: usize,
}

pub(super) async fn plan_job(job: Job, options: Options) -> Result<JobPlan> {
    let planner = Planner { job: &job, options, target_holds: Mutex::default(), attachments: Mutex::default() };
    let root = job.from.manifest().shared();
    let (image, ()) = tokio::try_join!(planner.plan_image(root.clone()), planner.plan_attachments(root))?;
    let target_holds = planner.target_holds.into_inner();
    let AttachmentPlans { mut attached, mut referring, count, .. } = planner.attachments.into_inner();
    attached.sort_by(|left, right| left.tag.cmp(&right.tag));
    referring.sort_by_key(|referring| referring.subject);
    Ok(JobPlan { job, image, attached, referring, attachments: count, target_holds })
}

impl Planner<'_> {
    fn source(&self) -> &RepositoryReader {
        &self.job.from.repo
    }

    async fn plan_image(&self, root: impl Future<Output = Result<Manifest>> + Clone) -> Result<Tagged> {
        let held = async {
            let name = match &self.job.tag {
                Some(tag) => Identifier::Tag(tag.clone()),
                None => root.clone().await?.digest().into(),
            };
            self.job.to.digest_of(&name).await
        };
        let (held, mut tree) = tokio::try_join!(held, async {
            self.tree(self.source(), root.clone().await?, self.options.check_blobs).await
        })?;
        let offered = tree.manifest.digest();
        if let Some(held) = held
            && let Some(tag) = &self.job.tag
            && held != offered
            && tag.is_release()
            && !self.options.force
        {
            return Err(Error::TagTaken { reference: self.job.to.place_with(&format!(":{tag}")), held, offered });
        }
        if held != Some(offered) && !self.options.check_blobs {
            tree = self.tree(self.source(), tree.manifest, true).await?;
        }
        Ok(Tagged { tree, tag: self.job.tag.clone(), is_in_place: held == Some(offered) })
    }

    /// Reads what is beneath `manifest` if that `is_wanted`. With `check_blobs` it always does, and asks the
    /// target about each part.
    async fn tree(&self, from: &RepositoryReader, manifest: Manifest, is_wanted: bool) -> Result<Tree> {
        if !is_wanted && !self.options.check_blobs {
            return Ok(Tree::leaf(from, manifest));
        }
        let tree = Tree::load(from, manifest, 0).await?;
        if self.options.check_blobs {
            let (target, name) = (&self.job.to.target, self.job.to.name());
            // The top manifest of a tagged tree is asked about by its tag.
            let manifests = tree
                .nodes()
                .into_iter()
                .filter(|node| !std::ptr::eq(*node, &tree) || node.manifest.subject().is_some())
                .map(|node| (node.manifest.descriptor(), true));
            let parts: HashMap<_, _> = manifests
                .chain(tree.blobs().map(|(_, blob)| (blob.clone(), false)))
                .map(|part| (part.0.digest, part))
                .collect();
            let asking = parts.into_values().map(|(part, is_manifest)| async move {
                let is_held = if is_manifest {
                    target.has_manifest(name, &part).await?
                } else {
                    target.has_blob(name, &part).await?
                };
                self.target_holds.lock().insert(part.digest, is_held);
                Ok::<_, Error>(())
            });
            try_join_all(asking).await?;
        }
        Ok(tree)
    }

    async fn plan_attachments(&self, root: impl Future<Output = Result<Manifest>> + Clone) -> Result<()> {
        if self.options.skip_attachments {
            return Ok(());
        }
        // The answer for the root shows whether the source has a referrers API, before its platforms are asked about.
        let indexed = async {
            let subject = match self.job.from.identifier.digest() {
                Some(digest) => digest,
                None => root.clone().await?.digest(),
            };
            self.source().store.indexed_referrers(self.source().name(), subject).await
        };
        let (source, indexed, root) = tokio::try_join!(Attachments::listed(self.source()), indexed, root.clone())?;
        let children = try_join_all(root.children().iter().map(|child| self.plan_subject(&source, child.digest, None)));
        tokio::try_join!(self.plan_subject(&source, root.digest(), Some(indexed)), children).map(drop)
    }

    /// Finds what is attached to `subject`, and what is attached to that in turn.
    fn plan_subject<'a>(
        &'a self,
        source: &'a Attachments<'_>,
        subject: Digest,
        indexed: Option<Option<Vec<Descriptor>>>,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            {
                let mut attachments = self.attachments.lock();
                if !attachments.subjects.insert(subject) {
                    return Ok(());
                }
                if attachments.subjects.len() > MAX_ATTACHMENTS {
                    return Err(self
                        .source()
                        .malformed(subject, format!("it has more than the limit of {MAX_ATTACHMENTS} attachments")));
                }
            }
            let tagged =
                try_join_all([SIGNATURES, ATTESTATIONS, SBOM].map(|suffix| self.plan_tagged(source, subject, suffix)));
            tokio::try_join!(tagged, self.plan_referrers(source, subject, indexed)).map(drop)
        }
        .boxed()
    }

    async fn plan_tagged(&self, source: &Attachments<'_>, subject: Digest, suffix: &str) -> Result<()> {
        let tag = Tag::attached_to(subject, suffix);
        let target = Attachments::of(&self.job.to);
        let (offered, held) = if source.knows_of(&tag) {
            tokio::try_join!(source.tagged(subject, suffix), target.tagged(subject, suffix))?
        } else {
            match source.tagged(subject, suffix).await? {
                Some(offered) => (Some(offered), target.tagged(subject, suffix).await?),
                None => (None, None),
            }
        };
        let Some(offered) = offered else { return Ok(()) };
        let is_in_place = |manifest: &Manifest| held.as_ref().is_some_and(|held| held.digest() == manifest.digest());
        let (from, manifest) = match &held {
            Some(held) if suffix != SBOM => self.merge_layers(&offered, held),
            _ => (self.source().clone(), offered.clone()),
        };
        let is_in_place = is_in_place(&manifest);
        let tree = self.tree(&from, manifest, !is_in_place).await?;
        {
            let mut attachments = self.attachments.lock();
            attachments.count += offered.layers().len().max(1);
            attachments.attached.push(Tagged { tree, tag: Some(tag), is_in_place });
        }
        // cosign can sign an attached SBOM.
        if suffix == SBOM { self.plan_subject(source, offered.digest(), None).await } else { Ok(()) }
    }

    /// Keeps the signatures that only the target has; otherwise the source's bytes go unchanged.
    fn merge_layers(&self, offered: &Manifest, held: &Manifest) -> (RepositoryReader, Manifest) {
        let lacking = |from: &Manifest, other: &Manifest| -> Vec<_> {
            from.layers().iter().filter(|layer| !other.layers().contains(layer)).cloned().collect()
        };
        if lacking(held, offered).is_empty() {
            return (self.source().clone(), offered.clone());
        }
        let mut assembly = Assembly::new(self.source().place());
        assembly.borrow(&self.job.to, held.blobs());
        assembly.borrow(self.source(), offered.layers());
        match lacking(offered, held) {
            added if added.is_empty() => (assembly.finish(held).repo, held.clone()),
            added => {
                let (image, manifest) = attached::layered(assembly, &[held.layers(), &added].concat());
                (image.repo, manifest)
            }
        }
    }

    async fn plan_referrers(
        &self,
        source: &Attachments<'_>,
        subject: Digest,
        indexed: Option<Option<Vec<Descriptor>>>,
    ) -> Result<()> {
        let target = Attachments::of(&self.job.to);
        let is_expected =
            source.knows_of_fallback(subject) || indexed.iter().flatten().any(|listed| !listed.is_empty());
        let offered = async {
            match indexed {
                Some(indexed) => source.referrers_with(subject, async { Ok(indexed) }).await,
                None => source.referrers(subject).await,
            }
        };
        let (offered, early) = tokio::try_join!(offered, async {
            if is_expected { target.referrers(subject).await.map(Some) } else { Ok(None) }
        })?;
        let held = match early {
            _ if offered.descriptors.is_empty() => return Ok(()),
            Some(held) => held,
            None => target.referrers(subject).await?,
        };
        let is_held = |digest: Digest| held.descriptors.iter().any(|held| held.digest == digest);
        let own = async {
            let manifests = source
                .read(
                    subject,
                    offered.descriptors.iter().filter(|offered| self.options.check_blobs || !is_held(offered.digest)),
                )
                .await?;
            try_join_all(manifests.into_iter().map(|manifest| self.tree(self.source(), manifest, true))).await
        };
        let nested =
            try_join_all(offered.descriptors.iter().map(|referrer| self.plan_subject(source, referrer.digest, None)));
        let (trees, _) = tokio::try_join!(own, nested)?;

        let added: Vec<_> = trees
            .iter()
            .filter(|tree| !is_held(tree.manifest.digest()))
            .map(|tree| tree.manifest.referrer_descriptor())
            .collect();
        let digests = |entries: &[Descriptor]| entries.iter().map(|entry| entry.digest).collect::<HashSet<_>>();
        let fallback = (!added.is_empty()).then(|| {
            let entries = held.fallback.entries_with(&added)?;
            let unchanged = offered.fallback.index().filter(|index| digests(index.children()) == digests(&entries));
            Ok(unchanged.cloned().unwrap_or_else(|| Manifest::index(&entries)))
        });
        let mut attachments = self.attachments.lock();
        attachments.count += offered.descriptors.len();
        attachments.referring.push(Referring { subject, trees, fallback, held });
        Ok(())
    }
}
