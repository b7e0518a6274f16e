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

/// How many more bytes may be unpacked. One budget serves all the layers of an image.
pub(crate) struct UnpackBudget(u64);

impl Default for UnpackBudget {
    fn default() -> Self {
        Self(SPARE_SIZE)
    }
}

/// A reader that fails once it has used up a budget.
struct BudgetedReader<'a, R> {
    reader: R,
    budget: &'a mut UnpackBudget,
}

impl<R: Read> Read for BudgetedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self { reader, budget: UnpackBudget(left) } = self;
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
        Ok(BudgetedReader { reader: decompressed(content.reader().map_err(io::Error::other)?)?, budget: self })
    }

    /// Visits a layer's entries, each with its path from the root, until `visit` breaks with a value.
    pub fn scan<T>(
        &mut self,
        layer: &Content,
        mut visit: impl FnMut(&str, &tar::Header, u64, &mut dyn Read) -> io::Result<ControlFlow<T>>,
    ) -> io::Result<Option<T>> {
        let limit = HeaderLimit::default();
        for entry in tar::Archive::new(limit.apply_to(self.unpack(layer)?)).entries()? {
            let mut entry = entry?;
            limit.start_after(&entry)?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let path = format!("/{}", path.trim_start_matches("./").trim_start_matches('/'));
            if let ControlFlow::Break(value) = visit(&path, &entry.header().clone(), entry.size(), &mut entry)? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }
}

/// Limits the size of a tar entry's headers. It holds the position at which the previous entry ends.
#[derive(Default)]
pub(super) struct HeaderLimit(Cell<u64>);

pub(super) struct HeaderLimited<'a, R> {
    reader: R,
    position: u64,
    limit: &'a HeaderLimit,
}

impl HeaderLimit {
    pub fn apply_to<R>(&self, reader: R) -> HeaderLimited<'_, R> {
        HeaderLimited { reader, position: 0, limit: self }
    }

    pub fn start_after(&self, entry: &tar::Entry<'_, impl Read>) -> io::Result<()> {
        let header = entry.header();
        let stored = if header.entry_type().is_gnu_sparse() { header.entry_size()? } else { entry.size() };
        self.0.set(entry.raw_file_position().saturating_add(stored));
        Ok(())
    }
}

impl<R: Read> Read for HeaderLimited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.position += count as u64;
        if self.position.saturating_sub(self.limit.0.get()) > MAX_HEADERS_SIZE {
            return Err(io::Error::other("a file's name and attributes are larger than the limit of 1 MiB"));
        }
        Ok(count)
    }
}

impl<R: Seek> Seek for HeaderLimited<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.reader.seek(to).inspect(|position| self.position = *position)
    }
}
