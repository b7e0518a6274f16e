//! Reads YAML as Kubernetes does, with positions, and writes it so that it reads back the same.
//!
//! Kubernetes follows YAML 1.1: `yes` is a boolean, `0644` is octal, `<<` merges and the last
//! duplicate key wins. No serde crate agrees on all of these, so the loader is ours.

mod edit;
mod load;
mod node;
mod scalar;
mod source;

use serde::Serialize;

pub(crate) use edit::Editor;
pub use load::Document;
pub use node::Node;
pub(crate) use source::Extent;
pub use source::{Chunk, MAX_SIZE, Source};

use crate::diagnostic::Excerpt;
use crate::{Diagnostic, Failure, FileError};

/// YAML that cannot be read.
#[derive(Clone, Debug, thiserror::Error)]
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

/// Writes one document.
///
/// # Panics
///
/// If `value` has no YAML form, which plain data always has.
pub fn to_string(value: &impl Serialize) -> String {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false, compact_list_indent: false };
    serde_saphyr::to_string_with_options(value, options).expect("plain data has a YAML form")
}

/// Writes a stream of documents.
pub fn to_stream<T: Serialize>(values: impl IntoIterator<Item = T>) -> String {
    values.into_iter().map(|value| format!("---\n{}", to_string(&value))).collect()
}

#[cfg(test)]
mod tests;
