use crate::server::Server;

on_every_framework! {
    async fn other_credentials_neither_see_the_response_nor_run(framework) {
        let server = Server::start(framework).await;
        for header in ["authorization", "x-api-key", "cookie"] {
            let anonymous = server.post("/orders");
            let ann = anonymous.clone().header(header, "session=ann");
            let first = ann.send().await.ran(201);
            for other in [anonymous, ann.clone().header(header, "session=bob"), ann.clone().header(header, "session=bob").json("{}")] {
                let refusal = other.send().await.refused(422, "credentials-changed");
                assert!(!refusal.text().contains("session="));
            }
            ann.send().await.replays(&first);
        }
        assert_eq!(server.runs(), 3);
    }

    async fn an_anonymous_record_is_not_a_users(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/orders");
        call.send().await.ran(201);
        call.header("authorization", "Bearer ann").send().await.refused(422, "credentials-changed");
    }

    async fn cookies_count_only_without_a_token_and_in_any_order(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/orders").header("authorization", "Bearer ann");
        let first = call.clone().header("cookie", "theme=dark").send().await;
        call.header("cookie", "theme=light").send().await.replays(&first);

        let call = server.post("/orders");
        let first = call.clone().header("cookie", "a=1; b=2").send().await;
        call.header("cookie", "b=2").also("cookie", "a=1").send().await.replays(&first);
    }

    async fn the_app_says_what_a_credential_is(framework) {
        let server = Server::with(framework, |builder| builder.credential_headers("X-Tenant").credential_cookies("session")).await;
        let call = server.post("/orders").header("x-tenant", "1");
        let first = call.send().await;
        call.clone().header("authorization", "Bearer new").send().await.replays(&first);
        call.header("x-tenant", "2").send().await.refused(422, "credentials-changed");

        let call = server.post("/orders");
        let first = call.clone().header("cookie", "session=ann; visits=1").send().await;
        call.clone().header("cookie", "session=ann; visits=2").send().await.replays(&first);
        call.header("cookie", "session=bob; visits=1").send().await.refused(422, "credentials-changed");
    }

    async fn a_scope_gives_each_user_a_key_space_whatever_the_token(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/private");
        let as_user = |token: &str| call.clone().header("authorization", format!("Bearer {token}"));
        let ann = as_user("ann.1").send().await.ran(201);
        let bob = as_user("bob.1").send().await.ran(201);
        as_user("ann.2").send().await.replays(&ann);
        as_user("bob.2").send().await.replays(&bob);
        assert_eq!(server.runs(), 2);
    }

    async fn a_scope_and_a_key_do_not_run_together(framework) {
        let server = Server::start(framework).await;
        let tail = "c".repeat(21);
        for (user, key) in [("a:b", tail.clone()), ("a", format!("b:{tail}")), ("a:", format!("b{tail}"))] {
            server.post("/private").key(key).header("authorization", format!("Bearer {user}.1")).send().await.ran(201);
        }
    }

    async fn a_rejected_caller_touches_no_key_and_gets_no_replay(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/private");
        assert_eq!(call.send().await.status, 401);
        assert_eq!(call.clone().without("idempotency-key").send().await.status, 401);
        assert!(server.store.take_calls().is_empty());
        call.clone().header("authorization", "Bearer ann.1").send().await.ran(201);
        assert_eq!(call.send().await.status, 401);
    }

    async fn a_short_app_wide_minimum_holds_only_under_a_scope(framework) {
        let server = Server::with(framework, |builder| builder.key_length(4..=255)).await;
        server.post("/orders").key("1234").send().await.refused(400, "key-invalid");
        server.post("/private").key("1234").header("authorization", "Bearer ann.1").send().await.ran(201);
    }
}
