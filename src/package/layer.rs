//! Makes gzip layers on all cores. The bytes do not depend on how many there are.

use std::io::{self, Read, Write};
use std::path::Path;

use flate2::Compression;
use gzp::ZWriter;
use gzp::deflate::Gzip;
use gzp::par::compress::ParCompressBuilder;

use super::{Error, Object, ROLE, Result};
use crate::files::AtPath;
use crate::oci::{Content, Descriptor, Digest, Hashing, decompressed, file_header, media, padding};

/// Blocks are compressed apart, so this size is part of every digest.
const BLOCK_SIZE: usize = 1 << 20;
const SEPARATOR: &str = "---\n";

#[derive(Clone)]
pub(super) struct Layer {
    pub descriptor: Descriptor,
    /// The digest of the uncompressed tar.
    pub diff_id: Digest,
    pub content: Content,
}

/// Compresses what `fill` writes into `output`.
pub(super) fn gzip<T>(output: impl Write + Send, fill: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> io::Result<T> {
    std::thread::scope(|scope| {
        let builder = ParCompressBuilder::<Gzip>::new().compression_level(Compression::new(6));
        let builder = builder
            .buffer_size(BLOCK_SIZE)
            .and_then(|builder| builder.num_threads(rayon::current_num_threads()))
            .map_err(io::Error::other)?;
        let mut plain = builder.from_borrowed_writer(output, scope);
        let filled = fill(&mut plain);
        plain.finish().map_err(io::Error::other)?;
        filled
    })
}

/// As [`gzip`], and gives the layer's descriptor and the digest of what `fill` wrote.
fn compress(
    output: impl Write + Send,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<(Descriptor, Digest)> {
    let mut compressed = Hashing::new(output);
    let diff_id = gzip(&mut compressed, |plain| {
        let mut plain = Hashing::new(plain);
        fill(&mut plain).map(|()| plain.digest())
    })?;
    Ok((Descriptor::new(media::LAYER, compressed.digest(), compressed.length), diff_id))
}

impl Layer {
    /// A layer with one YAML stream in it.
    pub fn of_objects(file_name: &str, role: &str, objects: &[Object]) -> Result<Self> {
        let size = objects.iter().map(|object| (SEPARATOR.len() + object.text.len()) as u64).sum();
        if size > crate::yaml::MAX_SIZE {
            return Err(Error::TooLarge);
        }
        let mut bytes = Vec::new();
        let fill = |tar: &mut dyn Write| {
            tar.write_all(file_header(file_name, size, 0o644)?.as_bytes())?;
            for object in objects {
                tar.write_all(SEPARATOR.as_bytes())?;
                tar.write_all(object.text.as_bytes())?;
            }
            tar.write_all(padding(size, true))
        };
        let (mut descriptor, diff_id) = compress(&mut bytes, fill).at("compress", Path::new(file_name))?;
        descriptor.annotations.insert(ROLE.into(), role.into());
        Ok(Self { descriptor, diff_id, content: Content::Memory(bytes.into()) })
    }

    /// A layer with one executable in it.
    pub fn of_program(file_name: &str, program: &Content) -> Result<Self> {
        let header = file_header(file_name, program.length(), 0o755).at("compress", program.path())?;
        Self::spooled(header.as_bytes().chain(program.reader()?).chain(padding(program.length(), true)), program.path())
    }

    /// The gzip form of an uncompressed or zstd layer.
    pub fn recompressed(layer: &Content) -> Result<Self> {
        Self::spooled(decompressed(layer.reader()?).at("read", layer.path())?, layer.path())
    }

    /// Compresses `tar` into a temporary file, since a runtime may be larger than memory.
    fn spooled(tar: impl Read, origin: &Path) -> Result<Self> {
        let mut file = Content::temporary_file()?;
        let fill =
            |output: &mut dyn Write| io::copy(&mut io::BufReader::with_capacity(256 << 10, tar), output).map(drop);
        let (descriptor, diff_id) = compress(file.as_file_mut(), fill).at("compress", origin)?;
        Ok(Self { descriptor, diff_id, content: Content::of_temporary_file(file)? })
    }
}
