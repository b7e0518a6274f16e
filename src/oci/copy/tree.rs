//! An image's manifests, read ahead of a copy.

use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};

use crate::oci::{Descriptor, Manifest, RepositoryReader, Result};

const MAX_INDEX_DEPTH: usize = 3;

/// A manifest with those beneath it, and where its blobs can be read.
pub(super) struct Tree {
    pub from: RepositoryReader,
    pub manifest: Manifest,
    pub children: Vec<Tree>,
}

impl Tree {
    pub fn leaf(from: &RepositoryReader, manifest: Manifest) -> Self {
        Self { from: from.clone(), manifest, children: Vec::new() }
    }

    pub fn load(from: &RepositoryReader, manifest: Manifest, depth: usize) -> BoxFuture<'_, Result<Self>> {
        async move {
            if depth > MAX_INDEX_DEPTH {
                return Err(
                    from.malformed(manifest.digest(), format!("indexes are nested more than {MAX_INDEX_DEPTH} deep"))
                );
            }
            let mut digests: Vec<_> = manifest.children().iter().map(|child| child.digest).collect();
            digests.sort();
            digests.dedup();
            let children = digests
                .into_iter()
                .map(|digest| async move { Self::load(from, from.manifest(&digest.into()).await?, depth + 1).await });
            Ok(Self { children: try_join_all(children).await?, ..Self::leaf(from, manifest) })
        }
        .boxed()
    }

    /// This tree and all those within it.
    pub fn nodes(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.children.iter().flat_map(Self::nodes)).collect()
    }

    pub fn blobs(&self) -> impl Iterator<Item = (&RepositoryReader, &Descriptor)> {
        self.nodes().into_iter().flat_map(|node| node.manifest.blobs().map(move |blob| (&node.from, blob)))
    }
}
