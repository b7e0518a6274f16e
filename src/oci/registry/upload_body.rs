//! The streamed body of an upload, which tells a registry that has stalled from a source that is slow.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::oci::Error;
use crate::oci::store::BlobStream;

/// A request body that notes when it last moved and why its source failed.
pub(super) struct UploadBody {
    body: Mutex<Option<reqwest::Body>>,
    state: Arc<Mutex<BodyState>>,
    size: u64,
}

struct BodyState {
    /// `None` while we wait for the source, which has its own timeout.
    last_sent: Option<Instant>,
    sent: u64,
    source_error: Option<Error>,
}

impl UploadBody {
    pub fn new(mut chunks: BlobStream, size: u64) -> Self {
        let state = Arc::new(Mutex::new(BodyState { last_sent: Some(Instant::now()), sent: 0, source_error: None }));
        let shared = state.clone();
        let tracked = stream::poll_fn(move |context| {
            let poll = chunks.poll_next_unpin(context);
            let mut state = shared.lock();
            state.last_sent = poll.is_ready().then(Instant::now);
            match &poll {
                Poll::Ready(Some(Ok(chunk))) => state.sent += chunk.len() as u64,
                Poll::Ready(Some(Err(error))) => state.source_error = Some(error.clone()),
                _ => {}
            }
            poll
        });
        Self { body: Mutex::new(Some(reqwest::Body::wrap_stream(tracked))), state, size }
    }

    pub fn take_body(&self) -> Option<reqwest::Body> {
        self.body.lock().take()
    }

    /// Why the blob could not be read, which the HTTP client reports only as a broken request.
    pub fn take_source_error(&self) -> Option<Error> {
        self.state.lock().source_error.take()
    }

    /// Ends once the registry has taken nothing for `timeout`.
    pub async fn stalled(&self, timeout: Duration) {
        let started = Instant::now();
        loop {
            let deadline = {
                let state = self.state.lock();
                // After the last byte the registry hashes and stores the blob, which takes a while for a large one.
                let storing =
                    if state.sent == self.size { Duration::from_secs(self.size / (10 << 20)) } else { Duration::ZERO };
                state.last_sent.unwrap_or_else(Instant::now).max(started) + timeout + storing
            };
            if deadline <= Instant::now() {
                return;
            }
            tokio::time::sleep_until(deadline).await;
        }
    }
}
