//! Duplicates that wait for the first call's result.
//!
//! Equal calls in one process meet at a gate, where one at a time has the turn to ask the store.
//! An owner keeps the turn while it runs, so its waiters cost the store nothing. Where the owner
//! is elsewhere, one waiter polls for all.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use backon::ExponentialBackoff;
use idempot_store::{RecordId, Write};
use tokio::sync::{OwnedMutexGuard, broadcast};
use tokio::time::{Instant, sleep_until};

use super::claim::{Found, ask, ask_since};
use super::time::pauses;
use super::{Job, Stored};
use crate::fingerprint::Fingerprint;
use crate::{Error, Idempot, Result};

const FIRST_POLL: Duration = Duration::from_millis(10);
const LONGEST_POLL: Duration = Duration::from_millis(250);

/// With the fingerprint, so that only calls that may share a result meet.
type Key = (RecordId, Fingerprint);

#[derive(Default)]
pub(crate) struct Gates {
    seated: parking_lot::Mutex<HashMap<Key, (Arc<Gate>, usize)>>,
    /// Spares every completion the lock while nobody waits.
    open: AtomicUsize,
}

struct Gate {
    /// When to poll next, which outlasts any one waiter's turn.
    turn: Arc<tokio::sync::Mutex<Option<(Instant, ExponentialBackoff)>>>,
    /// A result, or `None` for a key that has been freed. Callers see only what comes after they
    /// join, so nothing is cached here. Not `watch`, which wakes them in a random order.
    news: broadcast::Sender<Option<Stored>>,
    pending: AtomicBool,
}

impl Default for Gate {
    fn default() -> Self {
        Self {
            turn: Arc::default(),
            news: broadcast::Sender::new(1),
            pending: AtomicBool::new(false),
        }
    }
}

impl Gate {
    fn publish(&self, result: Option<Stored>) {
        self.pending.store(false, SeqCst);
        let _ = self.news.send(result);
    }

    /// What a failed claim comes to. Only for a key of which nothing is known may it fail open.
    fn after(&self, error: Error, news: &mut broadcast::Receiver<Option<Stored>>) -> Result<Found> {
        // The first read may only say that older news has been missed.
        match news.try_recv().or_else(|_| news.try_recv()) {
            Ok(Some(stored)) => Ok(Found::Shared(stored)),
            _ if self.pending.load(SeqCst) => Ok(Found::Contended(error)),
            _ => Err(error),
        }
    }
}

impl Gates {
    /// Tells this process's waiters that the job has a result, or that its key is free.
    pub(crate) fn publish(&self, job: &Job, result: impl FnOnce() -> Option<Stored>) {
        if self.open.load(SeqCst) == 0 {
            return;
        }
        let gate = self
            .seated
            .lock()
            .get(&(job.id, job.fingerprint.clone()))
            .map(|(gate, _)| gate.clone());
        if let Some(gate) = gate {
            gate.publish(result());
        }
    }

    fn join(self: &Arc<Self>, key: Key) -> Seat {
        let mut seated = self.seated.lock();
        let (gate, seats) = seated.entry(key.clone()).or_default();
        *seats += 1;
        let gate = gate.clone();
        self.open.store(seated.len(), SeqCst);
        Seat {
            gates: self.clone(),
            key,
            gate,
        }
    }
}

struct Seat {
    gates: Arc<Gates>,
    key: Key,
    gate: Arc<Gate>,
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut seated = self.gates.seated.lock();
        if let Entry::Occupied(mut entry) = seated.entry(self.key.clone()) {
            entry.get_mut().1 -= 1;
            if entry.get().1 == 0 {
                entry.remove();
            }
        }
        if seated.is_empty() {
            seated.shrink_to(64);
        }
        self.gates.open.store(seated.len(), SeqCst);
    }
}

/// Keeps an owner's waiters from polling.
pub(super) struct Turn {
    _turn: OwnedMutexGuard<Option<(Instant, ExponentialBackoff)>>,
    _seat: Seat,
}

pub(super) async fn wait(idempot: &Idempot, job: &Job, claim: &Write) -> Result<Found> {
    let deadline = Instant::now() + job.policy.wait;
    let seat = idempot.0.gates.join((job.id, job.fingerprint.clone()));
    let gate = seat.gate.clone();
    let mut news = gate.news.subscribe();

    let mut next_turn = std::pin::pin!(gate.turn.clone().lock_owned());
    let mut turn = loop {
        tokio::select! {
            biased;
            latest = news.recv() => {
                if let Ok(Some(stored)) = latest {
                    return Ok(Found::Shared(stored));
                }
            }
            turn = &mut next_turn => break turn,
            () = sleep_until(deadline) => {
                // Without having seen the key pending, "in flight" would be a guess.
                if gate.pending.load(SeqCst) {
                    return Ok(Found::Busy);
                }
                return ask(idempot, job, claim).await.or_else(|error| gate.after(error, &mut news));
            }
        }
    };

    let mut last_poll = None;
    loop {
        if let Some((next_poll, _)) = *turn
            && gate.pending.load(SeqCst)
        {
            tokio::select! {
                biased;
                latest = news.recv() => {
                    if let Ok(Some(stored)) = latest {
                        return Ok(Found::Shared(stored));
                    }
                }
                () = sleep_until(next_poll), if next_poll <= deadline => {}
                () = sleep_until(deadline) => return Ok(Found::Busy),
            }
        }
        // A delayed attempt at the last poll may have won the key, whose lease then runs already.
        let now = Instant::now();
        let since = last_poll.replace(now).unwrap_or(now);
        match ask_since(since, idempot, job, claim).await {
            Ok(Found::Free(since, _)) => {
                gate.pending.store(true, SeqCst);
                *turn = None;
                return Ok(Found::Free(
                    since,
                    Some(Turn {
                        _turn: turn,
                        _seat: seat,
                    }),
                ));
            }
            Ok(Found::Taken(stored)) if !stored.is_pending() => {
                gate.publish(Some(stored.clone()));
                *turn = None;
                return Ok(Found::Taken(stored));
            }
            Ok(_) => {
                gate.pending.store(true, SeqCst);
                // Short enough that every waiter sees a poll before its own deadline.
                let longest = LONGEST_POLL.min(job.policy.wait / 4);
                let (next_poll, pauses) =
                    turn.get_or_insert_with(|| (deadline, pauses(FIRST_POLL, longest)));
                *next_poll = Instant::now() + pauses.next().unwrap_or(longest);
            }
            Err(error) => return gate.after(error, &mut news),
        }
    }
}

#[cfg(all(test, feature = "memory"))]
mod tests {
    use std::pin::pin;

    use futures_util::future::join_all;

    use super::*;
    use crate::engine::within;
    use crate::store::memory::MemoryStore;

    #[tokio::test(start_paused = true)]
    async fn no_gate_outlives_its_callers() {
        let idempot = Idempot::new(MemoryStore::new());
        let gates = || idempot.0.gates.seated.lock().len();
        // Owners and waiters that are dropped, that run out of time and that get a result.
        let call = async |number: u64| {
            let run = idempot.run(&(number % 5)).namespace("gates").wait("4s");
            let running = run.execute(async || {
                assert!(gates() > 0);
                tokio::time::sleep(Duration::from_secs(number % 7)).await;
                if number < 5 { Err(()) } else { Ok(number) }
            });
            within(Duration::from_secs(number % 9), pin!(running)).await;
        };
        join_all((0..100).map(call)).await;
        assert_eq!((gates(), idempot.0.gates.open.load(SeqCst)), (0, 0));
    }
}
