//! Records in a MongoDB collection, written to a majority and read from the primary.
//!
//! ```no_run
//! # async fn connect() -> idempot_store::Result<()> {
//! use idempot_mongodb::MongoDbStore;
//!
//! let store = MongoDbStore::connect("mongodb://db.internal/shop?replicaSet=rs0").await?;
//! # Ok(()) }
//! ```

mod builder;
mod document;
mod error;
mod store;
mod url;

pub use mongodb;

pub use crate::builder::MongoDbStoreBuilder;
pub use crate::store::MongoDbStore;
