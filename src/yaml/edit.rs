//! Changes one list in a document and leaves every other byte alone.
//!
//! Each edit is parsed again and compared with the value that was intended, so a layout that we
//! did not foresee gives an error, never a damaged file.

use std::ops::Range;

use serde_json::{Value, json};

use super::node::Content;
use super::{Document, Error, Node, Source};

/// Edits the list of mappings found under a path of keys.
pub(crate) struct Editor<'a> {
    source: &'a Source,
    document: &'a Document<'a>,
    path: &'a [&'a str],
}

type Splice = (Range<usize>, String);

impl<'a> Editor<'a> {
    pub fn new(source: &'a Source, document: &'a Document<'a>, path: &'a [&'a str]) -> Self {
        Self { source, document, path }
    }

    fn items(&self) -> &[Node<'a>] {
        self.document.root().at(self.path).map_or(&[], Node::items)
    }

    /// Replaces the scalar under `keys` in one item.
    pub fn set(&self, index: usize, keys: &[&str], text: &str) -> Result<Source, Error> {
        let splice = self.items()[index].at(keys).map(|node| (span(node), json!(text).to_string()));
        self.apply(splice, |list| *keys.iter().fold(&mut list[index], |value, key| &mut value[key]) = text.into())
    }

    /// Adds an item at the end, making the list if there is none.
    pub fn append(&self, item: &Value) -> Result<Source, Error> {
        self.apply(self.splice_to_append(item), |list| list.push(item.clone()))
    }

    /// Removes an item.
    pub fn remove(&self, index: usize) -> Result<Source, Error> {
        self.apply(self.splices_to_remove(index).into_iter().flatten(), |list| drop(list.remove(index)))
    }

    fn splice_to_append(&self, item: &Value) -> Option<Splice> {
        // The deepest node on the path that exists, and the value that must go into it.
        let depth =
            (0..=self.path.len()).rev().find(|&depth| self.document.root().at(&self.path[..depth]).is_some())?;
        let node = self.document.root().at(&self.path[..depth])?;
        let addition = self.path[depth..].iter().rev().fold(json!([item]), |value, key| json!({ *key: value }));
        let last = match &node.content {
            Content::Sequence(items) => items.last(),
            Content::Mapping(entries) => entries.last().map(|entry| &entry.value),
            _ => None,
        };
        match last {
            Some(last) if self.is_flow(node) => {
                let text = addition.to_string();
                Some((span(last).end..span(last).end, format!(", {}", &text[1..text.len() - 1])))
            }
            Some(_) => {
                let indent = match &node.content {
                    Content::Mapping(entries) => self.column(entries.first()?.key_start as usize),
                    _ => self.column(self.dash_before(node.items().first()?)?),
                };
                let end = self.line_end(span(node).end);
                Some((end..end, block(&addition, indent)))
            }
            None => self.splice_to_fill(&self.path[..depth], &addition),
        }
    }

    /// Gives a value to a key that has null, `[]` or `{}`.
    fn splice_to_fill(&self, path: &[&str], addition: &Value) -> Option<Splice> {
        let (key, parent_path) = path.split_last()?;
        let parent = self.document.root().at(parent_path)?;
        let entry = parent.entry(key)?;
        let after_colon = self.after_colon(entry.key_start)?;
        let old_end = if entry.value.span.is_empty() { after_colon } else { span(&entry.value).end };
        if self.is_flow(parent) {
            return Some((after_colon..old_end, format!(" {addition}")));
        }
        let end = self.line_end(old_end);
        let rest_of_line = &self.source.text()[old_end..end];
        Some((
            after_colon..end,
            format!("{rest_of_line}{}", block(addition, self.column(entry.key_start as usize) + 2)),
        ))
    }

    /// Later offsets come first, so that one splice does not move the next.
    fn splices_to_remove(&self, index: usize) -> Option<Vec<Splice>> {
        let (key, parent_path) = self.path.split_last()?;
        let entry = self.document.root().at(parent_path)?.entry(key)?;
        let items = entry.value.items();
        let item = span(&items[index]);
        if self.is_flow(&entry.value) {
            let range = match (index.checked_sub(1), items.get(index + 1)) {
                (_, Some(next)) => item.start..span(next).start,
                (Some(previous), None) => span(&items[previous]).end..item.end,
                (None, None) => span(&entry.value).start + 1..span(&entry.value).end - 1,
            };
            return Some(vec![(range, String::new())]);
        }
        let dash = self.dash_before(&items[index])?;
        let mut splices = vec![(dash - self.column(dash)..self.line_end(item.end), String::new())];
        if items.len() == 1 {
            let after_colon = self.after_colon(entry.key_start)?;
            splices.push((after_colon..after_colon, " []".into()));
        }
        Some(splices)
    }

    fn apply(
        &self,
        splices: impl IntoIterator<Item = Splice>,
        intent: impl FnOnce(&mut Vec<Value>),
    ) -> Result<Source, Error> {
        let refusal = || {
            let node = self.document.root().at(self.path).unwrap_or(self.document.root());
            self.document
                .error(node, format!("`{}` is written in a way that xpkg cannot edit safely", self.path.join(".")))
                .with_hint("make the change by hand, then run `xpkg lock`")
        };
        let mut expected = self.document.root().to_json();
        let mut slot = &mut expected;
        for key in self.path {
            slot = if slot.is_object() || slot.is_null() { &mut slot[key] } else { return Err(refusal()) };
        }
        let mut list = slot.as_array().cloned().unwrap_or_default();
        intent(&mut list);
        *slot = list.into();

        let mut text = self.source.text().to_owned();
        for (range, replacement) in splices {
            text.get(range.clone()).ok_or_else(refusal)?;
            text.replace_range(range, &replacement);
        }
        let edited = Source::new(self.source.name().into(), self.source.with_original_line_ends(&text).into_owned());
        let is_as_intended = edited
            .documents()
            .is_ok_and(|documents| documents.iter().any(|document| document.root().to_json() == expected));
        if is_as_intended { Ok(edited) } else { Err(refusal()) }
    }

    fn is_flow(&self, node: &Node<'_>) -> bool {
        self.source.text()[span(node).start..].starts_with(['[', '{'])
    }

    fn after_colon(&self, key_start: u32) -> Option<usize> {
        Some(key_start as usize + self.source.text()[key_start as usize..].find(':')? + 1)
    }

    fn dash_before(&self, item: &Node<'_>) -> Option<usize> {
        self.source.text()[..span(item).start].rfind("- ").max(self.source.text()[..span(item).start].rfind("-\n"))
    }

    fn column(&self, offset: usize) -> usize {
        offset - self.source.text()[..offset].rfind('\n').map_or(0, |newline| newline + 1)
    }

    /// The start of the line after the one on which a value ends.
    fn line_end(&self, offset: usize) -> usize {
        let text = self.source.text();
        let last = text[..offset].trim_ascii_end().len();
        text[last..].find('\n').map_or(text.len(), |newline| last + newline + 1)
    }
}

impl Source {
    /// The text to save, with the line ends that the file had.
    pub(crate) fn to_saved_text(&self) -> String {
        self.with_original_line_ends(self.text()).into_owned()
    }
}

fn span(node: &Node<'_>) -> Range<usize> {
    node.span.start as usize..node.span.end as usize
}

fn block(value: &Value, indent: usize) -> String {
    super::to_string(value).lines().map(|line| format!("{:indent$}{line}\n", "")).collect()
}
