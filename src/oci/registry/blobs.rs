//! Moves blobs: downloads that resume, mounts, and uploads in one streamed request.
//!
//! Registries disagree about chunked uploads, but all of them take a blob in one piece.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::{StreamExt, stream};
use reqwest::header::{CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, RANGE};
use reqwest::{Method, Response, StatusCode};
use tokio::time::Instant;
use url::Url;

use super::auth::Scope;
use super::endpoint::MAX_REDIRECTS;
use super::message::{Reply, Request};
use super::upload_body::UploadBody;
use super::{Endpoint, Permission, Registry, path_of};
use crate::Cause;
use crate::oci::retry::{Backoff, retry};
use crate::oci::store::{BlobSource, BlobStream, WritableStore};
use crate::oci::{Descriptor, Error, Fault, Repository, Result};

/// A smaller blob is sent too quickly for a registry's time limit to be why its upload broke off.
const SLOW_TO_SEND: u64 = 1 << 20;

pub(super) async fn download(endpoint: Arc<Endpoint>, request: Request, size: u64) -> Result<Option<BlobStream>> {
    let mut download = Download { endpoint, request, size, response: None, delivered: 0, to_skip: 0 };
    download.response = download.connect().await?;
    if download.response.is_none() {
        return Ok(None);
    }
    Ok(Some(
        stream::try_unfold(download, |mut download| async {
            Ok(download.next().await?.map(|chunk| (chunk, download)))
        })
        .boxed(),
    ))
}

struct Download {
    endpoint: Arc<Endpoint>,
    request: Request,
    size: u64,
    response: Option<Response>,
    delivered: u64,
    /// Bytes that we already have, from a server that ignored our range.
    to_skip: u64,
}

impl Download {
    async fn connect(&mut self) -> Result<Option<Response>> {
        let mut request = self.request.clone();
        if self.delivered > 0 {
            request = request.header(RANGE, format!("bytes={}-", self.delivered));
        }
        self.request.jumps_queue = true;
        let response = retry(|| self.endpoint.send(&request, None)).await?;
        let range = response.headers().get(CONTENT_RANGE).and_then(|range| range.to_str().ok());
        match response.status() {
            StatusCode::OK => self.to_skip = self.delivered,
            StatusCode::PARTIAL_CONTENT
                if range.is_some_and(|range| range.starts_with(&format!("bytes {}-", self.delivered))) =>
            {
                self.to_skip = 0
            }
            StatusCode::NOT_FOUND => return Ok(None),
            _ => return Err(self.endpoint.unexpected(&request, &self.endpoint.read(&request, response).await?)),
        }
        Ok(Some(response))
    }

    /// Backoff starts afresh with each chunk, so a transfer that makes progress is never given up.
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let mut backoff = Backoff::default();
        loop {
            let Some(response) = &mut self.response else { return Ok(None) };
            match self.endpoint.next_chunk(&self.request, response).await {
                Ok(Some(mut chunk)) => {
                    let skipped = self.to_skip.min(chunk.len() as u64);
                    chunk.advance(skipped as usize);
                    self.to_skip -= skipped;
                    self.delivered += chunk.len() as u64;
                    if !chunk.is_empty() {
                        return Ok(Some(chunk));
                    }
                }
                Ok(None) => return Ok(None),
                Err(_) if self.delivered >= self.size => return Ok(None),
                Err(error) => {
                    backoff.wait_or_fail(error).await?;
                    self.response = self.connect().await?;
                }
            }
        }
    }
}

impl Registry {
    pub(super) fn blob_request(&self, method: Method, repository: &Repository, blob: &Descriptor) -> Request {
        self.request(
            method,
            repository,
            &format!("blobs/{}", blob.digest),
            format!("read {} of `{repository}`", blob.digest.short()),
        )
    }

    fn upload_request(&self, method: Method, repository: &Repository, blob: &Descriptor) -> Request {
        self.request(method, repository, "blobs/uploads/", format!("write {} to `{repository}`", blob.digest.short()))
    }

    /// Says whether the bytes had to be sent.
    pub(super) async fn mount_or_upload(
        &self,
        repository: &Repository,
        blob: &BlobSource<'_>,
        sibling: Option<&Repository>,
    ) -> Result<bool> {
        let start = self.upload_request(Method::POST, repository, blob.descriptor).body(Bytes::new());
        let mut opened = None;
        if let Some(sibling) = sibling {
            let mut mount = start.clone();
            mount.target = format!("{}?mount={}&from={}", start.target, blob.descriptor.digest, path_of(sibling));
            mount.scopes.push(Scope::new(path_of(sibling), Permission::Pull));
            match self.endpoint.fetch(&mount).await {
                Ok(reply) if reply.status == StatusCode::CREATED => return Ok(false),
                Ok(reply) => opened = upload_url(&reply),
                Err(Error::Denied { .. }) => {}
                Err(error) => return Err(error),
            }
            if self.has_blob(repository, blob.descriptor).await? {
                return Ok(false);
            }
        }
        let open_upload = async {
            if let Some(url) = opened {
                return Ok(url);
            }
            let reply = self.endpoint.fetch(&start).await?;
            upload_url(&reply).ok_or_else(|| self.endpoint.unexpected(&start, &reply))
        };
        let (url, chunks) = tokio::try_join!(open_upload, blob.open())?;
        let sent = self.upload(repository, blob, url.clone(), chunks).await;
        if sent.is_err() {
            let mut cancel = self.upload_request(Method::DELETE, repository, blob.descriptor).body(Bytes::new());
            cancel.target = url.into();
            self.endpoint.notify(&cancel).await;
        }
        sent.map(|()| true)
    }

    /// A body is spent once it has been sent, so a redirect takes a new one.
    async fn upload(
        &self,
        repository: &Repository,
        blob: &BlobSource<'_>,
        mut url: Url,
        mut chunks: BlobStream,
    ) -> Result<()> {
        for _ in 0..MAX_REDIRECTS {
            let Some(next) = self.finish_upload(repository, blob.descriptor, url, chunks).await? else { return Ok(()) };
            (url, chunks) = (next, blob.open().await?);
        }
        let request = self.upload_request(Method::PUT, repository, blob.descriptor);
        Err(self.endpoint.fault(&request, Fault::RedirectLoop))
    }

    /// Gives where to send the blob instead, if the registry redirects.
    async fn finish_upload(
        &self,
        repository: &Repository,
        blob: &Descriptor,
        mut url: Url,
        chunks: BlobStream,
    ) -> Result<Option<Url>> {
        if !url.query_pairs().any(|(name, _)| name == "digest") {
            url.query_pairs_mut().append_pair("digest", &blob.digest.to_string());
        }
        let mut request = self
            .upload_request(Method::PUT, repository, blob)
            .header(CONTENT_TYPE, "application/octet-stream".into())
            .header(CONTENT_LENGTH, blob.size.to_string());
        request.target = url.into();
        let upload = UploadBody::new(chunks, blob.size);
        let started = Instant::now();
        let sent = self.endpoint.send(&request, Some(&upload)).await;
        if let Some(error) = upload.take_source_error() {
            return Err(error);
        }
        let response = sent.map_err(|error| match error {
            Error::Registry { fault: fault @ (Fault::Interrupted(_) | Fault::Transient(_)), attempts: 1, .. }
                if blob.size >= SLOW_TO_SEND =>
            {
                self.endpoint.fault(&request, Fault::UploadCut { cause: Cause::new(fault), after: started.elapsed() })
            }
            other => other,
        })?;
        let reply = self.endpoint.read(&request, response).await?;
        match reply.status.as_u16() {
            200..300 => Ok(None),
            307 | 308 if reply.location().is_some() => Ok(reply.location()),
            // We checked the bytes as they left, so they were damaged on the way or the session was lost.
            status if matches!(status, 404 | 416) || reply.words().contains("DIGEST_INVALID") => {
                Err(self.endpoint.fault(&request, Fault::Transient(self.endpoint.answer(&reply))))
            }
            _ => Err(self.endpoint.unexpected(&request, &reply)),
        }
    }
}

fn upload_url(reply: &Reply) -> Option<Url> {
    if reply.status == StatusCode::ACCEPTED { reply.location() } else { None }
}
