//! Reads YAML as Kubernetes does, with positions, and writes it so that it reads back the same.
//!
//! Kubernetes follows YAML 1.1: `yes` is a boolean, `0644` is octal, `<<` merges and the last
//! duplicate key wins. No serde crate agrees on all of these, so the loader is ours.

mod document;
mod edit;
mod hints;
mod load;
mod node;
mod scalar;
mod secrets;
mod source;
mod write;

pub use document::Document;
pub(crate) use edit::Editor;
pub use node::Node;
pub(crate) use secrets::{Redaction, is_ordinary_key, is_secret_kind, names_credential};
pub use source::Source;
pub(crate) use source::{Chunk, Extent, MAX_SIZE};
pub(crate) use write::to_unescaped_string;
pub use write::{to_stream, to_string};

use crate::diagnostic::Excerpt;
use crate::{Diagnostic, Failure, FileError};

/// YAML that cannot be read.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file cannot be read.
    #[error(transparent)]
    File(#[from] FileError),
    /// The text is not YAML, or not the YAML that was expected.
    #[error("{}:{line}: {}", Excerpt(.file), Excerpt(.message))]
    Invalid {
        /// The name of the source.
        file: String,
        /// The line, counted from 1.
        line: usize,
        /// What is wrong there.
        message: String,
        /// How to put it right.
        hint: Option<String>,
    },
}

impl Error {
    pub(crate) fn with_hint(mut self, remedy: impl Into<String>) -> Self {
        if let Self::Invalid { hint, .. } = &mut self {
            *hint = Some(remedy.into());
        }
        self
    }
}

impl Diagnostic for Error {
    fn failure(&self) -> Failure {
        Failure::Input
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::File(_) => None,
            Self::Invalid { hint, .. } => hint.clone(),
        }
    }
}

#[cfg(test)]
mod tests;
