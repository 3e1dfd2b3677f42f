//! Records in the memory of one process: for tests, and for one server that may forget its keys
//! when it restarts.
//!
//! ```
//! use std::time::Duration;
//! use idempot_memory::{Clock, MemoryStore};
//!
//! let clock = Clock::manual();
//! let store = MemoryStore::builder().max_bytes(64 << 20).clock(clock.clone()).build();
//! clock.advance(Duration::from_secs(25 * 60 * 60)); // yesterday's keys have expired
//! ```

mod clock;
mod purging;
mod shard;
mod store;
mod table;

pub use crate::clock::Clock;
pub use crate::store::{MemoryStore, MemoryStoreBuilder};
