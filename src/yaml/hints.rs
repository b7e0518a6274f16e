//! Names the slip behind an error, since a parser says only what it expected next.

use granit_parser::ScanError;

use super::node::Content;
use super::{Chunk, Error, Node, Source};
use crate::diagnostic::closest;

/// What to do about a line that gave an error, if it has one of the usual slips.
fn advice(line: &str) -> Option<&'static str> {
    let content = line.trim_start_matches([' ', '\t']);
    let entry = content.trim_start_matches("- ");
    let value = entry.split_once(": ").map_or("", |(_, value)| value.trim_start());
    Some(match () {
        () if line[..line.len() - content.len()].contains('\t') => "indent with spaces, not tabs",
        () if content.starts_with("```") => "remove the lines of backticks, which belong to Markdown",
        () if content.starts_with(['–', '—', '•']) => "start each entry of a list with a plain `-`",
        () if content.starts_with('-') && content[1..].starts_with(char::is_alphabetic) => "put a space after the `-`",
        () if content.contains(['“', '”', '„', '‘', '’']) => {
            "this line has curly quotes, and YAML knows only straight ones"
        }
        () if value.starts_with(['>', '*', '!', '@', '|', '%']) => {
            "YAML gives that first character a meaning; put the value in quotes"
        }
        () if entry.split_once(':').is_some_and(|(key, rest)| {
            key.chars().all(char::is_alphabetic) && rest.starts_with(|next: char| next.is_alphanumeric() || next == '"')
        }) =>
        {
            "put a space after the `:`"
        }
        () => return None,
    })
}

impl Chunk<'_> {
    pub(super) fn syntax_error(&self, cause: &ScanError) -> Error {
        let at = |index: usize, message: &str| self.source.error(self.first_line + index, message);
        let (index, lines) = (cause.marker().line().saturating_sub(1), || self.text.lines());
        if let Some(conflict) = lines().position(|line| line.starts_with("<<<<<<< ")) {
            return at(conflict, "a merge conflict starts here");
        }
        let has_wrong_space =
            |line: &str| line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}');
        if let Some(spaced) = lines().take(index + 1).position(has_wrong_space) {
            return at(spaced, "this line has a no-break space where YAML needs a plain one");
        }
        // A parser often notices a slip one line early or late.
        let near = [Some(index), index.checked_sub(1), Some(index + 1)].into_iter().flatten();
        let advised = |near: usize| {
            let line = lines().nth(near)?;
            // A neighbour may well start a block of text on purpose.
            let starts_block = near != index && line.trim_end_matches(['-', '+']).ends_with(['|', '>']);
            Some((near, advice(line).filter(|_| !starts_block)?))
        };
        match near.filter_map(advised).next() {
            Some((near, advice)) if near == index => at(index, &cause.info()).with_hint(advice),
            Some((near, advice)) => {
                at(index, &cause.info()).with_hint(format!("line {}: {advice}", self.first_line + near))
            }
            None if cause.info().contains("did not find expected") && cause.info().contains("block") => {
                at(index, &cause.info()).with_hint("check that this line is indented like the others of its entry")
            }
            None => at(index, &cause.info()),
        }
    }
}

impl Source {
    /// Gives a hint to an error of this source that has none, if its line suggests one.
    pub(crate) fn with_advice(&self, error: Error) -> Error {
        match &error {
            Error::Invalid { line, hint: None, .. }
                if let Some(advice) = self.text().lines().nth(line.saturating_sub(1)).and_then(advice) =>
            {
                error.with_hint(advice)
            }
            _ => error,
        }
    }
}

/// The message and the hint for a value that serde refused with `cause`.
pub(super) fn misfit(cause: &str, key: Option<&str>, node: &Node<'_>) -> (String, Option<String>) {
    let (fact, expected) = cause.rsplit_once(", expected ").unwrap_or((cause, ""));
    match (&node.content, key) {
        _ if let Some(written) =
            ["unknown field ", "unknown variant "].iter().find_map(|start| fact.strip_prefix(start)) =>
        {
            let meant = closest(written.trim_matches('`'), expected.split('`').skip(1).step_by(2));
            (
                cause.replacen("unknown variant", "unknown value", 1),
                meant.map(|meant| format!("did you mean `{meant}`?")),
            )
        }
        _ if !fact.starts_with("invalid type") => (cause.into(), None),
        (_, Some(key)) if node.is_null() => (format!("`{key}` has no value"), Some(format!("give it {expected}"))),
        (Content::Plain(text), Some(key)) if expected == "a string" => (
            format!("`{key}: {text}` is read as the value {}, not as text", node.to_json()),
            Some(format!("put it in quotes: `{key}: \"{text}\"`")),
        ),
        (_, Some(key)) => (format!("`{key}`: {cause}"), None),
        (_, None) => (cause.into(), None),
    }
}
