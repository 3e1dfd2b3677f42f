//! The one engine behind the attribute, the middleware, the runner and steps.
//!
//! [`begin`] claims a record or finds its result. The owner then has an [`Execution`], which runs
//! the operation under a renewed lease, and ends by keeping its result or by freeing the key.

mod backlog;
mod breaker;
mod claim;
mod execution;
mod landing;
mod lease;
mod renewal;
mod resilient;
mod time;
mod waiters;

use std::time::Duration;

use idempot_store::{Owner, Record, RecordId, State, StoreError, Token, Ttl, Write};

pub(crate) use self::backlog::{Backlog, Stray};
pub use self::breaker::BreakerState;
pub(crate) use self::claim::{Begun, begin, judge, set_twin_ttl, slide};
pub(crate) use self::execution::{Execution, Stop};
pub(crate) use self::lease::Ending;
pub(crate) use self::resilient::{Resilience, Resilient};
pub(crate) use self::time::within;
pub(crate) use self::waiters::Gates;
use crate::Result;
use crate::events::Subject;
use crate::fingerprint::Fingerprint;
use crate::payload::{Head, Outcome, Payload};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub(crate) ttl: Ttl,
    pub(crate) sliding: bool,
    pub(crate) lease: Duration,
    pub(crate) takeover: bool,
    pub(crate) timeout: Duration,
    pub(crate) wait: Duration,
    pub(crate) fail_open: bool,
    pub(crate) max_response: usize,
}

impl Policy {
    /// How long a pending record outlives its owner.
    pub(crate) fn claim_life(&self) -> Ttl {
        let lease = Ttl::from(self.lease);
        if self.takeover {
            lease
        } else {
            lease.max(self.ttl)
        }
    }
}

/// One call that is to run once.
#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) id: RecordId,
    pub(crate) fingerprint: Fingerprint,
    pub(crate) head: Head,
    /// The second record of `unique_body`, whose head names this one.
    pub(crate) twin: Option<Box<(RecordId, Head)>>,
    pub(crate) policy: Policy,
}

impl Job {
    pub(crate) fn subject(&self) -> Subject<'_> {
        Subject {
            id: self.id,
            head: &self.head,
        }
    }

    pub(crate) fn claim(&self, token: Token) -> Write {
        let life = self.policy.claim_life();
        let owner = Owner::new(self.id, token);
        Write::new(
            owner,
            State::Pending,
            self.fingerprint.to_bytes(),
            self.head.running(),
            life,
        )
    }
}

/// A record with its payload read.
#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) owner: Owner,
    pub(crate) state: State,
    pub(crate) payload: Payload,
}

impl Stored {
    pub(crate) fn read(record: &Record) -> Result<Self> {
        let payload = Payload::decode(record.payload.clone())?;
        if (record.state == State::Pending) != matches!(payload.outcome, Outcome::Running) {
            return Err(
                StoreError::unreadable("a record's state does not match its payload").into(),
            );
        }
        Ok(Self {
            owner: record.owner(),
            state: record.state,
            payload,
        })
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.state == State::Pending
    }
}
