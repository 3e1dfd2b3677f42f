//! Deciding who runs.

use idempot_store::{Owner, State, Token, Ttl, Write};
use tokio::time::Instant;

use super::backlog::release_later;
use super::lease::{Held, Lease};
use super::waiters::{self, Turn};
use super::{Execution, Job, Stored};
use crate::events::{Event, EventKind, Subject};
use crate::payload::Outcome;
use crate::{Error, ErrorKind, Idempot, Result};

#[expect(
    clippy::large_enum_variant,
    reason = "made once a call, and taken apart at once"
)]
pub(crate) enum Begun {
    Run(Execution),
    Finished(State, Outcome),
}

/// What asking for a key has come to.
#[expect(
    clippy::large_enum_variant,
    reason = "made once a call, and taken apart at once"
)]
pub(super) enum Found {
    /// Claimed no earlier than this.
    Free(Instant, Option<Turn>),
    Taken(Stored),
    /// Finished, as another caller in this process has just learnt.
    Shared(Stored),
    /// Still pending when the wait ran out.
    Busy,
    /// The store has failed after the key was seen pending, so running would be a second run.
    Contended(Error),
}

pub(crate) async fn begin(idempot: &Idempot, job: Job) -> Result<Begun> {
    let store = &idempot.0.store;
    let work = idempot.0.work.token();
    let claim = job.claim(Token::random());
    let found = if job.policy.wait.is_zero() {
        ask(idempot, &job, &claim).await
    } else {
        Box::pin(waiters::wait(idempot, &job, &claim)).await
    };

    let stored = match found {
        Ok(Found::Free(since, turn)) => {
            let held = Held {
                idempot: idempot.clone(),
                job,
                claim,
                twin: None,
            };
            let lease = Lease::new(held, since, turn, work);
            return match lease.held.job.twin {
                None => Ok(owned(lease)),
                Some(_) => Box::pin(claim_twin(lease)).await,
            };
        }
        Ok(Found::Taken(stored)) if !stored.is_pending() => {
            if job.policy.sliding {
                Box::pin(slide(idempot, job.subject(), &stored, job.policy.ttl)).await;
            }
            stored
        }
        Ok(Found::Shared(stored)) => stored,
        Ok(Found::Taken(_) | Found::Busy) => return Err(in_flight(idempot, &job)),
        Ok(Found::Contended(error)) => return Err(error),
        Err(error) => return fail_open(idempot, &job, error),
    };
    store.emit(Event::new(EventKind::Hit, job.subject()).in_state(stored.state));
    Ok(Begun::Finished(stored.state, stored.payload.outcome))
}

fn owned(lease: Lease) -> Begun {
    lease.held.emit(EventKind::Miss, Some(State::Pending));
    Begun::Run(Execution::owning(lease))
}

fn in_flight(idempot: &Idempot, job: &Job) -> Error {
    idempot
        .0
        .store
        .emit(Event::new(EventKind::InFlight, job.subject()).in_state(State::Pending));
    Error::in_flight()
}

fn collision(idempot: &Idempot, job: &Job, state: State, error: Error) -> Error {
    idempot.0.store.emit(
        Event::new(EventKind::Collision, job.subject())
            .in_state(state)
            .because(&error),
    );
    error
}

fn fail_open(idempot: &Idempot, job: &Job, error: Error) -> Result<Begun> {
    if !(job.policy.fail_open && error.is_outage()) {
        return Err(error);
    }
    idempot
        .0
        .store
        .emit(Event::new(EventKind::Unprotected, job.subject()).because(&error));
    Ok(Begun::Run(Execution::unprotected(idempot, job.policy)))
}

/// One claim, judged against the job's fingerprint.
pub(super) async fn ask(idempot: &Idempot, job: &Job, claim: &Write) -> Result<Found> {
    let store = &idempot.0.store;
    store.admit()?;
    let since = Instant::now();
    let answer = store
        .call("claim", job.subject(), |store| store.claim(claim))
        .await;
    let answer = answer.inspect_err(|error| {
        if error.is_outage() {
            release_later(idempot, claim.owner(), &job.head, claim.ttl);
        }
    })?;
    let Some(record) = answer.taken() else {
        return Ok(Found::Free(since, None));
    };
    let stored = Stored::read(&record).map_err(|error| store.report(Some(job.subject()), error))?;
    job.fingerprint
        .check(&record.fingerprint)
        .map_err(|error| collision(idempot, job, record.state, error))?;
    Ok(Found::Taken(stored))
}

/// Claims the record of the request's body, once that of its key is held.
async fn claim_twin(mut lease: Lease) -> Result<Begun> {
    let (idempot, job) = (lease.held.idempot.clone(), lease.held.job.clone());
    let Some((id, head)) = job.twin.as_deref().cloned() else {
        return Ok(owned(lease));
    };
    let twin = Job {
        id,
        head,
        fingerprint: Default::default(),
        twin: None,
        ..job
    };
    let claim = twin.claim(lease.held.claim.token);

    let found = lease
        .hold(std::pin::pin!(ask(&idempot, &twin, &claim)))
        .await;
    let refusal = match found {
        Ok(Found::Free(..)) => {
            lease.held.twin = Some(Box::new((claim, twin.head)));
            return Ok(owned(lease));
        }
        Ok(Found::Taken(stored)) if !stored.is_pending() => {
            if stored.payload.link == Some(job.id) {
                // The owner died between the two completions.
                Error::not_replayable(stored.payload.outcome.status())
            } else {
                let message = "the same request has run under another key";
                collision(
                    &idempot,
                    &job,
                    stored.state,
                    Error::new(ErrorKind::DuplicateRequest, message),
                )
            }
        }
        Ok(_) => in_flight(&idempot, &job),
        Err(error) => error,
    };
    lease.release().await;
    fail_open(&idempot, &job, refusal)
}

/// Restarts a finished record's ttl. A failure is reported, and does not hold up the replay.
pub(crate) async fn slide(idempot: &Idempot, subject: Subject<'_>, stored: &Stored, ttl: Ttl) {
    // The twin first: it must not outlive the record that it names.
    for id in stored.payload.link.into_iter().chain([stored.owner.id]) {
        let owner = Owner::new(id, stored.owner.token);
        let _ = idempot
            .0
            .store
            .call("set_ttl", subject, |store| store.set_ttl(owner, ttl))
            .await;
    }
}
