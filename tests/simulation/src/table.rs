//! The store that the nodes share. It remembers every record that it has held.
//!
//! The memory store would not do: it forgets, and its purging follows no seed.

use idempot_store::{Owner, Record, RecordId, State, Ttl, Write};

use crate::endpoint::{Effect, Op};
use crate::{Millis, NEVER};

/// One token's hold on one record, from its first write to its expiry or removal.
#[derive(Debug)]
pub(crate) struct Tenure {
    pub(crate) record: Record,
    pub(crate) began: Millis,
    /// When a result was last written.
    pub(crate) finished: Option<Millis>,
    pub(crate) ends: Millis,
    pub(crate) removed: bool,
    /// A result has been overwritten with other bytes.
    pub(crate) changed: bool,
}

impl Tenure {
    pub(crate) fn is_live(&self, now: Millis) -> bool {
        (self.began..self.ends).contains(&now)
    }

    /// When it has run out, or will, with neither a result nor a release.
    pub(crate) fn lapse(&self) -> Option<Millis> {
        (self.finished.is_none() && !self.removed).then_some(self.ends)
    }

    fn read(&self, now: Millis) -> Record {
        self.record.clone().with_remaining(match self.ends {
            NEVER => Ttl::FOREVER,
            ends => Ttl::from_millis(ends - now),
        })
    }

    fn write(&mut self, write: &Write, now: Millis) {
        self.changed |= self.finished.is_some() && self.record.payload != write.payload;
        self.record = write.to_record();
        self.finished = (write.state != State::Pending).then_some(now);
        self.ends = after(now, write.ttl);
    }
}

pub(crate) fn after(time: Millis, ttl: Ttl) -> Millis {
    time.saturating_add(ttl.millis().unwrap_or(NEVER))
}

/// Records under the store contract, with the time passed in.
#[derive(Debug, Default)]
pub struct Table {
    pub(crate) tenures: Vec<Tenure>,
}

impl Table {
    /// Acts on a call. `now` never goes back.
    pub fn apply(&mut self, op: &Op, now: Millis) -> Effect {
        let (id, token) = op.target();
        let Some(tenure) = self.live(id, now) else {
            return match op {
                Op::Claim(write) | Op::Complete(write) => self.insert(write, now),
                _ => Effect::Unchanged(None),
            };
        };
        let (own, pending) = (
            Some(tenure.record.token) == token,
            tenure.finished.is_none(),
        );
        match op {
            Op::Claim(_) if own => {}
            Op::Claim(_) | Op::Get(_) => return Effect::Unchanged(Some(tenure.read(now))),
            _ if !own => return Effect::Unchanged(None),
            Op::Renew(..) | Op::Release(_) if !pending => return Effect::Unchanged(None),
            Op::Complete(write) => tenure.write(write, now),
            Op::Renew(_, ttl) | Op::SetTtl(_, ttl) => tenure.ends = after(now, *ttl),
            Op::Release(_) | Op::Delete(_) => (tenure.ends, tenure.removed) = (now, true),
        }
        Effect::Done
    }

    pub(crate) fn holder(&mut self, id: RecordId, now: Millis) -> Option<Owner> {
        Some(self.live(id, now)?.record.owner())
    }

    fn live(&mut self, id: RecordId, now: Millis) -> Option<&mut Tenure> {
        let latest = self.tenures.iter_mut().rfind(|held| held.record.id == id);
        latest.filter(|tenure| tenure.is_live(now))
    }

    fn insert(&mut self, write: &Write, now: Millis) -> Effect {
        self.tenures.push(Tenure {
            record: write.to_record(),
            began: now,
            finished: (write.state != State::Pending).then_some(now),
            ends: after(now, write.ttl),
            removed: false,
            changed: false,
        });
        Effect::Done
    }
}
