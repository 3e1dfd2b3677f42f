//! Getting an ending into the store, whatever becomes of the store or of the caller.

use std::pin::pin;

use bytes::Bytes;
use idempot_store::{Fence, Record, State, StoreErrorKind, Write};
use tokio::runtime::Handle;

use super::backlog::{Chore, Retries};
use super::lease::{Ending, Held, Lease};
use crate::{Error, Result};

/// Stores the ending. If the store fails or the future is dropped, that goes on in the background.
pub(super) fn land(lease: Box<Lease>, ending: Ending) -> impl Future<Output = ()> {
    let cargo = Cargo {
        ending,
        shed: false,
    };
    let mut unlanded = Unlanded(Some((lease, cargo)));
    async move {
        if let Some((lease, cargo)) = &mut unlanded.0 {
            let (renewal, held) = lease.parts();
            let landed = renewal.during(held, pin!(cargo.write(held))).await;
            if let Ok(record) = landed
                && let Some((lease, _)) = unlanded.0.take()
            {
                lease.landed(record.as_ref());
            }
        }
    }
}

struct Unlanded(Option<(Box<Lease>, Cargo)>);

impl Drop for Unlanded {
    fn drop(&mut self) {
        let Some((mut lease, mut cargo)) = self.0.take() else {
            return;
        };
        let (Ok(runtime), Some(mut retries)) = (Handle::try_current(), cargo.admit(&lease.held))
        else {
            return give_up(&lease.held);
        };
        runtime.spawn(async move {
            let (renewal, held) = lease.parts();
            let retrying = async {
                while retries.next().await {
                    if let Ok(record) = cargo.write(held).await {
                        return Some(record);
                    }
                }
                if !retries.end_early || cargo.ending.payload.is_none() {
                    return None;
                }
                // It may be the result's size that keeps failing, and a marker prevents a second run.
                cargo.shed();
                cargo.write(held).await.ok()
            };
            let landed = renewal.during(held, pin!(retrying)).await;
            match landed {
                Some(record) => lease.landed(record.as_ref()),
                None => give_up(&lease.held),
            }
        });
    }
}

fn give_up(held: &Held) {
    tracing::error!(
        target: "idempot",
        record = %held.job.id,
        "gave up storing a result; a retry may run the operation again",
    );
}

struct Cargo {
    ending: Ending,
    /// The result has been given up for a marker, after a write of it that may have landed.
    shed: bool,
}

impl Cargo {
    fn shed(&mut self) {
        self.shed |= self.ending.payload.take().is_some();
    }

    fn admit(&mut self, held: &Held) -> Option<Retries> {
        let (backlog, ttl) = (&held.idempot.0.backlog, held.job.policy.ttl);
        let head = held.claim.payload.len();
        let result = self.ending.payload.as_ref().map(Bytes::len);
        result
            .and_then(|len| backlog.admit(Chore::Result, head + len, ttl))
            .or_else(|| {
                // With no room for the result, a marker still prevents a second run.
                self.shed();
                backlog.admit(Chore::Marker, head, ttl)
            })
    }

    /// Gives the owner's record as it now stands; `None` if the record is another owner's.
    async fn write(&mut self, held: &Held) -> Result<Option<Record>> {
        // The twin's failure must not keep the result out of the store, nor go unretried.
        let twin = match held.twin_result(&self.ending) {
            Some(twin) => Box::pin(complete(held, &twin)).await.map(drop),
            None => Ok(()),
        };
        let record = loop {
            if self.shed
                && let Some(record) = Box::pin(own_result(held)).await?
            {
                break Some(record);
            }
            let write = held.result(&self.ending);
            match complete(held, &write).await {
                Err(error) if is_about_size(&error) && self.ending.payload.is_some() => self.shed(),
                fence => break fence?.is_held().then(|| into_record(write)),
            }
        };
        twin.map(|()| record)
    }
}

fn complete<'a>(held: &'a Held, write: &'a Write) -> impl Future<Output = Result<Fence>> {
    let store = &held.idempot.0.store;
    store.call("complete", held.job.subject(), |store| {
        store.complete(write)
    })
}

/// What an earlier write has left though its reply was lost, which a marker must not replace.
async fn own_result(held: &Held) -> Result<Option<Record>> {
    let (store, job) = (&held.idempot.0.store, &held.job);
    let standing = store.call("get", job.subject(), |store| store.get(job.id));
    Ok(standing
        .await?
        .filter(|record| record.token == held.claim.token && record.state != State::Pending))
}

/// Unlike `to_record`, it shares no bytes, which would allocate.
fn into_record(write: Write) -> Record {
    Record::new(write.owner(), write.state, write.fingerprint, write.payload)
}

fn is_about_size(error: &Error) -> bool {
    error.store_error().is_some_and(|error| {
        matches!(
            error.kind(),
            StoreErrorKind::TooLarge | StoreErrorKind::Full
        )
    })
}
