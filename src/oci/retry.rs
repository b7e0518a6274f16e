//! The one policy for trying again.

use std::time::Duration;

use super::{Error, Fault, Result};

/// A registry that asks for a longer wait has a quota, which waiting in a job will not refill.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// Artifact Registry and ACR count requests by the minute, so a 429 that names no wait can last that long.
const QUOTA_WINDOW: Duration = Duration::from_secs(65);

/// GHCR cuts an upload off after ten minutes. Another attempt has more of the link to itself, but ten take hours.
const LONG_UPLOAD: Duration = Duration::from_mins(5);

/// Counts the failures of one operation.
#[derive(Default)]
pub(super) struct Backoff {
    failures: u32,
    /// Failures of the kinds that are slow to show or unlikely to pass.
    costly_failures: u32,
    /// Refusals that named no wait, which count by the time spent on them and not by number.
    throttlings: u32,
    throttled_for: Duration,
}

impl Backoff {
    /// Waits if `error` deserves another attempt, and otherwise gives it back.
    ///
    /// An error that has used up its attempts says so, and no outer loop tries it again.
    pub async fn wait_or_fail(&mut self, error: Error) -> Result<()> {
        tokio::time::sleep(self.pause_after(error)?).await;
        Ok(())
    }

    fn pause_after(&mut self, mut error: Error) -> Result<Duration> {
        let ceiling = (50 << (self.failures + self.throttlings).min(6)).min(2000);
        let pause = Duration::from_millis(fastrand::u64(ceiling / 2..=ceiling));
        let attempts = match &mut error {
            Error::Registry { fault: Fault::Throttled { wait: Some(wait), .. }, .. } if *wait > LONGEST_WAIT => {
                return Err(error);
            }
            Error::Registry { fault: Fault::Throttled { wait: None, .. }, attempts: attempts @ 1, .. } => {
                self.throttlings += 1;
                self.throttled_for += pause;
                attempts
            }
            Error::Registry { fault: Fault::UploadCut { after, .. }, attempts: attempts @ 1, .. } => {
                self.failures += 1;
                self.costly_failures += u32::from(*after >= LONG_UPLOAD);
                attempts
            }
            Error::Registry {
                fault: Fault::Interrupted(_) | Fault::Transient(_) | Fault::Rewritten { .. } | Fault::Throttled { .. },
                attempts: attempts @ 1,
                ..
            }
            | Error::Contended { attempts: attempts @ 1, .. } => {
                self.failures += 1;
                attempts
            }
            Error::Registry { fault: Fault::Unreachable(_) | Fault::Silent(_), attempts: attempts @ 1, .. }
            | Error::Corrupt { remote: true, attempts: attempts @ 1, .. } => {
                self.failures += 1;
                self.costly_failures += 1;
                attempts
            }
            _ => return Err(error),
        };
        // When a fifth of all requests fail, ten in a row do so once in ten million.
        if self.failures == 10 || self.costly_failures == 4 || self.throttled_for > QUOTA_WINDOW {
            *attempts = self.failures + self.throttlings;
            return Err(error);
        }
        Ok(pause)
    }
}

/// Runs `attempt` until it succeeds or its error is not worth another try.
pub(super) async fn retry<T, F: Future<Output = Result<T>>>(mut attempt: impl FnMut() -> F) -> Result<T> {
    let mut backoff = Backoff::default();
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => backoff.wait_or_fail(error).await?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cause;
    use crate::oci::Answer;

    fn answer(status: u16) -> Answer {
        Answer { status, words: String::new() }
    }

    fn pauses(fault: Fault) -> Vec<Duration> {
        let error = Error::Registry { host: "r.test".parse().unwrap(), action: "read".into(), fault, attempts: 1 };
        let mut backoff = Backoff::default();
        std::iter::from_fn(|| backoff.pause_after(error.clone()).ok()).collect()
    }

    #[test]
    fn a_limit_that_names_no_wait_is_tried_for_just_over_a_minute() {
        let waited: Duration = pauses(Fault::Throttled { answer: answer(429), wait: None }).iter().sum();
        assert!((61..=65).contains(&waited.as_secs()), "{waited:?}");
    }

    #[test]
    fn other_faults_get_a_number_of_attempts() {
        for (fault, attempts) in [
            (Fault::Transient(answer(503)), 10),
            (Fault::Throttled { answer: answer(429), wait: Some(LONGEST_WAIT) }, 10),
            (Fault::Throttled { answer: answer(429), wait: Some(LONGEST_WAIT * 2) }, 1),
            (Fault::Silent(Duration::from_secs(20)), 4),
            (Fault::UploadCut { cause: Cause::new("reset"), after: Duration::from_secs(3) }, 10),
            (Fault::UploadCut { cause: Cause::new("reset"), after: Duration::from_mins(10) }, 4),
            (Fault::Refused(answer(400)), 1),
        ] {
            assert_eq!(pauses(fault.clone()).len() + 1, attempts, "{fault:?}");
        }
    }
}
