//! Moves blobs: downloads that resume, mounts, and uploads in one streamed request.
//!
//! Registries disagree about chunked uploads, but all of them take a blob in one piece.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use reqwest::header::{CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, RANGE};
use reqwest::{Method, Response, StatusCode};
use tokio::time::Instant;
use url::Url;

use super::auth::Scope;
use super::endpoint::MAX_REDIRECTS;
use super::message::{Reply, Request};
use super::{Access, Endpoint, Registry, path_of};
use crate::oci::retry::{Backoff, retry};
use crate::oci::store::{BlobSource, BlobStream, WritableStore};
use crate::oci::{Descriptor, Error, Fault, Repository, Result};

/// A smaller blob does not meet a limit on the time of an upload.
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
        let mut patience = Backoff::default();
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
                    patience.absorb(error).await?;
                    self.response = self.connect().await?;
                }
            }
        }
    }
}

/// A request body that notes when it last moved and why its source failed.
pub(super) struct Upload {
    body: Mutex<Option<reqwest::Body>>,
    watch: Arc<Mutex<Watch>>,
    size: u64,
}

struct Watch {
    /// `None` while we wait for the source, which keeps its own watch.
    last_sent: Option<Instant>,
    sent: u64,
    source_error: Option<Error>,
}

impl Upload {
    fn new(mut chunks: BlobStream, size: u64) -> Self {
        let watch = Arc::new(Mutex::new(Watch { last_sent: Some(Instant::now()), sent: 0, source_error: None }));
        let shared = watch.clone();
        let watched = stream::poll_fn(move |context| {
            let poll = chunks.poll_next_unpin(context);
            let mut watch = shared.lock();
            watch.last_sent = poll.is_ready().then(Instant::now);
            match &poll {
                Poll::Ready(Some(Ok(chunk))) => watch.sent += chunk.len() as u64,
                Poll::Ready(Some(Err(error))) => watch.source_error = Some(error.clone()),
                _ => {}
            }
            poll
        });
        Self { body: Mutex::new(Some(reqwest::Body::wrap_stream(watched))), watch, size }
    }

    pub fn take_body(&self) -> Option<reqwest::Body> {
        self.body.lock().take()
    }

    /// Ends once the registry has taken nothing for `patience`.
    pub async fn stalled(&self, patience: Duration) {
        let started = Instant::now();
        loop {
            let deadline = {
                let watch = self.watch.lock();
                // After the last byte the registry hashes and stores the blob, which takes a while for a large one.
                let storing =
                    if watch.sent == self.size { Duration::from_secs(self.size / (10 << 20)) } else { Duration::ZERO };
                watch.last_sent.unwrap_or_else(Instant::now).max(started) + patience + storing
            };
            if deadline <= Instant::now() {
                return;
            }
            tokio::time::sleep_until(deadline).await;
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
            mount.scopes.push(Scope::new(path_of(sibling), Access::Pull));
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
        Err(self.endpoint.fault(&request, Fault::Final("it redirects in a loop".into())))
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
        let (upload, started) = (Upload::new(chunks, blob.size), Instant::now());
        let sent = self.endpoint.send(&request, Some(&upload)).await;
        if let Some(error) = upload.watch.lock().source_error.take() {
            return Err(error);
        }
        let response = sent.map_err(|error| match error {
            Error::Registry { fault: Fault::Interrupted(cause), attempts: 1, .. } if blob.size >= SLOW_TO_SEND => {
                self.endpoint.fault(&request, Fault::UploadCut(cause, started.elapsed()))
            }
            other => other,
        })?;
        let reply = self.endpoint.read(&request, response).await?;
        let summary = reply.summary();
        match reply.status.as_u16() {
            200..300 => Ok(None),
            307 | 308 if reply.location().is_some() => Ok(reply.location()),
            // We checked the bytes as they left, so they were damaged on the way or the session was lost.
            status if matches!(status, 404 | 416) || summary.contains("DIGEST_INVALID") => {
                Err(self.endpoint.fault(&request, Fault::Interrupted(summary)))
            }
            _ => Err(self.endpoint.unexpected(&request, &reply)),
        }
    }
}

fn upload_url(reply: &Reply) -> Option<Url> {
    reply.location().filter(|_| reply.status == StatusCode::ACCEPTED)
}
