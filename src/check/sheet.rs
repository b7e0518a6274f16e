//! Gathers the findings on one document, and gives each its line.

use std::collections::HashSet;

use super::finding::Remark;
use super::subject::Role;
use super::{Code, NotChecked, Place, Report, Severity};
use crate::diagnostic::Excerpt;
use crate::schema::{FieldPath, Step, Verdict};
use crate::yaml::{Chunk, Document};

pub(super) struct Sheet<'a> {
    pub role: Role,
    chunk: Chunk<'a>,
    document: Document<'a>,
    report: Report,
    /// An embedded object is judged both as part of its holder and as itself.
    judged: HashSet<(FieldPath, Code)>,
}

impl<'a> Sheet<'a> {
    pub fn new(role: Role, chunk: Chunk<'a>, document: Document<'a>) -> Self {
        Self { role, chunk, document, report: Report::default(), judged: HashSet::new() }
    }

    pub fn file(&self) -> &'a str {
        self.document.file()
    }

    /// The line of the field, or of as much of its path as is written.
    fn place(&self, path: &FieldPath) -> Place {
        let mut node = self.document.root();
        let mut line = node.line();
        for step in &path.0 {
            let next = match step {
                Step::Key(key) => node.get(key).zip(node.key_line(key)),
                Step::Index(index) => node.items().get(*index).map(|item| (item, item.line())),
            };
            let Some(next) = next else { break };
            (node, line) = next;
        }
        Place { file: self.file().into(), line }
    }

    fn add_at(&mut self, place: Place, remark: Remark) {
        self.report.findings.push(remark.at(place, self.chunk.text(), self.chunk.first_line()));
    }

    pub fn add(&mut self, path: &FieldPath, remark: Remark) {
        self.add_at(self.place(path), remark);
    }

    pub fn skip(&mut self, path: &FieldPath, reason: impl AsRef<str>) {
        self.report
            .not_checked
            .push(NotChecked { place: self.place(path), reason: Excerpt(reason.as_ref()).to_string() });
    }

    /// Records the verdict on the object of `kind` at `path`.
    pub fn record(&mut self, path: &FieldPath, kind: &str, verdict: Verdict) {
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
        for (key, line) in self.document.duplicate_keys().map(|(key, line)| (key.to_owned(), line)).collect::<Vec<_>>()
        {
            let remark =
                Remark::error(Code::DuplicateKey, format!("`{key}` appears twice; the last one wins"), "keep one");
            self.add_at(Place { file: self.file().into(), line }, remark.only_warn_unless(false));
        }
        let is_valid = self.report.not_checked.is_empty() && self.report.count(Severity::Error) == 0;
        Report { objects: 1, valid: is_valid.into(), ..self.report }
    }
}
