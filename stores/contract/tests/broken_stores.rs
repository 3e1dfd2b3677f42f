//! The suite passes a plain model of the contract, and fails it once a rule is broken.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use idempot_store::conformance::{Subject, block_on, cases, races};
use idempot_store::{
    Claim, Fence, Owner, Record, RecordId, Result, State, Store, Ttl, Write, async_trait,
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Flaw {
    #[default]
    None,
    NoFence,
    ReadsThenWrites,
    IgnoresState,
    NeverExpires,
}

#[derive(Debug, Default)]
struct Model {
    flaw: Flaw,
    now: Arc<AtomicU64>,
    records: Mutex<HashMap<RecordId, (Record, u64)>>,
}

impl Model {
    fn subject(flaw: Flaw) -> Subject {
        let model = Self {
            flaw,
            ..Self::default()
        };
        let now = model.now.clone();
        Subject::new(model).clock(move |time| {
            now.fetch_add(time.as_millis() as u64, SeqCst);
        })
    }

    /// Replaces the live record with what `change` leaves, in one step.
    fn change<T>(&self, id: RecordId, change: impl FnOnce(&mut Option<Record>) -> T) -> T {
        let now = self.now.load(SeqCst);
        let mut records = self.records.lock().unwrap();
        let live = records
            .remove(&id)
            .filter(|(_, end)| *end > now || self.flaw == Flaw::NeverExpires);
        let mut slot = live.map(|(record, end)| match end {
            u64::MAX => record,
            _ => record.with_remaining(Ttl::from_millis(end.saturating_sub(now))),
        });
        let answer = change(&mut slot);
        if let Some(record) = slot {
            let end = record
                .remaining
                .and_then(Ttl::millis)
                .map_or(u64::MAX, |life| now + life);
            records.insert(id, (record, end));
        }
        answer
    }

    fn fenced(&self, owner: Owner, only_pending: bool, life: Option<Ttl>) -> Result<Fence> {
        self.change(owner.id, |slot| {
            let own = slot.take_if(|record| {
                (record.token == owner.token || self.flaw == Flaw::NoFence)
                    && (!only_pending
                        || record.state == State::Pending
                        || self.flaw == Flaw::IgnoresState)
            });
            let Some(record) = own else {
                return Ok(Fence::Lost);
            };
            *slot = life.map(|life| record.with_remaining(life));
            Ok(Fence::Held)
        })
    }
}

#[async_trait]
impl Store for Model {
    async fn claim(&self, write: &Write) -> Result<Claim> {
        if self.flaw == Flaw::ReadsThenWrites && self.get(write.id).await?.is_none() {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            self.change(write.id, Option::take);
        }
        let standing = self.change(write.id, |slot| {
            slot.get_or_insert(write.to_record()).clone()
        });
        Ok(Claim::judge(write, standing))
    }

    async fn renew(&self, owner: Owner, lease: Ttl) -> Result<Fence> {
        self.fenced(owner, true, Some(lease))
    }

    async fn complete(&self, write: &Write) -> Result<Fence> {
        self.change(write.id, |slot| {
            slot.take_if(|record| record.token == write.token || self.flaw == Flaw::NoFence);
            Ok(Fence::held_if(
                slot.get_or_insert(write.to_record()).token == write.token,
            ))
        })
    }

    async fn release(&self, owner: Owner) -> Result<()> {
        self.fenced(owner, true, None).map(drop)
    }

    async fn get(&self, id: RecordId) -> Result<Option<Record>> {
        Ok(self.change(id, |slot| slot.clone()))
    }

    async fn set_ttl(&self, owner: Owner, ttl: Ttl) -> Result<Fence> {
        self.fenced(owner, false, Some(ttl))
    }

    async fn delete(&self, owner: Owner) -> Result<Fence> {
        self.fenced(owner, false, None)
    }
}

idempot_store::conformance!(sound_model, Model::subject(Flaw::None));

macro_rules! caught {
    ($($name:ident: $flaw:ident by $case:path;)*) => {$(
        #[test]
        #[should_panic(expected = "assertion")]
        fn $name() {
            block_on($case(&Model::subject(Flaw::$flaw)));
        }
    )*};
}

caught! {
    unfenced_completion: NoFence by cases::completion_never_overwrites_another_owner;
    unfenced_renewal: NoFence by cases::renewal_is_fenced;
    unfenced_release: NoFence by cases::release_is_fenced;
    unfenced_set_ttl: NoFence by cases::set_ttl_is_fenced;
    unfenced_delete: NoFence by cases::delete_is_fenced;
    claim_in_two_steps: ReadsThenWrites by races::one_of_many_claims_wins;
    takeover_in_two_steps: ReadsThenWrites by races::one_of_many_takeovers_wins;
    renewal_of_a_result: IgnoresState by cases::renewal_is_fenced;
    eternal_records: NeverExpires by cases::an_expired_record_is_absent;
}
