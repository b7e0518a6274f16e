//! Builds a document's tree from parser events, within fixed budgets.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{Event, Parser, ScalarStyle, ScanError, Span, StructureStyle, Tag};

use super::node::{Content, Entry};
use super::{Chunk, Document, Error, MAX_SIZE, Node, scalar};

const MAX_DEPTH: usize = 256;
/// The largest object that an API server takes, of 3 MiB, cannot have a third as many.
pub(super) const MAX_VALUES: usize = 5_000_000;
const MAX_ALIAS_WEIGHT: usize = 400_000;
pub(super) const ALIAS_EXCESS: &str = "aliases expand to too much data";

pub(super) fn events(text: &str) -> impl Iterator<Item = Result<(Event<'_>, Span), ScanError>> {
    // A little to spare, so that our message is the one that is seen.
    let options = granit_parser::options! {
        flow_nesting_limit: MAX_DEPTH + 1,
        block_nesting_limit: MAX_DEPTH + 1,
        max_buffered_comment_events: MAX_VALUES + 1,
    };
    Parser::new_from_str_with_options(text, options)
}

impl<'a> Chunk<'a> {
    /// Parses the document; `None` if it holds no value.
    pub(crate) fn parse(self) -> Result<Option<Document<'a>>, Error> {
        let mut loader = Loader::new(self);
        for event in events(self.text) {
            let (event, span) = event.map_err(|error| self.syntax_error(&error))?;
            loader.accept(event, &span)?;
        }
        let Loader { root, mut comments, duplicates, copied_weight, operator_line, .. } = loader;
        comments.sort_by_key(|comment| comment.start);
        let document = |root| Document { chunk: self, root, comments, duplicates, copied_weight, operator_line };
        Ok(root.filter(|root| !root.is_null()).map(document))
    }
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
    /// The anchors that some alias names, sought when the first anchor is met.
    aliased: Option<HashSet<usize>>,
    /// The weight of the values that are kept for aliases.
    kept_weight: usize,
    /// The values and comments so far.
    count: usize,
    /// Roughly the nodes built so far, and the share of them that were copied.
    weight: usize,
    copied_weight: usize,
    root: Option<Node<'a>>,
    comments: Vec<Range<usize>>,
    duplicates: Vec<(String, u32)>,
    operator_line: Option<u32>,
}

impl<'a> Loader<'a> {
    fn new(chunk: Chunk<'a>) -> Self {
        Self {
            chunk,
            open: Vec::new(),
            anchors: HashMap::new(),
            aliased: None,
            kept_weight: 0,
            count: 0,
            operator_line: None,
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
        self.count += usize::from(matches!(
            event,
            Event::Comment { .. }
                | Event::Scalar { .. }
                | Event::SequenceStart { .. }
                | Event::MappingStart { .. }
                | Event::Alias { .. }
        ));
        if self.count > MAX_VALUES {
            return Err(
                self.error(line, format!("the document has more than the limit of {MAX_VALUES} values and comments"))
            );
        }
        match event {
            Event::Comment { .. } => self.comments.push(local),
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let weight = 1 + value.len() / 64;
                self.weight += weight;
                if tag.as_ref().is_some_and(|tag| tag.suffix().starts_with('=')) {
                    self.operator_line.get_or_insert(line);
                }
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
            return Err(self.error(line, "Kubernetes cannot store a number that is infinite or NaN"));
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
        // A stream's documents share what the largest stream could hold with no alias at all.
        let share = MAX_SIZE / 2 * self.chunk.text.len() as u64 / self.chunk.source.text().len() as u64;
        let allowed = MAX_ALIAS_WEIGHT.min(1000 + (share as usize).min(100 * (self.weight - self.copied_weight)));
        if self.copied_weight > allowed { Err(self.error(line, ALIAS_EXCESS)) } else { Ok(()) }
    }

    /// Keeps a value only if an alias will copy it, or nested anchors would multiply the document.
    fn keep_for_aliases(&mut self, node: &Node<'a>, anchor: usize, weight: usize, depth: usize) -> Result<(), Error> {
        let alias = |(event, _)| if let Event::Alias { anchor_id, .. } = event { Some(anchor_id) } else { None };
        // No more events than these come before the limit on values.
        let find = || events(self.chunk.text).take(3 * MAX_VALUES).map_while(Result::ok).filter_map(alias).collect();
        if self.aliased.get_or_insert_with(find).contains(&anchor) {
            self.kept_weight += weight;
            if self.kept_weight > MAX_ALIAS_WEIGHT {
                return Err(self.error(node.line, ALIAS_EXCESS));
            }
            self.anchors.insert(anchor, Anchored { node: node.clone(), weight, depth });
        }
        Ok(())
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
            self.keep_for_aliases(&node, anchor, weight, depth)?;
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
