//! Reads a package from a store, accepting whatever Crossplane accepts.

use std::collections::HashSet;
use std::io::{self, Read};
use std::ops::ControlFlow;

use super::meta::META_GROUP;
use super::{BASE_ROLE, Error, Meta, ROLE, Result, STREAM_FILE, layer};
use crate::Cause;
use crate::files::read_bounded;
use crate::oci::{Content, Descriptor, Digest, Image, Manifest, UnpackBudget};
use crate::yaml::{self, Source};

/// A compressed layer cannot usefully be much larger than the YAML in it.
const MAX_BASE_LAYER_SIZE: u64 = yaml::MAX_SIZE + (56 << 20);

/// Crossplane reads the linux/amd64 entry on any node, and takes an entry with no platform for it.
pub(super) fn is_cluster_platform(child: &Descriptor) -> bool {
    child.platform.as_ref().is_none_or(|platform| platform.os == "linux" && platform.architecture == "amd64")
}

/// A package in a store. Opening one reads its manifests and no layer.
#[derive(Clone)]
pub struct Package {
    image: Image,
    root: Manifest,
    /// The image that Crossplane would read, or the first if there is no such image.
    chosen: Manifest,
}

impl Package {
    /// Reads the manifests.
    ///
    /// # Errors
    ///
    /// If the store does not have the image, or fails.
    pub async fn open(image: &Image) -> Result<Self> {
        let root = image.manifest().await?;
        let child = root.children().iter().find(|child| is_cluster_platform(child)).or(root.platform_children().next());
        let chosen = match child {
            Some(child) => image.repo.manifest(&child.digest.into()).await?,
            None => root.clone(),
        };
        Ok(Self { image: image.clone(), root, chosen })
    }

    /// The digest, which is the index's if there is one.
    pub fn digest(&self) -> Digest {
        self.root.digest()
    }

    /// The index, or the one manifest.
    pub fn root(&self) -> &Manifest {
        &self.root
    }

    /// Whether Crossplane would find the platform that it looks for.
    pub(crate) fn has_cluster_platform(&self) -> bool {
        !self.root.is_index() || self.root.children().iter().any(is_cluster_platform)
    }

    fn stream_name(&self) -> String {
        format!("{}/{STREAM_FILE}", self.image.place())
    }

    /// The meta object. Only as much of the stream is inflated as it takes to reach it.
    ///
    /// # Errors
    ///
    /// If the store fails, or the image has no `package.yaml` with a valid meta object.
    pub async fn meta(&self) -> Result<Meta> {
        let name = self.stream_name();
        self.with_stream(move |stream, _| find_meta(stream, &name))
            .await??
            .ok_or_else(|| Error::NoMetaInStream { place: self.image.place() })
    }

    /// `package.yaml` in gzip, as Crossplane's cache holds it.
    ///
    /// # Errors
    ///
    /// If the store fails, or the image has no `package.yaml` within Crossplane's size limit.
    pub async fn gzipped_stream(&self) -> Result<Vec<u8>> {
        self.with_stream(|stream, _| {
            let mut gzipped = Vec::new();
            layer::gzip(&mut gzipped, |output| io::copy(stream, output)).map(|_| gzipped)
        })
        .await
    }

    /// The text of `package.yaml`.
    ///
    /// # Errors
    ///
    /// If the store fails, or the image has no `package.yaml` that is text and within Crossplane's size limit.
    pub async fn stream(&self) -> Result<Source> {
        let bytes = self.with_stream(|stream, size| read_bounded(stream, size, yaml::MAX_SIZE)).await?;
        Ok(Source::decode(self.stream_name(), bytes)?)
    }

    /// Finds `package.yaml`, and gives `consume` its content and its size.
    async fn with_stream<T: Send + 'static>(
        &self,
        consume: impl Fn(&mut dyn Read, u64) -> io::Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let layers = self.chosen.layers();
        let base = layers.iter().find(|layer| layer.annotations.get(ROLE).is_some_and(|role| role == BASE_ROLE));
        if base.is_some_and(|base| base.size > MAX_BASE_LAYER_SIZE) {
            return Err(Error::BaseLayerTooLarge { place: self.image.place() });
        }
        // With no base layer, the image is flattened from the top down. Crossplane 2.2 and later also look in directories.
        for at_any_depth in [false, true] {
            let mut search = Search { at_any_depth, ..Search::default() };
            for layer in base.map_or(layers, std::slice::from_ref).iter().rev() {
                let unreadable =
                    |cause| Error::UnreadableLayer { place: self.image.place(), layer: layer.digest, cause };
                let content = self.image.repo.fetch_blob(layer).await?;
                let is_small = matches!(content, Content::Memory(_));
                let consume = consume.clone();
                let scan = move || (search.in_layer(&content, consume), search);
                let found;
                (found, search) = if is_small {
                    scan()
                } else {
                    tokio::task::spawn_blocking(scan).await.map_err(|error| unreadable(Cause::new(error)))?
                };
                if let Some(value) = found.map_err(|error| unreadable(Cause::new(error)))? {
                    return Ok(value);
                }
            }
        }
        Err(Error::NoStream { place: self.image.place() })
    }
}

/// A search for the stream through an image's layers, from the top down.
#[derive(Default)]
struct Search {
    at_any_depth: bool,
    budget: UnpackBudget,
    /// Digests of the paths that higher layers delete, which take less room than the paths.
    whiteouts: HashSet<Digest>,
}

impl Search {
    fn is_whited_out(whiteouts: &HashSet<Digest>, path: &str) -> bool {
        let mut ends = path.match_indices('/').map(|(slash, _)| slash).chain([path.len()]);
        ends.any(|end| whiteouts.contains(&Digest::of(&path.as_bytes()[..end])))
    }

    fn in_layer<T>(
        &mut self,
        layer: &Content,
        consume: impl Fn(&mut dyn Read, u64) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        // No file system has a longer path.
        const LONGEST_PATH: usize = 4096;
        let mut whiteouts = Vec::new();
        let found = self.budget.scan(layer, |path, header, size, content| {
            let (directory, name) = path.rsplit_once('/').unwrap_or_default();
            let is_stream =
                name == STREAM_FILE && (self.at_any_depth || directory.is_empty()) && header.entry_type().is_file();
            match name.strip_prefix(".wh.") {
                Some(".wh..opq") => whiteouts.push(Digest::of(directory.as_bytes())),
                Some(gone) => whiteouts.push(Digest::of(format!("{directory}/{gone}").as_bytes())),
                None if !is_stream || path.len() > LONGEST_PATH || Self::is_whited_out(&self.whiteouts, path) => {}
                None if size > yaml::MAX_SIZE => {
                    return Err(io::Error::other("`package.yaml` is larger than the limit of 200 MiB"));
                }
                None => return consume(content, size).map(ControlFlow::Break),
            }
            Ok(ControlFlow::Continue(()))
        });
        self.whiteouts.extend(whiteouts);
        found
    }
}

/// Reads ever longer prefixes, since builders put the meta object first but Crossplane does not insist.
fn find_meta(stream: &mut dyn Read, name: &str) -> io::Result<Result<Option<Meta>, yaml::Error>> {
    let mut prefix = Vec::new();
    let mut wanted = 16 << 10;
    loop {
        let is_whole = stream.take(wanted).read_to_end(&mut prefix)? < wanted as usize;
        let length =
            if is_whole { prefix.len() } else { memchr::memrchr(b'\n', &prefix).map_or(0, |newline| newline + 1) };
        let search = |source: Source| {
            let mut chunks = source.chunks();
            chunks.truncate(chunks.len().saturating_sub(usize::from(!is_whole)));
            let documents = chunks
                .into_iter()
                .filter(|chunk| chunk.text().contains(META_GROUP))
                .filter_map(|chunk| chunk.parse().transpose());
            documents.map(|document| Meta::parse(&document?)).find_map(Result::transpose).transpose()
        };
        match Source::decode(name.into(), prefix[..length].to_vec()).and_then(search) {
            Ok(None) if !is_whole => wanted *= 8,
            result => return Ok(result),
        }
    }
}
