//! Builds a package from a source tree.
//!
//! Each document ships as its author wrote it, less its comments, so nothing is lost between
//! Crossplane versions. The digest depends on content and relative paths alone.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::ignore_rules::Patterns;
use super::image::join_platforms;
use super::layer::Layer;
use super::rules::claims_to_be_content;
use super::runtime::Base;
use super::walk::{self, Examples, SourceFile};
use super::{BASE_ROLE, Contents, EXAMPLES_ROLE, Kind, Meta, Result, Runtime, STREAM_FILE, names};
use crate::Warning;
use crate::oci::{Digest, Image};
use crate::yaml::Source;

const EXAMPLES: &str = "examples";

/// A package's source.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tree {
    /// The directory with `crossplane.yaml` and the package's objects.
    pub root: PathBuf,
    /// The directory of examples, which need not exist. Its hidden files, and those that git ignores, are left out.
    pub examples: PathBuf,
    /// Patterns for files and directories to leave out, relative to each of the two.
    pub ignore: Vec<String>,
}

impl Tree {
    /// A tree with its examples in `examples` under `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        let root = root.into();
        Self { examples: crate::files::join(&root, EXAMPLES), root, ignore: Vec::new() }
    }

    /// Takes the examples from `chosen`, or as the Crossplane CLI does, from `./examples` if that exists.
    #[must_use]
    pub fn with_examples(self, chosen: Option<PathBuf>) -> Self {
        match chosen {
            Some(examples) => Self { examples, ..self },
            None if Path::new(EXAMPLES).is_dir() => Self { examples: EXAMPLES.into(), ..self },
            None => self,
        }
    }

    fn content_files(&self) -> Result<Vec<SourceFile>> {
        walk::yaml_files(&self.root, Some(&self.examples), &Patterns::new(&self.ignore)?)
    }

    /// `None` if there is no directory of examples.
    fn example_files(&self) -> Result<Option<Examples>> {
        let mut examples = walk::example_files(&self.examples, "", &self.root, &Patterns::new(&self.ignore)?)?;
        if let Some(examples) = &mut examples {
            examples.apply_xpkgignore(&self.examples, &self.root)?;
        }
        Ok(examples)
    }

    /// Reads and checks every document.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`](super::Error::Invalid) has every document that does not parse or does not belong in
    /// the package. The tree must also be readable, have a meta object and be within Crossplane's size limit.
    pub fn read(&self) -> Result<Contents> {
        Contents::read(&self.root, None, &self.content_files()?, self.example_files()?)
    }

    /// The text of the package's files and that of its examples, with no document parsed.
    pub(crate) fn sources(&self) -> Result<(Vec<Source>, Vec<Source>)> {
        Ok((read_sources(&self.content_files()?)?, self.example_sources()?))
    }

    /// The text of the examples that a build would take.
    pub(crate) fn example_sources(&self) -> Result<Vec<Source>> {
        self.example_files()?.map_or(Ok(Vec::new()), |examples| read_sources(&examples.files))
    }

    /// The text of every file under the root, examples or not.
    pub(crate) fn all_sources(&self) -> Result<Vec<Source>> {
        read_sources(&walk::yaml_files(&self.root, None, &Patterns::new(&self.ignore)?)?)
    }
}

/// A hidden file counts only if it has one of Crossplane's documents.
fn read_sources(files: &[SourceFile]) -> Result<Vec<Source>> {
    let read = |file: &SourceFile| match Source::read(&file.path) {
        source if file.is_hidden => source.ok().filter(|source| claims_to_be_content(source.text())).map(Ok),
        source => Some(source),
    };
    Ok(files.par_iter().filter_map(read).collect::<Result<_, _>>()?)
}

/// A package that is ready to be written or pushed.
#[non_exhaustive]
pub struct Built {
    /// The image, or the index of one image for each platform.
    pub image: Image,
    /// Its digest, which it keeps wherever it is copied.
    pub digest: Digest,
    /// Its metadata.
    pub meta: Meta,
    /// What was odd but allowed.
    pub warnings: Vec<Warning>,
}

impl Built {
    /// The file name that the Crossplane CLI would choose.
    pub fn default_file_name(&self) -> String {
        format!("{}.xpkg", names::file_stem(&self.meta.name, self.digest))
    }
}

impl Contents {
    /// Compresses the contents and stacks them on each platform of `runtime`.
    ///
    /// # Errors
    ///
    /// If the YAML is larger than Crossplane's limit, or two of the runtime's images are for one platform.
    pub fn build(self, runtime: &Runtime) -> Result<Built> {
        let layers = self.layers()?;
        let empty = [Base::empty()];
        let bases = if runtime.bases.is_empty() { &empty } else { &runtime.bases[..] };
        let mut built = self.stack(runtime, bases.iter().map(|base| (base, layers.clone())))?;
        built.warnings.extend(runtime.warnings.iter().cloned());
        if runtime.bases.is_empty() && built.meta.kind != Kind::Configuration && built.meta.runtime_image.is_none() {
            let warning = Warning::new(format!(
                "the {} has no runtime, so Crossplane will have nothing to start",
                built.meta.kind
            ));
            built
                .warnings
                .push(warning.with_hint("embed one with `--embed-runtime-image` or `--embed-runtime-image-tarball`"));
        }
        Ok(built)
    }

    pub(super) fn layers(&self) -> Result<Vec<Layer>> {
        let mut layers = vec![Layer::of_objects(STREAM_FILE, BASE_ROLE, &self.objects)?];
        if let Some(examples) = &self.examples {
            layers.push(Layer::of_objects(".up/examples.yaml", EXAMPLES_ROLE, examples)?);
        }
        Ok(layers)
    }

    /// Makes an image of each base with its layers on top, and joins the images.
    pub(super) fn stack<'a>(
        mut self,
        runtime: &Runtime,
        platforms: impl Iterator<Item = (&'a Base, Vec<Layer>)>,
    ) -> Result<Built> {
        let mut parts = runtime.parts.clone().labelled(&self.meta.name);
        let images = platforms.map(|(base, layers)| (base.stack(&layers, &mut parts), base.platform.clone())).collect();
        let root = join_platforms(images, &mut parts, &mut self.warnings)?;
        Ok(Built { image: parts.finish(&root), digest: root.digest(), meta: self.meta, warnings: self.warnings })
    }
}
