//! What lint reports.

use std::cell::OnceCell;
use std::fmt;

use clap::ValueEnum;
use serde::Serialize;

use crate::diagnostic::Excerpt;
use crate::schema::ViolationKind;
use crate::yaml::Chunk;

/// What a finding is about. The names are stable, since people allow findings by them.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    /// A file is not YAML, or would stop `xpkg build`
    Malformed,
    /// A key appears twice
    DuplicateKey,
    /// Nothing defines an object's type
    UnknownType,
    /// The type does not serve that version
    UnknownVersion,
    /// The schema has no such field
    UnknownField,
    /// A required field is absent
    MissingField,
    /// A value has the wrong type
    WrongType,
    /// A value is outside an enum, a bound, a pattern or a format
    InvalidValue,
    /// A CEL rule, `oneOf` or the like does not hold
    BrokenRule,
    /// Crossplane could not make a CRD from an XRD
    InvalidDefinition,
    /// A Composition is for something other than a composite's referenceable version
    CompositeType,
    /// A patch names a field or a patch set that does not exist
    PatchPath,
    /// No function will be installed under that name
    FunctionName,
    /// Two packages ship one object
    DuplicateObject,
    /// An admitted Crossplane refuses a constraint, or reads it differently
    Constraint,
    /// An admitted Crossplane lacks a feature
    UnsupportedFeature,
    /// An ImageConfig can never apply
    ImageConfig,
}

impl From<ViolationKind> for Code {
    fn from(fault: ViolationKind) -> Self {
        match fault {
            ViolationKind::Unknown => Self::UnknownField,
            ViolationKind::Missing => Self::MissingField,
            ViolationKind::Type => Self::WrongType,
            ViolationKind::Value => Self::InvalidValue,
            ViolationKind::Rule => Self::BrokenRule,
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.pad(value.get_name()))
    }
}

/// Whether a finding fails the check.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It may fail, or fails on only some clusters.
    Warning,
    /// It will fail.
    Error,
}

impl Severity {
    pub(super) fn error_if(is_certain: bool) -> Self {
        if is_certain { Self::Error } else { Self::Warning }
    }
}

/// A line of a file.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Place {
    /// The file, or the `package.yaml` of a dependency.
    pub file: String,
    /// Counted from 1.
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
    /// Where.
    #[serde(flatten)]
    pub place: Place,
    /// What sort of thing.
    pub code: Code,
    /// Whether it fails the check.
    pub severity: Severity,
    /// The fact.
    pub message: String,
    /// How to put it right.
    pub fix: String,
    /// The text of the line.
    pub snippet: String,
    /// Whether a comment on the line, or alone on the one above, allows this code.
    #[serde(skip)]
    pub(super) is_allowed: bool,
}

/// A file or one of its documents, split into lines once, when a finding first needs one.
pub(super) struct Lines<'a> {
    file: &'a str,
    text: &'a str,
    first: usize,
    split: OnceCell<Vec<Line<'a>>>,
}

#[derive(Clone, Copy, Default)]
struct Line<'a> {
    text: &'a str,
    /// What follows `# xpkg:allow`.
    allowed: &'a str,
    is_comment: bool,
}

impl<'a> Lines<'a> {
    pub fn of_file(file: &'a str, text: &'a str) -> Self {
        Self { file, text, first: 1, split: OnceCell::new() }
    }

    pub fn of_chunk(chunk: Chunk<'a>) -> Self {
        Self { first: chunk.first_line(), ..Self::of_file(chunk.file(), chunk.text()) }
    }

    fn get(&self, number: usize) -> Line<'a> {
        let line = |text: &'a str| Line {
            text,
            allowed: text.split_once("# xpkg:allow ").map_or("", |(_, codes)| codes),
            is_comment: text.trim_start().starts_with('#'),
        };
        let split = self.split.get_or_init(|| self.text.lines().map(line).collect());
        number.checked_sub(self.first).and_then(|index| split.get(index).copied()).unwrap_or_default()
    }
}

/// A finding that has no place yet.
pub(super) struct Remark {
    pub severity: Severity,
    pub code: Code,
    pub message: String,
    pub fix: String,
}

impl Remark {
    pub fn error(code: Code, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Error, code, message: message.into(), fix: fix.into() }
    }

    pub fn only_warn_unless(self, is_certain: bool) -> Self {
        Self { severity: Severity::error_if(is_certain), ..self }
    }

    pub fn at(self, line: usize, lines: &Lines<'_>) -> Finding {
        const LONGEST: usize = 200;
        let (own, above) = (lines.get(line), lines.get(line.saturating_sub(1)));
        let mut allowed = [own.allowed, if above.is_comment { above.allowed } else { "" }]
            .into_iter()
            .flat_map(|codes| codes.split([' ', ',']));
        let name = self.code.to_string();
        Finding {
            snippet: own.text.chars().take(LONGEST).collect(),
            place: Place { file: lines.file.into(), line },
            code: self.code,
            severity: self.severity,
            message: Excerpt(&self.message).to_string(),
            fix: Excerpt(&self.fix).to_string(),
            is_allowed: allowed.any(|code| code == name),
        }
    }
}

/// Something that is neither valid nor invalid, as far as lint can tell.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct NotChecked {
    /// Where.
    #[serde(flatten)]
    pub place: Place,
    /// Why.
    pub reason: String,
}

/// Everything that lint found.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// In the order of files and lines.
    pub findings: Vec<Finding>,
    /// In the same order.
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
