//! Store calls that failed and are tried again in the background, bounded in time and memory.

use std::sync::Arc;
use std::time::Duration;

use backon::ExponentialBackoff;
use idempot_store::{Owner, Ttl};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::time::pauses;
use crate::Idempot;
use crate::events::Subject;
use crate::payload::Head;

const MOST_BYTES: usize = 64 << 20;
const LONGEST: Duration = Duration::from_mins(10);

/// What a task takes beside its payload.
const TASK_BYTES: usize = 4 << 10;

pub(crate) struct Backlog(Arc<Semaphore>);

impl Default for Backlog {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MOST_BYTES)))
    }
}

impl Backlog {
    /// `None` if the backlog is full. Past `useful_for`, the call would change nothing.
    pub(super) fn admit(&self, payload_len: usize, useful_for: Ttl) -> Option<Retries> {
        let bytes = payload_len.saturating_add(TASK_BYTES).try_into().ok()?;
        Some(Retries {
            _room: self.0.clone().try_acquire_many_owned(bytes).ok()?,
            until: Instant::now() + useful_for.duration().unwrap_or(LONGEST).min(LONGEST),
            pauses: pauses(Duration::from_millis(50), Duration::from_millis(500)),
        })
    }
}

pub(super) struct Retries {
    _room: OwnedSemaphorePermit,
    until: Instant,
    pauses: ExponentialBackoff,
}

impl Retries {
    /// Pauses, and says whether there is time for another try.
    pub(super) async fn next(&mut self) -> bool {
        tokio::time::sleep(self.pauses.next().unwrap_or_default()).await;
        Instant::now() < self.until
    }
}

/// Frees a claim that may be in the store. Failing that, it lapses with its lease.
pub(super) fn release_later(idempot: &Idempot, owner: Owner, head: &Head, life: Ttl) {
    let Some(mut retries) = idempot.0.backlog.admit(0, life) else {
        return;
    };
    let (handle, head) = (idempot.clone(), head.clone());
    idempot.0.work.spawn(async move {
        let subject = Subject {
            id: owner.id,
            head: &head,
        };
        while retries.next().await {
            if handle
                .0
                .store
                .call("release", subject, |store| store.release(owner))
                .await
                .is_ok()
            {
                break;
            }
        }
    });
}
