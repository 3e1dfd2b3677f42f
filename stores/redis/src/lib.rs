//! Records in Redis 7 or later, in Valkey, or in a cluster of either.
//!
//! ```no_run
//! use idempot_redis::{RedisStore, redis};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let by_url = RedisStore::connect("redis://localhost?prefix=shop:").await?;
//!
//! let client = redis::Client::open("redis://localhost")?;
//! let by_client = RedisStore::builder(client).prefix("shop:").build().await?;
//! # Ok(()) }
//! ```

mod builder;
mod commands;
mod connection;
mod error;
mod link;
mod store;
mod url;

pub use redis;

pub use crate::builder::RedisStoreBuilder;
pub use crate::connection::RedisClient;
pub use crate::store::RedisStore;
