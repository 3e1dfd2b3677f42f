//! A memory store that counts its calls and misbehaves on demand.

use std::any::TypeId;
use std::sync::Arc;
use std::time::Duration;

use idempot_memory::MemoryStore;
use idempot_store::{
    Claim, Fence, Owner, Record, RecordId, Result, Store, StoreError, Transaction, Transactions,
    Ttl, Write, async_trait,
};
use parking_lot::Mutex;
use tokio::time::sleep;

#[derive(Clone, Copy, Debug, Default)]
pub struct Behaviour {
    pub delay_before: Duration,
    pub delay_after: Duration,
    pub fails: bool,
    pub undated_claims: bool,
    pub undated_reads: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Faulty {
    pub records: MemoryStore,
    behaviour: Arc<Mutex<Behaviour>>,
    calls: Arc<Mutex<Vec<&'static str>>>,
}

impl Faulty {
    pub fn behaving(behaviour: Behaviour) -> Self {
        let store = Self::default();
        store.behave(behaviour);
        store
    }

    /// Applies to the calls that begin from now on.
    pub fn behave(&self, behaviour: Behaviour) {
        *self.behaviour.lock() = behaviour;
    }

    pub fn take_calls(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.calls.lock())
    }

    async fn call<T>(&self, name: &'static str, act: impl Future<Output = Result<T>>) -> Result<T> {
        self.calls.lock().push(name);
        let behaviour = *self.behaviour.lock();
        if behaviour.fails {
            return Err(StoreError::unavailable("told to fail"));
        }
        pause(behaviour.delay_before).await;
        let answer = act.await;
        pause(behaviour.delay_after).await;
        answer
    }
}

async fn pause(time: Duration) {
    if !time.is_zero() {
        sleep(time).await;
    }
}

#[async_trait]
impl Store for Faulty {
    async fn claim(&self, write: &Write) -> Result<Claim> {
        let mut claim = self.call("claim", self.records.claim(write)).await?;
        if let Claim::Taken(record) = &mut claim {
            (record.remaining).take_if(|_| self.behaviour.lock().undated_claims);
        }
        Ok(claim)
    }

    async fn get(&self, id: RecordId) -> Result<Option<Record>> {
        let mut record = self.call("get", self.records.get(id)).await?;
        if let Some(record) = &mut record {
            (record.remaining).take_if(|_| self.behaviour.lock().undated_reads);
        }
        Ok(record)
    }

    async fn renew(&self, owner: Owner, lease: Ttl) -> Result<Fence> {
        self.call("renew", self.records.renew(owner, lease)).await
    }

    async fn complete(&self, write: &Write) -> Result<Fence> {
        self.call("complete", self.records.complete(write)).await
    }

    async fn release(&self, owner: Owner) -> Result<()> {
        self.call("release", self.records.release(owner)).await
    }

    async fn set_ttl(&self, owner: Owner, ttl: Ttl) -> Result<Fence> {
        self.call("set_ttl", self.records.set_ttl(owner, ttl)).await
    }

    async fn delete(&self, owner: Owner) -> Result<Fence> {
        self.call("delete", self.records.delete(owner)).await
    }

    async fn close(&self) -> Result<()> {
        self.call("close", self.records.close()).await
    }

    fn max_payload(&self) -> Option<usize> {
        Some(64 << 20)
    }

    fn transactions(&self) -> Option<&dyn Transactions> {
        Some(self)
    }
}

#[async_trait]
impl Transactions for Faulty {
    fn connection_type(&self) -> TypeId {
        TypeId::of::<Self>()
    }

    async fn begin(&self) -> Result<Box<dyn Transaction>> {
        Err(StoreError::misconfigured("memory has no transactions"))
    }
}
