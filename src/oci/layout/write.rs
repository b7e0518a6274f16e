//! Writes to a layout.
//!
//! Blobs land as they arrive, each by rename, and the index changes last. A killed run therefore
//! leaves the old layout readable, and the next run finds the blobs that it already fetched. For a
//! tar, those blobs wait in a staging directory beside it.
//!
//! File locks, the packing of a tar and large local blobs go to a thread that may block. Small blobs
//! and the chunks of a download are written in place, which is quicker than handing them over.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use async_trait::async_trait;
use futures::executor::block_on_stream;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::oneshot;

use super::index::{self, Index, Name};
use super::{Form, INDEX, Layout, State, archive, blob_name, docker_save};
use crate::files::{self, AtPath, AtomicFile, Readers};
use crate::oci::store::{BlobSource, BlobStream, WritableStore};
use crate::oci::{Content, Descriptor, Digest, Error, Identifier, Manifest, Repository, Result, blocking};

const MARKER: (&str, &[u8]) = ("oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#);

impl Layout {
    /// Makes the directory for blobs, once between commits.
    async fn prepare(&self) -> Result<()> {
        if self.state.lock().is_prepared {
            return Ok(());
        }
        let preparing = self.preparing.clone().lock_owned().await;
        if self.state.lock().is_prepared {
            return Ok(());
        }
        let layout = self.clone();
        blocking::run(move || {
            let _preparing = preparing;
            layout.make_directory()
        })
        .await
    }

    fn make_directory(&self) -> Result<()> {
        let directory = self.directory();
        let lock = loop {
            fs::create_dir_all(directory.join("blobs/sha256")).at("create", &directory)?;
            let lock = self.lock_directory()?;
            // The writer that we waited for removes a tar's staging directory when it is done.
            if directory.join(MARKER.0).exists() {
                break lock;
            }
        };
        if self.form != Form::Directory {
            self.state.lock().staging_lock = Some(lock);
        } else if !directory.join(INDEX).exists() {
            files::write_derived(&directory.join(INDEX), &Index::default().to_json())?;
        }
        self.state.lock().is_prepared = true;
        Ok(())
    }

    /// Waits until no other process is changing the layout.
    fn lock_directory(&self) -> Result<File> {
        let path = self.directory().join(MARKER.0);
        let attempt = || {
            let mut file = File::options().create(true).append(true).read(true).open(&path)?;
            file.lock()?;
            if file.metadata()?.len() == 0 {
                file.write_all(MARKER.1)?;
            }
            Ok(file)
        };
        Ok(attempt().at("lock", &path)?)
    }

    fn blob_path(&self, digest: Digest) -> PathBuf {
        self.directory().join(blob_name(digest))
    }

    async fn create_blob(&self, digest: Digest) -> Result<AtomicFile> {
        self.prepare().await?;
        Ok(AtomicFile::in_directory(&self.directory(), &self.blob_path(digest), Readers::Anyone)?)
    }

    /// Reads, checks and writes a blob from this machine on a thread that may block.
    ///
    /// The caller keeps `file`, so that dropping the future removes it at once, and stops the thread.
    async fn copy_local_blob(&self, blob: &Descriptor, chunks: BlobStream, file: &mut AtomicFile) -> Result<()> {
        let path = self.blob_path(blob.digest);
        let mut output = file.file().try_clone().at("write", &path)?;
        let (_waiting, abandoned) = oneshot::channel::<()>();
        blocking::if_large(blob.size, move || {
            for chunk in block_on_stream(chunks.take_until(abandoned)) {
                output.write_all(&chunk?).at("write", &path)?;
            }
            Ok(())
        })
        .await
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

    async fn write_out_if_changed(&self) -> Result<()> {
        let committing = self.commit_lock.clone().write_owned().await;
        if !self.state.lock().is_changed {
            return Ok(());
        }
        if self.form != Form::File {
            self.prepare().await?;
        }
        let layout = self.clone();
        blocking::run(move || {
            let _committing = committing;
            layout.write_out()
        })
        .await
    }

    /// Writes the index, merged with whatever other processes have committed meanwhile.
    fn write_out(&self) -> Result<()> {
        // A tar has been locked since its staging directory was made.
        let _lock = if self.form == Form::Directory { Some(self.lock_directory()?) } else { None };
        let mut current = self.load()?;
        {
            let mut state = self.state.lock();
            // The names stay in the state until they are written, so that a commit after a failed one has them too.
            for (name, descriptor, before) in state.named.iter().cloned() {
                let now = name.attachment_in(&current.index);
                // Ours was made from the old list, so it would drop what the other process attached.
                if now.is_some() && now != before && now != Some(descriptor.digest) {
                    let tag = index::written_name(&name.repository, &name.identifier).unwrap_or_default();
                    self.conflicts.lock().push(Error::Contended { tag, attempts: 1 });
                } else {
                    current.index.insert(name, descriptor);
                }
            }
            // Offsets into the tar as we first saw it may be stale.
            let State { held, checked, .. } = &mut *state;
            held.retain(|_, content| content.path() != self.path || self.form == Form::File);
            for (digest, content) in current.held {
                if !held.contains_key(&digest) && !self.blob_path(digest).exists() {
                    checked.remove(&digest);
                    held.insert(digest, content);
                }
            }
        }
        if self.form == Form::Directory {
            files::write(&self.path.join(INDEX), &current.index.to_json(), Readers::Anyone)?;
            files::remove_abandoned(&self.path);
            *self.state.lock() = State { exists: true, index: current.index, ..State::default() };
            return Ok(());
        }
        self.pack(&current.index)?;
        if self.state.lock().is_prepared {
            fs::remove_dir_all(self.directory()).at("remove", &self.directory())?;
        }
        let mut packed = self.load()?;
        let mut state = self.state.lock();
        if self.form == Form::Tar {
            // Another task may have put these, and be about to put the manifest that names them.
            for (digest, content) in state.held.drain().filter(|(_, content)| content.path() != self.path) {
                packed.held.entry(digest).or_insert(content);
            }
        }
        *state = packed;
        Ok(())
    }

    /// Writes the tar: everything that `index` reaches, in the order of its names.
    fn pack(&self, index: &Index) -> Result<()> {
        let entries = index.entries().map_err(|defect| self.malformed(defect))?;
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
        let staging = self.state.lock().is_prepared.then(|| self.directory());
        let mut writer = archive::Writer::new(&self.path, staging.as_deref())?;
        writer.add(MARKER.0, &Content::Memory(MARKER.1.into()), None)?;
        writer.add(INDEX, &Content::Memory(index.to_json().into()), None)?;
        if self.form == Form::File {
            let roots = entries.iter().filter(|(name, _)| name.identifier.tag().is_none_or(|tag| !tag.is_attachment()));
            let listing = docker_save::listing(roots.map(|(_, descriptor)| descriptor.digest), &manifests);
            writer.add(docker_save::LISTING, &Content::Memory(listing.into()), None)?;
        }
        for (digest, content) in blobs {
            let is_checked = self.state.lock().checked.contains(&digest);
            writer.add(&blob_name(digest), &content, if is_checked { None } else { Some(digest) })?;
        }
        writer.finish()
    }
}

#[async_trait]
impl WritableStore for Layout {
    async fn has_blob(&self, _: &Repository, blob: &Descriptor) -> Result<bool> {
        let _guard = self.between_commits().await;
        let mut _checking = None;
        if blocking::is_large(blob.size) {
            let lock = self.state.lock().checking.entry(blob.digest).or_default().clone();
            _checking = Some(lock.lock_owned().await);
        }
        if self.state.lock().checked.contains(&blob.digest) {
            return Ok(true);
        }
        let Some(content) = self.content(blob.digest) else { return Ok(false) };
        let is_sound = content.matches(blob).await?;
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
        if sibling.is_some() {
            let is_held = self.state.lock().held.contains_key(&digest);
            if is_held || self.has_blob(repository, blob.descriptor).await? {
                return Ok(false);
            }
        }
        let local = blob.from.local_blob(blob.descriptor).await;
        if let Some(content) = &local
            && self.form != Form::Directory
        {
            let _guard = self.between_commits().await;
            (blob.on_bytes)(content.length());
            self.hold(digest, content.clone());
            return Ok(true);
        }
        // The source may be this same layout, so it is opened before the guard is taken.
        let mut chunks = blob.open().await?;
        let _guard = self.between_commits().await;
        let mut file = self.create_blob(digest).await?;
        if local.is_some() && blocking::is_large(blob.descriptor.size) {
            self.copy_local_blob(blob.descriptor, chunks, &mut file).await?;
        } else {
            while let Some(chunk) = chunks.try_next().await? {
                file.write_all(&chunk)?;
            }
        }
        file.commit()?;
        self.note_written(digest);
        Ok(true)
    }

    async fn put_manifest(
        &self,
        repository: &Repository,
        manifest: &Manifest,
        name: Option<&Identifier>,
    ) -> Result<bool> {
        let _guard = self.between_commits().await;
        self.state.lock().referrers = None;
        if self.form == Form::Directory {
            let mut file = self.create_blob(manifest.digest()).await?;
            file.write_all(manifest.bytes())?;
            file.commit()?;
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
        let known_conflicts = self.conflicts.lock().len();
        self.write_out_if_changed().await?;
        // Another task's commit may have taken our names while we waited, so its conflicts are ours too.
        match self.conflicts.lock().get(known_conflicts) {
            Some(conflict) => Err(conflict.clone()),
            None => Ok(()),
        }
    }
}
