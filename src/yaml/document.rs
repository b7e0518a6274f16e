//! A parsed document, and what can be asked of it.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

use super::{Chunk, Error, Node, hints, secrets};
use crate::Warning;
use crate::diagnostic::Excerpt;

/// One parsed document.
#[derive(Debug)]
pub struct Document<'a> {
    pub(super) chunk: Chunk<'a>,
    pub(super) root: Node<'a>,
    /// Byte ranges in the chunk, in order.
    pub(super) comments: Vec<Range<usize>>,
    pub(super) duplicates: Vec<(String, u32)>,
    /// Roughly how many nodes came from aliases.
    pub(super) copied_weight: usize,
    /// The first line with an unquoted `!=`.
    pub(super) operator_line: Option<u32>,
}

impl<'a> Document<'a> {
    /// The top value.
    pub fn root(&self) -> &Node<'a> {
        &self.root
    }

    /// The name of the source.
    pub fn file(&self) -> &'a str {
        self.chunk.source.name()
    }

    /// An error at one of this document's values.
    pub(crate) fn error(&self, node: &Node<'_>, message: impl Into<String>) -> Error {
        self.chunk.source.error(node.line(), message)
    }

    /// The items of the list under `path`, which may be absent or null but nothing else.
    pub(crate) fn list(&self, path: &[&str]) -> Result<&[Node<'a>], Error> {
        match self.root.at(path) {
            Some(node) if !matches!(node.type_name(), "array" | "null") => {
                Err(self.error(node, format!("`{}` must be a list, with `-` before each entry", path.join("."))))
            }
            node => Ok(node.map_or(&[], Node::items)),
        }
    }

    /// Each key that overrides an earlier one, with its line.
    pub(crate) fn duplicate_keys(&self) -> impl Iterator<Item = (&str, usize)> {
        self.duplicates.iter().map(|(key, line)| (key.as_str(), *line as usize))
    }

    /// The line of each key that overrides an earlier one, with a message that shows no Secret.
    fn duplicate_key_messages(&self) -> impl Iterator<Item = (usize, String)> {
        let redaction = LazyCell::new(|| self.chunk.redaction());
        self.duplicate_keys()
            .map(move |(key, line)| (line, redaction.message(line, &format!("key `{}` appears twice", Excerpt(key)))))
    }

    /// A warning for each key that overrides an earlier one.
    pub(crate) fn duplicate_key_warnings(&self) -> impl Iterator<Item = Warning> {
        self.duplicate_key_messages().map(|(line, message)| {
            Warning::new(format!("{}:{line}: {message}; the last one wins", Excerpt(self.file())))
        })
    }

    /// Fails if a key appears twice, for files of ours where that can only be a mistake.
    pub(crate) fn refuse_duplicate_keys(&self) -> Result<(), Error> {
        match self.duplicate_key_messages().next() {
            Some((line, message)) => Err(self.chunk.source.error(line, message)),
            None => Ok(()),
        }
    }

    /// Fails at an unquoted `!=`, which YAML takes for a tag and drops, so that `!= v1` would mean `v1`.
    pub(crate) fn refuse_unquoted_operators(&self) -> Result<(), Error> {
        self.operator_line.map_or(Ok(()), |line| {
            let error = self.chunk.source.error(line as usize, "YAML drops a `!=` that is not in quotes");
            Err(error.with_hint("put the value in quotes"))
        })
    }

    /// Converts one of this document's values, naming the line of whatever does not fit.
    pub(crate) fn deserialize<T: DeserializeOwned>(&self, node: &Node<'_>) -> Result<T, Error> {
        serde_path_to_error::deserialize(node.to_json()).map_err(|error| {
            // Not the whole document, or a Secret in a package's readme would obscure every error in its metadata.
            let written = self.chunk.source.text().get(node.span.start as usize..node.span.end as usize);
            let may_be_secret = written.is_none_or(secrets::mentions_secret);
            let (mut node, mut line, mut key) = (node, node.line, None);
            for segment in error.path() {
                match segment {
                    Segment::Map { key: name } if let Some(entry) = node.entry(name) => {
                        (node, line, key) = (&entry.value, entry.key_line, Some(name.as_str()))
                    }
                    Segment::Seq { index } if let Some(item) = node.items().get(*index) => {
                        (node, line) = (item, item.line)
                    }
                    _ => break,
                }
            }
            let cause = error.inner().to_string();
            let (message, hint) = if may_be_secret {
                (hints::explain_refused_secret(&cause, key), None)
            } else {
                hints::explain_refused_value(&cause, key, node)
            };
            Error::Invalid { file: self.file().into(), line: line as usize, message, hint }
        })
    }

    /// The document as it was written, less its comments.
    pub(crate) fn without_comments(&self) -> Cow<'a, str> {
        let text = self.chunk.text;
        let mut position = blank_lines_length(text);
        if self.comments.is_empty() {
            return text[position..].into();
        }
        let mut kept = String::with_capacity(text.len());
        for comment in &self.comments {
            kept.push_str(text[position..comment.start].trim_end_matches([' ', '\t']));
            position = comment.end;
            if kept.is_empty() || kept.ends_with('\n') {
                // The blank lines below go too, or they would join a block scalar above.
                position += blank_lines_length(&text[position..]);
            }
        }
        kept.push_str(&text[position..]);
        kept.into()
    }
}

fn blank_lines_length(text: &str) -> usize {
    let blank = &text[..text.len() - text.trim_ascii_start().len()];
    blank.rfind('\n').map_or(0, |newline| newline + 1)
}
