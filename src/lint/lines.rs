//! The lines that findings point at: their text, and the comments that allow a code on them.

use std::cell::OnceCell;

use super::Code;
use crate::yaml::{Chunk, Source};

const LONGEST_SNIPPET: usize = 200;

/// A file or one of its documents, split into lines once, when a finding first needs one.
pub(super) struct Lines<'a> {
    file: &'a str,
    text: &'a str,
    /// The number, in the file, of the first line of `text`.
    first: usize,
    split: OnceCell<Vec<Line<'a>>>,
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
        Self { file: source.name(), text: source.text(), first: 1, split: OnceCell::new() }
    }

    pub fn of_chunk(chunk: Chunk<'a>) -> Self {
        Self { file: chunk.file(), text: chunk.text(), first: chunk.first_line(), split: OnceCell::new() }
    }

    /// For a file whose text is not at hand, so that every snippet is empty.
    pub fn without_text(file: &'a str) -> Self {
        Self { file, text: "", first: 1, split: OnceCell::new() }
    }

    pub fn file(&self) -> &'a str {
        self.file
    }

    /// The start of a line, to show beside a finding.
    pub fn snippet(&self, number: usize) -> String {
        self.get(number).text.chars().take(LONGEST_SNIPPET).collect()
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
