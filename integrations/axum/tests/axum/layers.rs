use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn, map_response};
use axum::response::Response;
use axum::routing::post;
use axum::{Extension, Router};
use futures_util::{StreamExt, stream};
use idempot_axum::idempot::store::memory::MemoryStore;
use idempot_axum::{Idempot, idempotent};
use tokio::io::AsyncReadExt;
use tokio::sync::Notify;
use tower_http::decompression::RequestDecompressionLayer;
use tower_http::timeout::TimeoutLayer;

use crate::{Server, memory, once};

#[tokio::test]
async fn a_handler_that_an_outer_timeout_drops_goes_on_and_is_stored() {
    #[idempotent]
    async fn slow(State(go): State<Arc<Notify>>) -> &'static str {
        go.notified().await;
        "done"
    }
    let (go, idempot) = (Arc::new(Notify::new()), memory().await);
    let app = Router::new()
        .route("/", post(slow))
        .layer(Extension(idempot.clone()))
        .with_state(go.clone());
    let impatient = app.clone().layer(TimeoutLayer::with_status_code(
        StatusCode::REQUEST_TIMEOUT,
        Duration::from_millis(200),
    ));
    let (impatient, patient) = (Server::start(impatient).await, Server::start(app).await);

    let call = impatient.post("/");
    assert_eq!(call.send().await.status, 408);
    go.notify_one();
    idempot.drain().await;
    let replay = call.to(patient.0).send().await;
    assert_eq!((replay.text(), replay.is_replay()), ("done", true));
}

#[tokio::test]
async fn task_locals_and_response_extensions_survive() {
    tokio::task_local!(static TENANT: &'static str);
    #[derive(Clone)]
    struct Audited;
    #[idempotent]
    async fn handler() -> (Extension<Audited>, &'static str) {
        (Extension(Audited), TENANT.get())
    }
    let audit = async |mut response: Response| {
        let audited = response.extensions().get::<Audited>().is_some();
        response
            .headers_mut()
            .insert("x-audited", u16::from(audited).into());
        response
    };
    let tenant = async |request: Request, next: Next| TENANT.scope("acme", next.run(request)).await;
    let server = Server::with_extension(
        Router::new()
            .route("/", post(handler))
            .layer(map_response(audit))
            .layer(from_fn(tenant)),
    )
    .await;
    let first = server.post("/").send().await;
    assert_eq!(
        (first.text(), first.header("x-audited")),
        ("acme", Some("1"))
    );
}

#[tokio::test]
async fn a_compressed_body_counts_by_its_content_and_obeys_the_limit() {
    #[idempotent(max_body = "64KiB")]
    async fn handler(body: Bytes) -> String {
        body.len().to_string()
    }
    let server = Server::with_extension(
        Router::new()
            .route("/", post(handler))
            .layer(RequestDecompressionLayer::new()),
    )
    .await;
    let call = server.post("/");
    let gzipped = |text: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text).unwrap();
        call.clone()
            .json(encoder.finish().unwrap())
            .header("content-encoding", "gzip")
    };
    gzipped(&vec![b' '; 8 << 20])
        .send()
        .await
        .refused(413, "body-too-large");
    let first = call.clone().json(r#"{"a":1,"b":2}"#).send().await.ran(200);
    gzipped(br#"{"b":2,"a":1}"#).send().await.replays(&first);
}

#[tokio::test]
async fn an_event_stream_is_not_held_back() {
    #[idempotent]
    async fn events() -> ([(&'static str, &'static str); 1], Body) {
        let endless =
            stream::iter([Ok::<_, std::io::Error>("data: first\n\n")]).chain(stream::pending());
        (
            [("content-type", "text/event-stream")],
            Body::from_stream(endless),
        )
    }
    let server = Server::with_extension(Router::new().route("/", post(events))).await;
    let call = server.post("/");
    let (mut connection, mut received) = (call.send_and_hold().await, Vec::new());
    while !String::from_utf8_lossy(&received).contains("data: first") {
        assert_ne!(connection.read_buf(&mut received).await.unwrap(), 0);
    }
    call.send().await.refused(410, "not-replayable");
}

#[tokio::test]
async fn a_response_that_breaks_off_is_neither_replayed_nor_run_again() {
    #[idempotent]
    async fn broken(how: String) -> Body {
        Body::from_stream(stream::iter(0..2).map(move |index| match index {
            0 => Ok("a part"),
            _ if how == "panic" => panic!("the stream was told to panic"),
            _ => Err(std::io::Error::other("gone")),
        }))
    }
    let server = Server::with_extension(Router::new().route("/", post(broken))).await;
    for how in ["error", "panic"] {
        let call = server.post("/").body("text/plain", how);
        assert!(call.try_send().await.is_err());
        call.send().await.refused(410, "not-replayable");
    }
}

#[tokio::test]
async fn a_body_that_a_middleware_has_kept_does_not_count_as_empty() {
    #[idempotent]
    async fn compared() {}
    #[idempotent(fingerprint = none)]
    async fn blind() {}

    let swallow =
        async |request: Request, next: Next| next.run(request.map(|_| Body::empty())).await;
    let app = Router::new()
        .route("/compared", post(compared))
        .route("/blind", post(blind));
    let server = Server::with_extension(app.layer(from_fn(swallow))).await;
    server
        .post("/compared")
        .json("1")
        .send()
        .await
        .refused(500, "misconfigured");
    once(&server.post("/compared"), 200).await;
    once(&server.post("/blind").json("1"), 200).await;
}

#[tokio::test]
async fn an_event_runs_once_in_each_app_however_its_path_is_spelled() {
    #[idempotent(key = event, scope = global)]
    async fn hook(event: String) {}

    let store = MemoryStore::new();
    for name in ["billing", "mail"] {
        let idempot = Idempot::builder(store.clone())
            .namespace(name)
            .build()
            .unwrap();
        let server = Server::start(
            Router::new()
                .route("/{*provider}", post(hook))
                .layer(Extension(idempot)),
        )
        .await;
        let event = server.post("/stripe").body("text/plain", "e1");
        once(&event, 200).await;
        for spelling in ["/%73tripe", "/stripe/", "//stripe"] {
            event
                .clone()
                .target(spelling)
                .send()
                .await
                .refused(422, "key-reused");
        }
    }
}
