use std::time::Duration;

use idempot::store::StoreErrorKind;
use idempot_test_support::eventually;

use super::{LINES, Pair, from_event, ids, resume};
use crate::server::Server;

on_every_framework! {
    async fn a_finished_stream_resumes_after_any_of_its_events(framework) {
        let server = Server::start(framework).await;
        for shape in ["", "crlf=1", "split=1", "rows=3", "crlf=1&rows=3&split=7"] {
            let call = server.post(&format!("/stream?{shape}"));
            let first = call.send().await.ran(200);
            for id in 1..=5 {
                resume(&call, id).send().await.replays(&from_event(id + 1, &first));
            }
            resume(&call, "").send().await.replays(&first);
            for unknown in ["0", "6", "01", "data"] {
                resume(&call, unknown).send().await.refused(410, "not-resumable");
            }
        }
        assert_eq!(server.runs(), 5);
    }

    async fn a_running_stream_resumes_on_any_server(framework) {
        let pair = Pair::start(framework).await;
        let mut resumed = Vec::new();
        for (shape, lines) in [("", LINES), ("crlf=1&rows=3&split=1", LINES + 2)] {
            let calls = pair.post(&format!("/stream?hold_at=4&gap_ms=20&{shape}"));
            // At once, so that the store has yet to get the last event.
            calls[0].open().await.until_lines(3 * lines).await;
            for (call, id) in calls.iter().rev().flat_map(|call| [(call, 3), (call, 1)]) {
                resumed.push((call.clone(), id, resume(call, id).open().await));
            }
            for call in &calls {
                resume(call, 4).send().await.refused(410, "not-resumable");
            }
        }
        pair.owner.probe.release();
        for (call, id, rest) in resumed {
            rest.finish().await.replays(&from_event(id + 1, &call.send().await));
        }
        assert_eq!(pair.runs(), 2);
    }

    async fn a_request_that_resumes_never_runs(framework) {
        let server = Server::with(framework, |builder| builder.fail_open(true)).await;
        let call = server.post("/stream");
        resume(&call, 2).send().await.refused(410, "not-resumable");
        server.store.fail_all(StoreErrorKind::Unavailable);
        resume(&call, 2).send().await.refused(503, "store-unavailable");
        assert_eq!(server.runs(), 0);

        server.store.heal();
        let first = call.send().await.ran(200);
        resume(&call, 2).send().await.replays(&from_event(3, &first));
    }

    async fn only_events_can_be_resumed(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/stream?lines=1");
        call.send().await.ran(200);
        resume(&call, 1).send().await.refused(410, "not-resumable");
    }

    async fn a_run_that_sent_no_event_leaves_the_next_one_resumable(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/stream");
        let failing = |query| call.clone().target(&format!("/stream?{query}"));
        failing("panic=1").send().await.ran(500);
        failing("status=503&lines=1").send().await.ran(503);
        failing("break_at=1").open().await.breaks().await;
        let first = call.send().await.ran(200);
        assert_eq!(ids(&resume(&call, 3).send().await.replays(&from_event(4, &first))), [4, 5]);
    }

    async fn events_that_were_not_kept_leave_the_next_run_not_resumable(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/stream");
        call.clone().target("/stream?status=503").send().await.ran(503);
        call.send().await.ran(200);
        resume(&call, 3).send().await.refused(410, "not-resumable");
    }
}

/// An `EventSource` takes a 409 for the end.
#[cfg(feature = "axum")]
#[tokio::test]
async fn a_slow_store_delays_a_retry_and_does_not_refuse_it() {
    let pair = Pair::with("axum", |builder| builder.wait("1ms")).await;
    let [here, there] = pair.post("/stream?hold_at=4");
    let first = here.open().await;
    let is_followed = async || there.open().await.so_far().status == 200;
    eventually("the store has the head", is_followed).await;

    // Longer than a retry waits for a head.
    let delay = Duration::from_millis(700);
    pair.other.store.delay("get_many", delay);
    let following = there.open().await;
    let resumed = resume(&there, 1).open().await;
    pair.owner.probe.release();
    let first = first.finish().await.ran(200);
    following.finish().await.replays(&first);
    resumed.finish().await.replays(&from_event(2, &first));
}
