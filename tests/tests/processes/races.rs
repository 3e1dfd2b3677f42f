use futures_util::future::join_all;
use idempot_test_support::{eventually, new_key};

use crate::site::assert_replays;

on_every_store! {
    /// 64 equal requests at once on each of 50 keys, and on a few more whose duplicates wait.
    async fn each_key_runs_once(site) {
        let app = site.app();
        let nodes = site.pair(&app).await;
        let paths = [["/orders"; 50].as_slice(), &["/waiting"; 3]].concat();
        for (round, path) in paths.iter().enumerate() {
            let key = new_key();
            // A quick handler races completions with claims, and a slower one claims alone.
            let target = format!("{path}?sleep_ms={}", round % 2 * 20);
            let calls = nodes.each_ref().map(|node| node.post(&target, &key));
            let mut replies = join_all((0..64).map(|nth| calls[(round + nth) % 2].send())).await;
            if site.is_emulated() {
                eventually("a retry gets through", async || {
                    replies.push(calls[0].send().await);
                    replies.iter().any(|reply| reply.status == 201)
                })
                .await;
            }

            assert_eq!(app.runs(&key, path), 1, "in round {round}");
            let first = replies.iter().position(|reply| reply.status == 201 && !reply.is_replay());
            let first = first.unwrap_or_else(|| panic!("nobody has run: {replies:?}"));
            let first = replies.swap_remove(first);
            for reply in replies {
                match reply.status {
                    201 => assert_replays(&reply, &first),
                    503 if site.is_emulated() => drop(reply.refused(503, "store-unavailable")),
                    _ => drop(reply.refused(409, "in-flight")),
                }
            }
        }
        assert_eq!(app.effects().values().sum::<usize>(), paths.len());
    }
}
