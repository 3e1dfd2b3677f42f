use idempot::Name;
use idempot_test_support::new_key;

use crate::server::Server;

on_every_framework! {
    async fn quoted_and_bare_are_one_key(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/orders");
        let first = call.clone().key(r#"a key with "quotes" and \ in it"#).send().await.ran(201);
        for quoted in [r#""a key with \"quotes\" and \\ in it""#, r#" "a key with \"quotes\" and \\ in it";v=1 "#] {
            call.clone().key(quoted).send().await.replays(&first);
        }
        call.key(r#"A key with "quotes" and \ in it"#).send().await.ran(201);
    }

    async fn a_bad_key_is_refused_before_the_store(framework) {
        let server = Server::start(framework).await;
        let (call, good) = (server.post("/orders"), new_key());
        call.clone().without("idempotency-key").send().await.refused(400, "key-missing");
        call.clone().also("idempotency-key", &good).send().await.refused(400, "key-invalid");
        let bad = [
            String::new(), "\"\"".to_owned(), "k".repeat(20), "k".repeat(256), format!("{good},{good}"),
            format!("\"{good}"), format!("\"{good}\", \"{good}\""), format!(r#""{good}\n""#),
            format!("{good}é"), format!("{good}\tx"),
        ];
        for key in bad {
            call.clone().key(key).send().await.refused(400, "key-invalid");
        }
        assert_eq!((server.runs(), server.store.take_calls().len()), (0, 0));
        for key in ["k".repeat(21), "k".repeat(255), format!("\"{}\"", "q".repeat(255)), format!("\"{good},x\"")] {
            call.clone().key(key).send().await.ran(201);
        }
    }

    async fn an_optional_key_protects_only_where_it_is_sent(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/optional");
        for _ in 0..2 {
            call.clone().without("idempotency-key").send().await.ran(201);
        }
        assert!(server.store.take_calls().is_empty());
        let first = call.send().await.ran(201);
        call.send().await.replays(&first);
        call.key("short").send().await.refused(400, "key-invalid");
    }

    async fn the_header_its_lengths_and_the_namespace_can_be_set(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/renamed");
        let missing = call.send().await.refused(400, "key-missing");
        assert!(missing.text().contains("x-request-id"));
        call.clone().header("x-request-id", "123456789").send().await.refused(400, "key-invalid");
        let call = call.header("x-request-id", "abc");
        let first = call.send().await.ran(201);
        call.header("authorization", "Bearer other").send().await.replays(&first);
        let exists = async |name| server.probe.idempot.entry(name).unwrap().exists().await.unwrap();
        assert!(exists(Name::header_key("abc").namespace("renamed")).await);
        assert!(!exists(Name::header_key("abc")).await);
    }

    async fn a_key_from_the_request_reaches_each_handler_once(framework) {
        let server = Server::start(framework).await;
        let event = server.post("/webhook").without("idempotency-key");
        event.send().await.refused(400, "key-missing");
        event.clone().header("x-event", "").send().await.refused(400, "key-invalid");
        let event = event.header("x-event", "e1");
        let first = event.send().await.ran(201);
        event.send().await.replays(&first);
        event.clone().json("{}").send().await.refused(422, "key-reused");
        event.clone().target("/webhook-audit").send().await.ran(201);

        let name = Name::expression_key("e1").namespace("POST /webhook");
        assert!(server.probe.idempot.entry(name).unwrap().forget().await.unwrap());
        event.send().await.ran(201);
    }

    async fn a_forged_delivery_does_not_burn_its_key(framework) {
        let server = Server::start(framework).await;
        let event = server.post("/webhook?status=400").header("x-event", "e1");
        event.send().await.ran(400);
        event.target("/webhook").send().await.ran(201);
    }

    async fn a_record_can_be_found_and_forgotten_from_its_key_and_scope(framework) {
        let server = Server::start(framework).await;
        let key = new_key();
        let call = server.post("/private").key(&key).header("authorization", "Bearer ann.1");
        let first = call.send().await.ran(201);
        let entry = server.probe.idempot.entry(Name::header_key(format!("\"{key}\"")).scope("ann")).unwrap();
        let record = entry.get().await.unwrap().unwrap();
        assert_eq!(record.operation(), "POST /private");
        assert_eq!(record.response().unwrap().body(), &first.body);
        assert!(entry.forget().await.unwrap());
        call.send().await.ran(201);
    }
}
