//! A database that is full or damaged.

use futures_util::future::join3;
use idempot_sqlite::SqliteStore;
use idempot_store::{Claim, RecordId, Store, StoreErrorKind};

use crate::{Database, fresh, write};

#[tokio::test]
async fn a_write_that_does_not_fit_is_full_and_fails_alone() {
    let database = Database::new();
    let connection = database.connection();
    let cap = connection.query_row("PRAGMA max_page_count = 20", [], |_| Ok(()));
    cap.unwrap();
    let store = SqliteStore::builder(connection).build().await.unwrap();

    let (before, large, after) = (fresh(), write(RecordId::random(), 200_000), fresh());
    // The lock gathers the three into one transaction.
    let lock = database.lock();
    let claims = join3(
        store.claim(&before),
        store.claim(&large),
        store.claim(&after),
    );
    let (claims, ()) = tokio::join!(biased; claims, async {
        store.get(before.id).await.unwrap();
        drop(lock);
    });
    assert_eq!(claims.0.unwrap(), Claim::Owned);
    assert_eq!(claims.1.unwrap_err().kind(), StoreErrorKind::Full);
    assert_eq!(claims.2.unwrap(), Claim::Owned);
    assert_eq!(database.number("SELECT count(*) FROM idempot_records"), 2);
}

#[tokio::test]
async fn a_damaged_row_is_unreadable_and_never_taken_over() {
    let database = Database::new();
    let (store, connection) = (database.store("").await, database.connection());
    for damage in [
        "token = x'01'",
        "state = 9",
        "state = 'done'",
        "expires_at = 'soon'",
        "fingerprint = 1",
        "payload = CAST(x'ff' AS TEXT)",
    ] {
        let first = fresh();
        store.claim(&first).await.unwrap();
        let sql = format!("UPDATE idempot_records SET {damage} WHERE id = ?1");
        connection.execute(&sql, [first.id.as_bytes()]).unwrap();
        let claim = store.claim(&write(first.id, 1)).await.unwrap_err();
        assert_eq!(claim.kind(), StoreErrorKind::Unreadable, "{damage}");
        let get = store.get(first.id).await.unwrap_err();
        assert_eq!(get.kind(), StoreErrorKind::Unreadable, "{damage}");
    }
    assert_eq!(store.purge_expired(10).await.unwrap(), 0);
}
