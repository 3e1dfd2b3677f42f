//! Stops asking a store that keeps failing.
//!
//! `recloser` does not fit: it runs on the system clock, which tests cannot move, its state cannot
//! be read, and it has no way to count a call that it must not refuse, such as a completion.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use crate::config::Resilience;
use crate::events::BreakerState;
use crate::rt::Instant;

/// Unless the app has set a cooldown, it is a twentieth of the outage so far, within these bounds.
const SOONEST_PROBE: Duration = Duration::from_millis(200);
const LATEST_PROBE: Duration = Duration::from_secs(30);

enum Phase {
    Closed {
        failed: VecDeque<bool>,
        failures: usize,
    },
    Open {
        since: Instant,
        until: Instant,
    },
    /// Another probe may go at `until`, in case this one is dropped.
    Probing {
        since: Instant,
        until: Instant,
    },
}

impl Phase {
    fn closed() -> Self {
        Self::Closed {
            failed: VecDeque::new(),
            failures: 0,
        }
    }
}

pub(super) struct Breaker {
    settings: Resilience,
    phase: Mutex<Phase>,
    /// Closed, with a full window of successes: one more changes nothing, so no lock is taken.
    calm: AtomicBool,
}

impl Breaker {
    pub(super) fn new(settings: Resilience) -> Self {
        Self {
            settings,
            phase: Mutex::new(Phase::closed()),
            calm: AtomicBool::new(false),
        }
    }

    pub(super) fn state(&self) -> BreakerState {
        match *self.phase.lock() {
            Phase::Closed { .. } => BreakerState::Closed,
            Phase::Open { until, .. } if Instant::now() < until => BreakerState::Open,
            Phase::Open { .. } | Phase::Probing { .. } => BreakerState::HalfOpen,
        }
    }

    /// Lets a new call through, with the state that this leads to, or says when to come back.
    pub(super) fn let_through(&self) -> Result<Option<BreakerState>, Duration> {
        if self.calm.load(Relaxed) {
            return Ok(None);
        }
        let mut phase = self.phase.lock();
        let (since, until, change) = match *phase {
            Phase::Closed { .. } => return Ok(None),
            Phase::Open { since, until } => (since, until, Some(BreakerState::HalfOpen)),
            Phase::Probing { since, until } => (since, until, None),
        };
        let now = Instant::now();
        if now < until {
            return Err(until - now);
        }
        *phase = Phase::Probing {
            since,
            until: now + self.settings.timeout,
        };
        Ok(change)
    }

    /// Counts a call, and gives the states that this leads through.
    pub(super) fn record(&self, outage: bool) -> &'static [BreakerState] {
        if !outage && self.calm.load(Relaxed) {
            return &[];
        }
        let mut phase = self.phase.lock();
        let since = match &mut *phase {
            Phase::Open { .. } if outage || self.settings.cooldown.is_some() => return &[],
            Phase::Probing { since, .. } if outage => *since,
            // A call that was let past has done a probe's work.
            Phase::Open { .. } => {
                *phase = Phase::closed();
                return &[BreakerState::HalfOpen, BreakerState::Closed];
            }
            Phase::Probing { .. } => {
                *phase = Phase::closed();
                return &[BreakerState::Closed];
            }
            Phase::Closed { failed, failures } => {
                let window = self.settings.min_calls.saturating_mul(2);
                if failed.len() == window && failed.pop_front() == Some(true) {
                    *failures -= 1;
                }
                failed.push_back(outage);
                *failures += usize::from(outage);
                self.calm
                    .store(*failures == 0 && failed.len() == window, Relaxed);
                let rate = *failures as f64 / failed.len() as f64;
                let failing =
                    failed.len() >= self.settings.min_calls && rate >= self.settings.failure_rate;
                // A success may fill the window, and must not shut out a store that has recovered.
                if !(outage && failing) {
                    return &[];
                }
                Instant::now()
            }
        };
        let growing = (since.elapsed() / 20).clamp(SOONEST_PROBE, LATEST_PROBE);
        *phase = Phase::Open {
            since,
            until: Instant::now() + self.settings.cooldown.unwrap_or(growing),
        };
        &[BreakerState::Open]
    }
}
