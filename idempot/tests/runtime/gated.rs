use std::sync::Arc;

use idempot::store::memory::MemoryStore;
use idempot::store::{
    Claim, Fence, Owner, Record, RecordId, Result, Store, Ttl, Write, async_trait,
};
use tokio::sync::Notify;

/// A store that holds up one kind of call on its way in, as a slow network would.
#[derive(Clone, Debug)]
pub struct Gated {
    store: MemoryStore,
    method: &'static str,
    arrived: Arc<Notify>,
    opened: Arc<Notify>,
}

impl Gated {
    pub fn new(store: &MemoryStore, method: &'static str) -> Self {
        Self {
            store: store.clone(),
            method,
            arrived: Arc::default(),
            opened: Arc::default(),
        }
    }

    pub async fn arrival(&self) {
        self.arrived.notified().await;
    }

    pub fn let_through(&self) {
        self.opened.notify_one();
    }
}

macro_rules! forward {
    ($($method:ident($($name:ident: $type:ty),*) -> $answer:ty;)*) => {
        #[async_trait]
        impl Store for Gated {$(
            async fn $method(&self, $($name: $type),*) -> Result<$answer> {
                if self.method == stringify!($method) {
                    self.arrived.notify_one();
                    self.opened.notified().await;
                }
                self.store.$method($($name),*).await
            }
        )*}
    };
}

forward! {
    claim(write: &Write) -> Claim;
    renew(owner: Owner, lease: Ttl) -> Fence;
    complete(write: &Write) -> Fence;
    release(owner: Owner) -> ();
    get(id: RecordId) -> Option<Record>;
    set_ttl(owner: Owner, ttl: Ttl) -> Fence;
    delete(owner: Owner) -> Fence;
}
