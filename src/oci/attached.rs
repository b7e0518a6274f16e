//! What is attached to an image: cosign's `sha256-<hex>.*` tags, and referrers.
//!
//! Where a store has no referrers API, an index under the fallback tag `sha256-<hex>` lists them.
//! GitLab answers for that tag with the subject itself, so there the index goes under a spare tag.

use std::collections::HashSet;

use futures::future::try_join_all;
use serde_json::json;

use super::{Assembly, Descriptor, Digest, Error, Image, Manifest, RepositoryReader, Result, Sink, Tag, media};
use crate::Warning;

pub(crate) const SIGNATURES: &str = ".sig";
pub(crate) const ATTESTATIONS: &str = ".att";
pub(super) const SBOM: &str = ".sbom";
const FALLBACK: &str = "";
const SPARE: &str = ".referrers";

/// A repository's attachments. Knowing its tags saves asking for each one that might exist.
pub(crate) struct Attachments<'a> {
    repo: &'a RepositoryReader,
    tags: Option<HashSet<Tag>>,
}

/// The manifests that name one subject.
pub(crate) struct Referrers {
    pub descriptors: Vec<Descriptor>,
    pub fallback: Fallback,
    /// Whether the referrers API answered.
    pub has_api: bool,
}

/// The state of one subject's fallback tag.
#[derive(Clone)]
pub(crate) struct Fallback {
    subject: Digest,
    /// Whether the store answers for the usual tag with the subject, so that the spare one serves.
    is_shadowed: bool,
    /// An error if the tag holds something other than an index, which is not ours to overwrite.
    held: Result<Option<Manifest>>,
}

impl Fallback {
    pub fn index(&self) -> Option<&Manifest> {
        self.held.as_ref().ok()?.as_ref()
    }

    pub fn entries(&self) -> &[Descriptor] {
        self.index().map_or(&[], Manifest::children)
    }

    fn lists(&self, referrer: Digest) -> bool {
        self.entries().iter().any(|entry| entry.digest == referrer)
    }

    pub fn tag(&self) -> Tag {
        Tag::attached_to(self.subject, if self.is_shadowed { SPARE } else { FALLBACK })
    }

    /// Whether it is still unknown if the store answers for the tag with the subject.
    /// GitLab starts to do that only once it has the subject, and says "not found" until then.
    pub fn may_become_shadowed(&self) -> bool {
        !self.is_shadowed && matches!(self.held, Ok(None))
    }

    /// What the tag must list once `added` are in the store.
    pub fn entries_with(&self, added: &[Descriptor]) -> Result<Vec<Descriptor>> {
        self.held.as_ref().map_err(Error::clone)?;
        Ok(self.entries().iter().chain(added.iter().filter(|added| !self.lists(added.digest))).cloned().collect())
    }

    pub async fn write(&self, sink: &Sink, index: &Manifest) -> Result<()> {
        sink.target.put_manifest(sink.name(), index, Some(&self.tag().into())).await?;
        if self.is_shadowed {
            let message = format!(
                "{} cannot list referrers, such as bundle signatures, so they are listed under the tag `sha256-<digest>{SPARE}`, where only xpkg looks",
                sink.name().host()
            );
            sink.target.warn(Warning::new(message).with_hint("other tools find only legacy signatures there"));
        }
        Ok(())
    }
}

impl<'a> Attachments<'a> {
    /// Asks the store for each attachment by its tag, which is quickest for a few subjects.
    pub fn of(repo: &'a RepositoryReader) -> Self {
        Self { repo, tags: None }
    }

    /// Lists the tags first, so that many subjects cost no request for the attachments that they lack.
    pub async fn listed(repo: &'a RepositoryReader) -> Result<Self> {
        let tags = repo.store.tags_if_few(&repo.name).await?;
        Ok(Self { repo, tags: tags.map(|tags| tags.into_iter().filter(Tag::is_attachment).collect()) })
    }

    /// Whether the tag is known to exist.
    pub fn knows_of(&self, tag: &Tag) -> bool {
        self.tags.as_ref().is_some_and(|tags| tags.contains(tag))
    }

    async fn find(&self, tag: &Tag) -> Result<Option<Manifest>> {
        if self.tags.is_some() && !self.knows_of(tag) {
            return Ok(None);
        }
        self.repo.find_manifest(&tag.clone().into()).await
    }

    /// The manifest under `sha256-<hex><suffix>`, unless the store answers for that with the subject.
    pub async fn tagged(&self, subject: Digest, suffix: &str) -> Result<Option<Manifest>> {
        Ok(self.find(&Tag::attached_to(subject, suffix)).await?.filter(|manifest| manifest.digest() != subject))
    }

    /// Whether the subject is known to have a fallback tag.
    pub fn knows_of_fallback(&self, subject: Digest) -> bool {
        [FALLBACK, SPARE].iter().any(|suffix| self.knows_of(&Tag::attached_to(subject, suffix)))
    }

    pub async fn fallback(&self, subject: Digest) -> Result<Fallback> {
        let usual = self.find(&Tag::attached_to(subject, FALLBACK)).await;
        let spare = Tag::attached_to(subject, SPARE);
        let is_shadowed = match &usual {
            Ok(Some(found)) => found.digest() == subject,
            Ok(None) => self.knows_of(&spare),
            Err(_) => false,
        };
        let mut fallback = Fallback { subject, is_shadowed, held: Ok(None) };
        fallback.held = match if is_shadowed { self.find(&spare).await } else { usual } {
            Ok(index) if index.as_ref().is_none_or(Manifest::is_index) => Ok(index),
            Ok(_) | Err(Error::Malformed { .. }) => {
                Err(Error::FallbackTaken { reference: self.repo.place_with(&format!(":{}", fallback.tag())) })
            }
            Err(error) => return Err(error),
        };
        Ok(fallback)
    }

    /// Asks the API and the fallback tag, since a registry that gained the API may have both.
    pub async fn referrers(&self, subject: Digest) -> Result<Referrers> {
        self.referrers_with(subject, self.repo.store.indexed_referrers(&self.repo.name, subject)).await
    }

    /// As [`Self::referrers`], with the API's answer already on its way.
    pub async fn referrers_with(
        &self,
        subject: Digest,
        indexed: impl Future<Output = Result<Option<Vec<Descriptor>>>>,
    ) -> Result<Referrers> {
        let (indexed, fallback) = tokio::try_join!(indexed, self.fallback(subject))?;
        let has_api = indexed.is_some();
        let mut descriptors: Vec<_> = fallback.entries().iter().cloned().chain(indexed.into_iter().flatten()).collect();
        descriptors.sort_by_key(|descriptor| descriptor.digest);
        descriptors.dedup_by_key(|descriptor| descriptor.digest);
        Ok(Referrers { descriptors, fallback, has_api })
    }

    /// Reads the listed manifests, less those that were deleted since or name another subject.
    pub async fn read(&self, subject: Digest, listed: impl IntoIterator<Item = &Descriptor>) -> Result<Vec<Manifest>> {
        let digests: Vec<_> = listed.into_iter().map(|descriptor| descriptor.digest).collect();
        let manifests = try_join_all(
            digests.into_iter().map(|digest| async move { self.repo.find_manifest(&digest.into()).await }),
        )
        .await?;
        Ok(manifests.into_iter().flatten().filter(|manifest| manifest.subject() == Some(subject)).collect())
    }
}

/// The image in which cosign keeps signatures or attestations, one a layer.
pub(crate) fn layered(mut assembly: Assembly, layers: &[Descriptor]) -> (Image, Manifest) {
    let diff_ids: Vec<_> = layers.iter().map(|layer| layer.digest).collect();
    let config =
        json!({"architecture": "", "os": "", "rootfs": {"type": "layers", "diff_ids": diff_ids}, "config": {}});
    let manifest = Manifest::image(media::IMAGE, &assembly.add_bytes(media::CONFIG, config.to_string()), layers);
    (assembly.finish(&manifest), manifest)
}
