//! The one policy for trying again.

use std::time::Duration;

use super::{Error, Fault, Result};

/// A registry that asks for a longer wait has a quota, which waiting in a job will not refill.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// Counts the failures of one operation.
#[derive(Default)]
pub(super) struct Patience {
    failures: u32,
    /// Failures of the kinds that are slow to show or unlikely to pass.
    grave_failures: u32,
}

impl Patience {
    /// Waits if `error` deserves another attempt, and otherwise gives it back.
    ///
    /// An error that has used up its attempts says so, and no outer loop tries it again.
    pub async fn absorb(&mut self, mut error: Error) -> Result<()> {
        let (is_grave, attempts) = match &mut error {
            Error::Registry { fault: Fault::Throttled(_, Some(wait)), .. } if *wait > LONGEST_WAIT => {
                return Err(error);
            }
            Error::Registry { fault: Fault::Interrupted(_) | Fault::Throttled(..), attempts: attempts @ 1, .. } => {
                (false, attempts)
            }
            Error::Registry { fault: Fault::Unreachable(_) | Fault::Silent(_), attempts: attempts @ 1, .. }
            | Error::Corrupt { remote: true, attempts: attempts @ 1, .. } => (true, attempts),
            _ => return Err(error),
        };
        self.failures += 1;
        self.grave_failures += u32::from(is_grave);
        // When a fifth of all requests fail, ten in a row do so once in ten million.
        if self.failures == 10 || self.grave_failures == 4 {
            *attempts = self.failures;
            return Err(error);
        }
        let ceiling = (25 << self.failures).min(2000);
        tokio::time::sleep(Duration::from_millis(fastrand::u64(ceiling / 2..=ceiling))).await;
        Ok(())
    }
}

/// Runs `attempt` until it succeeds or its error is not worth another try.
pub(super) async fn retry<T, F: Future<Output = Result<T>>>(mut attempt: impl FnMut() -> F) -> Result<T> {
    let mut patience = Patience::default();
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => patience.absorb(error).await?,
        }
    }
}
