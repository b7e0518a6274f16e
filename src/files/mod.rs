//! File access whose errors name the file, and whose writes are all or nothing.

pub(crate) mod unfinished;

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::{Diagnostic, Failure};

/// A file operation that failed.
#[derive(Clone, Debug)]
pub struct FileError {
    action: &'static str,
    path: PathBuf,
    cause: Arc<io::Error>,
}

impl FileError {
    /// What the operating system said.
    pub fn kind(&self) -> io::ErrorKind {
        self.cause.kind()
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {} `{}`: {}", self.action, self.path.display(), self.cause)
    }
}

// Written by hand, so that the source is the `io::Error` itself and not the `Arc` around it.
impl std::error::Error for FileError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.cause.as_ref())
    }
}

impl Diagnostic for FileError {
    fn failure(&self) -> Failure {
        Failure::Input
    }
}

/// Names the file in an I/O error.
pub(crate) trait AtPath<T> {
    fn at(self, action: &'static str, path: &Path) -> Result<T, FileError>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, action: &'static str, path: &Path) -> Result<T, FileError> {
        self.map_err(|cause| FileError { action, path: without_secret(path).to_owned(), cause: Arc::new(cause) })
    }
}

/// In CI, a variable that should name a key's file is easily given the key itself.
fn without_secret(path: &Path) -> &Path {
    if path.to_string_lossy().contains("PRIVATE KEY-----") {
        Path::new("(a private key, given where its file's name belongs)")
    } else {
        path
    }
}

/// Turns "no such file" into `None`.
pub(crate) fn if_present<T>(result: Result<T, FileError>) -> Result<Option<T>, FileError> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Reads a whole file, refusing one of more than `limit` bytes.
pub(crate) fn read(path: &Path, limit: u64) -> Result<Vec<u8>, FileError> {
    let attempt = || {
        let file = File::open(path)?;
        read_bounded(&file, file.metadata()?.len(), limit)
    };
    attempt().at("read", path)
}

/// Reads to the end, refusing more than `limit` bytes whatever size was announced.
pub(crate) fn read_bounded(reader: impl Read, announced: u64, limit: u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it is larger than the limit of {} MiB", limit >> 20));
    if announced > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(announced as usize + 1);
    reader.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// Who may read a new file.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Readers {
    Anyone,
    Owner,
}

/// A file that takes its place only once it is complete.
pub(crate) struct AtomicFile {
    file: NamedTempFile,
    destination: PathBuf,
}

impl AtomicFile {
    /// Starts a file beside `path`, keeping a symbolic link and the mode of a file already there.
    pub fn new(path: &Path, readers: Readers) -> Result<Self, FileError> {
        let destination = if path.is_symlink() && !is_device(path) {
            fs::canonicalize(path).at("follow", path)?
        } else {
            path.to_owned()
        };
        let existing = fs::metadata(&destination).ok();
        match &existing {
            Some(existing) if existing.is_dir() => return Err(io::Error::other("it is a directory")).at("write", path),
            Some(existing) if !existing.is_file() => return Self::in_directory(&std::env::temp_dir(), path, readers),
            _ => {}
        }
        let atomic = Self::in_directory(parent(&destination), &destination, readers)?;
        if let Some(existing) = existing {
            atomic.file.as_file().set_permissions(existing.permissions()).at("write", path)?;
        }
        Ok(atomic)
    }

    /// Starts a file in `directory`, which must be on the same file system as `destination`.
    #[cfg_attr(not(unix), expect(unused_variables, reason = "a new file takes its directory's permissions"))]
    pub fn in_directory(directory: &Path, destination: &Path, readers: Readers) -> Result<Self, FileError> {
        fs::create_dir_all(directory).at("create", directory)?;
        let mut options = File::options();
        options.read(true).write(true).create_new(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, if readers == Readers::Owner { 0o600 } else { 0o666 });
        let make = || tempfile::Builder::new().prefix(UNFINISHED_PREFIX).make_in(directory, |path| options.open(path));
        let file = unfinished::create(make).at("write", destination)?;
        Ok(Self { file, destination: destination.to_owned() })
    }

    pub fn file(&mut self) -> &mut File {
        self.file.as_file_mut()
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> Result<(), FileError> {
        self.file.as_file_mut().write_all(bytes).at("write", &self.destination)
    }

    /// Waits until the content would survive a power cut.
    pub fn sync(&self) -> Result<(), FileError> {
        self.file.as_file().sync_all().at("write", &self.destination)
    }

    pub fn commit(self) -> Result<(), FileError> {
        if is_device(&self.destination) {
            let copy = || io::copy(&mut self.file.reopen()?, &mut File::options().write(true).open(&self.destination)?);
            return copy().map(drop).at("write", &self.destination);
        }
        self.file.persist(&self.destination).map(drop).map_err(|error| error.error).at("write", &self.destination)
    }

    /// Commits unless the destination exists.
    pub fn commit_new(self) -> Result<(), FileError> {
        self.file
            .persist_noclobber(&self.destination)
            .map(drop)
            .map_err(|error| error.error)
            .at("create", &self.destination)
    }
}

/// Such as `/dev/null` or a pipe, which must be written to and never replaced.
fn is_device(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| !file.is_file() && !file.is_dir())
}

/// How the names of unfinished files start, so that what a killed process left can be found.
const UNFINISHED_PREFIX: &str = ".xpkg-draft-";

/// Removes the unfinished files that killed processes left in `directory`, as far as it can.
pub(crate) fn remove_abandoned(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let is_unfinished = entry.file_name().to_string_lossy().starts_with(UNFINISHED_PREFIX);
        if is_unfinished && is_untouched_for(&entry.path(), Duration::from_secs(3600)) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Whether a file was last written at least `age` ago.
pub(crate) fn is_untouched_for(path: &Path, age: Duration) -> bool {
    fs::metadata(path).and_then(|file| file.modified()).is_ok_and(|time| time.elapsed().unwrap_or_default() >= age)
}

/// Replaces a file whose loss would hurt, durably.
pub(crate) fn write(path: &Path, bytes: &[u8], readers: Readers) -> Result<(), FileError> {
    let mut file = AtomicFile::new(path, readers)?;
    file.write_all(bytes)?;
    file.sync()?;
    file.commit()
}

/// Replaces a file that can be made again, without waiting for the disk.
pub(crate) fn write_derived(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    let mut file = AtomicFile::new(path, Readers::Anyone)?;
    file.write_all(bytes)?;
    file.commit()
}

/// The directory that holds `path`, which is `.` for a bare file name.
pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// `directory/name`, without a leading `./` to clutter messages.
pub(crate) fn join(directory: &Path, name: impl AsRef<Path>) -> PathBuf {
    if directory == Path::new(".") { name.as_ref().to_owned() } else { directory.join(name) }
}
