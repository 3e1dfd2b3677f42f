//! A cache in front of another store, so that bursts of replays do not reach it.
//!
//! ```
//! use std::time::Duration;
//! use idempot_memory::MemoryStore;
//! use idempot_tiered::TieredStore;
//!
//! # let database = MemoryStore::new();
//! let store = TieredStore::builder(MemoryStore::new(), database)
//!     .cache_life(Duration::from_secs(2))
//!     .build();
//! ```

mod builder;
mod cache;
mod ledger;
mod store;

pub use crate::builder::TieredStoreBuilder;
pub use crate::store::TieredStore;
