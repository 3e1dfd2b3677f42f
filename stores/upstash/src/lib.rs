//! Records in Upstash Redis, reached through its REST API.
//!
//! ```no_run
//! use idempot_upstash::UpstashStore;
//!
//! # async fn example() -> idempot_store::Result<()> {
//! let store = UpstashStore::connect("upstash://:TOKEN@example.upstash.io").await?;
//! # Ok(()) }
//! ```

mod builder;
mod commands;
mod rest;
mod store;
mod url;

pub use reqwest;

pub use crate::builder::UpstashStoreBuilder;
pub use crate::store::UpstashStore;
