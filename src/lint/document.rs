//! Gathers the findings on one document, and gives each its line.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::finding::PendingFinding;
use super::input::Origin;
use super::lines::Lines;
use super::{Code, NotChecked, Place, Report, Severity};
use crate::diagnostic::Excerpt;
use crate::json::Json;
use crate::schema::{FieldPath, Step, Validation};
use crate::yaml::{Document, Node};

/// The group, version and kind that an object or a reference names; whatever is missing is empty.
pub(super) fn group_version_kind(object: &Value) -> (&str, &str, &str) {
    let api_version = object["apiVersion"].text();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    (group, version, object["kind"].text())
}

/// The value and the line of each key of a mapping.
type Keys<'a> = HashMap<&'a str, (&'a Node<'a>, usize)>;

/// The part of the report that is about one document, while the rules add to it.
pub(super) struct DocumentReport<'a> {
    pub origin: Origin,
    lines: Lines<'a>,
    document: &'a Document<'a>,
    /// The keys of each mapping by its address, so that a finding on every key takes linear time.
    mappings: HashMap<*const Node<'a>, Keys<'a>>,
    report: Report,
    /// The violations so far. An embedded object is validated both within its parent and by itself.
    recorded: HashSet<(FieldPath, Code)>,
}

impl<'a> DocumentReport<'a> {
    pub fn new(origin: Origin, lines: Lines<'a>, document: &'a Document<'a>) -> Self {
        Self { origin, lines, document, mappings: HashMap::new(), report: Report::default(), recorded: HashSet::new() }
    }

    pub fn file(&self) -> &'a str {
        self.document.file()
    }

    /// The line of the field, or of as much of its path as is written.
    fn line_of(&mut self, path: &FieldPath) -> usize {
        let mut node = self.document.root();
        let mut line = node.line();
        for step in &path.0 {
            let next = match step {
                Step::Key(key) => self
                    .mappings
                    .entry(node)
                    .or_insert_with(|| node.fields_with_lines().collect())
                    .get(key.as_str())
                    .copied(),
                Step::Index(index) => node.items().get(*index).map(|item| (item, item.line())),
            };
            let Some(next) = next else { break };
            (node, line) = next;
        }
        line
    }

    /// Adds a finding at the line of a field.
    pub fn add(&mut self, path: &FieldPath, finding: PendingFinding) {
        let finding = finding.at(self.line_of(path), &self.lines);
        self.report.findings.push(finding);
    }

    /// Counts a field as not checked.
    pub fn skip(&mut self, path: &FieldPath, reason: impl AsRef<str>) {
        let place = Place { file: self.file().into(), line: self.line_of(path) };
        self.report.not_checked.push(NotChecked { place, reason: Excerpt(reason.as_ref()).to_string() });
    }

    /// Adds the result of validating the object of `kind` at `path`.
    pub fn record(&mut self, path: &FieldPath, kind: &str, validation: Validation) {
        for violation in validation.violations {
            let path = path.join(&violation.path);
            let code = Code::from(violation.kind);
            if self.recorded.insert((path.clone(), code)) || code == Code::BrokenRule {
                let fix = violation.hint.unwrap_or_default();
                self.add(&path, PendingFinding::error(code, format!("{kind}: {}", violation.message), fix));
            }
        }
        for (inner, reason) in validation.unchecked {
            self.skip(&path.join(&inner), reason);
        }
    }

    /// The report on a dependency's document, which is not one of the objects that are counted.
    pub fn finish_uncounted(self) -> Report {
        Report { findings: self.report.findings, ..Report::default() }
    }

    /// The report, with duplicate keys added and the document counted as one object.
    pub fn finish(mut self) -> Report {
        for (key, line) in self.document.duplicate_keys() {
            let finding = PendingFinding::warning(
                Code::DuplicateKey,
                format!("`{key}` appears twice; the last one wins"),
                "keep one",
            );
            self.report.findings.push(finding.at(line, &self.lines));
        }
        let is_valid = self.report.not_checked.is_empty() && self.report.count(Severity::Error) == 0;
        Report { objects: 1, valid: is_valid.into(), ..self.report }
    }
}
