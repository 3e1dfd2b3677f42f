//! Many callers on one connection, and many connections on one file.

use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::{env, fs};

use futures_util::FutureExt;
use futures_util::future::try_join_all;
use idempot_sqlite::SqliteStore;
use idempot_store::{Claim, Fence, RecordId, Store, StoreErrorKind};

use crate::{Database, fresh, write};

/// Counts the commit frames in the write-ahead log, as SQLite's file format lays them out.
fn commits(database: &Database) -> usize {
    let log = fs::read(database.path().with_extension("db-wal")).unwrap();
    let page_size = u32::from_be_bytes(log[8..12].try_into().unwrap()) as usize;
    let frames = log[32..].chunks(24 + page_size);
    frames.filter(|frame| frame[4..8] != [0; 4]).count()
}

#[tokio::test]
async fn waiting_calls_share_one_commit() {
    let database = Database::new();
    let store = database.store("").await;
    let before = commits(&database);
    let writes: Vec<_> = (0..30).map(|_| fresh()).collect();
    let lock = database.lock();
    let claims = try_join_all(writes.iter().map(|write| store.claim(write)));
    let (claims, ()) = tokio::join!(biased; claims, async {
        assert_eq!(store.get(writes[0].id).await.unwrap(), None);
        drop(lock);
    });
    assert_eq!(claims.unwrap(), vec![Claim::Owned; 30]);
    assert_eq!(commits(&database), before + 1);
}

#[tokio::test]
async fn a_replay_needs_no_write_lock() {
    let database = Database::new();
    let (store, first) = (database.store("").await, fresh());
    store.claim(&first).await.unwrap();
    let _lock = database.lock();
    let replay = store.claim(&write(first.id, 1)).await.unwrap();
    assert_eq!(replay.taken().unwrap().payload, first.payload);
}

#[tokio::test]
async fn a_lock_that_outlasts_the_busy_timeout_is_unavailable() {
    let database = Database::new();
    let (store, write) = (database.store("?busy_timeout=50ms").await, fresh());
    let lock = database.lock();
    let error = store.claim(&write).await.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::Unavailable);
    drop(lock);
    assert_eq!(store.claim(&write).await.unwrap(), Claim::Owned);
}

#[tokio::test]
async fn a_dropped_claim_is_forgotten_and_a_dropped_completion_lands() {
    let database = Database::new();
    let store = database.store("").await;
    let (claim, result) = (fresh(), fresh());
    let lock = database.lock();
    assert!(store.claim(&claim).now_or_never().is_none());
    assert!(store.complete(&result).now_or_never().is_none());
    assert_eq!(store.get(result.id).await.unwrap(), None);
    assert_eq!(store.get(claim.id).await.unwrap(), None);
    drop(lock);
    store.close().await.unwrap();

    let store = database.store("").await;
    assert_eq!(store.get(claim.id).await.unwrap(), None);
    assert!(store.get(result.id).await.unwrap().is_some());
}

/// Runs itself as child processes, which are told the file in a variable.
#[tokio::test]
async fn processes_that_start_at_once_agree_on_every_winner() {
    const CHILD: &str = "IDEMPOT_TEST_SQLITE_CHILD";
    const KEYS: u8 = 40;
    if let Ok(url) = env::var(CHILD) {
        // The end of the input is the signal to start.
        io::stdin().read_to_end(&mut Vec::new()).unwrap();
        let store = SqliteStore::connect(&url).await.unwrap();
        for key in 0..KEYS {
            let write = write(RecordId::from_bytes([key; 32]), 10);
            if store.claim(&write).await.unwrap() == Claim::Owned {
                assert_eq!(store.complete(&write).await.unwrap(), Fence::Held);
                eprintln!("{key}");
            }
        }
        return;
    }

    for _ in 0..5 {
        let database = Database::new();
        let (input, start) = io::pipe().unwrap();
        let spawn = |_| {
            Command::new(env::current_exe().unwrap())
                .args(["processes_that_start_at_once", "--nocapture"])
                .env(CHILD, database.url("?busy_timeout=1m"))
                .stdin(input.try_clone().unwrap())
                .stdout(Stdio::null())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap()
        };
        let children: Vec<_> = (0..12).map(spawn).collect();
        drop(start);
        let mut won = Vec::new();
        for child in children {
            let output = child.wait_with_output().unwrap();
            let lines = String::from_utf8(output.stderr).unwrap();
            assert!(output.status.success(), "{lines}");
            won.extend(lines.lines().map(|key| key.parse::<u8>().unwrap()));
        }
        won.sort_unstable();
        assert_eq!(won, Vec::from_iter(0..KEYS));
    }
}
