//! Streams, trailers, an encrypted response and compared headers.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Request, Response};
use axum::routing::post;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Full};
use idempot::store::Store;
use idempot::{Builder, Idempot};
use idempot_test_support::{Call, eventually};
use idempot_tower::IdempotLayer;
use tokio::net::TcpListener;
use tower::{ServiceBuilder, ServiceExt};

use super::{KEYS, app};

const FIRST_EVENT: &str = "id: 1\ndata: caf\u{e9}\n\n";
const SECOND_EVENT: &str = "id: 2\ndata: done\n\n";
const MESSAGE: &[u8] = b"\0\0\0\0\x03\x0a\x01\xff";

fn handle(builder: Builder) -> Idempot {
    builder.build().unwrap()
}

/// Unless `may_run`, a handler that runs fails the call.
async fn serve(store: &Arc<dyn Store>, may_run: bool) -> SocketAddr {
    let events = |text: String, ends: bool| {
        post(async move || {
            assert!(may_run, "a stream has run again");
            let rest = stream::pending().take(usize::from(!ends));
            let body = Body::from_stream(stream::iter([Ok::<_, Infallible>(text)]).chain(rest));
            ([("content-type", "text/event-stream")], body)
        })
    };
    let order = || {
        post(async move || {
            assert!(may_run, "an order has run again");
            (
                [("location", "/orders/17")],
                Bytes::from_static(b"\0\xff order"),
            )
        })
    };
    let layer = |app| IdempotLayer::builder(handle(app)).scope(|_| Some("ann-2"));
    // Without `wait`, a follower gives a busy store only half a second to hand over the head.
    let streaming = || layer(app(store).wait("20s")).stream(true).build().unwrap();
    let router = Router::new()
        .route(
            "/running",
            events(FIRST_EVENT.to_owned(), false).layer(streaming()),
        )
        .route(
            "/finished",
            events([FIRST_EVENT, SECOND_EVENT].concat(), true).layer(streaming()),
        )
        .route(
            "/sealed",
            order().layer(layer(app(store).encryption_keys(KEYS)).build().unwrap()),
        )
        .route(
            "/picky",
            order().layer(
                layer(app(store).compare_headers("X-Version"))
                    .build()
                    .unwrap(),
            ),
        );
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    address
}

fn call(address: SocketAddr, case: &str) -> Call {
    let call = Call::new(address, &format!("/{case}")).key(format!("released-version-2-{case}"));
    call.header("x-version", "2026-12")
        .json(r#"{"prompt":"hi"}"#)
}

/// Gives the response's message and trailers.
async fn call_grpc(store: &Arc<dyn Store>, may_run: bool) -> (Bytes, HeaderMap) {
    let service = ServiceBuilder::new().layer(IdempotLayer::new(handle(app(store))));
    let service = service.service_fn(move |request: Request<_>| async move {
        assert!(may_run, "a gRPC call has run again");
        Body::new(request.into_body()).collect().await.unwrap();
        let lines = [("grpc-status", "0"), ("receipt-bin", "AP8")];
        let trailers = lines.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let trailers = std::future::ready(Some(Ok(HeaderMap::from_iter(trailers))));
        let body = Body::new(Full::new(Bytes::from(MESSAGE)).with_trailers(trailers));
        Ok::<_, Infallible>(
            Response::builder()
                .header("content-type", "application/grpc")
                .body(body)
                .unwrap(),
        )
    });
    let request = Request::post("/shop.Orders/Create")
        .header("content-type", "application/grpc")
        .header("idempotency-key", "released-version-2-grpc");
    let response = service
        .oneshot(request.body(Body::from(MESSAGE)).unwrap())
        .await;
    let body = response.unwrap().into_body().collect().await.unwrap();
    let trailers = body.trailers().cloned().unwrap();
    (body.to_bytes(), trailers)
}

pub async fn write(store: &Arc<dyn Store>) {
    let (owner, follower) = (serve(store, true).await, serve(store, false).await);
    for case in ["finished", "sealed", "picky"] {
        call(owner, case).send().await.ran(200);
    }
    call_grpc(store, true).await;

    // What another server can follow is in the store.
    call(owner, "running")
        .open()
        .await
        .until_lines(3)
        .await
        .ran(200);
    eventually("the stream can be followed", async || {
        let mut following = call(follower, "running").open().await;
        following.so_far().status == 200 && following.until_lines(3).await.is_replay()
    })
    .await;
}

pub async fn replay(store: &Arc<dyn Store>) {
    let address = serve(store, false).await;
    for case in ["sealed", "picky"] {
        let reply = call(address, case).send().await;
        assert!(
            reply.is_replay() && reply.body == b"\0\xff order"[..],
            "{reply:?}"
        );
        assert_eq!(reply.header("location"), Some("/orders/17"));
    }
    let newer = call(address, "picky").header("x-version", "2027-01");
    newer.send().await.refused(422, "key-reused");

    let finished = call(address, "finished");
    assert_eq!(
        finished.send().await.text(),
        [FIRST_EVENT, SECOND_EVENT].concat()
    );
    assert_eq!(
        finished.header("last-event-id", "1").send().await.text(),
        SECOND_EVENT
    );
    let mut running = call(address, "running").open().await;
    assert_eq!(running.until_lines(3).await.text(), FIRST_EVENT);

    let (message, trailers) = call_grpc(store, false).await;
    assert!(
        message == MESSAGE && trailers["grpc-status"] == "0" && trailers["receipt-bin"] == "AP8"
    );
    for case in ["sealed", "picky", "finished", "running"] {
        call(address, case)
            .json("{}")
            .send()
            .await
            .refused(422, "key-reused");
    }
}
