//! An owned claim, from its grant to its completion or release.

use std::pin::pin;

use bytes::Bytes;
use http::StatusCode;
use idempot_store::{ErrorKind, Fence, State, Write};
use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::backlog::release_later;
use super::renewal::Renewal;
use super::waiters::Turn;
use super::{Job, Stored};
use crate::events::{Event, EventKind};
use crate::payload::Head;
use crate::{Error, Idempot, Result};

/// How an operation has ended, for the record.
pub(crate) struct Ending {
    pub(crate) state: State,
    /// What a marker says of a response.
    pub(crate) status: Option<StatusCode>,
    /// `None` leaves a marker: the operation has run, and its result is not kept.
    pub(crate) payload: Option<Bytes>,
}

/// The records that an owner holds.
pub(super) struct Held {
    pub(super) idempot: Idempot,
    pub(super) job: Job,
    pub(super) claim: Write,
    pub(super) twin: Option<Box<(Write, Head)>>,
}

impl Held {
    /// The twin first, which is also the order in which they end: a key that is free, or that has
    /// a result, then never meets its own body still pending.
    pub(super) fn claims(&self) -> impl Iterator<Item = &Write> {
        self.twin.iter().map(|twin| &twin.0).chain([&self.claim])
    }

    pub(super) fn emit(&self, kind: EventKind, state: Option<State>) {
        let event = Event::new(kind, self.job.subject());
        self.idempot
            .0
            .store
            .emit(state.map_or(event, |state| event.in_state(state)));
    }

    pub(super) fn twin_result(&self, ending: &Ending) -> Option<Write> {
        let (claim, head) = self.twin.as_deref()?;
        Some(self.finished(claim, ending.state, head.unkept(ending.status)))
    }

    pub(super) fn result(&self, ending: &Ending) -> Write {
        let most = self.idempot.store().max_payload().unwrap_or(usize::MAX);
        match &ending.payload {
            Some(payload) if payload.len() <= most => {
                self.finished(&self.claim, ending.state, payload.clone())
            }
            _ => self.marker(ending),
        }
    }

    fn marker(&self, ending: &Ending) -> Write {
        self.finished(
            &self.claim,
            ending.state,
            self.job.head.unkept(ending.status),
        )
    }

    fn finished(&self, claim: &Write, state: State, payload: Bytes) -> Write {
        Write::new(
            claim.owner(),
            state,
            claim.fingerprint.clone(),
            payload,
            self.job.policy.ttl,
        )
    }

    /// Writes the ending, and gives the record that now stands; `None` if it is another owner's.
    async fn land(&self, ending: &Ending) -> Result<Option<Write>> {
        let mut write = self.result(ending);
        // The twin's failure must not keep the result out of the store, nor go unretried.
        let twin = match self.twin_result(ending) {
            Some(twin) => Box::pin(self.complete(&twin)).await.map(drop),
            None => Ok(()),
        };
        let fence = match self.complete(&write).await {
            Err(error) if is_about_size(&error) => {
                write = self.marker(ending);
                Box::pin(self.complete(&write)).await
            }
            other => other,
        }?;
        twin?;
        Ok(fence.is_held().then_some(write))
    }

    fn complete<'a>(&'a self, write: &'a Write) -> impl Future<Output = Result<Fence>> {
        self.idempot
            .0
            .store
            .call("complete", self.job.subject(), |store| {
                store.complete(write)
            })
    }
}

fn is_about_size(error: &Error) -> bool {
    error
        .store_error()
        .is_some_and(|error| matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::Full))
}

/// Dropped without an end, it leaves the claim to lapse.
pub(super) struct Lease {
    pub(super) held: Held,
    renewal: Renewal,
    _turn: Option<Turn>,
    _work: TaskTrackerToken,
}

impl Lease {
    pub(super) fn new(
        held: Held,
        since: Instant,
        turn: Option<Turn>,
        work: TaskTrackerToken,
    ) -> Self {
        Self {
            renewal: Renewal::new(&held, since),
            held,
            _turn: turn,
            _work: work,
        }
    }

    pub(super) fn hold<F: Future + Unpin>(&mut self, work: F) -> impl Future<Output = F::Output> {
        self.renewal.during(&self.held, work)
    }

    /// Stores the ending. If the store fails, that goes on in the background.
    pub(super) async fn complete(mut self, ending: Ending) {
        let landed = self
            .renewal
            .during(&self.held, pin!(self.held.land(&ending)))
            .await;
        match landed {
            Ok(write) => self.landed(write.as_ref()),
            Err(_) => self.complete_later(ending),
        }
    }

    fn complete_later(mut self, mut ending: Ending) {
        let admit = |ending: &Ending| {
            let len = ending.payload.as_ref().map_or(0, Bytes::len);
            self.held
                .idempot
                .0
                .backlog
                .admit(len, self.held.job.policy.ttl)
        };
        // With no room for the result, a marker still prevents a second run.
        let Some(mut retries) = admit(&ending).or_else(|| {
            ending.payload = None;
            admit(&ending)
        }) else {
            return self.give_up();
        };
        tokio::spawn(async move {
            let held = &self.held;
            let retrying = async {
                while retries.next().await {
                    if let Ok(write) = held.land(&ending).await {
                        return Some(write);
                    }
                }
                None
            };
            let landed = self.renewal.during(held, pin!(retrying)).await;
            match landed {
                Some(write) => self.landed(write.as_ref()),
                None => self.give_up(),
            }
        });
    }

    fn give_up(self) {
        tracing::error!(
            target: "idempot",
            record = %self.held.job.id,
            "gave up storing a result; a retry may run the operation again",
        );
    }

    /// Ends a lease whose result is in the store, or which another owner has taken.
    pub(super) fn landed(mut self, write: Option<&Write>) {
        match write {
            Some(write) => self.held.emit(EventKind::Stored, Some(write.state)),
            None => self.renewal.report_lost(&self.held),
        }
        self.held
            .idempot
            .0
            .gates
            .publish(&self.held.job, || Stored::read(&write?.to_record()).ok());
    }

    pub(super) fn report_lost(&mut self) {
        self.renewal.report_lost(&self.held);
    }

    /// Frees the key, so that a retry runs.
    pub(super) async fn release(self) {
        let Held { idempot, job, .. } = &self.held;
        for claim in self.held.claims() {
            let owner = claim.owner();
            if idempot
                .0
                .store
                .call("release", job.subject(), |store| store.release(owner))
                .await
                .is_err()
            {
                release_later(idempot, owner, &job.head, claim.ttl);
            }
        }
        idempot.0.gates.publish(job, || None);
    }
}
