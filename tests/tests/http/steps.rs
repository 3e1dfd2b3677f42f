use idempot_test_support::new_key;

use crate::server::Server;

on_every_framework! {
    async fn a_retry_skips_the_steps_that_finished(framework) {
        let server = Server::start(framework).await;
        let key = new_key();
        let call = server.post("/steps?fail=1").key(&key);
        call.send().await.ran(500);
        call.clone().json("{}").send().await.refused(422, "key-reused");
        call.clone().header("authorization", "Bearer bob").send().await.refused(422, "credentials-changed");

        server.probe.release();
        let first = call.send().await.ran(201);
        assert_eq!(first.json()["key"], key);
        call.send().await.replays(&first);
        assert_eq!(*server.probe.effects().borrow(), ["charge", "ship", "ship"].map(|step| format!("{key} {step}")));
    }

    async fn a_derived_key_is_stable_and_its_own(framework) {
        let (server, other) = (Server::start(framework).await, Server::start(framework).await);
        let call = server.post("/steps");
        let derived = call.send().await.json()["derived"].clone();
        assert_eq!(call.to(other.address).send().await.json()["derived"], derived);
        assert_ne!(server.post("/steps").send().await.json()["derived"], derived);
    }
}
