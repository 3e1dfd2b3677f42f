//! An owned claim, from its grant to its completion or release.

use bytes::Bytes;
use http::StatusCode;
use idempot_store::{Record, State, Write};
use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::backlog::Stray;
use super::renewal::Renewal;
use super::waiters::Turn;
use super::{Job, Stored};
use crate::Idempot;
use crate::events::{Event, EventKind};
use crate::payload::Head;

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
    ) -> Box<Self> {
        Box::new(Self {
            renewal: Renewal::new(&held, since),
            held,
            _turn: turn,
            _work: work,
        })
    }

    pub(super) fn hold<F: Future + Unpin>(&mut self, work: F) -> impl Future<Output = F::Output> {
        self.renewal.during(&self.held, work)
    }

    /// For work that needs the claims while they are renewed.
    pub(super) fn parts(&mut self) -> (&mut Renewal, &Held) {
        (&mut self.renewal, &self.held)
    }

    /// Ends a lease whose result is in the store, or which another owner has taken.
    pub(super) fn landed(mut self: Box<Self>, record: Option<&Record>) {
        let Some(record) = record else {
            return self.report_lost();
        };
        let Held { idempot, job, .. } = &self.held;
        self.held.emit(EventKind::Stored, Some(record.state));
        idempot.0.gates.publish(job, || Stored::read(record).ok());
    }

    pub(super) fn report_lost(&mut self) {
        self.renewal.report_lost(&self.held);
    }

    /// Frees the key, so that a retry runs. If the store fails or the future is dropped, that goes
    /// on in the background.
    pub(super) async fn release(self: Box<Self>) {
        let Held { idempot, job, .. } = &self.held;
        let stray = |claim| Stray::new(idempot, &job.head, claim);
        let twin = self.held.twin.as_ref().map(|twin| stray(&twin.0));
        for stray in twin.into_iter().chain([stray(&self.held.claim)]) {
            let (store, owner) = (&idempot.0.store, stray.owner);
            let released = store.call("release", job.subject(), |store| store.release(owner));
            if released.await.is_ok() {
                stray.dismiss();
            }
        }
        idempot.0.gates.publish(job, || None);
    }
}
