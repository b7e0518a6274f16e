//! Keeps the values of a Secret out of snippets and messages.
//!
//! The documents that get quoted are the broken ones, so whether one holds a Secret is decided from
//! its words and not from its structure. All values of such a document are masked, because an alias,
//! a patch or a wrongly indented line can put a Secret's value anywhere in it.

use std::collections::{HashMap, HashSet};

use granit_parser::Event;

use super::Chunk;
use super::load::{MAX_VALUES, events};

const MASK: &str = "***";
/// The kinds that have a `data` field with nothing secret in it.
const PUBLIC_DATA_KINDS: [&str; 2] = ["ConfigMap", "EnvironmentConfig"];
/// The kinds that set a package's environment, where a token may go by any name.
const RUNTIME_KINDS: [&str; 2] = ["DeploymentRuntimeConfig", "ControllerConfig"];

/// Runs of letters and digits, so that quotes, escapes and a missing space make no difference.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

/// Whether `word` is `lowercase` in any case, with at most one typing mistake.
fn resembles(word: &str, lowercase: &str) -> bool {
    word.len().abs_diff(lowercase.len()) <= 1 && strsim::osa_distance(&word.to_ascii_lowercase(), lowercase) <= 1
}

/// Whether a `kind` is Secret, or a mistyped one.
pub(crate) fn is_secret_kind(kind: &str) -> bool {
    resembles(kind, "secret")
}

/// Whether an environment variable is named as credentials are, such as `API_TOKEN`.
pub(crate) fn names_credential(variable: &str) -> bool {
    const ENDINGS: [&str; 6] = ["token", "password", "passwd", "secret", "key", "credentials"];
    let variable = variable.to_ascii_lowercase();
    ENDINGS.iter().any(|ending| variable.ends_with(ending))
}

fn has_key(text: &str, key: &str) -> bool {
    text.match_indices(key).any(|(start, key)| {
        let is_suffix = text[..start].ends_with(|previous: char| previous.is_ascii_alphanumeric());
        !is_suffix && text[start + key.len()..].trim_start_matches(['"', '\'', '\\', ' ']).starts_with(':')
    })
}

/// Whether text has `kind: Secret`, one of a Secret's two fields, or an environment that may hold a
/// credential, at any depth. It need not parse.
pub(super) fn mentions_secret(text: &str) -> bool {
    let mut has_public_kind = false;
    let mut previous = "";
    for word in words(text) {
        if resembles(word, "stringdata") || (is_secret_kind(word) && resembles(previous, "kind")) {
            return true;
        }
        has_public_kind |= previous == "kind" && PUBLIC_DATA_KINDS.contains(&word);
        previous = word;
    }
    let may_set_credential = |word| RUNTIME_KINDS.contains(&word) || names_credential(word);
    (!has_public_kind && has_key(text, "data")) || (has_key(text, "env") && words(text).any(may_set_credential))
}

/// Whether a key looks like one. `{password:hunter2}`, which lacks a space, has the value in its key.
pub(crate) fn is_ordinary_key(key: &str) -> bool {
    key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte))
}

/// `message` with everything masked from its first backtick to its last.
pub(super) fn mask_quotations(message: &str) -> String {
    match (message.split_once('`'), message.rsplit_once('`')) {
        (Some((before, _)), Some((_, after))) => format!("{before}`{MASK}`{after}"),
        _ => message.into(),
    }
}

/// What may be shown of one document. Ask for it only when there is something to report.
#[derive(Default)]
pub(crate) struct Redaction<'a> {
    hides_values: bool,
    /// The first key of each line as it is written, by line number.
    first_keys: HashMap<usize, &'a str>,
    /// The lines on which what the parser took for a key may be a value.
    lines_with_odd_keys: HashSet<usize>,
}

impl<'a> Chunk<'a> {
    pub(super) fn may_hold_secret(&self) -> bool {
        // A stray `---` cuts the end of a Secret off, as a document with no kind.
        mentions_secret(self.text) || (!words(self.text).any(|word| word == "kind") && self.source.mentions_secret())
    }

    /// Decides what may be shown of this document.
    pub(crate) fn redaction(&self) -> Redaction<'a> {
        if !self.may_hold_secret() {
            return Redaction::default();
        }
        let mut redaction = Redaction { hides_values: true, ..Redaction::default() };
        // For each open collection: `None` for a sequence, and otherwise whether a key comes next.
        let mut open: Vec<Option<bool>> = Vec::new();
        for event in events(self.text).take(3 * MAX_VALUES) {
            let Ok((event, span)) = event else {
                // Where the syntax is broken, a line of a block scalar can pass for a key.
                redaction.first_keys.clear();
                break;
            };
            let starts_node = matches!(
                event,
                Event::Scalar { .. } | Event::Alias { .. } | Event::SequenceStart { .. } | Event::MappingStart { .. }
            );
            let mut is_key = false;
            if starts_node && let Some(Some(expects_key)) = open.last_mut() {
                is_key = *expects_key;
                *expects_key = !is_key;
            }
            match event {
                Event::SequenceStart { .. } => open.push(None),
                Event::MappingStart { .. } => open.push(Some(true)),
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => _ = open.pop(),
                Event::Scalar { value, .. } if is_key => {
                    let line = self.first_line + span.start.line() - 1;
                    let range = span.byte_range().unwrap_or_default();
                    if is_ordinary_key(&value) && self.text[range.end..].trim_start_matches(' ').starts_with(':') {
                        redaction.first_keys.entry(line).or_insert(&self.text[range]);
                    } else {
                        redaction.lines_with_odd_keys.insert(line);
                    }
                }
                _ => {}
            }
        }
        redaction
    }
}

impl Redaction<'_> {
    /// The line `number`, whose text is `line`. Of a Secret, only the indentation and a leading key remain.
    pub fn line(&self, number: usize, line: &str) -> String {
        let content = line.trim_start_matches([' ', '\t']).trim_start_matches("- ");
        if !self.hides_values || content.is_empty() {
            return line.into();
        }
        let indentation = &line[..line.len() - content.len()];
        if let Some(key) = self.first_keys.get(&number)
            && let Some(value) = content.strip_prefix(key).and_then(|rest| rest.strip_prefix(':'))
        {
            return if value.trim().is_empty() { line.into() } else { format!("{indentation}{key}: {MASK}") };
        }
        format!("{indentation}{MASK}")
    }

    /// A message about the line `number`, which may name the keys on it.
    pub fn message(&self, number: usize, message: &str) -> String {
        if self.lines_with_odd_keys.contains(&number) { mask_quotations(message) } else { message.into() }
    }
}
