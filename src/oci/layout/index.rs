//! A layout's `index.json`.
//!
//! Entries stay as the JSON that they were read from: a layout may have hundreds of thousands, and
//! those that other tools wrote must come back out unchanged.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::oci::error::{Defect, InvalidJson};
use crate::oci::manifest::null_as_default;
use crate::oci::{Descriptor, Digest, Identifier, Reference, Repository, Tag, media};

const NAME_ANNOTATION: &str = "org.opencontainers.image.ref.name";

/// Entries are written in the order of their repositories' names, and those with none go where this text
/// would. That order is part of an archive's bytes, so it must not change.
const UNNAMED_SORTS_AS: &str = "unnamed.invalid/image";

/// What an entry is called.
#[derive(Clone)]
pub(super) struct Name {
    pub repository: Repository,
    pub identifier: Identifier,
}

impl Name {
    /// What this name points at, if it is the tag of an attachment.
    pub fn attachment_in(&self, index: &Index) -> Option<Digest> {
        self.identifier.tag().filter(|tag| tag.is_attachment())?;
        index.digest_of(&self.repository, &self.identifier).ok()?
    }
}

/// The JSON of one repository's entries, by tag or digest.
type Entries = BTreeMap<Box<str>, Bytes>;

/// Entries by repository, and then by tag or digest. Bare tags go under the unnamed repository.
#[derive(Default)]
pub(super) struct Index {
    repositories: BTreeMap<Repository, Entries>,
    /// Entries whose name is taken or is no reference, kept for the tools that wrote them.
    others: Vec<Bytes>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing<'a> {
    #[expect(dead_code, reason = "its presence tells an index from other JSON")]
    schema_version: u32,
    #[serde(borrow, default, deserialize_with = "null_as_default")]
    manifests: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow)]
    digest: Cow<'a, str>,
    #[serde(borrow)]
    annotations: Option<Names<'a>>,
}

#[derive(Deserialize)]
struct Names<'a> {
    #[serde(borrow, default, rename = "org.opencontainers.image.ref.name")]
    reference: Cow<'a, str>,
}

fn invalid(cause: serde_json::Error) -> Defect {
    InvalidJson { part: "`index.json`", cause }.into()
}

/// The name to record for an image; `None` for one with neither repository nor tag.
pub(super) fn written_name(repository: &Repository, identifier: &Identifier) -> Option<String> {
    if repository.is_unnamed() {
        identifier.tag().map(Tag::to_string)
    } else {
        Some(repository.at(identifier.clone()).to_string())
    }
}

impl Index {
    pub fn parse(json: Bytes) -> Result<Self, Defect> {
        let listing: Listing<'_> = serde_json::from_slice(&json).map_err(invalid)?;
        let mut index = Self::default();
        let mut repository = Repository::UNNAMED;
        for raw in listing.manifests {
            let entry: Entry<'_> = serde_json::from_str(raw.get()).map_err(invalid)?;
            let name = entry.annotations.as_ref().map_or("", |names| &names.reference);
            let (repository_text, tag, digest) = Reference::split(name);
            let key = match tag.or(digest) {
                // Neighbours mostly share a repository, which saves parsing it again.
                Some(key) if !repository.is_unnamed() && repository.as_str() == repository_text => key,
                Some(key) if let Ok(parsed) = repository_text.parse() => {
                    repository = parsed;
                    key
                }
                _ => {
                    repository = Repository::UNNAMED;
                    if name.is_empty() { &entry.digest } else { name }
                }
            };
            let entries = index.repositories.entry(repository.clone()).or_default();
            let raw = json.slice_ref(raw.get().as_bytes());
            if key.parse::<Identifier>().is_ok() && !entries.contains_key(key) {
                entries.insert(key.into(), raw);
            } else {
                index.others.push(raw);
            }
        }
        Ok(index)
    }

    fn in_written_order(&self) -> Vec<(&Repository, &Entries)> {
        let mut repositories: Vec<_> = self.repositories.iter().collect();
        repositories.sort_by_key(|(name, _)| if name.is_unnamed() { UNNAMED_SORTS_AS } else { name.as_str() });
        repositories
    }

    pub fn to_json(&self) -> Vec<u8> {
        let named = self.in_written_order().into_iter().flat_map(|(_, entries)| entries.values());
        let entries: Vec<&[u8]> = named.chain(&self.others).map(AsRef::as_ref).collect();
        let head = format!(r#"{{"schemaVersion":2,"mediaType":"{}","manifests":["#, media::INDEX);
        [head.as_bytes(), b"\n", &entries.join(&b",\n"[..]), b"\n]}\n"].concat()
    }

    pub fn insert(&mut self, name: Name, mut descriptor: Descriptor) {
        descriptor
            .annotations
            .extend(written_name(&name.repository, &name.identifier).map(|name| (NAME_ANNOTATION.into(), name)));
        let json = serde_json::json!(descriptor).to_string();
        self.repositories.entry(name.repository).or_default().insert(name.identifier.to_string().into(), json.into());
    }

    pub fn tags(&self, repository: &Repository) -> Option<Vec<Tag>> {
        Some(self.repositories.get(repository)?.keys().filter_map(|key| key.parse().ok()).collect())
    }

    /// What a tag points at, or a digest if any entry of the repository has it.
    pub fn digest_of(&self, repository: &Repository, identifier: &Identifier) -> Result<Option<Digest>, Defect> {
        let Some(entries) = self.repositories.get(repository) else { return Ok(None) };
        let digest_in = |json: &Bytes| {
            serde_json::from_slice::<Descriptor>(json).map(|descriptor| descriptor.digest).map_err(invalid)
        };
        match identifier {
            Identifier::Tag(tag) => entries.get(tag.as_str()).map(digest_in).transpose(),
            Identifier::Digest(digest) => {
                Ok(entries.values().filter_map(|json| digest_in(json).ok()).find(|found| found == digest))
            }
        }
    }

    /// The digests of entries with no name.
    pub fn nameless(&self) -> Vec<Digest> {
        self.repositories
            .get(&Repository::UNNAMED)
            .into_iter()
            .flat_map(BTreeMap::keys)
            .filter_map(|key| key.parse().ok())
            .collect()
    }

    pub fn entries(&self) -> Result<Vec<(Name, Descriptor)>, Defect> {
        let parse = |json: &Bytes| serde_json::from_slice::<Descriptor>(json).map_err(invalid);
        let mut all = Vec::new();
        for (repository, entries) in self.in_written_order() {
            for (key, json) in entries {
                all.push((Name { repository: repository.clone(), identifier: key.parse()? }, parse(json)?));
            }
        }
        for json in &self.others {
            let descriptor = parse(json)?;
            all.push((Name { repository: Repository::UNNAMED, identifier: descriptor.digest.into() }, descriptor));
        }
        Ok(all)
    }
}
