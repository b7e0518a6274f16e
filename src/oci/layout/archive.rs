//! Reads tars in place and writes them reproducibly. Nothing is ever extracted.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::files::{AtPath, AtomicFile, Readers};
use crate::oci::unpack::HeaderLimit;
use crate::oci::{Content, Digest, Error, Hashing, Result, UnpackBudget};

/// The files of a tar, by name.
pub(super) struct Archive(HashMap<String, Content>);

impl Archive {
    pub fn read(path: &Path) -> Result<Self> {
        let mut whole = Content::of_file(path)?;
        if whole.is_gzip()? {
            whole = Content::spool(UnpackBudget::default().unpack(&whole).at("read", path)?, path)?;
        }
        let file = File::open(whole.path()).at("read", path)?;
        // The tar crate quotes the bytes that it stumbled on, which help nobody.
        Self::scan(file, &whole)
            .map_err(|_| Error::malformed_locally(path.display(), "it is not a tar archive, or it is cut short"))
    }

    fn scan(file: File, whole: &Content) -> io::Result<Self> {
        let (mut files, mut links) = (HashMap::new(), Vec::new());
        let limit = HeaderLimit::default();
        for entry in tar::Archive::new(limit.apply_to(file)).entries_with_seek()? {
            let entry = entry?;
            limit.start_after(&entry)?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let kind = entry.header().entry_type();
            if let Some(target) = entry.link_name_bytes()
                && (kind.is_symlink() || kind.is_hard_link())
            {
                // `docker save` stores a repeated layer as a link to the first.
                let base = if kind.is_symlink() { format!("{name}/../") } else { String::new() };
                links.push((normalise(&name), normalise(&format!("{base}{}", String::from_utf8_lossy(&target)))));
            } else if entry.raw_file_position().saturating_add(entry.size()) > whole.length() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            } else if kind.is_file() {
                files.insert(normalise(&name), whole.slice(entry.raw_file_position(), entry.size()));
            }
        }
        for (name, target) in links {
            files.extend(files.get(&target).cloned().map(|content| (name, content)));
        }
        Ok(Self(files))
    }

    pub fn get(&self, name: &str) -> Option<&Content> {
        self.0.get(&normalise(name))
    }

    pub fn files(&self) -> impl Iterator<Item = (&String, &Content)> {
        self.0.iter()
    }
}

fn normalise(name: &str) -> String {
    let mut segments = Vec::new();
    for segment in name.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    segments.join("/")
}

/// The header of a regular file that records no time and no owner.
pub(crate) fn file_header(name: &str, size: u64, mode: u32) -> io::Result<tar::Header> {
    let mut header = tar::Header::new_ustar();
    header.set_path(name)?;
    header.set_entry_type(tar::EntryType::Regular);
    header.set_size(size);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header.set_cksum();
    Ok(header)
}

/// The zeros that follow a file of `size` bytes, and then the end of the archive if it is the last.
pub(crate) fn padding(size: u64, is_last: bool) -> &'static [u8] {
    &[0; 1536][..(size.next_multiple_of(512) - size) as usize + if is_last { 1024 } else { 0 }]
}

pub(super) struct Writer {
    path: PathBuf,
    file: AtomicFile,
    output: BufWriter<File>,
}

impl Writer {
    /// Writes in `scratch` if there is one, where the next run clears up after a killed one.
    pub fn new(path: &Path, scratch: Option<&Path>) -> Result<Self> {
        let mut file = match scratch {
            Some(directory) if !path.is_symlink() => AtomicFile::in_directory(directory, path, Readers::Anyone)?,
            _ => AtomicFile::new(path, Readers::Anyone)?,
        };
        let output = BufWriter::with_capacity(64 << 10, file.file().try_clone().at("write", path)?);
        Ok(Self { path: path.into(), file, output })
    }

    /// Adds a file, and fails if it does not match `expected`.
    pub fn add(&mut self, name: &str, content: &Content, expected: Option<Digest>) -> Result<()> {
        let mut write = |bytes: &[u8]| self.output.write_all(bytes).at("write", &self.path);
        write(file_header(name, content.length(), 0o644).at("write", Path::new(name))?.as_bytes())?;
        let mut hashing = expected.map(|_| Hashing::new(()));
        content.for_each_chunk(|chunk| {
            if let Some(hashing) = &mut hashing {
                hashing.update(chunk);
            }
            write(chunk)
        })?;
        if let Some(digest) = expected
            && hashing.is_some_and(|hashing| hashing.digest() != digest)
        {
            return Err(Error::Corrupt {
                place: content.path().display().to_string(),
                digest,
                remote: false,
                attempts: 1,
            });
        }
        Ok(write(padding(content.length(), false))?)
    }

    pub fn finish(mut self) -> Result<()> {
        self.output.write_all(padding(0, true)).and_then(|()| self.output.flush()).at("write", &self.path)?;
        drop(self.output);
        Ok(self.file.commit()?)
    }
}
