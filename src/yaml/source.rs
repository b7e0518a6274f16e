//! The text of a YAML stream, and its division into documents.

use std::borrow::Cow;
use std::path::Path;
use std::sync::OnceLock;

use super::load::{ALIAS_EXCESS, MAX_VALUES};
use super::{Document, Error, secrets};
use crate::files;

/// The most YAML that we read from one file: Crossplane's own limit on `package.yaml`.
pub(crate) const MAX_SIZE: u64 = 200 << 20;
/// The largest provider has about two thousand.
const MAX_DOCUMENTS: usize = 100_000;

/// A named YAML stream with `\n` line ends and a final newline, however it was saved.
#[derive(Debug)]
pub struct Source {
    name: String,
    text: String,
    had_crlf: bool,
    mentions_secret: OnceLock<bool>,
}

/// The text of one document, not yet parsed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chunk<'a> {
    pub(super) source: &'a Source,
    pub(super) text: &'a str,
    pub(super) offset: usize,
    pub(super) first_line: usize,
}

/// Where a chunk lies in its source, for finding it again without holding a borrow.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    offset: usize,
    length: usize,
    first_line: usize,
}

impl<'a> Chunk<'a> {
    /// The text as it was written.
    pub(crate) fn text(&self) -> &'a str {
        self.text
    }

    /// The name of the source.
    pub(crate) fn file(&self) -> &'a str {
        self.source.name()
    }

    /// The number, in the source, of the text's first line.
    pub(crate) fn first_line(&self) -> usize {
        self.first_line
    }

    pub(crate) fn extent(&self) -> Extent {
        Extent { offset: self.offset, length: self.text.len(), first_line: self.first_line }
    }

    /// The lines above the first that starts with `start`, if there is one.
    pub(crate) fn above(self, start: &str) -> Option<Self> {
        let newline = memchr::memmem::find(self.text.as_bytes(), format!("\n{start}").as_bytes())?;
        Some(Self { text: &self.text[..=newline], ..self })
    }
}

impl Source {
    /// Reads a file.
    ///
    /// # Errors
    ///
    /// If the file cannot be read or is larger than 200 MiB, and as for [`Self::decode`].
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::decode(path.display().to_string(), files::read(path, MAX_SIZE)?)
    }

    /// Decodes UTF-8, or UTF-16 with a byte order mark.
    ///
    /// # Errors
    ///
    /// If the bytes are in neither encoding, or hold more than 100,000 documents.
    pub fn decode(name: String, bytes: Vec<u8>) -> Result<Self, Error> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let bad_offset =
            if malformed { text.find(char::REPLACEMENT_CHARACTER) } else { memchr::memchr(0, text.as_bytes()) };
        if let Some(offset) = bad_offset {
            return Err(Error::Invalid {
                file: name,
                line: 1 + count_lines(&text[..offset]),
                message: "this is not UTF-8 text".into(),
                hint: Some("save the file as UTF-8".into()),
            });
        }
        // Plain UTF-8 keeps its buffer, which matters at a hundred megabytes.
        let is_unchanged = matches!(text, Cow::Borrowed(text) if text.len() == bytes.len());
        let text = if is_unchanged { String::from_utf8(bytes).unwrap_or_default() } else { text.into_owned() };
        let source = Self::new(name, text);
        source.check_document_count().map(|()| source)
    }

    fn check_document_count(&self) -> Result<(), Error> {
        if self.text.len() / SEPARATOR_LENGTH <= MAX_DOCUMENTS {
            return Ok(());
        }
        separators(self.text.as_bytes()).nth(MAX_DOCUMENTS).map_or(Ok(()), |offset| {
            let message = format!("the stream has more than the limit of {MAX_DOCUMENTS} documents");
            Err(self.error(1 + count_lines(&self.text[..offset]), message))
        })
    }

    /// Wraps text that is already decoded.
    pub fn new(name: String, mut text: String) -> Self {
        let had_crlf = memchr::memchr(b'\r', text.as_bytes()).is_some();
        if had_crlf {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        Self { name, text, had_crlf, mentions_secret: OnceLock::new() }
    }

    /// The name that errors give.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The whole text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether there is nothing but separators, comments and blank lines.
    pub(crate) fn is_empty(&self) -> bool {
        self.text.lines().all(|line| {
            let after_separator = line.strip_prefix("---").or(line.strip_prefix("...")).unwrap_or(line);
            !has_content(after_separator.as_bytes())
        })
    }

    /// Gives `text` the line ends that this source was saved with.
    pub(super) fn with_original_line_ends<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if self.had_crlf { text.replace('\n', "\r\n").into() } else { text.into() }
    }

    /// Whether any document may hold a Secret. The answer is kept, since every document may ask.
    pub(super) fn mentions_secret(&self) -> bool {
        *self.mentions_secret.get_or_init(|| secrets::mentions_secret(&self.text))
    }

    /// An error at one line of this source.
    pub(crate) fn error(&self, line: usize, message: impl Into<String>) -> Error {
        Error::Invalid { file: self.name.clone(), line, message: message.into(), hint: None }
    }

    /// Splits at separator lines, as Kubernetes does, so that documents can be parsed in parallel.
    pub(crate) fn chunks(&self) -> Vec<Chunk<'_>> {
        let mut chunks = Vec::new();
        let (mut start, mut line) = (0, 1);
        for end in separators(self.text.as_bytes()).chain([self.text.len()]) {
            let whole = &self.text[start..end];
            // Concatenating files leaves a byte order mark at the start of a document.
            let text = whole.strip_prefix("\n\u{feff}").unwrap_or(whole);
            if has_content(text.as_bytes()) {
                chunks.push(Chunk {
                    source: self,
                    text,
                    offset: end - text.len(),
                    first_line: line + usize::from(text.len() < whole.len()),
                });
            }
            line += count_lines(whole);
            start = (end + SEPARATOR_LENGTH).min(self.text.len());
        }
        chunks
    }

    /// The chunk that `extent` was taken from, which must be one of this source's.
    pub(crate) fn chunk(&self, Extent { offset, length, first_line }: Extent) -> Chunk<'_> {
        Chunk { source: self, text: &self.text[offset..offset + length], offset, first_line }
    }

    /// Parses every document that is not empty.
    ///
    /// # Errors
    ///
    /// At the first document that is not YAML, or that passes a limit on depth, size or aliases.
    pub fn documents(&self) -> Result<Vec<Document<'_>>, Error> {
        let (mut documents, mut copied_weight) = (Vec::new(), 0);
        for document in self.chunks().into_iter().filter_map(|chunk| chunk.parse().transpose()) {
            // These are all in memory at once.
            let document = documents.push_mut(document?);
            copied_weight += document.copied_weight;
            if copied_weight > MAX_VALUES {
                return Err(document.error(document.root(), ALIAS_EXCESS));
            }
        }
        Ok(documents)
    }

    /// Parses a source that must hold exactly one document.
    ///
    /// # Errors
    ///
    /// If there is no document or a second one, and as for [`Self::documents`].
    pub fn only_document(&self) -> Result<Document<'_>, Error> {
        let mut documents = self.chunks().into_iter().filter_map(|chunk| chunk.parse().transpose());
        match (documents.next().transpose()?, documents.next().transpose()?) {
            (Some(document), None) => Ok(document),
            (None, _) => Err(self.error(1, "the file is empty")),
            (_, Some(second)) => {
                Err(second.error(second.root(), "a second document starts here, but only one is allowed"))
            }
        }
    }
}

const SEPARATOR_LENGTH: usize = 3;

/// The offsets of `---` and `...` markers.
fn separators(text: &[u8]) -> impl Iterator<Item = usize> {
    let line_starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', text).map(|offset| offset + 1));
    line_starts.filter(|&start| match &text[start..] {
        [b'-', b'-', b'-', next, ..] | [b'.', b'.', b'.', next, ..] => next.is_ascii_whitespace() || *next == b'#',
        _ => false,
    })
}

fn has_content(text: &[u8]) -> bool {
    text.split(|&byte| byte == b'\n')
        .any(|line| !line.starts_with(b"%") && line.trim_ascii_start().first().is_some_and(|&byte| byte != b'#'))
}

fn count_lines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}
