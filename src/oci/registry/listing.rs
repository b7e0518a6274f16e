//! Lists that come in pages. A list is returned whole or not at all.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use reqwest::header::{ACCEPT, LINK};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Registry;
use super::message::Reply;
use crate::Cause;
use crate::oci::manifest::null_as_default;
use crate::oci::{Descriptor, Digest, Fault, Repository, Result, Tag, media};

const MAX_TAGS: usize = 100_000;
/// Artifact Registry ends a list at this many tags or images, and gives no sign that there are more.
const SILENT_CUT: usize = 10_000;
/// The most that ECR and distribution accept.
const PAGE_SIZE: usize = 1000;
const MAX_REFERRER_PAGES: usize = 100;

#[derive(Deserialize)]
struct TagPage {
    #[serde(deserialize_with = "null_as_default")]
    tags: Vec<String>,
    /// Google's registries list their images too.
    #[serde(default, deserialize_with = "null_as_default")]
    manifest: HashMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct ReferrerPage {
    #[serde(deserialize_with = "null_as_default")]
    manifests: Vec<Descriptor>,
}

/// Where the address of a page of tags came from.
#[derive(Clone, Copy, Eq, PartialEq)]
enum PageSource {
    First,
    Link,
    /// The link was broken, so there is more, and `last=` is the only way to it.
    BrokenLink,
    /// The page looked full, so there may be more.
    Guess,
}

fn next_link(reply: &Reply) -> Option<String> {
    let mut links = reply
        .headers
        .get_all(LINK)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split('<').skip(1));
    let (target, _) = links.find_map(|link| {
        link.split_once('>').filter(|(_, parameters)| parameters.contains("next") || !parameters.contains("rel"))
    })?;
    Some(reply.url.join(target).ok()?.into())
}

impl Registry {
    /// `None` if there is no such repository, or if the list runs past `max_pages`.
    pub(super) async fn list_tags(&self, repository: &Repository, max_pages: usize) -> Result<Option<Vec<Tag>>> {
        let mut request =
            self.request(Method::GET, repository, "tags/list", format!("list the tags of `{repository}`"));
        // Some registries ignore the page size.
        request.max_reply_size = 32 << 20;
        let failed = |fault| self.endpoint.fault(&request, fault);
        let mut page_size = Some(PAGE_SIZE);
        let own_target = |page_size: Option<usize>, last: Option<&String>| {
            let pairs = page_size
                .map(|size| ("n", size.to_string()))
                .into_iter()
                .chain(last.map(|last| ("last", last.clone())));
            format!(
                "{}?{}",
                request.target,
                url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
            )
        };
        let mut tags = IndexSet::<String>::new();
        let mut visited = HashSet::new();
        let (mut target, mut source) = (own_target(page_size, None), PageSource::First);
        let mut pages = 0;
        let mut images = HashSet::new();
        loop {
            if pages == max_pages {
                return Ok(None);
            }
            if !visited.insert(target.clone()) || pages > MAX_TAGS {
                return Err(failed(Fault::EndlessPages));
            }
            let mut page_request = request.clone();
            page_request.target = target;
            let reply = self.endpoint.fetch(&page_request).await?;
            (target, source) = match (reply.status, source) {
                (status, _) if status.is_success() => {
                    let page: TagPage = serde_json::from_slice(&reply.body)
                        .map_err(|error| failed(Fault::InvalidList(Cause::new(error))))?;
                    let (before, length) = (tags.len(), page.tags.len());
                    tags.extend(page.tags);
                    images.extend(page.manifest.into_keys());
                    pages += 1;
                    match next_link(&reply) {
                        _ if tags.len() > MAX_TAGS => {
                            return Err(failed(Fault::TooManyTags { limit: MAX_TAGS }));
                        }
                        _ if tags.len() == before && length > 0 && source == PageSource::BrokenLink => {
                            return Err(failed(Fault::BrokenPaging));
                        }
                        Some(link) => (link, PageSource::Link),
                        // Nexus sends full pages with no link, and a server may cap the size at any round number.
                        None if tags.len() > before
                            && (length % 50 == 0
                                || source != PageSource::First && length >= before / (pages - 1).max(1)) =>
                        {
                            (own_target(page_size, tags.last()), PageSource::Guess)
                        }
                        None => break,
                    }
                }
                (StatusCode::NOT_FOUND, PageSource::First) => return Ok(None),
                // A registry may refuse a page size that it finds too large.
                (status, PageSource::First)
                    if matches!(status.as_u16(), 400 | 405 | 413) && page_size.take().is_some() =>
                {
                    (own_target(None, None), PageSource::First)
                }
                // Behind a path prefix, Nexus writes links that lead nowhere.
                (_, PageSource::Link) => (own_target(page_size, tags.last()), PageSource::BrokenLink),
                _ => return Err(self.endpoint.unexpected(&request, &reply)),
            };
        }
        let is_google = !images.is_empty() || repository.host().as_str().ends_with(".pkg.dev");
        if is_google && [tags.len(), images.len()].contains(&SILENT_CUT) {
            return Err(failed(Fault::ListCut { length: SILENT_CUT }));
        }
        Ok(Some(tags.iter().filter_map(|tag| tag.parse().ok()).collect()))
    }

    /// `None` if the registry has no referrers API.
    pub(super) async fn list_referrers(
        &self,
        repository: &Repository,
        subject: Digest,
    ) -> Result<Option<Vec<Descriptor>>> {
        let action = format!("list what refers to `{}`", repository.at(subject));
        let mut request = self
            .request(Method::GET, repository, &format!("referrers/{subject}"), action)
            .header(ACCEPT, media::INDEX.into());
        let mut referrers = Vec::new();
        for page_number in 0..MAX_REFERRER_PAGES {
            let reply = self.endpoint.fetch(&request).await?;
            let is_web_page = reply.status.is_success()
                && reply.header("content-type").is_some_and(|name| name.starts_with("text/html"));
            match serde_json::from_slice::<ReferrerPage>(&reply.body) {
                Ok(page) if reply.status.is_success() => referrers.extend(page.manifests),
                // Quay has the API, but refuses it for a subject that is not there yet.
                _ if page_number == 0 && reply.words().contains("MANIFEST_INVALID") => return Ok(None),
                // The specification says 404. Artifactory says 406, and some answer any unknown path with a web page.
                _ if page_number == 0 && (is_web_page || matches!(reply.status.as_u16(), 400 | 404..=406 | 501)) => {
                    self.without_referrers_api.lock().insert(repository.clone());
                    return Ok(None);
                }
                Err(error) if reply.status.is_success() => {
                    return Err(self.endpoint.fault(&request, Fault::InvalidList(Cause::new(error))));
                }
                _ => return Err(self.endpoint.unexpected(&request, &reply)),
            }
            match next_link(&reply) {
                Some(link) => request.target = link,
                None => return Ok(Some(referrers)),
            }
        }
        Err(self.endpoint.fault(&request, Fault::EndlessPages))
    }
}
