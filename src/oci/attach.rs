//! Adds one signature or referrer to those that an image has.
//!
//! A tag that lists them is read, extended and written, and registries offer no lock. So the read
//! comes just before the write, and a second read can show that another writer undid ours.

use std::sync::Arc;

use futures::future::try_join_all;

use super::attached::{Attachments, SIGNATURES, layered};
use super::retry::retry;
use super::store::BlobSource;
use super::{Assembly, Descriptor, Digest, Error, Manifest, RepositoryReader, Result, Sink, Tag};

/// Attaches things to one image.
pub(crate) struct Attacher<'a> {
    pub sink: &'a Sink,
    pub subject: Digest,
    /// Whether to spend a round trip on seeing that the entry stayed.
    pub reads_back: bool,
}

impl Attacher<'_> {
    /// Adds `layer`, whose content is in `parts`, to the `.sig` tag.
    pub async fn add_signature(&self, parts: Assembly, layer: Descriptor) -> Result<()> {
        let sink = self.sink;
        let tag = Tag::attached_to(self.subject, SIGNATURES);
        let read = || async {
            let held = Attachments::of(sink).tagged(self.subject, SIGNATURES).await?;
            Ok::<_, Error>(held.map(|held| held.layers().to_vec()).unwrap_or_default())
        };
        retry(|| async {
            let before = read().await?;
            if before.contains(&layer) {
                return Ok(());
            }
            let (image, manifest) = layered(parts.clone(), &[&before[..], std::slice::from_ref(&layer)].concat());
            self.put_blobs(&image.repo, manifest.config().into_iter().chain([&layer]).collect()).await?;
            if read().await? != before {
                return Err(self.contended(&tag));
            }
            sink.target.put_manifest(sink.name(), &manifest, Some(&tag.clone().into())).await?;
            sink.target.commit().await?;
            if self.reads_back && is_undone(&before, &read().await?, &layer) {
                return Err(self.contended(&tag));
            }
            Ok(())
        })
        .await
    }

    /// Adds `referrer` to the store, and to the fallback tag if the store does not list it by itself.
    pub async fn add_referrer(&self, parts: Assembly, referrer: &Manifest) -> Result<()> {
        let sink = self.sink;
        let from = parts.finish(referrer).repo;
        let entry = referrer.referrer_descriptor();
        let attachments = Attachments::of(sink);
        retry(|| async {
            // A tar keeps only what a tag reaches, so an attempt cannot rely on what the last one put.
            self.put_blobs(&from, referrer.blobs().collect()).await?;
            if sink.target.put_manifest(sink.name(), referrer, None).await? {
                return sink.target.commit().await;
            }
            let before = attachments.fallback(self.subject).await?;
            before.write(sink, &Manifest::index(&before.entries_with(std::slice::from_ref(&entry))?)).await?;
            sink.target.commit().await?;
            if self.reads_back
                && is_undone(before.entries(), attachments.fallback(self.subject).await?.entries(), &entry)
            {
                return Err(self.contended(&before.tag()));
            }
            Ok(())
        })
        .await
    }

    async fn put_blobs(&self, from: &RepositoryReader, blobs: Vec<&Descriptor>) -> Result<()> {
        let mut putting = Vec::new();
        for descriptor in blobs {
            let source = BlobSource { from, descriptor, on_bytes: Arc::new(drop), limit: None };
            putting.push(async move { retry(|| self.sink.target.put_blob(self.sink.name(), &source, None)).await });
        }
        try_join_all(putting).await.map(drop)
    }

    fn contended(&self, tag: &Tag) -> Error {
        Error::Contended { tag: self.sink.place_with(&format!(":{tag}")), attempts: 1 }
    }
}

/// Whether another writer replaced the list with one that lacks our entry.
///
/// Another writer would have added an entry of its own. So a list that reads exactly as it did before
/// comes from a registry that does not show our write yet, and is no reason to write again.
fn is_undone(before: &[Descriptor], after: &[Descriptor], ours: &Descriptor) -> bool {
    after != before && !after.contains(ours)
}
