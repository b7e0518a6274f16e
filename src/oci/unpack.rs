//! Reads tars that others made, within limits on what they unpack to.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::ControlFlow;

use super::{Content, decompressed};

/// The tar crate holds an entry's long name and extended attributes in memory.
const MAX_HEADERS_SIZE: u64 = 1 << 20;
/// Programs compress about threefold and YAML twentyfold; zstd packs zeros thirty thousandfold.
const MAX_RATIO: u64 = 100;
const SPARE_SIZE: u64 = 512 << 20;

/// How many more bytes may be unpacked. One allowance serves all the layers of an image.
pub(crate) struct UnpackBudget(u64);

impl Default for UnpackBudget {
    fn default() -> Self {
        Self(SPARE_SIZE)
    }
}

/// A reader that spends an allowance.
struct Spending<'a, R>(R, &'a mut UnpackBudget);

impl<R: Read> Read for Spending<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(reader, UnpackBudget(left)) = self;
        let count = reader.read(buffer)?;
        *left = left.checked_sub(count as u64).ok_or_else(|| {
            io::Error::other(format!(
                "it unpacks to more than the limit of {MAX_RATIO} times its size and {} MiB",
                SPARE_SIZE >> 20
            ))
        })?;
        Ok(count)
    }
}

impl UnpackBudget {
    /// The bytes that `content` unpacks to.
    pub fn unpack(&mut self, content: &Content) -> io::Result<impl Read + use<'_>> {
        self.0 = self.0.saturating_add(content.length().saturating_mul(MAX_RATIO));
        Ok(Spending(decompressed(content.reader().map_err(io::Error::other)?)?, self))
    }

    /// Visits a layer's entries, each with its path from the root, until `visit` breaks with a value.
    pub fn scan<T>(
        &mut self,
        layer: &Content,
        mut visit: impl FnMut(&str, &tar::Header, u64, &mut dyn Read) -> io::Result<ControlFlow<T>>,
    ) -> io::Result<Option<T>> {
        let fence = Fence::default();
        for entry in tar::Archive::new(fence.around(self.unpack(layer)?)).entries()? {
            let mut entry = entry?;
            fence.move_past(&entry)?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let path = format!("/{}", path.trim_start_matches("./").trim_start_matches('/'));
            if let ControlFlow::Break(value) = visit(&path, &entry.header().clone(), entry.size(), &mut entry)? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }
}

/// Where the last entry of a tar ends, which bounds how far the next one's headers may reach.
#[derive(Default)]
pub(super) struct Fence(Cell<u64>);

pub(super) struct Fenced<'a, R> {
    reader: R,
    position: u64,
    fence: &'a Fence,
}

impl Fence {
    pub fn around<R>(&self, reader: R) -> Fenced<'_, R> {
        Fenced { reader, position: 0, fence: self }
    }

    pub fn move_past(&self, entry: &tar::Entry<'_, impl Read>) -> io::Result<()> {
        let header = entry.header();
        let stored = if header.entry_type().is_gnu_sparse() { header.entry_size()? } else { entry.size() };
        self.0.set(entry.raw_file_position().saturating_add(stored));
        Ok(())
    }
}

impl<R: Read> Read for Fenced<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.position += count as u64;
        if self.position.saturating_sub(self.fence.0.get()) > MAX_HEADERS_SIZE {
            return Err(io::Error::other("a file's name and attributes are larger than the limit of 1 MiB"));
        }
        Ok(count)
    }
}

impl<R: Seek> Seek for Fenced<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.reader.seek(to).inspect(|position| self.position = *position)
    }
}
