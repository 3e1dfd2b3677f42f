use std::io::Write;

use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::Version;
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{self, Bytes, Data, Json, JsonConfig};
use actix_web::{App, HttpMessage, Result, test};
use flate2::write::{GzEncoder, ZlibEncoder};
use flate2::{Compress, Compression, FlushCompress};
use idempot::store::memory::MemoryStore;
use idempot_actix::{Idempot, IdempotMiddleware, idempotent};
use idempot_test_support::{Call, new_key};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::server::{Server, State, twins};

fn gzip(content: &str, level: u32) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(level));
    encoder.write_all(content.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn deflate(content: &str) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn encoded(call: &Call, encoding: &str, body: impl AsRef<[u8]>) -> Call {
    call.clone().header("content-encoding", encoding).json(body)
}

/// JSON of this many bytes.
fn string_of(len: usize) -> String {
    format!("\"{}\"", "x".repeat(len - 2))
}

#[idempotent]
async fn json(body: Json<Value>) -> String {
    body.to_string().len().to_string()
}

#[idempotent]
async fn bytes(body: Bytes) -> String {
    body.len().to_string()
}

#[idempotent]
async fn lazy(payload: web::Payload) -> Result<Bytes> {
    payload.to_bytes().await
}

fn plain() -> Server {
    twins! {
        "/json" => json, json_unprotected;
        "/bytes" => bytes, bytes_unprotected;
        "/lazy" => lazy, lazy_unprotected;
    }
}

#[actix_web::test]
async fn each_extractor_keeps_its_own_limit() {
    let server = plain();
    let call = || server.post("/").json(string_of(300_000));
    let taken = server.unchanged(&call(), "/json").await;
    assert_eq!(taken.text(), "300000");
    server.same_as_without(&call(), "/bytes").await.ran(413);
}

#[actix_web::test]
async fn a_compressed_body_is_compared_by_its_content() {
    let server = plain();
    let (order, respelled) = (r#"{"a":1,"b":2}"#, r#"{ "b": 2, "a": 1 }"#);
    for target in ["/attribute/json", "/attribute/lazy", "/middleware/json"] {
        let call = server.post(target);
        let first = encoded(&call, "gzip", gzip(order, 9)).send().await.ran(200);
        let retries = [
            encoded(&call, "gzip", gzip(order, 0)),
            encoded(&call, "GZIP", gzip(respelled, 9)).chunked(),
            encoded(&call, "deflate", deflate(respelled)),
            encoded(&call, "identity", order),
            call.clone().json(respelled).chunked(),
        ];
        for retry in retries {
            retry.send().await.replays(&first);
        }
        let other = encoded(&call, "gzip", gzip(r#"{"a":1,"b":3}"#, 9));
        other.send().await.refused(422, "key-reused");
    }
}

#[actix_web::test]
async fn a_handler_that_reads_the_payload_gets_it_still_compressed() {
    let server = plain();
    let body = gzip(&string_of(3_000_000), 1);
    let call = encoded(&server.post("/"), "gzip", &body);
    assert!(server.unchanged(&call, "/lazy").await.body == body);
}

#[actix_web::test]
async fn a_body_that_does_not_decode_is_compared_as_it_came() {
    let server = plain();
    for encoding in ["gzip", "unheard-of"] {
        let call = encoded(
            &server.post("/attribute/lazy"),
            encoding,
            "one body, as text",
        );
        assert_eq!(
            server.unchanged(&call, "/lazy").await.text(),
            "one body, as text"
        );
        let other = call.json("another body, as text");
        other.send().await.refused(422, "key-reused");
    }
    let call = encoded(&server.post("/"), "gzip", "one body, as text");
    server.same_as_without(&call, "/json").await.ran(400);
}

#[idempotent(max_body = "64KiB")]
async fn small_json(_: Json<Value>, state: Data<State>) -> String {
    state.run()
}

#[idempotent(max_body = "64KiB", with = state.idempot)]
async fn small_lazy(_: web::Payload, state: Data<State>) -> String {
    state.run()
}

const SMALL: [&str; 3] = ["/json", "/lazy", "/middleware"];

fn small() -> Server {
    Server::bare(|app, idempot| {
        let middleware = IdempotMiddleware::builder(idempot.clone()).max_body("64KiB");
        let wrapped = web::resource("/middleware").post(small_json_unprotected);
        app.app_data(idempot.clone())
            .app_data(JsonConfig::default().limit(1 << 20))
            .route("/json", web::post().to(small_json))
            .route("/lazy", web::post().to(small_lazy))
            .service(wrapped.wrap(middleware.build().unwrap()));
    })
}

#[actix_web::test]
async fn max_body_is_the_same_for_plain_chunked_and_compressed_bodies() {
    let server = small();
    let forms = |target, len| {
        let body = string_of(len);
        [
            server.post(target).json(&body),
            server.post(target).json(&body).chunked(),
            encoded(&server.post(target), "gzip", gzip(&body, 6)),
            encoded(&server.post(target), "deflate", deflate(&body)).chunked(),
        ]
    };
    for target in SMALL {
        for call in forms(target, 65_537) {
            call.send().await.refused(413, "body-too-large");
        }
        assert!(server.store.take_calls().is_empty());
        for call in forms(target, 65_536) {
            call.send().await.ran(200);
        }
        server.store.take_calls();
    }
}

/// A zlib stream of this many mebibytes of spaces, which then turns out to be corrupt. Whoever reads
/// it to its end finds no content, and so nothing that is too large.
fn bomb(mebibytes: usize) -> Vec<u8> {
    let (mut compress, spaces) = (
        Compress::new(Compression::best(), true),
        vec![b' '; 1 << 20],
    );
    let mut block = || {
        let mut out = Vec::with_capacity(1 << 16);
        compress
            .compress_vec(&spaces, &mut out, FlushCompress::Full)
            .unwrap();
        out
    };
    let (first, next) = (block(), block());
    [first, next.repeat(mebibytes - 1), vec![0xff; 8]].concat()
}

#[actix_web::test]
async fn a_bomb_is_refused_without_being_read_to_its_end() {
    let (small, usual) = (small(), plain());
    let within_small = bomb(48);
    assert!(within_small.len() < 65_536);
    for target in ["/lazy", "/middleware"] {
        let call = encoded(&small.post(target), "deflate", &within_small);
        call.send().await.refused(413, "body-too-large");
    }
    // `Json` has met its own limit first.
    let call = encoded(&small.post("/json"), "deflate", &within_small);
    call.send().await.ran(413);
    assert_eq!((small.runs(), small.store.take_calls().len()), (0, 0));

    let call = encoded(&usual.post("/attribute/lazy"), "deflate", bomb(1024));
    call.send().await.refused(413, "body-too-large");
}

#[actix_web::test]
async fn a_length_past_max_body_is_refused_before_the_body_comes() {
    let server = small();
    for target in SMALL {
        let head = format!(
            "POST {target} HTTP/1.1\r\nhost: test\r\nidempotency-key: {}\r\n\
             content-type: application/json\r\ncontent-length: 100000\r\n\r\n",
            new_key()
        );
        let mut stream = TcpStream::connect(server.address).await.unwrap();
        stream.write_all(head.as_bytes()).await.unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).await.unwrap();
        assert_eq!(&status, b"HTTP/1.1 413");
    }
}

async fn keep_body(
    body: Bytes,
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> Result<ServiceResponse> {
    request.extensions_mut().insert(body);
    next.call(request).await
}

#[idempotent]
async fn blind(_: web::ReqData<Bytes>, state: Data<State>) -> String {
    state.run()
}

#[idempotent(fingerprint = body.to_vec())]
async fn sighted(body: web::ReqData<Bytes>, state: Data<State>) -> String {
    state.run()
}

#[actix_web::test]
async fn a_body_that_a_middleware_has_kept_is_not_taken_as_empty() {
    let server = Server::start(|app| {
        let routes = web::scope("")
            .route("/blind", web::post().to(blind))
            .route("/sighted", web::post().to(sighted));
        app.service(routes.wrap(from_fn(keep_body)));
    });
    let call = server.post("/blind").json("1");
    let compressed = encoded(&call, "gzip", gzip("1", 9));
    for call in [call.clone(), call.clone().chunked(), compressed] {
        call.send().await.refused(500, "misconfigured");
    }

    let call = call.target("/sighted");
    call.send().await.ran(200);
    call.json("2").send().await.refused(422, "key-reused");
    assert_eq!(server.runs(), 1);
}

#[actix_web::test]
async fn nor_is_one_that_came_over_http_2_without_a_length() {
    let state = State::new(Idempot::new(MemoryStore::new()));
    let app = App::new().app_data(state.idempot.clone()).app_data(state);
    let app = app.route("/", web::post().to(blind));
    let app = test::init_service(app.wrap(from_fn(keep_body))).await;
    let mut request = test::TestRequest::post()
        .version(Version::HTTP_2)
        .insert_header(("idempotency-key", new_key()))
        .set_payload("1")
        .to_request();
    request.headers_mut().remove("content-length");
    let refusal: Value = test::call_and_read_body_json(&app, request).await;
    assert_eq!(refusal["code"], "misconfigured");
}
