//! Proves that a mirror alone is enough.

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::{Error, Routes, route};
use crate::Warning;
use crate::oci::copy::{JOBS_AT_ONCE, Job, Options, Plan};
use crate::oci::{self, Client, Image, Mirrors};

/// What one image lacks in the mirror.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// The image, as it should be in the mirror.
    pub target: String,
    /// What is not there, in words.
    pub missing: Vec<String>,
}

/// Asks the mirror for every manifest and blob. Upstream is asked only what signatures there should be,
/// and one that cannot be reached, as across an air gap, gives a warning.
pub(crate) async fn check(
    client: &Client,
    images: Vec<Image>,
    rules: &Mirrors,
) -> Result<(Vec<Gap>, Vec<Warning>), Error> {
    let Routes { jobs, uncovered } = route(&client.read_only(), images, rules)?;
    let mut gaps: Vec<_> = uncovered
        .iter()
        .map(|package| Gap { target: package.to_string(), missing: vec!["a mirror rule that covers it".into()] })
        .collect();
    let checking: Vec<_> = jobs.iter().map(|job| missing_alone(job).boxed()).collect();
    let mut missing: Vec<_> = stream::iter(checking).buffered(JOBS_AT_ONCE).try_collect().await?;
    let mut warnings = Vec::new();
    match Plan::new(jobs.clone(), Options { force: true, ..Options::default() }).await {
        Ok(plan) => {
            for (missing, outcome) in missing.iter_mut().zip(plan.preview()) {
                if missing.is_empty() {
                    *missing = outcome.missing;
                }
            }
        }
        Err(error) => warnings.push(Warning::new(format!("signatures were not compared with upstream: {error}"))),
    }
    let target = |job: &Job| job.to.image(job.tag.clone(), job.from.identifier.clone()).place();
    gaps.extend(
        jobs.iter()
            .zip(missing)
            .filter(|(_, missing)| !missing.is_empty())
            .map(|(job, missing)| Gap { target: target(job), missing }),
    );
    Ok((gaps, warnings))
}

/// Compares the mirror's image with itself, part by part.
async fn missing_alone(job: &Job) -> Result<Vec<String>, oci::Error> {
    let from = job.to.image(job.tag.clone(), job.from.identifier.clone());
    match Plan::new(
        vec![Job { from, ..job.clone() }],
        Options { check_blobs: true, force: true, skip_attachments: false },
    )
    .await
    {
        Ok(plan) => Ok(plan.preview().remove(0).missing),
        Err(oci::Error::NotFound { identifier, .. }) => {
            let part = identifier.filter(|part| *part != job.from.identifier);
            Ok(vec![part.map_or_else(|| "the image".into(), |part| format!("manifest {part}"))])
        }
        Err(oci::Error::Corrupt { digest, .. }) => Ok(vec![format!("a sound copy of {digest}")]),
        Err(error) => Err(error),
    }
}
