//! The layer around the attribute, or around another layer.

use std::convert::Infallible;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use axum::routing::{any, post};
use axum::{Json, Router};
use idempot_axum::idempot::store::memory::{Clock, MemoryStore};
use idempot_axum::{Attempt, Idempot, IdempotLayer, Keep, idempotent};
use idempot_test_support::{Spy, new_key};

use crate::{Server, memory, once, serial};

fn named(headers: &HeaderMap, name: &str) -> Option<String> {
    Some(headers.get(name)?.to_str().unwrap().to_owned())
}

#[tokio::test]
async fn a_request_that_meets_the_layer_and_the_attribute_is_claimed_once() {
    #[idempotent]
    async fn handler(attempt: Attempt) -> String {
        format!("{} {}", attempt.key(), serial())
    }
    let store = Spy::new(MemoryStore::new());
    let layer = IdempotLayer::new(Idempot::new(store.clone()));
    let server = Server::start(
        Router::new()
            .route("/", any(handler))
            .layer(layer.clone())
            .layer(layer),
    )
    .await;
    // The layers leave PUT to the attribute, and give it their handle.
    for method in ["POST", "PUT"] {
        let key = new_key();
        assert!(
            once(&server.post("/").method(method).key(&key), 200)
                .await
                .starts_with(&key)
        );
        assert_eq!(store.take_calls(), ["claim", "complete", "claim"]);
    }
}

#[tokio::test]
async fn the_layer_does_not_store_the_attributes_refusal() {
    #[idempotent(key = event, scope = global)]
    async fn handler(Json(event): Json<Option<u32>>) {}

    let server = Server::start(
        Router::new()
            .route("/", post(handler))
            .layer(IdempotLayer::new(memory().await)),
    )
    .await;
    let call = server.post("/");
    call.clone()
        .json("null")
        .send()
        .await
        .refused(400, "key-missing");
    once(&call.json("1"), 200).await;
}

#[tokio::test]
async fn under_the_layer_the_attributes_rules_hold_or_are_refused() {
    #[idempotent(keep = all, ttl = "forever", omit_headers = "x-secret")]
    async fn kept() -> (StatusCode, [(&'static str, &'static str); 1]) {
        (StatusCode::BAD_GATEWAY, [("x-secret", "1")])
    }
    #[idempotent(scope = user)]
    async fn scoped(user: String) {}
    #[idempotent(takeover = false)]
    async fn at_most_once() {}
    #[idempotent(unique_body)]
    async fn unique() {}
    #[idempotent(header = "x-request-id")]
    async fn renamed() {}

    let clock = Clock::manual();
    let idempot = Idempot::new(MemoryStore::builder().clock(clock.clone()).build());
    let app = Router::new()
        .route("/kept", post(kept))
        .route("/scoped", post(scoped))
        .route("/at-most-once", post(at_most_once))
        .route("/unique", post(unique))
        .route("/renamed", post(renamed));
    let server = Server::start(
        app.layer(
            IdempotLayer::builder(idempot)
                .global_scope()
                .build()
                .unwrap(),
        ),
    )
    .await;

    let call = server.post("/kept");
    let mut first = call.send().await.ran(502);
    assert!(first.headers.remove("x-secret").is_some());
    clock.advance(Duration::from_hours(25));
    call.send().await.replays(&first);

    for path in ["/scoped", "/at-most-once", "/unique"] {
        server.post(path).send().await.refused(500, "misconfigured");
    }

    let id = new_key();
    let first = server
        .post("/renamed")
        .header("x-request-id", &id)
        .send()
        .await
        .ran(200);
    server
        .post("/renamed")
        .header("x-request-id", &id)
        .send()
        .await
        .replays(&first);
}

#[tokio::test]
async fn an_inner_layers_rules_hold_or_are_refused() {
    #[idempotent(omit_headers = "x-handlers")]
    async fn failing() -> (StatusCode, [(&'static str, &'static str); 2], String) {
        let secrets = [("x-layers", "1"), ("x-handlers", "1")];
        (StatusCode::BAD_GATEWAY, secrets, serial().to_string())
    }
    let idempot = memory().await;
    let inner = || IdempotLayer::builder(idempot.clone());
    let keeping = inner().keep(Keep::all()).omit_headers("x-layers");
    let comparing = keeping.fingerprint(|_, body| body[0]);
    let app = Router::new()
        .route("/kept", post(failing).layer(comparing.build().unwrap()))
        .route(
            "/at-most-once",
            post(failing).layer(inner().takeover(false).build().unwrap()),
        );
    let server = Server::start(app.layer(IdempotLayer::new(idempot.clone()))).await;

    let call = server.post("/kept").json("1");
    let mut first = call.send().await.ran(502);
    assert!(first.headers.remove("x-layers").is_some());
    assert!(first.headers.remove("x-handlers").is_some());
    call.send().await.replays(&first);
    server
        .post("/at-most-once")
        .send()
        .await
        .refused(500, "misconfigured");
}

#[tokio::test]
async fn a_handlers_scope_needs_a_claim_that_tells_its_callers_apart() {
    #[idempotent(scope = named(headers, "x-user").unwrap())]
    async fn handler(headers: HeaderMap) {}
    #[idempotent(key = 7, scope = named(headers, "x-user").unwrap())]
    async fn keyed(headers: HeaderMap) {}
    #[idempotent(methods = PUT, scope = named(headers, "x-user").unwrap())]
    async fn for_puts(headers: HeaderMap) {}
    #[idempotent(scope = ("ann", "ann"))]
    async fn pair() {}

    let layer =
        IdempotLayer::builder(memory().await).scope(|request| named(&request.headers, "x-layer"));
    let app = Router::new()
        .route("/same-key", post(handler))
        .route("/own-key", post(keyed))
        .route("/other-method", post(for_puts))
        .route("/pair", post(pair));
    let server = Server::start(app.layer(layer.build().unwrap())).await;

    for path in ["/same-key", "/own-key", "/other-method"] {
        let ann = || server.post(path).header("x-user", "ann");
        for shared in [
            ann(),
            ann().header("x-layer", "her-company"),
            ann().header("authorization", "Bearer gateway"),
        ] {
            shared.send().await.refused(500, "misconfigured");
        }
        once(&ann().header("x-layer", "ann"), 200).await;
    }
    let pair = server.post("/pair").header("x-layer", "ann");
    pair.send().await.refused(500, "misconfigured");
}

#[tokio::test]
async fn an_inner_layer_that_asks_for_credentials_needs_a_claim_bound_to_them() {
    let idempot = memory().await;
    let layer = || IdempotLayer::builder(idempot.clone());
    let inner = layer().scope(|_| None::<String>).build().unwrap();
    let handler = || post(async || ()).layer::<_, Infallible>(inner.clone());
    let global = layer().global_scope().build().unwrap();
    let app = Router::new()
        .route("/global", handler().layer(global))
        .route("/bound", handler().layer(layer().build().unwrap()));
    let server = Server::start(app).await;
    let call = server.post("/global");
    call.send().await.refused(500, "misconfigured");
    once(&server.post("/bound"), 200).await;
}

#[tokio::test]
async fn the_layer_omits_the_headers_of_a_handler_with_its_own_key() {
    #[idempotent(key = 7, scope = global, omit_headers = "x-secret")]
    async fn handler() -> [(&'static str, &'static str); 1] {
        [("x-secret", "1")]
    }
    let app = Router::new().route("/", post(handler));
    let server = Server::start(app.layer(IdempotLayer::new(memory().await))).await;
    let call = server.post("/");
    let mut first = call.send().await.ran(200);
    assert!(first.headers.remove("x-secret").is_some());
    call.send().await.replays(&first);
}

#[tokio::test]
async fn a_ttl_for_other_methods_does_not_shorten_the_layers() {
    #[idempotent(methods = PUT, ttl = "1m")]
    async fn handler() {}

    let clock = Clock::manual();
    let idempot = Idempot::new(MemoryStore::builder().clock(clock.clone()).build());
    let inner = IdempotLayer::builder(idempot.clone()).methods(["PUT"]);
    let inner = inner.ttl("1m").build().unwrap();
    let app = Router::new()
        .route("/attribute", post(handler))
        .route("/layer", post(async || ()).layer(inner));
    let server = Server::start(app.layer(IdempotLayer::new(idempot))).await;
    for call in [server.post("/attribute"), server.post("/layer")] {
        let first = call.send().await.ran(200);
        clock.advance(Duration::from_hours(1));
        call.send().await.replays(&first);
    }
}

#[tokio::test]
async fn a_handler_finds_its_claim_behind_that_of_another_key() {
    #[idempotent]
    async fn handler(attempt: Attempt) -> String {
        attempt.key().to_owned()
    }
    let idempot = memory().await;
    let between = IdempotLayer::builder(idempot.clone()).header("x-request-id");
    let app = Router::new().route("/", post(handler).layer(between.build().unwrap()));
    let server = Server::start(app.layer(IdempotLayer::new(idempot))).await;
    let key = new_key();
    let call = server.post("/").key(&key).header("x-request-id", new_key());
    assert_eq!(once(&call, 200).await, key);
}

#[tokio::test]
async fn a_dead_owners_claim_must_last_for_the_handlers_ttl() {
    #[idempotent(takeover = false, ttl = "forever")]
    async fn longer() {}
    #[idempotent(takeover = false, ttl = "1h")]
    async fn shorter() {}

    let layer = IdempotLayer::builder(memory().await).takeover(false);
    let app = Router::new()
        .route("/longer", post(longer))
        .route("/shorter", post(shorter));
    let server = Server::start(app.layer(layer.build().unwrap())).await;
    let call = server.post("/longer");
    call.send().await.refused(500, "misconfigured");
    once(&server.post("/shorter"), 200).await;
}

#[tokio::test]
async fn a_layer_that_fails_open_or_slides_cannot_weaken_a_handler() {
    #[idempotent(fail_open = false)]
    async fn closed() {}
    #[idempotent(ttl = "forever")]
    async fn longer() {}
    #[idempotent(ttl = "1h")]
    async fn shorter() {}

    let layer = IdempotLayer::builder(memory().await)
        .fail_open(true)
        .sliding(true);
    let app = Router::new()
        .route("/closed", post(closed))
        .route("/longer", post(longer))
        .route("/shorter", post(shorter));
    let server = Server::start(app.layer(layer.build().unwrap())).await;
    for path in ["/closed", "/longer"] {
        server.post(path).send().await.refused(500, "misconfigured");
    }
    once(&server.post("/shorter"), 200).await;
}

#[tokio::test]
async fn steps_under_the_layer_last_for_the_handlers_ttl() {
    #[idempotent(ttl = "7d")]
    async fn failing(attempt: Attempt) -> (StatusCode, String) {
        let charge = attempt.step("charge", async || Ok::<_, ()>(serial()));
        (StatusCode::BAD_GATEWAY, charge.await.unwrap().to_string())
    }
    let clock = Clock::manual();
    let idempot = Idempot::new(MemoryStore::builder().clock(clock.clone()).build());
    let app = Router::new().route("/", post(failing));
    let server = Server::start(app.layer(IdempotLayer::new(idempot))).await;

    let call = server.post("/");
    let first = call.send().await.ran(502);
    clock.advance(Duration::from_hours(48));
    assert_eq!(call.send().await.ran(502).body, first.body);
}
