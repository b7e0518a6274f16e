//! `build`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::{Result, Session};
use crate::diagnostic::{Excerpt, counted};
use crate::files;
use crate::oci::copy::{self, Job};
use crate::oci::{Digest, Image, Location, Platform};
use crate::package::{self, Contents, Kind, Runtime, RuntimeSource, Tree};

/// Options for [`build`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BuildOptions {
    /// The file to write. By default, `NAME-DIGEST.xpkg` in the tree's root.
    pub output: Option<PathBuf>,
    /// The images that hold a provider's or function's program, for one platform or several each.
    pub runtime: Vec<RuntimeSource>,
    /// Write one file for each platform, as the Crossplane CLI's push needs.
    pub split_platforms: bool,
}

/// A package that was built.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct BuiltFiles {
    /// Its kind.
    pub kind: Kind,
    /// The name in its metadata.
    pub name: String,
    /// Its digest, which depends on nothing but its content.
    pub digest: Digest,
    /// The files that were written.
    #[serde(serialize_with = "serialize_lossily")]
    pub files: Vec<PathBuf>,
}

fn serialize_lossily<S: serde::Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

/// Builds a source tree into a package file.
pub async fn build(session: &Session, tree: &Tree, options: &BuildOptions) -> Result<BuiltFiles> {
    let _task = session.reporter().task("Building");
    let contents = tree.read()?;
    let objects = counted(contents.objects.len() - 1, "object");
    let examples = counted(contents.examples.as_ref().map_or(0, Vec::len), "example");
    let built = contents.build(&Runtime::load(session.direct_client(), &options.runtime).await?)?;
    session.reporter().warnings(&built.warnings);

    let path = options.output.clone().unwrap_or_else(|| files::join(&tree.root, built.default_file_name()));
    let outputs = if options.split_platforms {
        let images = package::split_platforms(&built.image).await?;
        images.into_iter().map(|(platform, image)| (file_for_platform(&path, &platform), image)).collect()
    } else {
        vec![(path, built.image)]
    };
    let mut files = Vec::new();
    for (path, image) in outputs {
        write_file(session, image, &path).await?;
        let text =
            format!("{} ({} {}: {objects}, {examples})", path.display(), built.meta.kind, Excerpt(&built.meta.name));
        session.reporter().status("Built", &text);
        files.push(path);
    }
    Ok(BuiltFiles { kind: built.meta.kind, name: built.meta.name, digest: built.digest, files })
}

/// Reads and checks what [`build`] would put into the package, and writes nothing.
pub fn list_contents(session: &Session, tree: &Tree) -> Result<Contents> {
    let _task = session.reporter().task("Reading");
    let contents = tree.read()?;
    session.reporter().warnings(&contents.warnings);
    Ok(contents)
}

fn file_for_platform(path: &Path, platform: &Platform) -> PathBuf {
    let stem = path.file_stem().unwrap_or_default().display();
    path.with_file_name(format!("{stem}-{}.xpkg", platform.to_string().replace(['/', '\\'], "_")))
}

pub(super) async fn write_file(session: &Session, image: Image, path: &Path) -> Result<()> {
    let (to, tag) = session.direct_client().sink(&Location::File(path.into()), &image)?;
    copy::copy(Job { from: image, to, tag }, copy::Options::default(), Arc::new(())).await?;
    Ok(())
}
