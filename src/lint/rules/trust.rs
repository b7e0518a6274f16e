//! Trust rules whose expression stops in the middle of an address.
//!
//! As in cosign, an expression need not match to the end of the text. So `^https://github\.com/vendor`
//! also accepts a workflow of `vendor-evil`, an organisation that anybody can register.

use regex_syntax::hir::{Class, Hir, HirKind, Look};

use crate::lint::finding::PendingFinding;
use crate::lint::lines::Lines;
use crate::lint::{Code, Finding, Input, Result};
use crate::sign::{Authority, Matcher};
use crate::yaml::Node;

/// The characters that end a part of a URL, an email address or an OIDC subject.
const BOUNDARIES: &[u8] = b"/@:";

pub(crate) fn check(input: &Input) -> Result<Vec<Finding>> {
    let (Some(project), Some(root_file)) = (input.project(), &input.root_file) else { return Ok(Vec::new()) };
    let mut findings = Vec::new();
    if project.trust.rules.is_empty() {
        return Ok(findings);
    }
    let document = root_file.only_document()?;
    let entries = document.root().get("trust").map_or(&[][..], Node::items);
    let lines = Lines::of_source(root_file);
    for (index, rule) in project.trust.rules.iter().enumerate() {
        let Authority::Keyless { issuer, subject } = &rule.authority else { continue };
        for (key, matcher) in [("issuerRegExp", issuer), ("subjectRegExp", subject)] {
            if let Matcher::Expression(expression) = matcher
                && is_open_ended(expression.as_str())
            {
                let message = format!("`{key}` is open at the end, so `{expression}` also accepts any longer name");
                let fix = "end each alternative with `$`, or with `/` for everything under it, directly after the name";
                let line = entries.get(index).and_then(|entry| entry.get(key)).map_or(1, Node::line);
                findings.push(PendingFinding::warning(Code::TrustExpression, message, fix).at(line, &lines));
            }
        }
    }
    Ok(findings)
}

fn is_open_ended(expression: &str) -> bool {
    !regex_syntax::parse(expression).is_ok_and(|parsed| ends_at_boundary(&parsed, false))
}

/// Whether every match of `part` ends at `$` or a boundary, given whether what precedes it does.
fn ends_at_boundary(part: &Hir, starts_at_boundary: bool) -> bool {
    match part.kind() {
        HirKind::Look(Look::End | Look::EndLF | Look::EndCRLF) => true,
        // `\b` is no boundary, since it holds between `vendor` and `-evil`.
        HirKind::Empty | HirKind::Look(_) => starts_at_boundary,
        HirKind::Literal(literal) => literal.0.last().is_some_and(|last| BOUNDARIES.contains(last)),
        HirKind::Class(Class::Unicode(class)) => {
            let mut characters = class.iter().flat_map(|range| range.start()..=range.end());
            characters.all(|character| u8::try_from(character).is_ok_and(|byte| BOUNDARIES.contains(&byte)))
        }
        HirKind::Class(Class::Bytes(class)) => {
            class.iter().flat_map(|range| range.start()..=range.end()).all(|byte| BOUNDARIES.contains(&byte))
        }
        HirKind::Capture(group) => ends_at_boundary(&group.sub, starts_at_boundary),
        HirKind::Concat(parts) => parts.iter().fold(starts_at_boundary, |before, part| ends_at_boundary(part, before)),
        HirKind::Alternation(branches) => branches.iter().all(|branch| ends_at_boundary(branch, starts_at_boundary)),
        // After a boundary, a wildcard such as `.*` or `[^/]+` stands for any name on purpose.
        HirKind::Repetition(repeated)
            if starts_at_boundary && repeated.max.is_none() && matches!(repeated.sub.kind(), HirKind::Class(_)) =>
        {
            true
        }
        HirKind::Repetition(repeated) => {
            (repeated.min > 0 || starts_at_boundary) && ends_at_boundary(&repeated.sub, starts_at_boundary)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::is_open_ended;

    #[test]
    fn an_expression_that_stops_inside_a_name_is_open() {
        for expression in [
            r"^tr@example\.co",
            r"^https://github\.com/vendor",
            r"^https://github\.com/vendor.*",
            r"^https://github\.com/vendor/?",
            r"^https://github\.com/vendor(/.*)?",
            r"^https://github\.com/vendor\b",
            r"^https://github\.com/vendor[/-]",
            r"^https://github\.com/(one/|two)",
            r"(?i)^https://github\.com/vendor",
            r"^a@example\.com|^b@example\.com$",
            r"^.*@example\.com",
            r"^price\$",
            r"^.*",
        ] {
            assert!(is_open_ended(expression), "{expression}");
        }
    }

    #[test]
    fn an_expression_that_stops_at_the_end_or_a_boundary_is_closed() {
        for expression in [
            r"^tr@example\.co$",
            r"^tr@example\.co\z",
            r"^https://github\.com/vendor/",
            r"^https://github\.com/vendor/.*",
            r"^https://github\.com/vendor/(.+)",
            r"^https://github\.com/vendor/[^/]+",
            r"^https://github\.com/vendor(/|$)",
            r"^https://github\.com/vendor[/@]",
            r"^https://github\.com/(one|two)/",
            r"^https://github\.com/vendor/a/\.github/workflows/ci\.yml@",
            r"^a@example\.com$|^b@example\.com$",
        ] {
            assert!(!is_open_ended(expression), "{expression}");
        }
    }
}
