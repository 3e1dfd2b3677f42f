//! The contract, and what is particular to SQLite.

use idempot_sqlite::SqliteStore;

idempot_store::conformance!(
    in_memory,
    SqliteStore::connect("sqlite::memory:").await.unwrap()
);
