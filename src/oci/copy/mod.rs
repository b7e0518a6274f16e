//! Copies images, with everything attached to them, from one store to another.
//!
//! Push, pull, copy and mirror are all this. A [`Plan`] is made first, without writing, so that a
//! refusal changes nothing. Then blobs land before the manifest that names them, and the tag moves
//! last: an interrupted copy never exposes half an image, and running it again sends only what is
//! missing. A blob that several images share is sent once and mounted for the rest.

mod compare;
mod execute;
mod plan;
mod tree;

use std::sync::Arc;

use serde::Serialize;

pub use self::plan::Plan;
use super::{Digest, Image, Result, Sink, Tag};

/// Enough to keep a long link busy, and few enough to bound memory and connections.
pub(crate) const JOBS_AT_ONCE: usize = 32;

/// One image to copy.
#[derive(Clone)]
pub struct Job {
    /// The image to copy.
    pub from: Image,
    /// The repository to copy it into.
    pub to: Sink,
    /// The tag that it gets there.
    pub tag: Option<Tag>,
}

/// How to copy. Start from [`Options::default`], and set the fields that you need.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Overwrite a release tag that holds other content.
    pub force: bool,
    /// Ask the target for every part, rather than trust a tag that is in place.
    pub check_blobs: bool,
    /// Leave signatures and other attachments behind.
    pub skip_attachments: bool,
}

/// What happened to one image, or what would.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The image, as a user would write it.
    pub source: String,
    /// Where it went, with its tag and digest.
    pub target: String,
    /// Where it went, with its tag alone, for a line of progress.
    #[serde(skip)]
    pub target_without_digest: String,
    /// Its digest, which is the same in both places.
    pub digest: Digest,
    /// How many signatures, attestations and other attachments go with it.
    pub attachments: usize,
    /// What the target lacked, in words. Empty if it was in sync.
    pub missing: Vec<String>,
    /// The bytes of the blobs sent for it. A shared blob counts for one image.
    pub bytes: u64,
}

/// Receives the progress of a copy. Every method does nothing by default.
pub trait Progress: Send + Sync {
    /// At most this many bytes will be sent.
    fn planned(&self, _bytes: u64) {}

    /// This many more were sent, or turned out not to be needed.
    fn advanced(&self, _bytes: u64) {}

    /// An image is complete.
    fn finished(&self, _outcome: &Outcome) {}
}

/// Ignores all progress.
impl Progress for () {}

/// Copies one image.
///
/// # Errors
///
/// As [`Plan::new`] and [`Plan::execute`].
pub async fn copy(job: Job, options: Options, progress: Arc<dyn Progress>) -> Result<Outcome> {
    // With one image, asking for its blobs beside its tag saves a round trip.
    let plan = Plan::new(vec![job], Options { check_blobs: true, ..options }).await?;
    Ok(plan.execute(progress).await?.remove(0))
}
