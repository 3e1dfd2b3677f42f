use crate::server::{HOUR, Server};

on_every_framework! {
    async fn a_first_request_makes_two_store_calls_and_a_replay_one(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/orders");
        let first = call.send().await.ran(201);
        assert_eq!(server.store.take_calls(), ["claim", "complete"]);
        call.send().await.replays(&first);
        assert_eq!(server.store.take_calls(), ["claim"]);
        assert_eq!(server.runs(), 1);
    }

    async fn is_exact(framework) {
        let server = Server::start(framework).await;
        let queries = [
            "binary=1", "stream=1", "stream=1&size=300000", "stream=1&empty=1", "empty=1",
            "status=204", "status=406", "status=303&cookies=1", "cookies=1", "size=1048576",
        ];
        for query in queries {
            let call = server.post(&format!("/orders?{query}"));
            let first = call.send().await;
            call.send().await.replays(&first);
        }
        assert_eq!(server.runs(), queries.len());
    }

    async fn keeps_repeated_headers_on_lines_of_their_own(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/orders?cookies=1");
        call.send().await.ran(201);
        let replay = call.send().await;
        assert_eq!(replay.headers.get_all("set-cookie").iter().count(), 2);
        assert_eq!(replay.header("link"), Some("</a>; rel=first, </b>; rel=last"));
    }

    async fn a_first_response_is_the_one_without_us(framework) {
        let server = Server::start(framework).await;
        for query in ["echo=1", "echo=1&stream=1", "echo=1&events=1", "status=204", "echo=1&status=500"] {
            let bare = server.post(&format!("/bare?{query}")).send().await;
            let protected = server.post(&format!("/orders?{query}")).send().await;
            assert_eq!((protected.status, &protected.body), (bare.status, &bare.body), "{query}");
            assert_eq!(protected.headers_but(&["date"]), bare.headers_but(&["date"]), "{query}");
        }
    }

    async fn the_handler_gets_the_whole_body(framework) {
        let server = Server::start(framework).await;
        let body: Vec<u8> = (0..3_000_000_u32).map(|index| (index % 251) as u8).collect();
        let call = server.post("/orders?echo=1").body("application/octet-stream", &body);
        assert!(call.send().await.ran(201).body == body);
        let call = server.post("/orders?echo=1").body("application/octet-stream", &body).chunked();
        assert!(call.send().await.ran(201).body == body);
    }

    async fn two_keys_with_one_body_run_twice(framework) {
        let server = Server::start(framework).await;
        let first = server.post("/orders").send().await.ran(201);
        assert_ne!(server.post("/orders").send().await.ran(201).body, first.body);
    }

    async fn a_response_that_cannot_be_kept_arrives_whole_and_is_not_run_again(framework) {
        let server = Server::start(framework).await;
        for (query, len) in [("size=1048577", 1_048_577), ("size=3000000&stream=1", 3_000_000), ("size=40&events=1", 40)] {
            let call = server.post(&format!("/orders?{query}"));
            assert_eq!(call.send().await.ran(201).body.len(), len);
            let gone = call.send().await.refused(410, "not-replayable");
            assert_eq!(gone.json()["original_status"], 201);
        }
        assert_eq!(server.runs(), 3);
    }

    async fn ends_with_the_ttl(framework) {
        let server = Server::start(framework).await;
        let (daily, eternal) = (server.post("/orders"), server.post("/forever"));
        let (first, kept) = (daily.send().await, eternal.send().await);
        server.clock.advance(23 * HOUR);
        daily.send().await.replays(&first);
        server.clock.advance(2 * HOUR);
        daily.send().await.ran(201);
        server.clock.advance(1_000_000 * HOUR);
        eternal.send().await.replays(&kept);
    }

    async fn restarts_a_sliding_ttl(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/sliding");
        let first = call.send().await;
        for _ in 0..3 {
            server.clock.advance(HOUR * 3 / 4);
            call.send().await.replays(&first);
        }
        server.clock.advance(HOUR * 5 / 4);
        call.send().await.ran(201);
    }

    async fn a_ttl_that_rounds_to_zero_is_not_eternal(framework) {
        let server = Server::with(framework, |builder| builder.ttl("1ns")).await;
        let call = server.post("/orders");
        call.send().await.ran(201);
        server.clock.advance(std::time::Duration::from_millis(2));
        call.send().await.ran(201);
    }

    async fn carries_the_headers_that_the_app_names(framework) {
        let server = Server::with(framework, |builder| builder.replay_headers("X-Again")).await;
        let call = server.post("/orders");
        assert_eq!(call.send().await.header("x-again"), None);
        let replay = call.send().await;
        assert_eq!((replay.header("x-again"), replay.is_replay()), (Some("true"), false));
    }
}
