//! What every error and warning tells its reader besides the message.

use std::error::Error;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use unit_prefix::NumberPrefix;

/// Whose problem an error is. The command line turns this into its exit code.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Failure {
    /// The answer is no: a conflict, a stale lock, a bad signature or a refusal.
    Refused,
    /// The arguments or a file are wrong.
    Input,
    /// A registry or a cluster failed.
    Remote,
}

/// An error that knows its class and, where there is one, the next step.
///
/// Its message is complete, and includes that of its cause. [`Error::source`] gives the cause
/// itself, for a caller that needs its type.
pub trait Diagnostic: Error + Send + Sync + 'static {
    /// Whose problem this is.
    fn failure(&self) -> Failure;

    /// What the reader can do about it.
    fn hint(&self) -> Option<String> {
        None
    }

    /// The separate errors that this one gathers, if it gathers any.
    fn parts(&self) -> Vec<&dyn Diagnostic> {
        Vec::new()
    }
}

/// Another library's error, kept as the source of one of ours. Unlike most errors it can be cloned,
/// which lets everyone who waits for one request have its failure.
#[derive(Clone, Debug)]
pub struct Cause(Arc<dyn Error + Send + Sync>);

impl Cause {
    /// Takes an error, or a message where there is none.
    pub(crate) fn new(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self(error.into().into())
    }
}

impl Deref for Cause {
    type Target = dyn Error + Send + Sync;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref()
    }
}

/// On one line, since the other library may quote a package or a server.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Excerpt(&self.0.to_string()).fmt(f)
    }
}

/// Something that the user should know, though the operation went ahead.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
pub struct Warning {
    /// The fact.
    pub message: String,
    /// What the reader can do about it.
    pub hint: Option<String>,
}

impl Warning {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None }
    }

    pub(crate) fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

/// Shows text that others wrote on one short line, so that it cannot pose as our own output.
pub(crate) struct Excerpt<'a>(pub &'a str);

impl fmt::Display for Excerpt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LONGEST: usize = 600;
        for (count, character) in self.0.chars().enumerate() {
            match character {
                _ if count == LONGEST => return f.write_str("..."),
                _ if crate::escape::is_control(character) => write!(f, "{}", character.escape_default())?,
                _ => write!(f, "{character}")?,
            }
        }
        Ok(())
    }
}

/// `1 package`, `2 packages`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `512 B`, `1.50 MB`.
pub(crate) fn byte_size(bytes: u64) -> String {
    match NumberPrefix::decimal(bytes as f64) {
        NumberPrefix::Standalone(_) => format!("{bytes} B"),
        NumberPrefix::Prefixed(prefix, number) => format!("{number:.2} {prefix}B"),
    }
}

/// Joins the items' text with a separator.
pub(crate) fn joined<T: fmt::Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// The candidate that `written` is most likely a misspelling of.
pub(crate) fn closest<'a>(written: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST: usize = 256;
    if written.len() > LONGEST {
        return None;
    }
    let written = written.to_lowercase();
    let scored = candidates.into_iter().map(|name| (strsim::osa_distance(&written, &name.to_lowercase()), name));
    scored.filter(|(distance, _)| *distance <= (written.len() / 3).clamp(1, 4)).min().map(|(_, name)| name)
}
