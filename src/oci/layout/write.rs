//! Writes to a layout.
//!
//! Blobs land as they arrive, each by rename, and the index changes last. A killed run therefore
//! leaves the old layout readable, and the next run finds the blobs that it already fetched. For a
//! tar, those blobs wait in a directory beside it.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io;

use async_trait::async_trait;
use futures::TryStreamExt;

use super::index::{self, Index, Name};
use super::{Form, INDEX, Layout, State, archive, blob_name, docker_save};
use crate::files::{self, AtPath, AtomicFile, Readers};
use crate::oci::store::{BlobSource, WritableStore};
use crate::oci::{Content, Descriptor, Digest, Error, Identifier, Manifest, Repository, Result};

const MARKER: (&str, &[u8]) = ("oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#);

impl Layout {
    /// Makes the directory for blobs, once.
    fn prepare(&self) -> Result<()> {
        let (mut state, directory) = (self.state.lock(), self.directory());
        while !state.is_prepared {
            fs::create_dir_all(directory.join("blobs/sha256")).at("create", &directory)?;
            let lock = self.lock_directory()?;
            // The writer that we waited for removes a tar's waiting room when it is done.
            state.is_prepared = directory.join(MARKER.0).exists();
            if self.form != Form::Directory {
                state.staging_lock = state.is_prepared.then_some(lock);
            } else if !directory.join(INDEX).exists() {
                files::write_derived(&directory.join(INDEX), &Index::default().to_json())?;
            }
        }
        Ok(())
    }

    /// Waits until no other process is changing the layout.
    fn lock_directory(&self) -> Result<File> {
        let path = self.directory().join(MARKER.0);
        let attempt = || {
            let mut file = File::options().create(true).append(true).read(true).open(&path)?;
            file.lock()?;
            if file.metadata()?.len() == 0 {
                io::Write::write_all(&mut file, MARKER.1)?;
            }
            Ok(file)
        };
        Ok(attempt().at("lock", &path)?)
    }

    fn draft(&self, digest: Digest) -> Result<AtomicFile> {
        self.prepare()?;
        Ok(AtomicFile::in_directory(&self.directory(), &self.directory().join(blob_name(digest)), Readers::Anyone)?)
    }

    fn note_written(&self, digest: Digest) {
        let mut state = self.state.lock();
        state.held.remove(&digest);
        state.checked.insert(digest);
        state.is_changed = true;
    }

    fn hold(&self, digest: Digest, content: Content) {
        let mut state = self.state.lock();
        state.held.insert(digest, content);
        state.is_changed = true;
    }

    /// Writes the index, merged with whatever other processes have committed meanwhile.
    fn write_out(&self) -> Result<()> {
        let _lock = match self.form {
            Form::File => None,
            Form::Tar => self.prepare().map(|()| None)?,
            Form::Directory => Some(self.prepare().and_then(|()| self.lock_directory())?),
        };
        let (mut current, mut outcome) = (self.load()?, Ok(()));
        {
            let mut state = self.state.lock();
            for (name, descriptor, before) in std::mem::take(&mut state.named) {
                let now = name.attachment_in(&current.index);
                // Ours was made from the old list, so it would drop what the other process attached.
                if now.is_some() && now != before && now != Some(descriptor.digest) {
                    let tag = index::written_name(&name.repository, &name.identifier).unwrap_or_default();
                    outcome = Err(Error::Contended { tag, attempts: 1 });
                } else {
                    current.index.insert(name, descriptor);
                }
            }
            // Offsets into the tar as we first saw it may be stale.
            let State { held, checked, .. } = &mut *state;
            held.retain(|_, content| content.path() != self.path || self.form == Form::File);
            for (digest, content) in current.held {
                if !held.contains_key(&digest) && !self.directory().join(blob_name(digest)).exists() {
                    checked.remove(&digest);
                    held.insert(digest, content);
                }
            }
        }
        if self.form == Form::Directory {
            files::write(&self.path.join(INDEX), &current.index.to_json(), Readers::Anyone)?;
            files::sweep_drafts(&self.path);
            *self.state.lock() = State { exists: true, index: current.index, ..State::default() };
            return outcome;
        }
        self.pack(&current.index)?;
        if self.state.lock().is_prepared {
            fs::remove_dir_all(self.directory()).at("remove", &self.directory())?;
        }
        *self.state.lock() = self.load()?;
        outcome
    }

    /// Writes the tar: everything that `index` reaches, in the order of its names.
    fn pack(&self, index: &Index) -> Result<()> {
        let entries = index.entries().map_err(|reason| self.malformed(reason))?;
        let missing = |digest| self.malformed(format!("it lacks {digest}"));
        let (mut blobs, mut manifests) = (BTreeMap::new(), HashMap::new());
        let mut pending: Vec<_> = entries.iter().map(|(_, descriptor)| descriptor.digest).collect();
        while let Some(digest) = pending.pop() {
            if let Entry::Vacant(unseen) = manifests.entry(digest) {
                let manifest = self.read_manifest(digest)?.ok_or_else(|| missing(digest))?;
                for blob in manifest.blobs().map(|blob| blob.digest).chain([digest]) {
                    blobs.insert(blob, self.content(blob).ok_or_else(|| missing(blob))?);
                }
                pending.extend(manifest.children().iter().map(|child| child.digest));
                unseen.insert(manifest);
            }
        }
        let mut writer =
            archive::Writer::new(&self.path, self.state.lock().is_prepared.then(|| self.directory()).as_deref())?;
        writer.add(MARKER.0, &Content::Memory(MARKER.1.into()), None)?;
        writer.add(INDEX, &Content::Memory(index.to_json().into()), None)?;
        if self.form == Form::File {
            let roots = entries.iter().filter(|(name, _)| name.identifier.tag().is_none_or(|tag| !tag.is_attachment()));
            let listing = docker_save::listing(roots.map(|(_, descriptor)| descriptor.digest), &manifests);
            writer.add(docker_save::LISTING, &Content::Memory(listing.into()), None)?;
        }
        for (digest, content) in blobs {
            let unchecked = Some(digest).filter(|digest| !self.state.lock().checked.contains(digest));
            writer.add(&blob_name(digest), &content, unchecked)?;
        }
        writer.finish()
    }
}

#[async_trait]
impl WritableStore for Layout {
    async fn has_blob(&self, _: &Repository, blob: &Descriptor) -> Result<bool> {
        if self.state.lock().checked.contains(&blob.digest) {
            return Ok(true);
        }
        let Some(content) = self.content(blob.digest) else { return Ok(false) };
        let is_sound = content.matches(blob)?;
        if is_sound {
            self.state.lock().checked.insert(blob.digest);
        }
        Ok(is_sound)
    }

    async fn has_manifest(&self, repository: &Repository, manifest: &Descriptor) -> Result<bool> {
        self.has_blob(repository, manifest).await
    }

    async fn put_blob(
        &self,
        repository: &Repository,
        blob: &BlobSource<'_>,
        sibling: Option<&Repository>,
    ) -> Result<bool> {
        let digest = blob.descriptor.digest;
        if sibling.is_some()
            && (self.state.lock().held.contains_key(&digest) || self.has_blob(repository, blob.descriptor).await?)
        {
            return Ok(false);
        }
        if let Some(content) = blob.from.store.local_blob(blob.descriptor).filter(|_| self.form != Form::Directory) {
            (blob.on_bytes)(content.length());
            self.hold(digest, content);
            return Ok(true);
        }
        let (mut chunks, mut draft) = (blob.open().await?, self.draft(digest)?);
        while let Some(chunk) = chunks.try_next().await? {
            draft.write_all(&chunk)?;
        }
        draft.commit()?;
        self.note_written(digest);
        Ok(true)
    }

    async fn put_manifest(
        &self,
        repository: &Repository,
        manifest: &Manifest,
        name: Option<&Identifier>,
    ) -> Result<bool> {
        self.state.lock().referrers = None;
        if self.form == Form::Directory {
            let mut draft = self.draft(manifest.digest())?;
            draft.write_all(manifest.bytes())?;
            draft.commit()?;
            self.note_written(manifest.digest());
        } else {
            self.hold(manifest.digest(), Content::Memory(manifest.bytes().clone()));
        }
        if let Some(identifier) = name {
            let name = Name { repository: repository.clone(), identifier: identifier.clone() };
            let mut state = self.state.lock();
            let before = name.attachment_in(&state.index);
            state.index.insert(name.clone(), manifest.descriptor());
            state.named.push((name, manifest.descriptor(), before));
        }
        Ok(false)
    }

    async fn commit(&self) -> Result<()> {
        let is_changed = self.state.lock().is_changed;
        if is_changed { self.write_out() } else { Ok(()) }
    }
}
