//! How an operation ends whose rows and record are in one transaction.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use idempot_store::{State, StoreError};

use super::decide::{self, Rows};
use super::lease::Lease;
use super::persist::persist;
use super::records::{Ending, Records};
use super::release::fail;
use super::shared::Engine;
use super::transaction::{Slot, report};
use super::unstored::Unstored;
use crate::config::Policy;
use crate::events::EventKind;
use crate::rt::within;
use crate::store::Lane;
use crate::{Error, ErrorKind, Result};

/// An execution whose operation has ended.
pub(super) struct Closing<'a> {
    pub(super) engine: &'a Arc<Engine>,
    pub(super) policy: &'a Policy,
    /// `None` for an operation that has no key.
    pub(super) owner: Option<(Lease, &'a Records)>,
    /// What a request's caller gets if the key is freed.
    pub(super) status: Option<StatusCode>,
}

impl Closing<'_> {
    /// Stores the ending, with or without the rows. After an error, its caller must not see it.
    pub(super) async fn keep(mut self, slot: Slot, ending: Ending) -> Result<()> {
        let is_aborted = match ending.state {
            State::Failed => slot.is_aborted(self.policy.lease).await,
            _ => Ok(false),
        };
        let error = match is_aborted.map(|aborted| decide::rows(self.policy, &ending, aborted)) {
            Ok(Rows::Commit) => return self.commit(slot, ending).await,
            Ok(Rows::RollBack) => {
                self.roll_back(slot).await;
                return self.keep_alone(ending).await;
            }
            Ok(Rows::Refuse) => StoreError::misconfigured(
                "the transaction cannot commit: one of the operation's statements failed",
            ),
            Err(error) => error,
        };
        let error = self.report(error);
        self.status = refusal_status(ending.status, &error);
        self.discard(slot).await;
        Err(error)
    }

    /// The lease is not renewed here: a renewal would wait for the row that the completion locks.
    async fn commit(mut self, slot: Slot, ending: Ending) -> Result<()> {
        let (engine, policy) = (self.engine, self.policy);
        let (state, status) = (ending.state, ending.status);
        let Some((lease, claims)) = &mut self.owner else {
            let committed = slot.commit(None, policy.lease).await;
            return committed.map(drop).map_err(|error| self.report(error));
        };
        let mut result = Unstored::new(engine, claims, ending, policy.ttl);
        let error = match slot.commit(Some(&result.writes), policy.lease).await {
            Ok(fence) if fence.is_held() => {
                engine.emit_result(EventKind::ending_in(state), &claims.key, state, status);
                result.note_written(engine, claims, None);
                return Ok(());
            }
            Ok(_) => {
                lease.report_lost(engine, claims);
                Error::in_flight()
            }
            Err(error) => self.report(error),
        };
        self.status = refusal_status(status, &error);
        // Fenced, so it leaves a record whose commit has gone through after all.
        self.free_key().await;
        Err(error)
    }

    /// Stores a failure whose rows have rolled back. A rival may yet succeed, so the caller is told
    /// of the failure only once it is stored.
    async fn keep_alone(mut self, ending: Ending) -> Result<()> {
        let (engine, state, status) = (self.engine, ending.state, ending.status);
        let Some((mut lease, claims)) = self.owner.take() else {
            return Ok(());
        };
        let mut result = Unstored::new(engine, claims, ending, self.policy.ttl);
        let writing = Box::pin(result.write(engine, Lane::Running, claims));
        lease.hold(engine, claims, writing).await;
        if result.has_met_a_rival() {
            lease.report_lost(engine, claims);
            let error = Error::in_flight();
            fail(engine, claims, refusal_status(status, &error)).await;
            return Err(error);
        }
        engine.emit_result(EventKind::ending_in(state), &claims.key, state, status);
        let is_stored = result.is_stored();
        // Whatever is unwritten goes on in the background.
        drop(persist(engine, claims, lease, result));
        let unstored = || Error::new(ErrorKind::StoreUnavailable, "the result is not stored yet");
        is_stored.then_some(()).ok_or_else(unstored)
    }

    pub(super) async fn discard(mut self, slot: Slot) {
        self.roll_back(slot).await;
        self.free_key().await;
    }

    async fn roll_back(&mut self, slot: Slot) {
        let Ok(transaction) = slot.take() else { return };
        // A statement that was dropped may still be running; dropping ends that too.
        let limit = self.policy.lease.min(Duration::from_secs(1));
        let rollback = pin!(within(limit, transaction.rollback()));
        match &mut self.owner {
            Some((lease, claims)) => lease.hold(self.engine, claims, rollback).await,
            None => rollback.await,
        };
    }

    /// The lease lasts until the key is free, so that its waiters do not poll before that.
    pub(super) async fn free_key(self) {
        if let Some((_lease, claims)) = self.owner {
            fail(self.engine, claims, self.status).await;
        }
    }

    fn report(&self, error: StoreError) -> Error {
        let claim = self.owner.as_ref().map(|(_, claims)| &claims.key);
        report(self.engine, claim, error)
    }
}

/// What a request's caller gets in place of its own response. A function has no status.
fn refusal_status(own: Option<StatusCode>, error: &Error) -> Option<StatusCode> {
    own.map(|_| error.kind().status())
}
