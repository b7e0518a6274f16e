//! Checks a source tree's documents, and keeps their text as the author wrote it.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use rayon::prelude::*;
use serde::Serialize;

use super::rules::{check_object, check_shapes, claims_to_be_content, names_content_group};
use super::secrets::secret_warnings;
use super::walk::{Examples, SourceFile};
use super::{Error, Kind, Meta, Result};
use crate::Warning;
use crate::diagnostic::Excerpt;
use crate::yaml::{self, Chunk, Node, Source};

/// What tells one Kubernetes object from another.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectName {
    /// The group and version, such as `apiextensions.crossplane.io/v1`.
    pub api_version: String,
    /// The kind, such as `Composition`.
    pub kind: String,
    /// `metadata.name`.
    pub name: String,
}

impl ObjectName {
    /// Reads the name of the object in `root`; whatever is missing is empty.
    pub(crate) fn of(root: &Node<'_>) -> Self {
        let text = |path: &[&str]| root.at(path).and_then(Node::as_str).unwrap_or_default().into();
        Self { api_version: text(&["apiVersion"]), kind: text(&["kind"]), name: text(&["metadata", "name"]) }
    }

    /// The API group, which is empty for core types, and the version.
    pub(crate) fn group_and_version(&self) -> (&str, &str) {
        self.api_version.split_once('/').unwrap_or(("", &self.api_version))
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}`", Excerpt(&self.kind), Excerpt(&self.name))
    }
}

/// One document that goes into a package.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Object {
    /// Its type and name.
    #[serde(flatten)]
    pub name: ObjectName,
    /// The file that it came from.
    pub file: String,
    /// The line on which it starts there.
    pub line: usize,
    #[serde(skip)]
    pub(super) text: String,
}

impl Object {
    pub(super) fn error(&self, message: String) -> yaml::Error {
        yaml::Error::Invalid { file: self.file.clone(), line: self.line, message, hint: None }
    }
}

/// A source tree that has passed its checks.
#[derive(Debug)]
#[non_exhaustive]
pub struct Contents {
    /// The metadata.
    pub meta: Meta,
    /// The meta object, and then the others in the order of their files.
    pub objects: Vec<Object>,
    /// The examples, if there is a directory of them.
    pub examples: Option<Vec<Object>>,
    /// What the author should know, such as each Secret that would be published.
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Role {
    Content,
    Example,
}

struct Parsed {
    object: Object,
    meta: Option<Meta>,
    warnings: Vec<Warning>,
}

/// `None` for an empty document, and for another tool's YAML in a hidden file.
fn parse_chunk(chunk: Chunk<'_>, role: Role, is_hidden: bool) -> Result<Option<Parsed>, yaml::Error> {
    if is_hidden && !claims_to_be_content(chunk.text()) {
        return Ok(None);
    }
    let Some(document) = chunk.parse()? else { return Ok(None) };
    let root = document.root();
    let name = ObjectName::of(root);
    let mut meta = None;
    match role {
        Role::Example if name.kind.is_empty() => {
            return Err(document
                .error(root, "an example needs a `kind`")
                .with_hint("leave its file out with `.xpkgignore` or `--ignore`"));
        }
        Role::Example => {}
        Role::Content => {
            if names_content_group(&name.api_version) {
                check_shapes(&document)?;
            } else if is_hidden {
                return Ok(None);
            }
            meta = Meta::parse(&document)?;
            if let Some(Meta { requires: Err(error), .. }) = meta {
                return Err(error);
            }
        }
    }
    let mut warnings: Vec<_> = document.duplicate_key_warnings().collect();
    // Definitions hold only schemas, and are nearly all of a provider's YAML.
    if role == Role::Example || !name.kind.ends_with("Definition") {
        warnings.extend(secret_warnings(&document));
    }
    let object = Object {
        name,
        file: document.file().into(),
        line: root.line(),
        text: document.without_comments().into_owned(),
    };
    Ok(Some(Parsed { object, meta, warnings }))
}

fn parse_source(source: &Source, role: Role, is_hidden: bool) -> Vec<Result<Parsed, yaml::Error>> {
    source.chunks().into_par_iter().filter_map(|chunk| parse_chunk(chunk, role, is_hidden).transpose()).collect()
}

fn parse_files(files: &[SourceFile], role: Role) -> Result<Vec<Result<Parsed, yaml::Error>>> {
    if files.iter().filter(|file| !file.is_hidden).map(|file| file.size).sum::<u64>() > yaml::MAX_SIZE {
        return Err(Error::TooLarge);
    }
    let parse = |file: &SourceFile| match Source::read(&file.path) {
        Ok(source) => parse_source(&source, role, file.is_hidden),
        // Such as the `._x.yaml` that macOS leaves beside `x.yaml`.
        Err(yaml::Error::Invalid { .. })
            if file.is_hidden
                && !std::fs::read(&file.path)
                    .is_ok_and(|bytes| claims_to_be_content(&String::from_utf8_lossy(&bytes))) =>
        {
            Vec::new()
        }
        Err(error) => vec![Err(error)],
    };
    // Files differ a thousandfold in size, so each is a task of its own.
    Ok(files.par_iter().with_max_len(1).flat_map_iter(parse).collect())
}

/// Refuses an object that its kind of package may not hold, or that came before.
struct Admission {
    /// `None` if the tree has no meta object, which is then the only fault worth reporting.
    kind: Option<Kind>,
    meta_place: Option<String>,
    /// Where each object is, by its kind and name.
    places: HashMap<(String, String), String>,
}

impl Admission {
    fn admit(&mut self, parsed: Parsed) -> Result<Parsed, yaml::Error> {
        let object = &parsed.object;
        let place = format!("{}:{}", object.file, object.line);
        if parsed.meta.is_some() {
            if let Some(other) = self.meta_place.replace(place) {
                return Err(object.error(format!("a package has one meta object, and there is another at {other}")));
            }
        } else if let Some(kind) = self.kind {
            check_object(object, kind)?;
            if let Some(other) = self.places.insert((object.name.kind.clone(), object.name.name.clone()), place) {
                return Err(object.error(format!("{} is also defined at {other}", object.name)));
            }
        }
        Ok(parsed)
    }
}

impl Contents {
    /// Reads on all cores, and reports everything that is wrong at once.
    ///
    /// `rendered` is metadata that `batch` made from a template, and comes before `files`.
    pub(super) fn read(
        root: &Path,
        rendered: Option<&Source>,
        files: &[SourceFile],
        examples: Option<Examples>,
    ) -> Result<Self> {
        let example_files = examples.as_ref().map_or(&[][..], |examples| &examples.files);
        let (parsed_files, parsed_examples) =
            rayon::join(|| parse_files(files, Role::Content), || parse_files(example_files, Role::Example));
        let mut content = rendered.map(|source| parse_source(source, Role::Content, false)).unwrap_or_default();
        content.extend(parsed_files?);
        let meta = content.iter().flatten().find_map(|parsed| parsed.meta.clone());

        let mut admission =
            Admission { kind: meta.as_ref().map(|meta| meta.kind), meta_place: None, places: HashMap::new() };
        let mut errors = Vec::new();
        let mut warnings = Vec::new();
        let mut objects = Vec::new();
        for parsed in content {
            match parsed.and_then(|parsed| admission.admit(parsed)) {
                Ok(parsed) => {
                    warnings.extend(parsed.warnings);
                    objects.insert(if parsed.meta.is_some() { 0 } else { objects.len() }, parsed.object);
                }
                Err(error) => errors.push(error),
            }
        }
        let mut example_objects = Vec::new();
        for parsed in parsed_examples? {
            match parsed {
                Ok(parsed) => {
                    warnings.extend(parsed.warnings);
                    example_objects.push(parsed.object);
                }
                Err(error) => errors.push(error),
            }
        }
        if !errors.is_empty() {
            return Err(Error::Invalid(errors));
        }
        let meta = meta.ok_or_else(|| Error::NoMeta(root.into()))?;
        let Some(examples) = examples else { return Ok(Self { meta, objects, examples: None, warnings }) };
        warnings.extend(examples.warnings);
        Ok(Self { meta, objects, examples: Some(example_objects), warnings })
    }
}
