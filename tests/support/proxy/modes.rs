//! What real registries do differently from the reference one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Action, Answer, Mode, mode};
use crate::support::fixture::digest;

pub fn refusal(status: u16, code: &str) -> Answer {
    refusal_saying(status, code, &code.to_lowercase())
}

pub fn refusal_saying(status: u16, code: &str, message: &str) -> Answer {
    Answer::new(status, json!({"errors": [{"code": code, "message": message}]}))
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
    referrers(true)
}

/// Quay's referrers API: no `OCI-Subject` header, and 400 for a subject that is not there.
pub fn unannounced_referrers_api() -> Mode {
    referrers(false)
}

fn referrers(is_conformant: bool) -> Mode {
    let known = Arc::new(Mutex::new(HashMap::<String, Vec<Value>>::new()));
    mode(move |seen| {
        let (known, repository) = (known.clone(), seen.repository().unwrap_or_default().to_owned());
        if seen.is("GET", "/referrers/") {
            let page: usize = seen.query("page").first().map_or(0, |page| page.parse().unwrap());
            let Some(all) = known.lock().get(seen.path()).cloned().or(is_conformant.then(Vec::new)) else {
                return Action::Reply(refusal(400, "MANIFEST_INVALID"));
            };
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
            known.lock().entry(format!("/v2/{repository}/referrers/{}", digest(&sent))).or_default();
            let Some(subject) = manifest["subject"]["digest"].as_str().filter(|_| answer.status == 201) else {
                return answer;
            };
            let entry = json!({"mediaType": manifest["mediaType"], "digest": digest(&sent), "size": sent.len(), "artifactType": manifest["artifactType"]});
            known.lock().entry(format!("/v2/{repository}/referrers/{subject}")).or_default().push(entry);
            if is_conformant { answer.header("oci-subject", subject) } else { answer }
        }))
    })
}

pub fn no_digest_header() -> Mode {
    mode(|seen| {
        if seen.target.contains("/manifests/") {
            Action::Rewrite(Box::new(|_, answer| Answer {
                headers: answer.headers.into_iter().filter(|(name, _)| name != "docker-content-digest").collect(),
                ..answer
            }))
        } else {
            Action::Pass
        }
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
        Action::Vet(|sent| {
            let text = String::from_utf8_lossy(sent);
            let is_invalid = text.contains("vnd.docker.") && text.contains("vnd.oci.") || text.contains(".tar\"");
            is_invalid.then(|| refusal(400, "MANIFEST_INVALID"))
        })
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

/// Takes each tag once, and gives `answer` to any later write of it.
pub fn immutable_tags(answer: Answer) -> Mode {
    let written = Mutex::new(HashSet::new());
    mode(move |seen| {
        let is_tag = seen.is("PUT", "/manifests/") && !seen.path().contains("/sha256:");
        if is_tag && !written.lock().insert(seen.path().to_owned()) {
            Action::Reply(answer.clone())
        } else {
            Action::Pass
        }
    })
}

/// Creates no repository on a push.
pub fn only_repositories(names: Vec<String>) -> Mode {
    mode(move |seen| {
        if seen.repository().is_some_and(|name| !names.iter().any(|known| known == name)) {
            Action::Reply(refusal(404, "NAME_UNKNOWN"))
        } else {
            Action::Pass
        }
    })
}

/// Adds `older` tags to each list, and ends it at 10,000 with no sign of the rest. Google's lists an image too.
pub fn cuts_tag_lists(older: usize, is_google: bool) -> Mode {
    rewrites_tag_lists(move |list| {
        let own = list["tags"].as_array().cloned().unwrap_or_default();
        list["tags"] = (0..older).map(|patch| json!(format!("v0.0.{patch}"))).chain(own).take(10_000).collect();
        if is_google {
            list["manifest"] = json!({format!("sha256:{:064x}", 0): {"tag": []}});
        }
    })
}

/// Lists the first 10,000 images as Google's registries do. They have no tags, and hide the images that do.
pub fn cuts_image_lists() -> Mode {
    rewrites_tag_lists(|list| {
        list["manifest"] = (0..10_000).map(|image| (format!("sha256:{image:064x}"), json!({"tag": []}))).collect();
        list["tags"] = json!([]);
    })
}

fn rewrites_tag_lists(change: impl Fn(&mut Value) + Copy + Send + Sync + 'static) -> Mode {
    super::first(usize::MAX, "GET", "/tags/list", move || {
        Action::Rewrite(Box::new(move |_, answer| {
            let mut list = serde_json::from_slice(&answer.body).unwrap();
            change(&mut list);
            Answer::new(answer.status, list)
        }))
    })
}

/// Hangs up on an upload that outlasts a time limit, over a link that carries `bytes` in that time.
pub fn limits_upload_time(bytes: u64) -> Mode {
    mode(move |seen| {
        if seen.header("content-length").parse().is_ok_and(|length: u64| length > bytes) {
            Action::Interrupt(None)
        } else {
            Action::Pass
        }
    })
}
