//! What a registry's answer says beyond its status: warnings, and which of its rules stopped a request.
//!
//! The specification has no codes for quotas, locks or immutable tags, so each vendor's words tell.
//! `docs/registries.md` names the source of each.

use std::sync::LazyLock;

use regex::Regex;
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, WARNING};

use super::message::Reply;
use crate::oci::Restriction;
use crate::oci::retry::LONGEST_WAIT;

/// The texts of the `Warning` headers that have the specification's form. Others come from caches.
pub(super) fn warnings(headers: &HeaderMap) -> Vec<String> {
    static WARNING_FORM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?:^|,)\s*299 - "((?:[^"\\]|\\.)+)""#).expect("the pattern is valid"));
    let unquote = |text: &str| {
        let mut characters = text.chars();
        std::iter::from_fn(|| {
            characters.next().and_then(|next| if next == '\\' { characters.next() } else { Some(next) })
        })
        .collect()
    };
    let mut texts = Vec::new();
    for value in headers.get_all(WARNING) {
        texts.extend(
            WARNING_FORM.captures_iter(&String::from_utf8_lossy(value.as_bytes())).map(|found| unquote(&found[1])),
        );
    }
    texts
}

/// The rule behind a refusal, where the registry's words name one.
pub(super) fn restriction(reply: &Reply, is_for_writing: bool) -> Option<Restriction> {
    let words = reply.words().to_lowercase();
    let says = |phrase| words.contains(phrase);
    Some(match reply.status.as_u16() {
        429 if is_out_of_pulls(reply) => Restriction::Pulls,
        429 | 500.. => return None,
        404 if is_for_writing && says("name_unknown") => Restriction::MissingRepository,
        // Harbor.
        401 if is_for_writing && says(": project ") && says(" not found") => Restriction::MissingRepository,
        413 if is_for_writing => Restriction::Size,
        // Quay.
        _ if says("larger than") && says("allowed by this registry") => Restriction::Size,
        // Quay, and Harbor.
        _ if says("quota has been exceeded") || says("exceed the configured upper limit") => Restriction::Quota,
        // ACR, Harbor, Nexus and Quay.
        402.. | 400
            if ["operation is disallowed", "read only mode", " is read-only", "currently read-only"]
                .into_iter()
                .any(says) =>
        {
            Restriction::Locked
        }
        _ if says("projectpolicyviolation") => Restriction::Policy,
        _ if says("name_invalid") => Restriction::Name,
        _ => return None,
    })
}

/// Whether a refusal to write a tag that holds something else is about just that.
pub(super) fn forbids_overwriting(reply: &Reply) -> bool {
    let words = reply.words().to_lowercase();
    matches!(reply.status, StatusCode::FORBIDDEN | StatusCode::CONFLICT | StatusCode::PRECONDITION_FAILED)
        || ["immutab", "already exists", "cannot be updated", "updating assets"]
            .iter()
            .any(|phrase| words.contains(phrase))
}

/// Docker Hub counts pulls over hours, which no retry outlasts. Its other 429 passes quickly.
fn is_out_of_pulls(reply: &Reply) -> bool {
    let window = reply.header("ratelimit-remaining").and_then(|value| value.strip_prefix("0;w=")?.parse::<u64>().ok());
    window.is_some_and(|seconds| seconds > LONGEST_WAIT.as_secs())
        || String::from_utf8_lossy(&reply.body).contains("pull rate limit")
}
