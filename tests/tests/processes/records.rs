use idempot_test_support::new_key;

use crate::site::assert_replays;

/// A store that takes more is tested at this size, with `max_response` as the limit.
const LARGEST_TRIED: usize = 16 << 20;
const MAX_RESPONSE: usize = 1 << 20;

/// Room for the headers, and for the rest of the payload.
const OVERHEAD: usize = 1 << 10;

on_every_store! {
    async fn a_response_outlives_its_process(site) {
        let (app, key) = (site.app(), new_key());
        let [mut owner, other] = site.pair(&app).await;
        let call = owner.post("/orders?cookies=1&binary=1", &key);
        let first = call.send().await.ran(201);
        owner.restart().await;
        call.send().await.replays(&first);
        assert_replays(&call.to(other.address()).send().await, &first);
        assert_eq!(app.runs(&key, "/orders"), 1);
    }

    async fn a_response_too_large_arrives_whole_and_leaves_a_marker(site) {
        let store = idempot::store::connect(&site.url).await.unwrap();
        let (limit, max_response) = match store.max_payload() {
            Some(limit) if limit <= LARGEST_TRIED => (limit, "32MiB"),
            _ => (MAX_RESPONSE, "1MiB"),
        };
        store.close().await.unwrap();
        let app = site.app().with("MAX_RESPONSE", max_response).with("LEASE", "5m");
        let [owner, other] = site.pair(&app).await;

        for (size, fits) in [(limit - OVERHEAD, true), (limit + 1, false)] {
            let key = new_key();
            let call = owner.post(&format!("/orders?size={size}"), &key);
            let first = call.send().await.ran(201);
            assert_eq!(first.body.len(), size);
            let retry = call.to(other.address()).send().await;
            if fits {
                assert_replays(&retry, &first);
            } else {
                retry.refused(410, "not-replayable");
            }
            assert_eq!(app.runs(&key, "/orders"), 1);
        }
    }
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn every_framework_replays_the_records_of_every_other() {
    use futures_util::future::join_all;
    use idempot_tests::rig::FRAMEWORKS;

    let site = crate::site::Site::open("sqlite").await;
    let app = site.app();
    let nodes = join_all((0..FRAMEWORKS.len()).map(|nth| app.start(nth))).await;
    let targets = [
        "/orders?cookies=1&binary=1",
        "/orders?stream=1&size=5000&text=a%20b+c",
        "/a/orders?status=406",
        "/private",
        "/webhook",
        "/summary",
        "/unique",
    ];
    for writer in &nodes {
        for target in targets {
            let key = new_key();
            let call = writer
                .post(target, &key)
                .json(format!(r#"{{"order":"{key}"}}"#))
                .header("authorization", "Bearer ann.1")
                .header("x-event", &key)
                .header("x-summary", "two books");
            let first = call.send().await;
            assert!(matches!(first.status, 201 | 406), "{first:?}");
            for reader in &nodes {
                println!("{target}: {} to {}", writer.framework, reader.framework);
                assert_replays(&call.clone().to(reader.address()).send().await, &first);
            }
        }
    }
    let runs: usize = app.effects().values().sum();
    assert_eq!(runs, nodes.len() * targets.len());
}
