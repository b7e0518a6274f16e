//! Gathers the findings on one document, and gives each its line.

use std::collections::{HashMap, HashSet};

use super::finding::{Lines, Remark};
use super::input::Role;
use super::{Code, NotChecked, Place, Report, Severity};
use crate::diagnostic::Excerpt;
use crate::schema::{FieldPath, Step, Validation};
use crate::yaml::{Document, Node};

/// The value and the line of each key of a mapping.
type Keys<'a> = HashMap<&'a str, (&'a Node<'a>, usize)>;

pub(super) struct Sheet<'a> {
    pub role: Role,
    lines: Lines<'a>,
    document: &'a Document<'a>,
    /// By each mapping's address, since one may have a finding on every key.
    mappings: HashMap<*const Node<'a>, Keys<'a>>,
    report: Report,
    /// An embedded object is judged both as part of its holder and as itself.
    judged: HashSet<(FieldPath, Code)>,
}

impl<'a> Sheet<'a> {
    pub fn new(role: Role, lines: Lines<'a>, document: &'a Document<'a>) -> Self {
        Self { role, lines, document, mappings: HashMap::new(), report: Report::default(), judged: HashSet::new() }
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

    pub fn add(&mut self, path: &FieldPath, remark: Remark) {
        let finding = remark.at(self.line_of(path), &self.lines);
        self.report.findings.push(finding);
    }

    pub fn skip(&mut self, path: &FieldPath, reason: impl AsRef<str>) {
        let place = Place { file: self.file().into(), line: self.line_of(path) };
        self.report.not_checked.push(NotChecked { place, reason: Excerpt(reason.as_ref()).to_string() });
    }

    /// Records the verdict on the object of `kind` at `path`.
    pub fn record(&mut self, path: &FieldPath, kind: &str, verdict: Validation) {
        for problem in verdict.problems {
            let (path, code) = (path.join(&problem.path), problem.fault.into());
            if self.judged.insert((path.clone(), code)) || code == Code::BrokenRule {
                let fix = problem.hint.unwrap_or_default();
                self.add(&path, Remark::error(code, format!("{kind}: {}", problem.message), fix));
            }
        }
        for (inner, reason) in verdict.unchecked {
            self.skip(&path.join(&inner), reason);
        }
    }

    /// The report on a dependency's document, which is not one of the objects that are counted.
    pub fn into_findings(self) -> Report {
        Report { findings: self.report.findings, ..Report::default() }
    }

    pub fn into_report(mut self) -> Report {
        for (key, line) in self.document.duplicate_keys() {
            let remark =
                Remark::error(Code::DuplicateKey, format!("`{key}` appears twice; the last one wins"), "keep one");
            self.report.findings.push(remark.only_warn_unless(false).at(line, &self.lines));
        }
        let is_valid = self.report.not_checked.is_empty() && self.report.count(Severity::Error) == 0;
        Report { objects: 1, valid: is_valid.into(), ..self.report }
    }
}
