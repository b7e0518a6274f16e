//! What a package holds, listed without parsing its schemas.
//!
//! A provider is nearly all schema, and a check meets few of its types. So only the head of a CRD
//! is parsed here, and the rest when it is asked for.

use std::collections::HashMap;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use rayon::prelude::*;
use serde_json::Value;

use super::crd::{CRD, MRD};
use super::{Crd, Era, TypeName};
use crate::oci::{Client, Image, Reference};
use crate::package::{self, ObjectName, Package};
use crate::yaml::{self, Chunk, Extent, Source};

const PACKAGES_AT_ONCE: usize = 16;

/// One object of a package.
#[derive(Clone, Debug)]
pub struct Item {
    /// Its `apiVersion`, kind and name.
    pub name: ObjectName,
    /// The types that it defines.
    pub types: Vec<TypeName>,
    source: usize,
    extent: Extent,
}

/// Two packages that would both own one object.
pub(crate) struct Clash<'a, K> {
    /// The object, as the second package has it.
    pub object: &'a ObjectName,
    /// Its text there.
    pub chunk: Chunk<'a>,
    /// The package that was listed first.
    pub first: K,
    /// The other one.
    pub second: K,
}

/// The objects of one package, less its meta object.
#[derive(Debug, Default)]
pub struct Inventory {
    sources: Vec<Source>,
    items: Vec<Item>,
}

impl Inventory {
    /// Lists a stream of objects.
    ///
    /// # Errors
    ///
    /// If a document is not YAML. Of a CRD, only the part above its versions is parsed.
    pub fn new(source: Source) -> Result<Self, yaml::Error> {
        Self::of_sources(vec![source])
    }

    /// Lists several streams as one.
    ///
    /// # Errors
    ///
    /// As for [`Self::new`].
    pub fn of_sources(sources: Vec<Source>) -> Result<Self, yaml::Error> {
        Ok(Self { items: list_all(&sources)?, sources })
    }

    /// As [`Self::new`], but hands the source back with an error, so that its line can be shown.
    pub(crate) fn new_or_source(source: Source) -> Result<Self, Box<(yaml::Error, Source)>> {
        match list_all(std::slice::from_ref(&source)) {
            Ok(items) => Ok(Self { sources: vec![source], items }),
            Err(error) => Err((error, source).into()),
        }
    }

    /// Lists a package in a store.
    ///
    /// # Errors
    ///
    /// If the image cannot be read, is not a package, or holds a document that is not YAML.
    pub async fn read(image: &Image) -> Result<Self, package::Error> {
        Ok(Self::new(Package::open(image).await?.stream().await?)?)
    }

    /// Lists several packages at once, and answers in the same order.
    pub(crate) async fn read_all(
        client: &Client,
        references: impl IntoIterator<Item = Reference>,
    ) -> Result<Vec<Self>, package::Error> {
        let read = |reference| async move { Self::read(&client.image(&reference)?).await }.boxed();
        let reading: Vec<_> = references.into_iter().map(read).collect();
        stream::iter(reading).buffered(PACKAGES_AT_ONCE).try_collect().await
    }

    /// The objects, in the order of the stream.
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// The streams that were listed.
    pub(crate) fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// Every type that is defined.
    pub fn types(&self) -> impl Iterator<Item = &TypeName> {
        self.items.iter().flat_map(|item| &item.types)
    }

    /// The text of one of this inventory's items.
    pub(crate) fn chunk(&self, item: &Item) -> Chunk<'_> {
        self.sources[item.source].chunk(item.extent)
    }

    /// Parses the whole of one of this inventory's items.
    ///
    /// # Errors
    ///
    /// If the part that listing passed over is not YAML.
    pub fn object(&self, item: &Item) -> Result<Value, yaml::Error> {
        Ok(self.chunk(item).parse()?.map_or(Value::Null, |document| document.root().to_json()))
    }

    /// The CRDs of the types that are wanted. No other schema is parsed.
    ///
    /// # Errors
    ///
    /// If the definition of a wanted type is not YAML.
    pub fn crds(&self, era: Era, is_wanted: impl Fn(&TypeName) -> bool + Sync) -> Result<Vec<Crd>, yaml::Error> {
        let wanted = self.items.par_iter().filter(|item| item.types.iter().any(&is_wanted));
        let crds: Vec<_> =
            wanted.map(|item| Ok(Crd::from_object(self.object(item)?, era))).collect::<Result<_, yaml::Error>>()?;
        Ok(crds.into_iter().flatten().filter(|crd| is_wanted(&crd.type_name())).collect())
    }

    /// The objects, and the CRDs derived from them, that more than one package would own.
    pub(crate) fn clashes<'a, K: Clone>(packages: impl IntoIterator<Item = (K, &'a Self)>) -> Vec<Clash<'a, K>> {
        let (mut owners, mut clashes) = (HashMap::new(), Vec::new());
        for (index, (package, inventory)) in packages.into_iter().enumerate() {
            // Crossplane renames a webhook configuration after its package.
            for item in inventory.items.iter().filter(|item| !item.name.kind.ends_with("WebhookConfiguration")) {
                let derived = item.types.iter().map(|name| (CRD, name.crd_name()));
                let mut earlier_owner = None;
                for identity in derived.chain([(item.name.kind.as_str(), item.name.name.clone())]) {
                    let (owner, name) = owners.entry(identity).or_insert_with(|| (index, package.clone()));
                    earlier_owner = earlier_owner.or_else(|| (*owner != index).then(|| name.clone()));
                }
                clashes.extend(earlier_owner.map(|first| Clash {
                    object: &item.name,
                    chunk: inventory.chunk(item),
                    first,
                    second: package.clone(),
                }));
            }
        }
        clashes
    }
}

fn list_all(sources: &[Source]) -> Result<Vec<Item>, yaml::Error> {
    let chunks = sources
        .par_iter()
        .enumerate()
        .flat_map(|(index, source)| source.chunks().into_par_iter().map(move |chunk| (index, chunk)));
    let listed = chunks.filter_map(|(index, chunk)| list(index, chunk).transpose());
    // Any error stops the work, but the one that is reported must be the same on every run.
    listed.clone().collect::<Result<_, _>>().map_err(|any| listed.find_map_first(Result::err).unwrap_or(any))
}

fn list(source: usize, chunk: Chunk<'_>) -> Result<Option<Item>, yaml::Error> {
    let read = |part: Chunk<'_>| {
        Ok::<_, yaml::Error>(part.parse()?.map(|document| Item {
            name: ObjectName::of(document.root()),
            types: TypeName::defined_by(&document.root().to_json()),
            source,
            extent: chunk.extent(),
        }))
    };
    // Generators sort keys, which puts the names above the versions. An XRD's claim names may be anywhere.
    let is_complete = |item: &Item| {
        [CRD, MRD].contains(&item.name.kind.as_str())
            && !(item.types.is_empty() || item.name.name.is_empty() || item.name.api_version.is_empty())
    };
    let item = match chunk.above("  versions:").map(read) {
        Some(Ok(Some(item))) if is_complete(&item) => Some(item),
        _ => read(chunk)?,
    };
    Ok(item.filter(|item| !item.name.api_version.starts_with("meta.pkg.crossplane.io/")))
}
