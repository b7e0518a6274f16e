//! The places where one image can be.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::{NameError, Reference, Repository, Tag};

/// A reference, `oci:PATH[:REF]` or a package file.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Location {
    /// An image in a registry.
    Registry(Reference),
    /// An image in an OCI layout: a directory, or a tar when the path ends in `.tar`.
    Layout {
        /// The directory or tar.
        path: PathBuf,
        /// Which image; a layout with only one needs no name.
        reference: Option<Reference>,
    },
    /// A tar that holds one image: a `.xpkg` file, or what `docker save` writes.
    File(PathBuf),
}

impl Location {
    /// The reference that is part of the location, if any.
    pub fn reference(&self) -> Option<&Reference> {
        match self {
            Self::Registry(reference) => Some(reference),
            Self::Layout { reference, .. } => reference.as_ref(),
            Self::File(_) => None,
        }
    }
}

/// Whether the text starts as no reference can.
pub(super) fn is_path(text: &str) -> bool {
    text.starts_with(['.', '/']) || Path::new(text).is_absolute()
}

/// What follows `oci:`, if the text starts so.
pub(super) fn strip_layout_scheme(text: &str) -> Result<Option<&str>, NameError> {
    // Helm writes a registry as `oci://HOST`, and a login there must not become the name of a directory.
    if text.starts_with("oci://") && !text.starts_with("oci:///") {
        NameError::refuse_login(text)?;
    }
    Ok(text.strip_prefix("oci:"))
}

impl FromStr for Location {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let Some(rest) = strip_layout_scheme(text)? else {
            let is_file =
                [".xpkg", ".tar", ".tar.gz", ".tgz"].iter().any(|extension| text.ends_with(extension)) || is_path(text);
            return if is_file { Ok(Self::File(text.into())) } else { text.parse().map(Self::Registry) };
        };
        // The colon of a drive letter belongs to the path.
        let is_after_drive_letter = |colon: usize| colon == 1 && rest[2..].starts_with(['\\', '/']);
        let (path, name) = match rest.match_indices(':').find(|(colon, _)| !is_after_drive_letter(*colon)) {
            Some((colon, _)) => (&rest[..colon], Some(&rest[colon + 1..])),
            None => (rest, None),
        };
        if path.is_empty() {
            return Err(NameError::NoPath);
        }
        // Other tools name a layout's images by a bare tag.
        let parse = |name: &str| name.parse::<Tag>().map(|tag| Repository::UNNAMED.at(tag)).or_else(|_| name.parse());
        Ok(Self::Layout { path: path.into(), reference: name.map(parse).transpose()? })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry(reference) => reference.fmt(f),
            Self::Layout { path, reference: None } => write!(f, "oci:{}", path.display()),
            Self::Layout { path, reference: Some(reference) } => write!(f, "oci:{}:{reference}", path.display()),
            Self::File(path) => path.display().fmt(f),
        }
    }
}
