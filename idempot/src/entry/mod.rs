//! Records by name, for operators and for code that drives the life cycle by hand.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> idempot::Result<()> {
//! use idempot::{Idempot, Name};
//!
//! let idempot = Idempot::connect("memory://").await?;
//! let entry = idempot.entry(Name::key("report-2026-12").namespace("reports"))?.lease("10m");
//!
//! let registration = entry.register().await?;
//! if registration.is_new {
//!     entry.complete(registration.record.token(), "report.pdf").await?;
//! }
//! assert!(entry.forget().await?);
//! # Ok(()) }
//! ```

mod batch;
mod name;
mod single;
mod snapshot;

use std::time::Duration;

use bytes::Bytes;
use idempot_store::{Claim, Owner, State, Token, Write};

pub use self::batch::Entries;
pub use self::name::Name;
pub use self::single::Entry;
pub use self::snapshot::{Registration, Snapshot};
use crate::engine::{self, Job, Policy, Stray, judge};
use crate::events::{Event, EventKind};
use crate::options::Options;
use crate::{Idempot, Result};

fn policy(idempot: &Idempot, options: &Options) -> Result<Policy> {
    options.check()?;
    let mut policy = options.over(&idempot.0.defaults).policy(Duration::ZERO);
    // An operator's look must not prolong a record because the app's replays do.
    policy.sliding = options.sliding.unwrap_or(false);
    Ok(policy)
}

fn job(idempot: &Idempot, name: &Name) -> Result<Job> {
    Ok(name.job(idempot, policy(idempot, &Options::default())?)?.0)
}

/// A claim that is finished as it is made.
fn completed(job: &Job, payload: Bytes) -> Write {
    let owner = Owner::new(job.id, Token::random());
    Write::new(
        owner,
        State::Completed,
        job.fingerprint.to_bytes(),
        payload,
        job.policy.ttl,
    )
}

/// Frees a pending record whose token the caller never learns. A completed one stays, since
/// another call may have been told by then that it stands.
fn stray<'a>(idempot: &'a Idempot, job: &'a Job, write: &Write) -> Option<Stray<'a>> {
    (write.state == State::Pending).then(|| Stray::new(idempot, &job.head, write))
}

/// Judges the answer to a registration.
async fn registered(
    idempot: &Idempot,
    job: &Job,
    write: &Write,
    claim: Claim,
) -> Result<Registration> {
    let is_new = judge(idempot, job, &claim)?.is_none();
    let record = claim.taken().unwrap_or_else(|| write.to_record());
    let kinds: &[_] = match (is_new, record.state) {
        (true, State::Pending) => &[EventKind::Miss],
        (true, _) => &[EventKind::Miss, EventKind::Stored],
        (false, State::Pending) => &[EventKind::InFlight],
        (false, _) => &[EventKind::Hit],
    };
    for &kind in kinds {
        let event = Event::new(kind, job.subject()).in_state(record.state);
        idempot.0.store.emit(event);
    }
    let mut record = Snapshot::read(record)?;
    if !is_new {
        record = slid(idempot, job, record).await;
    }
    Ok(Registration { is_new, record })
}

async fn slid(idempot: &Idempot, job: &Job, mut record: Snapshot) -> Snapshot {
    if job.policy.sliding && !record.stored.is_pending() {
        engine::slide(idempot, job.subject(), &record.stored, job.policy.ttl).await;
        record.remaining = Some(job.policy.ttl);
    }
    record
}
