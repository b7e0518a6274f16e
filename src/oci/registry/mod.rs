//! The OCI distribution protocol, with the quirks of real registries.

mod auth;
mod blobs;
mod credentials;
mod endpoint;
mod listing;
mod message;
mod network;
mod restrictions;
mod throttle;
mod upload_body;

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, StatusCode};

use self::auth::Scope;
pub use self::credentials::Login;
pub(super) use self::endpoint::Endpoint;
use self::message::{Reply, Request};
pub use self::network::Transport;
pub(crate) use self::network::{Network, root_cause};
use super::retry::retry;
use super::store::{BlobSource, BlobStream, Store, StoreKind, WritableStore};
use super::{
    Descriptor, Digest, Error, Fault, Identifier, Manifest, ManifestError, Repository, Restriction, Result, Tag, media,
};
use crate::{Cause, Warning};

const MANIFEST_TYPES: [&str; 4] = [media::INDEX, media::IMAGE, media::DOCKER_INDEX, media::DOCKER_IMAGE];

/// The rights to ask for. Asking for all that a job needs at once saves a token.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) enum Permission {
    Pull,
    Push,
}

pub(super) struct Registry {
    endpoint: Arc<Endpoint>,
    permission: Permission,
    /// Kept by repository, since some registries enable the API for each one.
    without_referrers_api: Mutex<HashSet<Repository>>,
}

impl Registry {
    pub fn new(endpoint: Arc<Endpoint>, permission: Permission) -> Self {
        Self { endpoint, permission, without_referrers_api: Mutex::default() }
    }

    fn request(&self, method: Method, repository: &Repository, tail: &str, action: String) -> Request {
        let path = path_of(repository);
        Request::new(method, format!("/v2/{path}/{tail}"), vec![Scope::new(path, self.permission)], action)
    }

    fn manifest_request(&self, method: Method, repository: &Repository, identifier: &Identifier) -> Request {
        let verb = if method == Method::PUT { "write" } else { "read" };
        let action = format!("{verb} `{}`", repository.at(identifier.clone()));
        let accepted = MANIFEST_TYPES.join(", ");
        self.request(method, repository, &format!("manifests/{identifier}"), action).header(ACCEPT, accepted)
    }

    /// The reply to a request for something that may not exist.
    async fn find(&self, request: &Request) -> Result<Option<Reply>> {
        let mut reply = self.endpoint.fetch(request).await?;
        if request.method == Method::HEAD && reply.status.is_client_error() && reply.status != StatusCode::NOT_FOUND {
            reply = self.endpoint.fetch_with_reason(request).await?;
        }
        match reply.status {
            StatusCode::NOT_FOUND => Ok(None),
            status if status.is_success() => Ok(Some(reply)),
            _ => Err(self.endpoint.unexpected(request, &reply)),
        }
    }

    /// Fails with the reason why a manifest was refused, unless its tag holds it all the same.
    async fn check_refused_write(
        &self,
        request: &Request,
        reply: &Reply,
        repository: &Repository,
        identifier: &Identifier,
        offered: Digest,
    ) -> Result<()> {
        let held = match identifier {
            Identifier::Tag(_) => self.digest_of(repository, identifier).await.ok().flatten(),
            Identifier::Digest(_) => None,
        };
        match held {
            // An immutable tag refuses even the retry of a write whose answer was lost.
            Some(held) if held == offered => Ok(()),
            Some(_) if restrictions::forbids_overwriting(reply) => {
                Err(self.endpoint.restricted(request, reply).unwrap_or_else(|| {
                    let answer = self.endpoint.answer(reply);
                    self.endpoint.fault(request, Fault::Restricted { answer, restriction: Restriction::ImmutableTag })
                }))
            }
            _ => Err(self.endpoint.unexpected(request, reply)),
        }
    }
}

/// Docker Hub keeps one-word names under `library/`.
fn path_of(repository: &Repository) -> String {
    let is_official = !repository.path().contains('/') && repository.host().is_docker_hub();
    format!("{}{}", if is_official { "library/" } else { "" }, repository.path())
}

fn announced_digest(reply: &Reply) -> Option<Digest> {
    reply.header("docker-content-digest")?.parse().ok()
}

/// Refuses a manifest that is served as one kind and calls itself another, since two readers would differ on it.
/// A `Content-Type` that names no kind of manifest, as from a file server, says nothing.
fn parse_manifest(reply: &Reply) -> Result<Manifest, ManifestError> {
    let manifest = Manifest::parse(reply.body.clone())?;
    let served = reply.header("content-type").and_then(|value| value.split(';').next()).map(str::trim);
    match (served.filter(|served| MANIFEST_TYPES.contains(served)), manifest.declared_media_type()) {
        (Some(served), Some(declared)) if served != declared => {
            Err(ManifestError::WrongMediaType { served: served.into(), declared: declared.into() })
        }
        _ => Ok(manifest),
    }
}

#[async_trait]
impl Store for Registry {
    fn kind(&self) -> StoreKind<'_> {
        StoreKind::Registry
    }

    async fn manifest(&self, repository: &Repository, identifier: &Identifier) -> Result<Option<Manifest>> {
        let request = self.manifest_request(Method::GET, repository, identifier);
        retry(|| async {
            let Some(reply) = self.find(&request).await? else { return Ok(None) };
            if let Some(digest) =
                identifier.digest().or(announced_digest(&reply)).filter(|digest| *digest != Digest::of(&reply.body))
            {
                return Err(Error::Corrupt { place: repository.to_string(), digest, remote: true, attempts: 1 });
            }
            parse_manifest(&reply).map(Some).map_err(|error| Error::Malformed {
                what: repository.at(identifier.clone()).to_string(),
                cause: Cause::new(error),
                remote: true,
            })
        })
        .await
    }

    async fn digest_of(&self, repository: &Repository, identifier: &Identifier) -> Result<Option<Digest>> {
        let Some(reply) = self.find(&self.manifest_request(Method::HEAD, repository, identifier)).await? else {
            return Ok(None);
        };
        match identifier.digest().or(announced_digest(&reply)) {
            Some(digest) => Ok(Some(digest)),
            // The header is optional.
            None => Ok(self.manifest(repository, identifier).await?.map(|manifest| manifest.digest())),
        }
    }

    async fn tags(&self, repository: &Repository) -> Result<Option<Vec<Tag>>> {
        self.list_tags(repository, usize::MAX).await
    }

    async fn tags_if_few(&self, repository: &Repository) -> Result<Option<Vec<Tag>>> {
        match self.list_tags(repository, 1).await {
            // Some logins may pull but not list.
            Err(error) if error.is_refusal() => Ok(None),
            other => other,
        }
    }

    async fn indexed_referrers(&self, repository: &Repository, subject: Digest) -> Result<Option<Vec<Descriptor>>> {
        if self.without_referrers_api.lock().contains(repository) {
            return Ok(None);
        }
        self.list_referrers(repository, subject).await
    }

    async fn download(&self, repository: &Repository, blob: &Descriptor) -> Result<Option<BlobStream>> {
        blobs::download(self.endpoint.clone(), self.blob_request(Method::GET, repository, blob), blob.size).await
    }
}

#[async_trait]
impl WritableStore for Registry {
    async fn has_blob(&self, repository: &Repository, blob: &Descriptor) -> Result<bool> {
        Ok(self.find(&self.blob_request(Method::HEAD, repository, blob)).await?.is_some())
    }

    async fn has_manifest(&self, repository: &Repository, manifest: &Descriptor) -> Result<bool> {
        Ok(self.digest_of(repository, &manifest.digest.into()).await?.is_some())
    }

    async fn put_blob(
        &self,
        repository: &Repository,
        blob: &BlobSource<'_>,
        sibling: Option<&Repository>,
    ) -> Result<bool> {
        self.mount_or_upload(repository, blob, sibling).await
    }

    async fn put_manifest(
        &self,
        repository: &Repository,
        manifest: &Manifest,
        name: Option<&Identifier>,
    ) -> Result<bool> {
        let identifier = name.cloned().unwrap_or(manifest.digest().into());
        let request = self
            .manifest_request(Method::PUT, repository, &identifier)
            .header(CONTENT_TYPE, manifest.media_type().into())
            .body(manifest.bytes().clone());
        let reply = retry(|| async {
            let reply = self.endpoint.fetch(&request).await?;
            // The registry has just accepted every part. So it lags, or another client is uploading the same blob.
            if reply.status == StatusCode::BAD_REQUEST && reply.words().contains("BLOB_UNKNOWN") {
                return Err(self.endpoint.fault(&request, Fault::Transient(self.endpoint.answer(&reply))));
            }
            if !reply.status.is_success() {
                self.check_refused_write(&request, &reply, repository, &identifier, manifest.digest()).await?;
            }
            // A registry that rewrites manifests would break every lock and signature.
            match announced_digest(&reply).filter(|stored| *stored != manifest.digest()) {
                Some(stored) => Err(self.endpoint.fault(&request, Fault::Rewritten { stored })),
                None => Ok(reply),
            }
        });
        Ok(reply.await?.header("oci-subject").is_some())
    }

    fn warn(&self, warning: Warning) {
        self.endpoint.warn(warning);
    }
}
