use crate::server::Server;

/// The statuses whose retry is a replay.
async fn kept(server: &Server, path: &str, statuses: &[u16]) -> Vec<u16> {
    let mut kept = Vec::new();
    for &status in statuses {
        let call = server.post(&format!("{path}?status={status}"));
        call.send().await.ran(status);
        kept.extend(call.send().await.is_replay().then_some(status));
    }
    kept
}

on_every_framework! {
    async fn keep_decides_what_frees_the_key(framework) {
        let server = Server::start(framework).await;
        let all = [200, 302, 400, 401, 402, 403, 404, 408, 409, 422, 425, 429, 500, 503, 504];
        assert_eq!(kept(&server, "/orders", &all).await, [200, 302, 400, 402, 404, 409, 422]);
        assert_eq!(kept(&server, "/keep-success", &all).await, [200, 302]);
        assert_eq!(kept(&server, "/keep-all", &all).await, all);

        assert!(kept(&server, "/keep-located", &[201]).await.is_empty());
        let located = server.post("/keep-located?status=500&cookies=1");
        let first = located.send().await;
        located.send().await.replays(&first);
    }

    async fn a_panic_counts_as_a_500(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/orders?panic=1");
        call.send().await.ran(500);
        call.send().await.ran(500);
        let call = server.post("/keep-all?panic=1");
        call.send().await.ran(500);
        let replay = call.send().await;
        assert_eq!((replay.status, replay.is_replay(), server.runs()), (500, true, 3));
    }

    async fn a_timeout_drops_the_handler_and_is_kept(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/hasty?hold=1");
        let first = call.send().await.refused(504, "timed-out");
        assert_eq!(first.json()["retryable"], false);
        server.probe.idempot.drain().await;
        call.send().await.replays(&first);
        assert_eq!(server.runs(), 1);
    }

    async fn other_methods_pass_through(framework) {
        // A rocket handler has one method, and one that would pass through does not compile.
        if framework == "rocket" {
            return;
        }
        let server = Server::start(framework).await;
        let is_protected = async |method, path| {
            let call = server.post(path).method(method);
            call.send().await.ran(201);
            call.send().await.is_replay()
        };
        assert!(is_protected("PATCH", "/tolerant").await);
        assert!(!is_protected("PUT", "/tolerant").await);
        assert!(!is_protected("GET", "/orders").await);
        let attribute = matches!(framework, "axum" | "actix" | "poem");
        assert_eq!(is_protected("PUT", "/orders").await, attribute);
        server.post("/tolerant").method("PUT").without("idempotency-key").send().await.ran(201);
    }

    async fn omitted_headers_reach_only_the_first_caller(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/small?cookies=1");
        let mut first = call.send().await;
        assert!(first.headers.remove("set-cookie").is_some());
        call.send().await.replays(&first);
    }

    async fn a_routes_options_override_the_apps(framework) {
        let server = Server::with(framework, |builder| builder.max_response(10).required(false)).await;
        let call = server.post("/orders?size=11");
        call.clone().without("idempotency-key").send().await.ran(201);
        call.send().await.ran(201);
        call.send().await.refused(410, "not-replayable");
        let call = server.post("/small?size=1024");
        let first = call.send().await;
        call.send().await.replays(&first);
    }
}
