//! One run of an operation: under a lease unless it is unprotected, and perhaps in a transaction.

use std::any::Any;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use idempot_store::{Transaction, Write};
use tracing::Instrument;

use super::Policy;
use super::landing::land;
use super::lease::{Ending, Lease};
use super::resilient::no_answer;
use super::time::within;
use crate::events::{EventKind, Stopwatch};
use crate::payload::Head;
use crate::transaction::{Lent, Slot};
use crate::{Error, Idempot, Result};

/// The least time that the end of a transaction is given, however short the lease.
const PATIENCE: Duration = Duration::from_secs(5);

/// Why an operation has no output.
pub(crate) enum Stop {
    TimedOut,
    Panicked(Box<dyn Any + Send>),
    /// It has not begun, since its transaction could not.
    NotBegun(Error),
}

/// Boxed, since it moves through several futures, each of which would keep room for it.
enum Right {
    Owner(Box<Lease>),
    Unprotected(Idempot, Box<Policy>),
}

pub(crate) struct Execution {
    right: Right,
    transaction: Option<Slot>,
}

impl Execution {
    pub(super) fn owning(lease: Box<Lease>) -> Self {
        Self {
            right: Right::Owner(lease),
            transaction: None,
        }
    }

    pub(crate) fn unprotected(idempot: &Idempot, policy: Policy) -> Self {
        Self {
            right: Right::Unprotected(idempot.clone(), Box::new(policy)),
            transaction: None,
        }
    }

    fn settings(&self) -> (&Idempot, &Policy) {
        match &self.right {
            Right::Owner(lease) => (&lease.held.idempot, &lease.held.job.policy),
            Right::Unprotected(idempot, policy) => (idempot, policy),
        }
    }

    pub(crate) fn policy(&self) -> &Policy {
        self.settings().1
    }

    /// What the result is added to; `None` where nothing is stored.
    pub(crate) fn head(&self) -> Option<&Head> {
        match &self.right {
            Right::Owner(lease) => Some(&lease.held.job.head),
            Right::Unprotected(..) => None,
        }
    }

    /// Keeps the result for another time than was planned.
    pub(crate) fn set_ttl(&mut self, ttl: idempot_store::Ttl) {
        if let Right::Owner(lease) = &mut self.right {
            lease.held.job.policy.ttl = ttl;
        }
    }

    pub(crate) fn in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// Runs the work while the lease is renewed.
    pub(crate) async fn hold<F: Future + Unpin>(&mut self, work: F) -> F::Output {
        match &mut self.right {
            Right::Owner(lease) => lease.hold(work).await,
            Right::Unprotected(..) => work.await,
        }
    }

    pub(crate) async fn run<F: Future>(
        &mut self,
        in_transaction: bool,
        operation: impl FnOnce(Option<Lent>) -> F,
    ) -> Result<F::Output, Stop> {
        self.transaction = in_transaction.then(Slot::default);
        let opening = self
            .transaction
            .clone()
            .map(|slot| (slot, self.settings().0.clone()));
        let work = pin!(async {
            let lent = match opening {
                Some((slot, idempot)) => Some(Box::pin(slot.open(&idempot)).await?),
                None => None,
            };
            let _stopwatch = Stopwatch::operation();
            Ok(operation(lent).await)
        });
        let work = AssertUnwindSafe(work).catch_unwind();

        let ended = match &mut self.right {
            Right::Owner(lease) => {
                let job = &lease.held.job;
                let span = tracing::debug_span!(target: "idempot", "idempot", record = %job.id);
                let work = pin!(within(job.policy.timeout, work.instrument(span)));
                lease.hold(work).await
            }
            Right::Unprotected(_, policy) if in_transaction => within(policy.timeout, work).await,
            Right::Unprotected(..) => Some(work.await),
        };
        ended
            .ok_or(Stop::TimedOut)?
            .map_err(Stop::Panicked)?
            .map_err(Stop::NotBegun)
    }

    /// Stores the ending. Only a transaction can fail to, and then nothing is known to be written.
    pub(crate) async fn keep(mut self, ending: Ending) -> Result<()> {
        if let Some(slot) = self.transaction.take() {
            return Box::pin(self.commit(slot, ending)).await;
        }
        if let Right::Owner(lease) = self.right {
            lease
                .held
                .emit(EventKind::ending_in(ending.state), Some(ending.state));
            land(lease, ending).await;
        }
        Ok(())
    }

    /// The lease is not renewed here: a renewal would wait for the row that the completion locks.
    async fn commit(self, slot: Slot, ending: Ending) -> Result<()> {
        let (idempot, policy) = self.settings();
        let (idempot, lease_time) = (idempot.clone(), policy.lease);
        let lease = match self.right {
            Right::Owner(lease) => Some(lease),
            Right::Unprotected(..) => None,
        };
        let held = lease.as_ref().map(|lease| &lease.held);
        let writes: Vec<_> = held
            .iter()
            .flat_map(|held| {
                held.twin_result(&ending)
                    .into_iter()
                    .chain([held.result(&ending)])
            })
            .collect();

        let committing = pin!(async {
            let mut transaction: Box<dyn Transaction> = slot.take()?;
            for write in &writes {
                if !transaction.complete(write, lease_time).await?.is_held() {
                    let _ = transaction.rollback().await;
                    return Ok(false);
                }
            }
            transaction.commit().await.map(|()| true)
        });
        let limit = lease_time.max(PATIENCE);
        let committed = within(limit, committing)
            .await
            .unwrap_or_else(|| Err(no_answer(limit)));
        let committed = committed.map_err(|error| {
            idempot
                .0
                .store
                .report(held.map(|held| held.job.subject()), Error::store(error))
        });

        if let Some(mut lease) = lease {
            if let Ok(true) = committed {
                lease
                    .held
                    .emit(EventKind::ending_in(ending.state), Some(ending.state));
                lease.landed(writes.last().map(Write::to_record).as_ref());
            } else {
                if committed.is_ok() {
                    lease.report_lost();
                }
                // Fenced, so it leaves a record whose commit has gone through after all.
                lease.held.emit(EventKind::Failed, None);
                lease.release().await;
            }
        }
        committed?.then_some(()).ok_or_else(Error::in_flight)
    }

    /// Ends an operation that has no output, and lets a panic go on. Outside a transaction its
    /// effects are unknown, so `ending` may give something to keep in place of freeing the key.
    pub(crate) async fn stop(
        self,
        stop: Stop,
        ending: impl FnOnce(&Stop, &Head) -> Option<Ending>,
    ) -> Error {
        let undone = self.in_transaction();
        let head = self.head().filter(|_| !undone);
        match head.and_then(|head| ending(&stop, head)) {
            Some(ending) => drop(self.keep(ending).await),
            None => self.discard().await,
        }
        match stop {
            Stop::TimedOut if undone => Error::timed_out().retry_in(Duration::ZERO),
            Stop::TimedOut => Error::timed_out(),
            Stop::Panicked(panic) => resume_unwind(panic),
            Stop::NotBegun(error) => error,
        }
    }

    /// Rolls back and frees the key, so that a retry runs.
    pub(crate) async fn discard(mut self) {
        if let Some(Ok(transaction)) = self.transaction.take().map(Slot::take) {
            // A statement that was dropped may still be running; dropping ends that too.
            let limit = self.policy().lease.min(Duration::from_secs(1));
            let _ = self.hold(pin!(within(limit, transaction.rollback()))).await;
        }
        if let Right::Owner(lease) = self.right {
            lease.held.emit(EventKind::Failed, None);
            lease.release().await;
        }
    }
}
