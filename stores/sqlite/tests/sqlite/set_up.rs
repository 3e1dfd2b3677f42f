//! URLs, the app's own connection, migrations, closing and purging.

use std::time::Duration;

use idempot_sqlite::SqliteStore;
use idempot_sqlite::rusqlite::{Connection, OpenFlags};
use idempot_store::{Claim, Store, StoreError, StoreErrorKind, Ttl};

use crate::{Database, fresh};

#[track_caller]
fn assert_misconfigured(error: StoreError, cause: &str) {
    assert_eq!(error.kind(), StoreErrorKind::Misconfigured, "{error}");
    assert!(error.to_string().contains(cause), "{error}");
}

#[tokio::test]
async fn a_record_survives_closing_and_opening() {
    let database = Database::new();
    let (store, write) = (database.store("?mode=rwc&table=order").await, fresh());
    store.claim(&write).await.unwrap();
    store.close().await.unwrap();
    assert!(!database.path().with_extension("db-wal").exists());
    let refused = store.claim(&fresh()).await.unwrap_err();
    assert_misconfigured(refused, "closed");

    assert_eq!(database.number("SELECT count(*) FROM \"order\""), 1);
    let store = database.store("?mode=rw&table=order").await;
    let record = store.get(write.id).await.unwrap().unwrap();
    assert_eq!(record.payload, write.payload);
}

#[tokio::test]
async fn a_wrong_url_is_named() {
    let database = Database::new();
    for (url, cause) in [
        ("postgres://u:hunter2@host/db".into(), "must start with"),
        ("sqlite://".into(), "needs a file"),
        ("sqlite:%ff".into(), "not UTF-8"),
        (database.url("?mode=ro"), "mode=rwc"),
        (database.url("?mode=rw"), "keys.db"),
        (database.url("/no/such/folder"), "unable to open"),
        (database.url("?password=hunter2"), "\"password\""),
        (database.url("?busy_timeout=5"), "with a unit"),
        (database.url("?purge_interval=0s"), "must not be 0"),
        (database.url("?create_table=no"), "create_table=true"),
        (database.url("?table=a%22;DROP"), "table name"),
    ] {
        let error = SqliteStore::connect(&url).await.unwrap_err();
        assert!(!format!("{error:?}").contains("hunter2"));
        assert_misconfigured(error, cause);
    }
    assert!(!database.path().exists());
}

#[tokio::test]
async fn another_kind_of_file_or_table_is_named_and_left_alone() {
    let text = Database::new();
    std::fs::write(text.path(), "notes\n".repeat(100)).unwrap();
    let error = SqliteStore::connect(&text.url("")).await.unwrap_err();
    assert_misconfigured(error, "not a database");

    let app = Database::new();
    let sessions = "CREATE TABLE sessions (id, expires_at)";
    app.connection().execute_batch(sessions).unwrap();
    let error = SqliteStore::connect(&app.url("?table=sessions")).await;
    assert_misconfigured(error.unwrap_err(), "no column named token");
    assert_eq!(app.number("SELECT count(*) FROM sqlite_master"), 1);
}

#[tokio::test]
async fn a_migration_can_make_the_table() {
    let database = Database::new();
    let url = database.url("?create_table=false&table=keys");
    let error = SqliteStore::connect(&url).await.unwrap_err();
    assert_misconfigured(error, "no such table: keys");

    let ddl = SqliteStore::ddl("keys").unwrap();
    database.connection().execute_batch(&ddl).unwrap();
    let store = SqliteStore::connect(&url).await.unwrap();
    assert_eq!(store.claim(&fresh()).await.unwrap(), Claim::Owned);
}

#[tokio::test]
async fn the_apps_connection_is_made_durable() {
    let database = Database::new();
    let connection = database.connection();
    // A trigger is the one way to see a setting of a connection that the store owns.
    let spy = "PRAGMA synchronous = OFF; CREATE TABLE seen (level);
        CREATE TEMP TRIGGER spy AFTER INSERT ON keys
        BEGIN INSERT INTO seen SELECT * FROM pragma_synchronous; END";
    let script = SqliteStore::ddl("keys").unwrap() + spy;
    connection.execute_batch(&script).unwrap();
    let builder = SqliteStore::builder(connection).table("keys");
    let store = builder.create_table(false).build().await.unwrap();
    store.claim(&fresh()).await.unwrap();
    assert_eq!(database.number("SELECT level FROM seen"), 2);
    let is_wal = "SELECT journal_mode = 'wal' FROM pragma_journal_mode";
    assert_eq!(database.number(is_wal), 1);
}

#[tokio::test]
async fn a_connection_that_cannot_commit_is_refused() {
    let database = Database::new();
    let _store = database.store("").await;
    let read_only = Connection::open_with_flags(database.path(), OpenFlags::SQLITE_OPEN_READ_ONLY);
    for (connection, cause) in [
        (read_only.unwrap(), "readonly"),
        (database.lock(), "inside a transaction"),
    ] {
        let error = SqliteStore::builder(connection).build().await.unwrap_err();
        assert_misconfigured(error, cause);
    }
}

#[tokio::test]
async fn expired_rows_go_by_themselves() {
    let database = Database::new();
    let mut writes: Vec<_> = (0..2500).map(|_| fresh()).collect();
    for write in &mut writes[1..] {
        write.ttl = Ttl::from_millis(1);
    }
    let store = database.store("").await;
    store.claim_many(&writes).await.unwrap();
    assert_eq!(store.purge_expired(250).await.unwrap(), 250);

    let builder = SqliteStore::builder(database.connection());
    let builder = builder.purge_interval(Duration::from_millis(20));
    let _purging = builder.build().await.unwrap();
    let emptied = async {
        while database.number("SELECT count(*) FROM idempot_records") > 1 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let patience = Duration::from_secs(30);
    tokio::time::timeout(patience, emptied).await.unwrap();
    assert!(store.get(writes[0].id).await.unwrap().is_some());
}
