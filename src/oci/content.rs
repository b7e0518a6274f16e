//! Bytes on this machine, in memory or in part of a file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use tempfile::{NamedTempFile, TempPath};

use super::store::BlobStream;
use super::{Descriptor, Digest, Hashing, blocking};
use crate::FileError;
use crate::files::{AtPath, unfinished};

const CHUNK: usize = 256 << 10;

/// Local bytes that can be read any number of times.
#[derive(Clone, Debug)]
pub(crate) enum Content {
    Memory(Bytes),
    File {
        path: PathBuf,
        offset: u64,
        length: u64,
        /// Keeps a temporary file alive.
        guard: Option<Arc<TempPath>>,
    },
}

impl Content {
    pub fn of_file(path: &Path) -> Result<Self, FileError> {
        Ok(Self::File { path: path.into(), offset: 0, length: path.metadata().at("read", path)?.len(), guard: None })
    }

    pub fn temporary_file() -> Result<NamedTempFile, FileError> {
        unfinished::create(|| NamedTempFile::with_prefix("xpkg-")).at("create a file in", &std::env::temp_dir())
    }

    pub fn of_temporary_file(file: NamedTempFile) -> Result<Self, FileError> {
        let length = file.as_file().metadata().at("read", file.path())?.len();
        Ok(Self::File { path: file.path().into(), offset: 0, length, guard: Some(Arc::new(file.into_temp_path())) })
    }

    /// Keeps whatever `reader` gives in a temporary file.
    pub fn spool(mut reader: impl Read, origin: &Path) -> Result<Self, FileError> {
        let mut file = Self::temporary_file()?;
        io::copy(&mut reader, &mut io::BufWriter::with_capacity(CHUNK, file.as_file_mut())).at("unpack", origin)?;
        Self::of_temporary_file(file)
    }

    pub fn length(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::File { length, .. } => *length,
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Memory(_) => Path::new("memory"),
            Self::File { path, .. } => path,
        }
    }

    /// A part, which the caller has checked to lie within the whole.
    pub fn slice(&self, start: u64, length: u64) -> Self {
        match self {
            Self::Memory(bytes) => Self::Memory(bytes.slice(start as usize..(start + length) as usize)),
            Self::File { path, offset, guard, .. } => {
                Self::File { path: path.clone(), offset: offset + start, length, guard: guard.clone() }
            }
        }
    }

    pub fn reader(&self) -> Result<Box<dyn BufRead + Send>, FileError> {
        match self {
            Self::Memory(bytes) => Ok(Box::new(Cursor::new(bytes.clone()))),
            Self::File { path, offset, length, .. } => {
                let mut file = File::open(path).at("read", path)?;
                file.seek(SeekFrom::Start(*offset)).at("read", path)?;
                Ok(Box::new(BufReader::with_capacity((*length).min(CHUNK as u64) as usize, file.take(*length))))
            }
        }
    }

    pub fn bytes(&self, limit: u64) -> Result<Bytes, FileError> {
        match self {
            Self::Memory(bytes) if self.length() <= limit => Ok(bytes.clone()),
            _ => Ok(crate::files::read_bounded(self.reader()?, self.length(), limit).at("read", self.path())?.into()),
        }
    }

    pub fn digest(&self) -> Result<Digest, FileError> {
        let mut hashing = Hashing::new(io::sink());
        self.for_each_chunk(|chunk| {
            hashing.update(chunk);
            Ok(())
        })?;
        Ok(hashing.digest())
    }

    pub fn for_each_chunk(&self, mut consume: impl FnMut(&[u8]) -> Result<(), FileError>) -> Result<(), FileError> {
        let mut reader = self.reader()?;
        loop {
            let chunk = reader.fill_buf().at("read", self.path())?;
            let length = chunk.len();
            if length == 0 {
                return Ok(());
            }
            consume(chunk)?;
            reader.consume(length);
        }
    }

    /// Whether this is the content that `descriptor` points at.
    pub async fn matches(&self, descriptor: &Descriptor) -> Result<bool, FileError> {
        if self.length() != descriptor.size {
            return Ok(false);
        }
        let content = self.clone();
        Ok(blocking::if_large(descriptor.size, move || content.digest()).await? == descriptor.digest)
    }

    /// Reads on the polling task: a chunk from the page cache costs less than a thread switch.
    pub fn stream(&self) -> Result<BlobStream, FileError> {
        let (mut reader, content) = (self.reader()?, self.clone());
        let chunks = (0..self.length()).step_by(CHUNK).map(move |start| {
            if let Self::Memory(bytes) = &content {
                return Ok(bytes.slice(start as usize..bytes.len().min(start as usize + CHUNK)));
            }
            let mut chunk = vec![0; (content.length() - start).min(CHUNK as u64) as usize];
            reader.read_exact(&mut chunk).at("read", content.path())?;
            Ok(chunk.into())
        });
        Ok(stream::iter(chunks).boxed())
    }

    pub fn is_gzip(&self) -> Result<bool, FileError> {
        Ok(self.reader()?.fill_buf().at("read", self.path())?.starts_with(GZIP_MAGIC))
    }
}

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

/// Unpacks a layer by its first bytes, as Crossplane does, since media types often lie.
pub(crate) fn decompressed(mut reader: Box<dyn BufRead + Send>) -> io::Result<Box<dyn Read + Send>> {
    Ok(match reader.fill_buf()? {
        start if start.starts_with(GZIP_MAGIC) => Box::new(flate2::bufread::MultiGzDecoder::new(reader)),
        start if start.starts_with(ZSTD_MAGIC) => Box::new(zstd::Decoder::with_buffer(reader)?),
        _ => Box::new(reader),
    })
}
