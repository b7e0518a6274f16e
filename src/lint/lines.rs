//! The lines that findings point at: their text, and the comments that allow a code on them.

use std::cell::OnceCell;

use super::Code;
use crate::yaml::{Chunk, Redaction, Source};

const LONGEST_SNIPPET: usize = 200;

/// A file or one of its documents, split into lines once, when a finding first needs one.
pub(super) struct Lines<'a> {
    file: &'a str,
    text: &'a str,
    /// The number, in the file, of the first line of `text`.
    first: usize,
    split: OnceCell<Vec<Line<'a>>>,
    /// The documents of `text` in order, each with what may be shown of it.
    documents: Vec<(Chunk<'a>, OnceCell<Redaction<'a>>)>,
}

#[derive(Clone, Copy, Default)]
struct Line<'a> {
    text: &'a str,
    /// What follows `# xpkg:allow`.
    allowed: &'a str,
    is_comment: bool,
}

impl<'a> Lines<'a> {
    pub fn of_source(source: &'a Source) -> Self {
        Self::new(source.name(), source.text(), 1, source.chunks())
    }

    pub fn of_chunk(chunk: Chunk<'a>) -> Self {
        Self::new(chunk.file(), chunk.text(), chunk.first_line(), [chunk])
    }

    /// For a file whose text is not at hand, so that every snippet is empty.
    pub fn without_text(file: &'a str) -> Self {
        Self::new(file, "", 1, [])
    }

    fn new(file: &'a str, text: &'a str, first: usize, chunks: impl IntoIterator<Item = Chunk<'a>>) -> Self {
        let documents = chunks.into_iter().map(|chunk| (chunk, OnceCell::new())).collect();
        Self { file, text, first, split: OnceCell::new(), documents }
    }

    pub fn file(&self) -> &'a str {
        self.file
    }

    /// The start of a line, to show beside a finding, with the values of a Secret masked.
    pub fn snippet(&self, number: usize) -> String {
        let start: String = self.get(number).text.chars().take(LONGEST_SNIPPET).collect();
        self.redaction(number).map_or_else(String::new, |redaction| redaction.line(number, &start))
    }

    /// A message about a line, with whatever it may quote of a Secret masked.
    pub fn redact(&self, number: usize, message: &str) -> String {
        self.redaction(number).map_or_else(|| message.into(), |redaction| redaction.message(number, message))
    }

    /// That of the document which has the line. Lines above the first document count as part of it.
    fn redaction(&self, number: usize) -> Option<&Redaction<'a>> {
        let started = self.documents.partition_point(|(chunk, _)| chunk.first_line() <= number);
        let (chunk, redaction) = self.documents.get(started.saturating_sub(1))?;
        Some(redaction.get_or_init(|| chunk.redaction()))
    }

    /// Whether a comment on the line, or alone on the one above, allows `code`.
    pub fn allows(&self, number: usize, code: Code) -> bool {
        let names_code = |line: Line<'_>| line.allowed.split([' ', ',']).any(|name| name == code.name());
        let above = self.get(number.saturating_sub(1));
        names_code(self.get(number)) || (above.is_comment && names_code(above))
    }

    fn get(&self, number: usize) -> Line<'a> {
        let line = |text: &'a str| Line {
            text,
            allowed: text.split_once("# xpkg:allow ").map_or("", |(_, codes)| codes),
            is_comment: text.trim_start().starts_with('#'),
        };
        let split = self.split.get_or_init(|| self.text.lines().map(line).collect());
        number.checked_sub(self.first).and_then(|index| split.get(index).copied()).unwrap_or_default()
    }
}
