use std::sync::Arc;
use std::time::Duration;

use idempot_store::Store;

use crate::TieredStore;
use crate::cache::Cache;
use crate::ledger::Ledger;

/// The settings of a [`TieredStore`].
#[derive(Clone, Debug)]
#[must_use]
pub struct TieredStoreBuilder {
    cache: Arc<dyn Store>,
    source: Arc<dyn Store>,
    cache_life: Duration,
}

impl TieredStoreBuilder {
    pub(crate) fn new(cache: impl Store, source: impl Store) -> Self {
        Self {
            cache: Arc::new(cache),
            source: Arc::new(source),
            cache_life: Duration::from_secs(5),
        }
    }

    /// How long a copy is served without asking the source. The default is 5 seconds.
    pub fn cache_life(mut self, cache_life: Duration) -> Self {
        self.cache_life = cache_life;
        self
    }

    /// Makes the store.
    pub fn build(self) -> TieredStore {
        TieredStore {
            cache: Arc::new(Cache::new(self.cache)),
            source: self.source,
            ledger: Arc::new(Ledger::new()),
            cache_life: self.cache_life,
        }
    }
}
