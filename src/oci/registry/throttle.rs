//! Paces the requests to one host: wide open until it answers 429, then halved, then slowly regained.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

const WIDEST: f64 = 256.0;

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
pub(super) struct Turn<'a>(&'a Throttle);

impl Throttle {
    pub fn new() -> Self {
        Self {
            state: Mutex::new(State { limit: WIDEST, in_flight: 0, paused_until: Instant::now() }),
            freed: Notify::new(),
        }
    }

    /// Waits out any pause, and then for a free place unless the request `jumps_queue`.
    pub async fn turn(&self, jumps_queue: bool) -> Turn<'_> {
        loop {
            let mut freed = std::pin::pin!(self.freed.notified());
            freed.as_mut().enable();
            let pause = {
                let mut state = self.state.lock();
                let pause = Some(state.paused_until).filter(|until| *until > Instant::now());
                if pause.is_none() && (jumps_queue || f64::from(state.in_flight) < state.limit.floor()) {
                    state.in_flight += 1;
                    return Turn(self);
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
        let (mut state, now) = (self.state.lock(), Instant::now());
        // Requests that were already in flight bring the same news, which counts once.
        if state.paused_until <= now {
            state.limit = (state.limit.min(state.in_flight.into()) / 2.0).max(1.0);
        }
        state.paused_until = state.paused_until.max(now + pause);
    }

    pub fn speed_up(&self) {
        let mut state = self.state.lock();
        let before = state.limit.floor();
        state.limit = (state.limit + state.limit.recip()).min(WIDEST);
        if state.limit.floor() > before {
            self.freed.notify_one();
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.state.lock().in_flight -= 1;
        self.0.freed.notify_one();
    }
}
