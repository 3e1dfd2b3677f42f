use std::sync::Arc;

use idempot::store::Result;
use idempot::store::memory::MemoryStore;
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

    async fn enter(&self, method: &str) -> Result<()> {
        if self.method == method {
            self.arrived.notify_one();
            self.opened.notified().await;
        }
        Ok(())
    }
}

idempot_test_support::forward_store!(Gated);
