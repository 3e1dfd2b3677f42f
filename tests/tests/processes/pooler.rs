//! PostgreSQL behind a PgBouncer in transaction mode.

use std::time::Duration;

use futures_util::future::join_all;
use idempot_test_support::{new_key, server_url};
use idempot_tests::exactly_once::{self, Row};
use idempot_tests::rig::{App, Pooler};

use crate::site::{PROGRAM, assert_replays};

const LEASE: Duration = Duration::from_secs(2);

/// A completion that has gone astray leaves a claim, which shows only once its lease has ended.
async fn each_of_300_keys_runs_once(query: &str) {
    let pooler = Pooler::before(&server_url("postgres")).await;
    let app = App::new(PROGRAM, &format!("{}{query}", pooler.url))
        .with("LEASE", format!("{LEASE:?}"))
        .with("STORE_TIMEOUT", "20s");
    let node = app.start(0).await;
    let clients = (0..4).map(async |_| {
        let mut answered = Vec::new();
        for _ in 0..75 {
            let call = node.post("/orders", &new_key());
            answered.push((call.send().await.ran(201), call));
        }
        tokio::time::sleep(LEASE).await;
        for (first, call) in answered {
            assert_replays(&call.send().await, &first);
        }
    });
    join_all(clients).await;
    assert_eq!(app.effects().values().sum::<usize>(), 300);
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn each_key_runs_once_through_pgbouncer_with_a_plain_url() {
    each_of_300_keys_runs_once("").await;
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn each_key_runs_once_through_pgbouncer_without_a_statement_cache() {
    each_of_300_keys_runs_once("?statement-cache-capacity=0").await;
}

/// The short form of `trial pooler`.
#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn each_row_is_written_once_while_pgbouncer_restarts() {
    let (database, seed) = (server_url("postgres"), fastrand::u64(..));
    let pooler = Pooler::before(&database).await;
    let report = exactly_once::run(PROGRAM, &database, Some(pooler), Row::Inside, 100, seed).await;
    let wrong: Vec<_> = report.wrong().collect();
    assert!(report.passes(Row::Inside), "{report}: {wrong:?}");
}
