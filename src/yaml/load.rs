//! Builds a document's tree from parser events, within fixed budgets.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{Event, Parser, ScalarStyle, Span, StructureStyle, Tag};
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

use super::node::{Content, Entry};
use super::{Chunk, Error, Node, scalar};
use crate::Warning;
use crate::diagnostic::Excerpt;

const MAX_DEPTH: usize = 256;
const MAX_ALIAS_WEIGHT: usize = 400_000;

/// One parsed document.
#[derive(Debug)]
pub struct Document<'a> {
    chunk: Chunk<'a>,
    root: Node<'a>,
    /// Byte ranges in the chunk, in order.
    comments: Vec<Range<usize>>,
    duplicates: Vec<(String, u32)>,
}

impl<'a> Chunk<'a> {
    /// Parses the document; `None` if it holds no value.
    pub fn parse(self) -> Result<Option<Document<'a>>, Error> {
        // One level to spare, so that our message is the one that is seen.
        let options = granit_parser::options! {
            flow_nesting_limit: MAX_DEPTH + 1,
            block_nesting_limit: MAX_DEPTH + 1,
            max_buffered_comment_events: usize::MAX,
        };
        let mut loader = Loader::new(self);
        for event in Parser::new_from_str_with_options(self.text, options) {
            let (event, span) = event.map_err(|error| self.syntax_error(&error))?;
            loader.accept(event, &span)?;
        }
        let Loader { root, mut comments, duplicates, .. } = loader;
        comments.sort_by_key(|comment| comment.start);
        Ok(root.filter(|root| !root.is_null()).map(|root| Document { chunk: self, root, comments, duplicates }))
    }

    /// The text as it was written.
    pub fn text(&self) -> &'a str {
        self.text
    }

    /// The name of the source.
    pub fn file(&self) -> &'a str {
        self.source.name()
    }

    /// The number, in the source, of the text's first line.
    pub fn first_line(&self) -> usize {
        self.first_line
    }

    fn syntax_error(&self, cause: &granit_parser::ScanError) -> Error {
        let mut error = self.source.error(self.first_line + cause.marker().line() - 1, cause.info());
        let line = self.text.lines().nth(cause.marker().line().saturating_sub(1)).unwrap_or_default();
        if let Some(line) = self
            .text
            .lines()
            .take(cause.marker().line())
            .position(|line| line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}'))
        {
            error = self
                .source
                .error(self.first_line + line, "this line has a no-break space where YAML needs a plain one");
        } else if line.split(": ").skip(1).any(|value| value.trim_start().starts_with(['>', '*', '!', '@', '|', '%'])) {
            error = error.with_hint("YAML gives that first character a meaning; put the value in quotes");
        } else if line.trim_start_matches(' ').starts_with('\t') {
            error = error.with_hint("indent with spaces, not tabs");
        }
        match self.text.lines().position(|line| line.starts_with("<<<<<<< ")) {
            Some(line) => self.source.error(self.first_line + line, "a merge conflict starts here"),
            None => error,
        }
    }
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
    pub fn error(&self, node: &Node<'_>, message: impl Into<String>) -> Error {
        self.chunk.source.error(node.line(), message)
    }

    /// The items of the list under `path`, which may be absent or null but nothing else.
    pub fn list(&self, path: &[&str]) -> Result<&[Node<'a>], Error> {
        match self.root.at(path) {
            Some(node) if !matches!(node.type_name(), "array" | "null") => {
                Err(self.error(node, format!("`{}` must be a list, with `-` before each entry", path.join("."))))
            }
            node => Ok(node.map_or(&[], Node::items)),
        }
    }

    /// Each key that overrides an earlier one, with its line.
    pub fn duplicate_keys(&self) -> impl Iterator<Item = (&str, usize)> {
        self.duplicates.iter().map(|(key, line)| (key.as_str(), *line as usize))
    }

    /// A warning for each key that overrides an earlier one.
    pub fn duplicate_key_warnings(&self) -> impl Iterator<Item = Warning> {
        self.duplicates.iter().map(|(key, line)| {
            Warning::new(format!(
                "{}:{line}: key `{}` appears twice; the last one wins",
                Excerpt(self.file()),
                Excerpt(key)
            ))
        })
    }

    /// Fails if a key appears twice, for files of ours where that can only be a mistake.
    pub fn refuse_duplicate_keys(&self) -> Result<(), Error> {
        self.duplicates.first().map_or(Ok(()), |(key, line)| {
            Err(self.chunk.source.error(*line as usize, format!("key `{key}` appears twice")))
        })
    }

    /// Converts one of this document's values, naming the line of whatever does not fit.
    pub fn deserialize<T: DeserializeOwned>(&self, node: &Node<'_>) -> Result<T, Error> {
        serde_path_to_error::deserialize(node.to_json()).map_err(|error| {
            let (mut node, mut line, mut key) = (node, node.line, None);
            for segment in error.path() {
                match segment {
                    Segment::Map { key: name } if let Some(entry) = node.entry(name) => {
                        (node, line, key) = (&entry.value, entry.key_line, Some(name))
                    }
                    Segment::Seq { index } if let Some(item) = node.items().get(*index) => {
                        (node, line) = (item, item.line)
                    }
                    _ => break,
                }
            }
            let cause = error.inner().to_string();
            match (&node.content, key) {
                (Content::Plain(text), Some(key)) if cause.ends_with("expected a string") && !node.is_null() => {
                    let message = format!("`{key}: {text}` is read as the value {}, not as text", node.to_json());
                    self.chunk
                        .source
                        .error(line as usize, message)
                        .with_hint(format!("put it in quotes: `{key}: \"{text}\"`"))
                }
                (_, Some(key)) if cause.starts_with("invalid type") => {
                    self.chunk.source.error(line as usize, format!("`{key}`: {cause}"))
                }
                _ => self.chunk.source.error(line as usize, cause),
            }
        })
    }

    /// The document as it was written, less its comments.
    pub fn without_comments(&self) -> Cow<'a, str> {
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

/// A collection whose end has not been seen yet.
struct Open<'a> {
    node: Node<'a>,
    is_flow: bool,
    anchor: usize,
    weight_before: usize,
    deepest: usize,
    pending_key: Option<Node<'a>>,
    /// Entries that came from `<<`, which may be overridden without a warning.
    merged: Vec<Range<usize>>,
}

struct Anchored<'a> {
    node: Node<'a>,
    weight: usize,
    depth: usize,
}

struct Loader<'a> {
    chunk: Chunk<'a>,
    open: Vec<Open<'a>>,
    anchors: HashMap<usize, Anchored<'a>>,
    /// Roughly the nodes built so far, and the share of them that were copied.
    weight: usize,
    copied_weight: usize,
    root: Option<Node<'a>>,
    comments: Vec<Range<usize>>,
    duplicates: Vec<(String, u32)>,
}

impl<'a> Loader<'a> {
    fn new(chunk: Chunk<'a>) -> Self {
        Self {
            chunk,
            open: Vec::new(),
            anchors: HashMap::new(),
            weight: 0,
            copied_weight: 0,
            root: None,
            comments: Vec::new(),
            duplicates: Vec::new(),
        }
    }

    fn error(&self, line: u32, message: impl Into<String>) -> Error {
        self.chunk.source.error(line as usize, message)
    }

    fn accept(&mut self, event: Event<'a>, span: &Span) -> Result<(), Error> {
        let line = (self.chunk.first_line + span.start.line() - 1) as u32;
        let local = span.byte_range().unwrap_or_default();
        let span = (self.chunk.offset + local.start) as u32..(self.chunk.offset + local.end) as u32;
        match event {
            Event::Comment { .. } => self.comments.push(local),
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let weight = 1 + value.len() / 64;
                self.weight += weight;
                let content = self.scalar(value, style, tag.as_deref(), line)?;
                self.complete(Node { content, line, span }, anchor_id, weight, 0)?;
            }
            Event::SequenceStart { style, anchor_id, .. } => {
                self.start(Node { content: Content::Sequence(Vec::new()), line, span }, style, anchor_id)?
            }
            Event::MappingStart { style, anchor_id, .. } => {
                self.start(Node { content: Content::Mapping(Vec::new()), line, span }, style, anchor_id)?
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.end(span.end)?,
            Event::Alias { anchor_id, .. } => {
                let Some(&Anchored { weight, depth, .. }) = self.anchors.get(&anchor_id) else {
                    return Err(self.error(line, "an alias refers to the value that contains it"));
                };
                self.check_depth(depth, line)?;
                self.weight += weight;
                self.charge_copy(weight, line)?;
                let content = self.anchors[&anchor_id].node.content.clone();
                self.complete(Node { content, line, span }, 0, weight, depth)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn scalar(
        &self,
        text: Cow<'a, str>,
        style: ScalarStyle,
        tag: Option<&Tag>,
        line: u32,
    ) -> Result<Content<'a>, Error> {
        let is_typed = match tag.map(Tag::core_suffix) {
            None => matches!(style, ScalarStyle::Plain { .. }),
            Some(Some("int" | "float" | "bool" | "null")) => true,
            Some(_) if tag.is_some_and(|tag| tag.suffix() == "binary") => {
                let bytes = BASE64_STANDARD
                    .decode(text.replace(['\n', ' '], ""))
                    .map_err(|_| self.error(line, "a `!!binary` value is not base64"))?;
                return Ok(Content::Text(String::from_utf8_lossy(&bytes).into_owned().into()));
            }
            Some(_) => false,
        };
        if is_typed && scalar::has_no_json_form(&text) {
            return Err(self.error(line, format!("Kubernetes cannot store the number `{text}`")));
        }
        Ok(if is_typed { Content::Plain(text) } else { Content::Text(text) })
    }

    fn check_depth(&self, added: usize, line: u32) -> Result<(), Error> {
        if self.open.len() + added > MAX_DEPTH {
            Err(self.error(line, format!("values are nested more than {MAX_DEPTH} deep")))
        } else {
            Ok(())
        }
    }

    /// Like Kubernetes, allows copies to outweigh what was written about a hundred times over.
    fn charge_copy(&mut self, weight: usize, line: u32) -> Result<(), Error> {
        self.copied_weight += weight;
        let allowed = MAX_ALIAS_WEIGHT.min(1000 + 100 * (self.weight - self.copied_weight));
        if self.copied_weight > allowed { Err(self.error(line, "aliases expand to too much data")) } else { Ok(()) }
    }

    fn start(&mut self, node: Node<'a>, style: StructureStyle, anchor: usize) -> Result<(), Error> {
        self.check_depth(1, node.line)?;
        let is_flow = style == StructureStyle::Flow;
        self.open.push(Open {
            node,
            is_flow,
            anchor,
            weight_before: self.weight,
            deepest: 0,
            pending_key: None,
            merged: Vec::new(),
        });
        self.weight += 1;
        Ok(())
    }

    fn end(&mut self, end: u32) -> Result<(), Error> {
        let Some(mut open) = self.open.pop() else { return Ok(()) };
        if open.is_flow {
            open.node.span.end = end;
        }
        if let Content::Mapping(entries) = &mut open.node.content {
            self.keep_last_of_each_key(entries, &open.merged);
        }
        self.complete(open.node, open.anchor, self.weight - open.weight_before, open.deepest + 1)
    }

    fn keep_last_of_each_key(&mut self, entries: &mut Vec<Entry<'a>>, merged: &[Range<usize>]) {
        // Nearly every mapping is small or sorted, and then needs no table.
        let is_small_and_distinct = || {
            entries.len() <= 12
                && (1..entries.len())
                    .all(|index| entries[..index].iter().all(|earlier| earlier.key != entries[index].key))
        };
        if entries.is_sorted_by(|left, right| left.key < right.key) || is_small_and_distinct() {
            return;
        }
        let mut seen: HashMap<Cow<'a, str>, (usize, bool)> = HashMap::with_capacity(entries.len());
        for (index, entry) in std::mem::take(entries).into_iter().enumerate() {
            let is_written = merged
                .get(merged.partition_point(|range| range.end <= index))
                .is_none_or(|range| !range.contains(&index));
            let (slot, was_written) = seen.entry(entry.key.clone()).or_insert((entries.len(), false));
            if is_written && *was_written {
                self.duplicates.push((entry.key.to_string(), entry.key_line));
            }
            *was_written |= is_written;
            match entries.get_mut(*slot) {
                Some(earlier) => *earlier = entry,
                None => entries.push(entry),
            }
        }
    }

    /// Hands a finished value to the collection around it.
    fn complete(&mut self, node: Node<'a>, anchor: usize, weight: usize, depth: usize) -> Result<(), Error> {
        if anchor != 0 {
            self.anchors.insert(anchor, Anchored { node: node.clone(), weight, depth });
        }
        let source = self.chunk.source;
        let Some(parent) = self.open.last_mut() else {
            self.root = Some(node);
            return Ok(());
        };
        parent.deepest = parent.deepest.max(depth);
        if !node.span.is_empty() {
            parent.node.span.end = node.span.end;
        }
        match (&mut parent.node.content, parent.pending_key.take()) {
            (Content::Sequence(items), _) => items.push(node),
            (Content::Mapping(entries), Some(key)) if matches!(&key.content, Content::Plain(text) if text == "<<") => {
                let first = entries.len();
                merge(entries, node)
                    .ok_or_else(|| source.error(key.line(), "`<<` needs a mapping or a list of mappings"))?;
                parent.merged.push(first..entries.len());
            }
            (Content::Mapping(entries), Some(Node { content, line, span })) => {
                let key = key_text(content)
                    .ok_or_else(|| source.error(line as usize, "a key must be text, a number or a boolean"))?;
                entries.push(Entry { key, key_line: line, key_start: span.start, value: node });
            }
            _ => parent.pending_key = Some(node),
        }
        Ok(())
    }
}

/// Kubernetes merges in place: `<<` overrides the keys above it, and the first of a list wins.
fn merge<'a>(entries: &mut Vec<Entry<'a>>, from: Node<'a>) -> Option<()> {
    let mappings = match from.content {
        Content::Sequence(items) => items,
        _ => vec![from],
    };
    for mapping in mappings.into_iter().rev() {
        let Content::Mapping(more) = mapping.content else { return None };
        entries.extend(more);
    }
    Some(())
}

fn key_text(content: Content<'_>) -> Option<Cow<'_, str>> {
    match content {
        Content::Text(text) => Some(text),
        Content::Plain(text) => match scalar::resolve(&text) {
            None => Some(text),
            Some(serde_json::Value::Null) => None,
            Some(value) => Some(value.to_string().into()),
        },
        Content::Sequence(_) | Content::Mapping(_) => None,
    }
}
