//! Limits the requests in flight to one host. Each 429 halves the limit, and each success raises it a little.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

const MAX_IN_FLIGHT: f64 = 256.0;

pub(super) struct Throttle {
    state: Mutex<State>,
    freed: Notify,
}

struct State {
    limit: f64,
    in_flight: u32,
    paused_until: Instant,
}

/// The right to have one request in flight.
pub(super) struct Permit<'a>(&'a Throttle);

impl Throttle {
    pub fn new() -> Self {
        Self {
            state: Mutex::new(State { limit: MAX_IN_FLIGHT, in_flight: 0, paused_until: Instant::now() }),
            freed: Notify::new(),
        }
    }

    /// Waits out any pause, and then for a free place unless the request `jumps_queue`.
    pub async fn acquire(&self, jumps_queue: bool) -> Permit<'_> {
        loop {
            let mut freed = std::pin::pin!(self.freed.notified());
            freed.as_mut().enable();
            let pause = {
                let mut state = self.state.lock();
                let pause = (state.paused_until > Instant::now()).then_some(state.paused_until);
                if pause.is_none() && (jumps_queue || f64::from(state.in_flight) < state.limit.floor()) {
                    state.in_flight += 1;
                    return Permit(self);
                }
                pause
            };
            match pause {
                Some(until) => tokio::time::sleep_until(until).await,
                None => freed.await,
            }
        }
    }

    pub fn slow_down(&self, pause: Duration) {
        let mut state = self.state.lock();
        let now = Instant::now();
        // Requests that were already in flight are refused too, and must not halve the limit again.
        if state.paused_until <= now {
            state.limit = (state.limit.min(state.in_flight.into()) / 2.0).max(1.0);
        }
        state.paused_until = state.paused_until.max(now + pause);
    }

    pub fn speed_up(&self) {
        let mut state = self.state.lock();
        let before = state.limit.floor();
        state.limit = (state.limit + state.limit.recip()).min(MAX_IN_FLIGHT);
        if state.limit.floor() > before {
            self.freed.notify_one();
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.state.lock().in_flight -= 1;
        self.0.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// Every permit that can be had without waiting.
    fn free_permits(throttle: &Throttle) -> Vec<Permit<'_>> {
        std::iter::from_fn(|| throttle.acquire(false).now_or_never()).collect()
    }

    #[test]
    fn a_refusal_halves_the_requests_in_flight_and_successes_win_them_back() {
        let throttle = Throttle::new();
        let mut in_flight = free_permits(&throttle);
        in_flight.truncate(8);
        throttle.slow_down(Duration::ZERO);
        drop(in_flight);
        assert_eq!(free_permits(&throttle).len(), 4);
        for _ in 0..5 {
            throttle.speed_up();
        }
        assert_eq!(free_permits(&throttle).len(), 5);
    }
}
