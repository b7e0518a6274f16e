//! Names the typing mistake behind an error, since a parser says only what it expected next.

use granit_parser::{ErrorKind, ScanError};

use super::node::Content;
use super::{Chunk, Error, Node, Source, secrets};
use crate::diagnostic::closest;

/// What to do about a line that gave an error, if it has one of the usual mistakes.
fn hint_for_line(line: &str) -> Option<&'static str> {
    let content = line.trim_start_matches([' ', '\t']);
    let indentation = &line[..line.len() - content.len()];
    let entry = content.trim_start_matches("- ");
    let value = entry.split_once(": ").map_or("", |(_, value)| value.trim_start());
    let lacks_space_after_colon = entry.split_once(':').is_some_and(|(key, rest)| {
        key.chars().all(char::is_alphabetic) && rest.starts_with(|next: char| next.is_alphanumeric() || next == '"')
    });
    if indentation.contains('\t') {
        Some("indent with spaces, not tabs")
    } else if content.starts_with("```") {
        Some("remove the lines of backticks, which belong to Markdown")
    } else if content.starts_with(['–', '—', '•']) {
        Some("start each entry of a list with a plain `-`")
    } else if content.starts_with('-') && content[1..].starts_with(char::is_alphabetic) {
        Some("put a space after the `-`")
    } else if content.contains(['“', '”', '„', '‘', '’']) {
        Some("this line has curly quotes, and YAML knows only straight ones")
    } else if value.starts_with(['>', '*', '!', '@', '|', '%']) {
        Some("YAML gives that first character a meaning; put the value in quotes")
    } else if lacks_space_after_colon {
        Some("put a space after the `:`")
    } else {
        None
    }
}

impl Chunk<'_> {
    /// The parser's error at its line in the source, with a hint if the text near it suggests one.
    pub(super) fn syntax_error(&self, cause: &ScanError) -> Error {
        let at = |index: usize, message: &str| self.source.error(self.first_line + index, message);
        let index = cause.marker().line().saturating_sub(1);
        if let Some(conflict) = self.text.lines().position(|line| line.starts_with("<<<<<<< ")) {
            return at(conflict, "a merge conflict starts here");
        }
        let has_wrong_space =
            |line: &str| line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}');
        if let Some(spaced) = self.text.lines().take(index + 1).position(has_wrong_space) {
            return at(spaced, "this line has a no-break space where YAML needs a plain one");
        }
        let message = match cause.kind() {
            // This is the parser's only message that quotes a value.
            ErrorKind::UnexpectedCharacter { .. } if self.may_hold_secret() => "unexpected character".into(),
            _ => cause.info(),
        };
        let error = at(index, &message);
        if let Some(hint) = self.hint_near(index) {
            error.with_hint(hint)
        } else if message.contains("did not find expected") && message.contains("block") {
            error.with_hint("check that this line is indented like the others of its entry")
        } else {
            error
        }
    }

    /// A hint for the line at `index` or a neighbour, since a parser often notices a mistake one line early or late.
    fn hint_near(&self, index: usize) -> Option<String> {
        if let Some(hint) = self.text.lines().nth(index).and_then(hint_for_line) {
            return Some(hint.into());
        }
        for neighbour in index.checked_sub(1).into_iter().chain([index + 1]) {
            let Some(line) = self.text.lines().nth(neighbour) else { continue };
            // A neighbour may well start a block scalar on purpose.
            let starts_block = line.trim_end_matches(['-', '+']).ends_with(['|', '>']);
            if !starts_block && let Some(hint) = hint_for_line(line) {
                return Some(format!("line {}: {hint}", self.first_line + neighbour));
            }
        }
        None
    }
}

impl Source {
    /// Gives a hint to an error of this source that has none, if its line suggests one.
    pub(crate) fn with_advice(&self, error: Error) -> Error {
        match &error {
            Error::Invalid { line, hint: None, .. }
                if let Some(hint) = self.text().lines().nth(line.saturating_sub(1)).and_then(hint_for_line) =>
            {
                error.with_hint(hint)
            }
            _ => error,
        }
    }
}

/// The message for a value that serde refused with `cause`, where it may be part of a Secret.
pub(super) fn explain_refused_secret(cause: &str, key: Option<&str>) -> String {
    let has_ordinary_key = key.is_some_and(secrets::is_ordinary_key);
    // Serde's other messages quote the value, and so do those of our own types.
    if cause.starts_with("missing field ") || (cause.starts_with("unknown field ") && has_ordinary_key) {
        cause.into()
    } else {
        "this is not what belongs here; it is not shown, since it may be part of a Secret".into()
    }
}

/// The message and the hint for a value that serde refused with `cause`.
pub(super) fn explain_refused_value(cause: &str, key: Option<&str>, node: &Node<'_>) -> (String, Option<String>) {
    let (fact, expected) = cause.rsplit_once(", expected ").unwrap_or((cause, ""));
    if let Some(written) = fact.strip_prefix("unknown field ").or(fact.strip_prefix("unknown variant ")) {
        let meant = closest(written.trim_matches('`'), expected.split('`').skip(1).step_by(2));
        let hint = meant.map(|meant| format!("did you mean `{meant}`?"));
        return (cause.replacen("unknown variant", "unknown value", 1), hint);
    }
    let Some(key) = key else { return (cause.into(), None) };
    if !fact.starts_with("invalid type") {
        return (cause.into(), None);
    }
    match &node.content {
        _ if node.is_null() => (format!("`{key}` has no value"), Some(format!("give it {expected}"))),
        Content::Plain(text) if expected == "a string" => (
            format!("`{key}: {text}` is read as the value {}, not as text", node.to_json()),
            Some(format!("put it in quotes: `{key}: \"{text}\"`")),
        ),
        _ => (format!("`{key}`: {cause}"), None),
    }
}
