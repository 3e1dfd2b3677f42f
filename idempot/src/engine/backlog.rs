//! Store calls that failed or were dropped, and go on in the background, bounded in time and memory.

use std::sync::Arc;
use std::time::Duration;

use backon::ExponentialBackoff;
use idempot_store::{Owner, Ttl, Write};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::time::pauses;
use crate::Idempot;
use crate::events::Subject;
use crate::payload::Head;

const LONGEST: Duration = Duration::from_mins(10);

/// What a task takes beside its payload.
const TASK_BYTES: usize = 4 << 10;

/// Each has room of its own. An outage leaves a release for every refused request, and those must
/// not crowd out the results; nor must results crowd out the markers that stand in for them.
#[derive(Clone, Copy)]
pub(super) enum Chore {
    Result,
    Marker,
    Release,
}

pub(crate) struct Backlog([Arc<Semaphore>; 3]);

impl Default for Backlog {
    fn default() -> Self {
        Self([64 << 20, 32 << 20, 16 << 20].map(|bytes| Arc::new(Semaphore::new(bytes))))
    }
}

impl Backlog {
    /// `None` if there is no room. Past `useful_for`, the call would change nothing.
    pub(super) fn admit(&self, chore: Chore, len: usize, useful_for: Ttl) -> Option<Retries> {
        let bytes = len.saturating_add(TASK_BYTES).try_into().ok()?;
        let room = self.0[chore as usize].clone();
        let useful_for = useful_for.duration().unwrap_or(Duration::MAX);
        Some(Retries {
            _room: room.try_acquire_many_owned(bytes).ok()?,
            until: Instant::now() + useful_for.min(LONGEST),
            end_early: useful_for > LONGEST,
            pauses: pauses(Duration::from_millis(50), Duration::from_millis(500)),
        })
    }
}

pub(super) struct Retries {
    _room: OwnedSemaphorePermit,
    until: Instant,
    /// They end while the call would still be of use.
    pub(super) end_early: bool,
    pauses: ExponentialBackoff,
}

impl Retries {
    /// Pauses, and says whether there is time for another try.
    pub(super) async fn next(&mut self) -> bool {
        tokio::time::sleep(self.pauses.next().unwrap_or_default()).await;
        Instant::now() < self.until
    }
}

/// A claim that may be in the store with nothing running under it. Unless it is dismissed, its drop
/// frees the claim in the background. Failing that, the claim lapses with its lease.
pub(crate) struct Stray<'a> {
    idempot: &'a Idempot,
    head: &'a Head,
    pub(super) owner: Owner,
    life: Ttl,
}

impl<'a> Stray<'a> {
    pub(crate) fn new(idempot: &'a Idempot, head: &'a Head, claim: &Write) -> Self {
        Self {
            idempot,
            head,
            owner: claim.owner(),
            life: claim.ttl,
        }
    }

    pub(crate) fn dismiss(self) {
        std::mem::forget(self);
    }
}

impl Drop for Stray<'_> {
    fn drop(&mut self) {
        let (shared, len) = (&self.idempot.0, self.head.running().len());
        let (Ok(runtime), Some(mut retries)) = (
            Handle::try_current(),
            shared.backlog.admit(Chore::Release, len, self.life),
        ) else {
            return;
        };
        let (idempot, head, owner) = (self.idempot.clone(), self.head.clone(), self.owner);
        let releasing = async move {
            let subject = Subject {
                id: owner.id,
                head: &head,
            };
            let store = &idempot.0.store;
            while retries.next().await {
                let released = store.call("release", subject, |store| store.release(owner));
                if released.await.is_ok() {
                    break;
                }
            }
        };
        shared.work.spawn_on(releasing, &runtime);
    }
}
