use std::time::{Duration, Instant};

use futures_util::future::join_all;
use idempot_probe::apps::ledger::Database;
use idempot_test_support::new_key;
use idempot_tests::exactly_once::{self, Row};
use url::Url;

use crate::leases::first_past_409;
use crate::site::{PROGRAM, Site, assert_replays};

/// The short form of `trial ledger`.
async fn only_a_row_in_the_transaction_is_written_once(site: &Site) {
    let seed = fastrand::u64(..);
    let trial = |row| exactly_once::run(PROGRAM, &site.url, None, row, 100, seed);
    let inside = trial(Row::Inside).await;
    let wrong: Vec<_> = inside.wrong().collect();
    assert!(inside.passes(Row::Inside), "{inside}: {wrong:?}");
    let outside = trial(Row::Outside).await;
    assert!(outside.passes(Row::Outside), "{outside}");
}

mod only_a_row_in_the_transaction_is_written_once {
    on_servers!(only_a_row_in_the_transaction_is_written_once: "sql" postgres, "sql" mariadb);
}

/// Four handlers of three leases each share three connections, while duplicates try to take over.
async fn more_handlers_than_connections_keep_their_leases(site: &Site) {
    let mut url = Url::parse(&site.url).unwrap();
    url.query_pairs_mut().append_pair("max_connections", "3");
    let app = site.app().with("STORE", url.as_str()).with("LEASE", "3s");
    let [owner, other] = site.pair(&app).await;

    let prefix = new_key();
    let keys = [0, 1, 2, 3].map(|nth| format!("{prefix}-{nth}"));
    join_all(keys.iter().map(async |key| {
        let call = owner.post("/ledger?sleep_ms=9000", key);
        // Of two equal requests, one is refused as soon as the other has the claim.
        let (mut one, mut two) = (Box::pin(call.send()), Box::pin(call.send()));
        let (refusal, first) = tokio::select! {
            reply = &mut one => (reply, two),
            reply = &mut two => (reply, one),
        };
        refusal.refused(409, "in-flight");
        let duplicate = call.clone().to(other.address());
        let duplicates = first_past_409(&duplicate, Instant::now() + Duration::from_secs(90));
        let (first, replay) = tokio::join!(first, duplicates);
        assert_replays(&replay, &first.ran(201));
        assert_eq!(app.runs(key, "/ledger"), 1);
    }))
    .await;

    let database = Database::of(&site.url).unwrap();
    assert_eq!(database.keys(&site.url, &prefix).await, keys);
}

mod more_handlers_than_connections_keep_their_leases {
    on_servers!(more_handlers_than_connections_keep_their_leases: "sql" postgres, "sql" pgbouncer, "sql" mariadb);
}
