use idempot::store::memory::{Clock, MemoryStore};
use idempot::store::{Owner, State, StoreErrorKind, Token, Ttl, Write};
use idempot::{BreakerState, Name};
use idempot_test_support::{eventually, new_key};

use crate::server::{HOUR, Server};

on_every_framework! {
    async fn a_store_that_is_down_is_a_503_and_harms_nothing(framework) {
        let server = Server::start(framework).await;
        let (old, new) = (server.post("/orders"), server.post("/orders"));
        let first = old.send().await;
        server.store.fail_all(StoreErrorKind::Unavailable);
        for call in [&old, &new] {
            let refusal = call.send().await.refused(503, "store-unavailable");
            assert!(refusal.header("retry-after").is_some() && !refusal.text().contains("driver"));
        }
        assert_eq!(server.runs(), 1);
        server.store.heal();
        server.probe.idempot.drain().await;
        old.send().await.replays(&first);
        new.send().await.ran(201);
    }

    async fn an_open_breaker_refuses_new_work_and_lets_running_work_finish(framework) {
        let server = Server::with(framework, |builder| builder.breaker_min_calls(4).breaker_cooldown("1h")).await;
        let key = new_key();
        let running = server.begin(&server.post("/orders?hold=1").key(&key)).await;
        server.store.fail("claim", StoreErrorKind::Unavailable);
        while server.probe.idempot.breaker() == BreakerState::Closed {
            server.post("/orders").send().await.refused(503, "store-unavailable");
        }
        server.store.heal();
        server.store.take_calls();
        let refusal = server.post("/orders").send().await.refused(503, "store-unavailable");
        assert!(refusal.header("retry-after").unwrap().parse::<u32>().unwrap() > 3000);
        assert!(!server.store.take_calls().contains(&"claim"));

        server.probe.release();
        running.await.unwrap().ran(201);
        let id = server.probe.idempot.entry(Name::header_key(key)).unwrap().id();
        assert_eq!(server.probe.idempot.store().get(id).await.unwrap().unwrap().state, State::Completed);
    }

    async fn a_completion_that_fails_is_sent_and_stored_later(framework) {
        let server = Server::start(framework).await;
        server.store.fail("complete", StoreErrorKind::Unavailable);
        let call = server.post("/orders");
        let first = call.send().await.ran(201);
        call.send().await.refused(409, "in-flight");
        server.store.heal();
        server.probe.idempot.drain().await;
        call.send().await.replays(&first);
    }

    async fn an_owner_claims_again_after_an_outage_longer_than_its_lease(framework) {
        let server = Server::with(framework, |builder| builder.lease("90ms").breaker_min_calls(10_000)).await;
        let key = new_key();
        let call = server.post("/orders?hold=1").key(&key);
        let running = server.begin(&call).await;
        server.store.fail_all(StoreErrorKind::Unavailable);
        server.clock.advance(HOUR);
        server.until_call("renew").await;
        server.store.heal();
        let entry = server.probe.idempot.entry(Name::header_key(key)).unwrap();
        eventually("the owner is back", async || entry.exists().await.unwrap()).await;
        call.send().await.refused(409, "in-flight");
        server.probe.release();
        let first = running.await.unwrap();
        call.send().await.replays(&first);
    }

    async fn fail_open_runs_only_where_the_store_cannot_be_reached(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/careless");
        for kind in [StoreErrorKind::Full, StoreErrorKind::Unreadable, StoreErrorKind::Misconfigured] {
            server.store.fail_all(kind);
            call.send().await.refused(503, "store-unavailable");
        }
        server.store.fail_all(StoreErrorKind::Unavailable);
        call.send().await.ran(201);
        call.send().await.ran(201);
    }

    async fn a_full_store_refuses_new_keys_and_evicts_none(framework) {
        let store = MemoryStore::builder().max_bytes(16 << 10).build();
        let server = Server::on(framework, store, Clock::default(), |builder| builder).await;
        let oldest = server.post("/orders");
        let first = oldest.send().await;

        let too_large = server.post("/orders?size=100000");
        assert_eq!(too_large.send().await.ran(201).body.len(), 100_000);
        too_large.send().await.refused(410, "not-replayable");

        while server.post("/orders").send().await.status == 201 {}
        for _ in 0..30 {
            server.post("/orders").send().await.refused(503, "store-unavailable");
        }
        assert_eq!(server.probe.idempot.breaker(), BreakerState::Closed);
        oldest.send().await.replays(&first);
    }

    async fn a_record_that_cannot_be_read_is_a_503_and_never_a_second_run(framework) {
        let server = Server::start(framework).await;
        for payload in [&b"\x63a later format"[..], b"\x01cut", b""] {
            let key = new_key();
            let owner = Owner::new(server.probe.idempot.entry(Name::header_key(&key)).unwrap().id(), Token::random());
            let write = Write::new(owner, State::Completed, Default::default(), payload.into(), Ttl::FOREVER);
            server.probe.idempot.store().claim(&write).await.unwrap();
            server.post("/careless").key(key).send().await.refused(503, "store-unavailable");
        }
        assert_eq!(server.runs(), 0);
    }
}
