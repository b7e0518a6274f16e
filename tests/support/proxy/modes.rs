//! What real registries do differently from the reference one.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Action, Answer, Mode, mode};
use crate::support::fixture::digest;

pub fn refusal(status: u16, code: &str) -> Answer {
    Answer::new(status, json!({"errors": [{"code": code, "message": code.to_lowercase()}]}))
}

/// Answers every request with this method and part the same way.
pub fn always(method: &'static str, part: &str, answer: Answer) -> Mode {
    super::first(usize::MAX, method, part, move || Action::Reply(answer.clone()))
}

/// How a page of tags leads to the next.
#[derive(Clone, Copy, Debug)]
pub enum Paging {
    /// A relative `Link` with `last=`.
    Link,
    /// An absolute `Link` with a token that only the server understands, over tags in no order.
    Opaque,
    /// Nothing; the client must think of `last=`.
    Silent,
    /// A `Link` with a prefix that does not exist.
    BrokenLink,
    /// The same, and `last=` is ignored.
    Hopeless,
}

pub fn paged(paging: Paging, size: usize) -> Mode {
    mode(move |seen| {
        if seen.path().starts_with("/repository/") {
            return Action::Reply(refusal(400, "NAME_INVALID"));
        }
        let seen = seen.clone();
        if !seen.is("GET", "/tags/list") {
            return Action::Pass;
        }
        Action::Rewrite(Box::new(move |_, answer| {
            let Ok(Some(mut tags)) =
                serde_json::from_slice::<Value>(&answer.body).map(|list| list["tags"].as_array().cloned())
            else {
                return answer;
            };
            tags.sort_by_key(|tag| {
                if matches!(paging, Paging::Opaque) {
                    digest(tag.to_string().as_bytes())
                } else {
                    tag.as_str().unwrap().into()
                }
            });
            let after_last =
                || Some(tags.iter().position(|tag| seen.query("last").first().is_some_and(|last| tag == last))? + 1);
            let start = match paging {
                Paging::Opaque => seen.query("token").first().map(|token| token.parse().unwrap()),
                Paging::Hopeless => None,
                _ => after_last(),
            };
            let (start, path) = (start.unwrap_or(0), seen.path());
            let page = &tags[start..tags.len().min(start + size)];
            let answer = Answer::new(200, json!({"tags": page}));
            let link = match (paging, page.last().and_then(Value::as_str).filter(|_| start + size < tags.len())) {
                (Paging::Silent, _) | (_, None) => return answer,
                (Paging::Link, Some(last)) => format!("{path}?n={size}&last={last}"),
                (Paging::Opaque, _) => format!("http://{}{path}?token={}", seen.header("host"), start + size),
                (_, Some(last)) => format!("/repository/x{path}?last={last}"),
            };
            answer.header("link", format!("<{link}>; rel=\"next\""))
        }))
    })
}

/// The referrers API, which the reference registry lacks, one referrer a page.
pub fn referrers_api() -> Mode {
    let known = Arc::new(Mutex::new(HashMap::<String, Vec<Value>>::new()));
    mode(move |seen| {
        let (known, repository) = (known.clone(), seen.repository().unwrap_or_default().to_owned());
        if seen.is("GET", "/referrers/") {
            let page: usize = seen.query("page").first().map_or(0, |page| page.parse().unwrap());
            let all = known.lock().get(seen.path()).cloned().unwrap_or_default();
            let index = "application/vnd.oci.image.index.v1+json";
            let answer = Answer::new(
                200,
                json!({"schemaVersion": 2, "mediaType": index, "manifests": all.get(page..=page).unwrap_or_default()}),
            )
            .header("content-type", index);
            return Action::Reply(if page + 1 < all.len() {
                answer.header("link", format!("<{}?page={}>; rel=\"next\"", seen.path(), page + 1))
            } else {
                answer
            });
        }
        if !seen.is("PUT", "/manifests/") {
            return Action::Pass;
        }
        Action::Rewrite(Box::new(move |sent, answer| {
            let manifest: Value = serde_json::from_slice(&sent).unwrap();
            let Some(subject) = manifest["subject"]["digest"].as_str().filter(|_| answer.status == 201) else {
                return answer;
            };
            let entry = json!({"mediaType": manifest["mediaType"], "digest": digest(&sent), "size": sent.len(), "artifactType": manifest["artifactType"]});
            known.lock().entry(format!("/v2/{repository}/referrers/{subject}")).or_default().push(entry);
            answer.header("oci-subject", subject)
        }))
    })
}

pub fn no_digest_header() -> Mode {
    mode(|seen| match seen.target.contains("/manifests/") {
        true => Action::Rewrite(Box::new(|_, answer| Answer {
            headers: answer.headers.into_iter().filter(|(name, _)| name != "docker-content-digest").collect(),
            ..answer
        })),
        false => Action::Pass,
    })
}

/// Starts a plain upload in place of a mount.
pub fn ignores_mounts() -> Mode {
    mode(|seen| if seen.is("POST", "mount=") { Action::PassAs(seen.path().into()) } else { Action::Pass })
}

/// Sends blob downloads to another server, with a query that must survive.
pub fn redirects_blobs(storage: &str) -> Mode {
    let storage = storage.to_owned();
    mode(move |seen| {
        if seen.is("GET", "/blobs/sha256") {
            Action::Reply(
                Answer::new(307, "").header("location", format!("http://{storage}{}?signature=s3cret", seen.path())),
            )
        } else {
            Action::Pass
        }
    })
}

/// Object storage, which refuses a request that has a second credential or lacks its signature.
pub fn signed_storage() -> Mode {
    mode(|seen| {
        if seen.headers.contains_key("authorization") || seen.query("signature") != ["s3cret"] {
            Action::Reply(Answer::new(400, ""))
        } else {
            Action::Pass
        }
    })
}

/// Refuses a manifest that mixes Docker's and OCI's media types, or has a layer that is not compressed.
pub fn strict_media_types() -> Mode {
    super::first(usize::MAX, "PUT", "/manifests/", || {
        Action::Rewrite(Box::new(|sent, answer| {
            let text = String::from_utf8_lossy(&sent);
            if text.contains("vnd.docker.") && text.contains("vnd.oci.") || text.contains(".tar\"") {
                refusal(400, "MANIFEST_INVALID")
            } else {
                answer
            }
        }))
    })
}

/// Answers for the tag `sha256-<hex>` with the manifest of that digest.
pub fn digest_tags_alias_their_subject() -> Mode {
    mode(|seen| {
        match seen.path().split_once("/manifests/sha256-").filter(|(_, hex)| hex.len() == 64 && seen.method != "PUT") {
            Some((start, hex)) => Action::PassAs(format!("{start}/manifests/sha256:{hex}")),
            None => Action::Pass,
        }
    })
}

/// A stand-in for each vendor: the quirks that its documentation or bug reports describe.
pub fn vendors(storage: &str) -> Vec<(&'static str, Vec<Mode>)> {
    let no_chunks = || always("PATCH", "", refusal(416, "BLOB_UPLOAD_INVALID"));
    let caps_page_size = |most: usize| {
        mode(move |seen| {
            if seen.query("n").iter().any(|size| size.parse::<usize>().unwrap() > most) {
                Action::Reply(refusal(413, "TOO_MANY_TAGS_REQUESTED"))
            } else {
                Action::Pass
            }
        })
    };
    vec![
        (
            "ecr",
            vec![
                no_chunks(),
                ignores_mounts(),
                no_digest_header(),
                caps_page_size(1000),
                paged(Paging::Opaque, 2),
                redirects_blobs(storage),
            ],
        ),
        ("ghcr", vec![no_chunks(), paged(Paging::Link, 2), redirects_blobs(storage)]),
        ("artifact-registry", vec![no_chunks(), referrers_api(), redirects_blobs(storage)]),
        ("acr", vec![referrers_api(), paged(Paging::Link, 2), redirects_blobs(storage)]),
        ("harbor", vec![always("POST", "mount=", refusal(401, "UNAUTHORIZED")), referrers_api()]),
        (
            "artifactory",
            vec![
                always("GET", "/referrers/", refusal(406, "UNSUPPORTED")),
                always("POST", "mount=", refusal(403, "DENIED")),
            ],
        ),
        ("nexus", vec![paged(Paging::BrokenLink, 2), ignores_mounts()]),
        ("quay", vec![caps_page_size(100), paged(Paging::Link, 2), strict_media_types()]),
        ("gitlab", vec![digest_tags_alias_their_subject(), redirects_blobs(storage)]),
        (
            "docker-hub",
            vec![
                super::first(2, "GET", "/manifests/", || {
                    Action::Reply(refusal(429, "TOOMANYREQUESTS").header("retry-after", 0))
                }),
                referrers_api(),
                redirects_blobs(storage),
            ],
        ),
    ]
}
