//! Deciding who runs.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use idempot_store::{Claim, Fence, Owner, RecordId, State, StoreError, Token, Ttl, Write};
use tokio::time::Instant;

use super::backlog::Stray;
use super::lease::{Held, Lease};
use super::waiters::{self, Turn};
use super::{Execution, Job, Stored};
use crate::events::{Event, EventKind, Subject};
use crate::payload::Outcome;
use crate::{Error, ErrorKind, Idempot, Result};

pub(crate) enum Begun {
    Run(Execution),
    Finished(State, Outcome),
}

/// What asking for a key has come to.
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
        Err(error) => {
            overlook(idempot, &job, error)?;
            return Ok(Begun::Run(Execution::unprotected(idempot, job.policy)));
        }
    };
    store.emit(Event::new(EventKind::Hit, job.subject()).in_state(stored.state));
    Ok(Begun::Finished(stored.state, stored.payload.outcome))
}

fn owned(lease: Box<Lease>) -> Begun {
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

/// Reports an error that the job is to run in spite of, and hands back any other.
fn overlook(idempot: &Idempot, job: &Job, error: Error) -> Result<()> {
    if !(job.policy.fail_open && error.is_outage()) {
        return Err(error);
    }
    idempot
        .0
        .store
        .emit(Event::new(EventKind::Unprotected, job.subject()).because(&error));
    Ok(())
}

/// One claim, judged against the job's fingerprint.
pub(super) fn ask(
    idempot: &Idempot,
    job: &Job,
    claim: &Write,
) -> impl Future<Output = Result<Found>> {
    ask_since(Instant::now(), idempot, job, claim)
}

/// [`ask`] with a token that may have held the record from `since` on.
pub(super) async fn ask_since(
    since: Instant,
    idempot: &Idempot,
    job: &Job,
    claim: &Write,
) -> Result<Found> {
    let store = &idempot.0.store;
    store.admit()?;
    let stray = Stray::new(idempot, &job.head, claim);
    let attempts = AtomicUsize::new(0);
    let send = || {
        store.call("claim", job.subject(), |store| {
            attempts.fetch_add(1, Relaxed);
            store.claim(claim)
        })
    };
    let lapsed = || {
        claim
            .ttl
            .duration()
            .is_some_and(|life| since.elapsed() >= life)
    };
    let mut answer = send().await;
    // A grant that is older than its lease, as after a stall, may have passed to another since.
    if matches!(answer, Ok(Claim::Owned)) && lapsed() {
        answer = send().await;
    }
    // The last attempt's error says nothing of what an earlier one has done.
    let in_doubt = |error: &Error| error.is_outage() || attempts.load(Relaxed) > 1;
    if !answer.as_ref().is_err_and(in_doubt) {
        stray.dismiss();
    }
    Ok(judge(idempot, job, &answer?)?.map_or(Found::Free(since, None), Found::Taken))
}

/// `None` if the job owns the record, and otherwise that of an equal call.
pub(crate) fn judge(idempot: &Idempot, job: &Job, answer: &Claim) -> Result<Option<Stored>> {
    let unreadable = |error| idempot.0.store.report(Some(job.subject()), error);
    let record = match answer {
        Claim::Owned => return Ok(None),
        Claim::Taken(record) => record,
        // What a later contract adds must not pass for ownership.
        _ => {
            let unknown = "the store's answer to a claim is unknown to this build";
            return Err(unreadable(Error::store(StoreError::unreadable(unknown))));
        }
    };
    let stored = Stored::read(record).map_err(unreadable)?;
    job.fingerprint
        .check(&record.fingerprint)
        .map_err(|error| collision(idempot, job, record.state, error))?;
    Ok(Some(stored))
}

/// Claims the record of the request's body, once that of its key is held.
async fn claim_twin(mut lease: Box<Lease>) -> Result<Begun> {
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

    let stray = Stray::new(&idempot, &job.head, &lease.held.claim);
    let found = lease
        .hold(std::pin::pin!(ask(&idempot, &twin, &claim)))
        .await;
    stray.dismiss();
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
        // The key is held, so it stays protected even where the body cannot be.
        Err(error) => match overlook(&idempot, &job, error) {
            Ok(()) => return Ok(owned(lease)),
            Err(error) => error,
        },
    };
    lease.release().await;
    Err(refusal)
}

/// Restarts a finished record's ttl. A failure is reported, and does not prevent the replay.
pub(crate) async fn slide(idempot: &Idempot, subject: Subject<'_>, stored: &Stored, ttl: Ttl) {
    // The twin first: it must not outlive the record that it names.
    if let Some(twin) = stored.payload.link {
        let _ = Box::pin(set_twin_ttl(idempot, subject, twin, stored, ttl)).await;
    }
    let store = &idempot.0.store;
    let _ = store
        .call("set_ttl", subject, |store| store.set_ttl(stored.owner, ttl))
        .await;
}

/// A twin whose completion has failed is completed here. Given the ttl while it is pending, it
/// would be in flight for all that time if its owner died.
pub(crate) async fn set_twin_ttl(
    idempot: &Idempot,
    subject: Subject<'_>,
    twin: RecordId,
    finished: &Stored,
    ttl: Ttl,
) -> Result<Fence> {
    let (store, owner) = (&idempot.0.store, Owner::new(twin, finished.owner.token));
    match store.call("get", subject, |store| store.get(twin)).await? {
        Some(record) if record.owner() == owner && record.state == State::Pending => {
            let head = Stored::read(&record)?.payload.head();
            let marker = head.unkept(finished.payload.outcome.status());
            let write = Write::new(owner, finished.state, record.fingerprint, marker, ttl);
            store
                .call("complete", subject, |store| store.complete(&write))
                .await
        }
        _ => {
            store
                .call("set_ttl", subject, |store| store.set_ttl(owner, ttl))
                .await
        }
    }
}
