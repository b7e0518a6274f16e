//! What lint reports.

use std::fmt;

use serde::Serialize;

use super::Code;
use super::lines::Lines;
use crate::diagnostic::Excerpt;

/// Whether a finding fails the check.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It may fail, or fails on only some clusters.
    Warning,
    /// It will fail.
    Error,
}

/// A line of a file.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[non_exhaustive]
pub struct Place {
    /// The file, or the `package.yaml` of a dependency.
    pub file: String,
    /// The line, counted from 1.
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", Excerpt(&self.file), self.line)
    }
}

/// One thing that is wrong.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Finding {
    /// The file and the line.
    #[serde(flatten)]
    pub place: Place,
    /// Which rule found it.
    pub code: Code,
    /// Whether it fails the check.
    pub severity: Severity,
    /// What is wrong.
    pub message: String,
    /// How to put it right.
    pub fix: String,
    /// The first 200 characters of the line. In a document that may hold a Secret, values are `***`.
    pub snippet: String,
    /// Whether a comment on the line, or alone on the one above, allows this code.
    #[serde(skip)]
    pub(super) is_allowed: bool,
}

/// A finding as a rule states it, before it is given its place in a file.
pub(super) struct PendingFinding {
    pub severity: Severity,
    pub code: Code,
    pub message: String,
    pub fix: String,
}

impl PendingFinding {
    pub fn error(code: Code, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Error, code, message: message.into(), fix: fix.into() }
    }

    pub fn warning(code: Code, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, message, fix) }
    }

    /// Turns an error into a warning, unless the failure is certain.
    pub fn only_warn_unless(self, is_certain: bool) -> Self {
        if is_certain { self } else { Self { severity: Severity::Warning, ..self } }
    }

    /// Places the finding at one of `lines`. Every finding is made here, so none can show a Secret.
    pub fn at(self, line: usize, lines: &Lines<'_>) -> Finding {
        Finding {
            place: Place { file: lines.file().into(), line },
            code: self.code,
            severity: self.severity,
            message: Excerpt(&lines.redact(line, &self.message)).to_string(),
            fix: Excerpt(&self.fix).to_string(),
            snippet: lines.snippet(line),
            is_allowed: lines.allows(line, self.code),
        }
    }
}

/// Something that is neither valid nor invalid, as far as lint can tell.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[non_exhaustive]
pub struct NotChecked {
    /// The file and the line.
    #[serde(flatten)]
    pub place: Place,
    /// Why lint could not check it.
    pub reason: String,
}

/// Everything that lint found.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Report {
    /// What is wrong, in the order of files and lines.
    pub findings: Vec<Finding>,
    /// What could not be checked, in the same order.
    pub not_checked: Vec<NotChecked>,
    /// How many objects were looked at.
    pub objects: usize,
    /// How many of them were checked in full and have no error.
    pub valid: usize,
    /// How many findings were left out because their code is allowed.
    pub allowed: usize,
}

impl Report {
    /// Whether no finding is an error.
    pub fn passes(&self) -> bool {
        self.count(Severity::Error) == 0
    }

    /// How many findings have this severity.
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    pub(super) fn merge(mut self, other: Self) -> Self {
        self.findings.extend(other.findings);
        self.not_checked.extend(other.not_checked);
        Self { objects: self.objects + other.objects, valid: self.valid + other.valid, ..self }
    }

    /// Sorts the entries, and drops the repeated ones and the findings that are allowed.
    pub(super) fn finish(mut self, allowed: &[Code]) -> Self {
        self.findings.sort();
        self.findings.dedup_by(|left, right| left.place == right.place && left.message == right.message);
        self.not_checked.sort();
        self.not_checked.dedup();
        let before = self.findings.len();
        self.findings.retain(|finding| !finding.is_allowed && !allowed.contains(&finding.code));
        Self { allowed: before - self.findings.len(), ..self }
    }
}
