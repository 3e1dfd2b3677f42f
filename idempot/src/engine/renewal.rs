//! Keeping a claim alive while its owner works.

use std::convert::Infallible;
use std::time::Duration;

use idempot_store::{Claim, Write};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep_until};

use super::lease::Held;
use crate::Result;
use crate::events::EventKind;

/// How soon a renewal that has failed is tried again, at the latest.
const RETRY: Duration = Duration::from_secs(1);

pub(super) struct Renewal {
    /// `None` for a claim that never lapses.
    due: Option<Instant>,
    lost: bool,
}

impl Renewal {
    pub(super) fn new(held: &Held, claimed: Instant) -> Self {
        Self {
            due: period(held).map(|period| claimed + period),
            lost: false,
        }
    }

    /// Runs the work, and renews beside it. Work that is ready at once sets no timer.
    pub(super) async fn during<F: Future + Unpin>(&mut self, held: &Held, work: F) -> F::Output {
        tokio::select! {
            biased;
            output = work => output,
            // Busy work uses up the task's budget, without which a timer never fires.
            never = unconstrained(self.forever(held)) => match never {},
        }
    }

    async fn forever(&mut self, held: &Held) -> Infallible {
        while let (Some(due), Some(period)) = (self.due, period(held)) {
            sleep_until(due).await;
            let started = Instant::now();
            let mut reached = true;
            for claim in held.claims() {
                match Box::pin(renew(held, claim)).await {
                    Ok(true) => {}
                    Ok(false) => self.report_lost(held),
                    Err(_) => reached = false,
                }
            }
            self.due = Some(if reached {
                started + period
            } else {
                Instant::now() + RETRY.min(period / 4)
            });
        }
        std::future::pending().await
    }

    pub(super) fn report_lost(&mut self, held: &Held) {
        if !std::mem::replace(&mut self.lost, true) {
            held.emit(EventKind::LeaseLost, None);
        }
    }
}

/// A third of the life, so that one renewal can fail altogether.
fn period(held: &Held) -> Option<Duration> {
    held.claim.ttl.duration().map(|life| life / 3)
}

/// Says whether the record is the owner's. One that has vanished is claimed again.
async fn renew(held: &Held, claim: &Write) -> Result<bool> {
    let (store, subject) = (&held.idempot.0.store, held.job.subject());
    let renewed = store
        .call("renew", subject, |store| {
            store.renew(claim.owner(), claim.ttl)
        })
        .await?;
    Ok(renewed.is_held()
        || store
            .call("claim", subject, |store| store.claim(claim))
            .await?
            == Claim::Owned)
}
