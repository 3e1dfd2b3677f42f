//! poem has no body limit of its own, so `max_body` must hold whatever the framing.

use std::io::Write;

use flate2::write::GzEncoder;
use idempot::store::memory::MemoryStore;
use idempot_poem::{Idempot, IdempotMiddleware, idempotent};
use idempot_test_support::Call;
use poem::middleware::{Compression, SizeLimit};
use poem::web::Data;
use poem::{Body, EndpointExt, FromRequest, Request, RequestBody, Result, Route, handler};

use crate::app::{App, Runs, once};

fn gzipped(call: Call, json: &str) -> Call {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(json.as_bytes()).unwrap();
    let call = call.header("content-encoding", "gzip");
    call.json(encoder.finish().unwrap())
}

#[idempotent(max_body = "1KiB")]
#[handler]
async fn eager(body: String) -> String {
    body
}

#[idempotent(max_body = "1KiB")]
#[handler]
async fn lazy(body: Body) -> Result<String> {
    Ok(body.into_string().await?)
}

#[idempotent(max_body = "1KiB")]
#[handler]
async fn forgiving(body: Option<String>) -> String {
    body.unwrap_or_default()
}

#[handler]
async fn bare(body: String) -> String {
    body
}

const PATHS: [&str; 4] = ["/eager", "/lazy", "/forgiving", "/middleware"];

async fn start() -> App {
    App::build(|idempot| {
        let middleware = IdempotMiddleware::builder(idempot.clone()).max_body("1KiB");
        Route::new()
            .at("/eager", eager)
            .at("/lazy", lazy)
            .at("/forgiving", forgiving)
            .at("/middleware", bare.with(middleware.build().unwrap()))
            .with(Compression::new())
            .data(idempot)
    })
    .await
}

#[tokio::test]
async fn plain_chunked_and_compressed_bodies_have_one_limit() {
    let app = start().await;
    let framings: [fn(Call, &str) -> Call; 4] = [
        |call, body| call.json(body),
        |call, body| call.json(body).chunked(),
        gzipped,
        |call, body| gzipped(call, body).chunked(),
    ];
    for path in PATHS {
        for framed in framings {
            let (call, most) = (app.post(path), "1".repeat(1024));
            let over = framed(call.clone(), &"1".repeat(1025));
            over.send().await.refused(413, "body-too-large");
            assert_eq!(once(&framed(call, &most), 200).await.text(), most);
        }
    }
}

#[tokio::test]
async fn a_compressed_body_counts_by_its_content() {
    let app = start().await;
    for path in PATHS {
        let call = app.post(path);
        let first = call.clone().json(r#"{"a":1,"b":2}"#).send().await.ran(200);
        let same = gzipped(call.clone(), r#"{"b":2,"a":1}"#);
        same.send().await.replays(&first);
        gzipped(call, "{}").send().await.refused(422, "key-reused");
    }
}

#[tokio::test]
async fn a_body_that_does_not_decompress_is_not_claimed() {
    let app = start().await;
    for path in PATHS {
        let call = app.post(path).header("content-encoding", "gzip");
        assert_eq!(call.json("not gzip at all").send().await.status, 400);
    }
    assert!(app.store.take_calls().is_empty());
}

/// Counts a run once it has read the body.
struct Counted;

impl FromRequest<'_> for Counted {
    async fn from_request(request: &Request, body: &mut RequestBody) -> Result<Self> {
        body.take()?.into_bytes().await?;
        Data::<&Runs>::from_request(request, body).await?.next();
        Ok(Self)
    }
}

#[tokio::test]
async fn an_extractor_is_not_given_a_body_past_the_limit() {
    #[idempotent(max_body = "1KiB")]
    #[handler]
    async fn create(_: Counted) {}

    let app = App::start(create.with(Compression::new())).await;
    let inflating = gzipped(app.post("/"), &" ".repeat(1 << 20));
    inflating.send().await.refused(413, "body-too-large");
    assert_eq!(app.runs.count(), 0);
}

#[tokio::test]
async fn the_limit_holds_where_size_limit_sees_only_the_compressed_length() {
    let app = App::start(eager.with(Compression::new()).with(SizeLimit::new(512))).await;
    let plain = app.post("/").json("1".repeat(513)).send().await;
    assert_eq!((plain.status, plain.text()), (413, "payload too large"));
    let compressed = gzipped(app.post("/"), &"1".repeat(5000));
    compressed.send().await.refused(413, "body-too-large");
}

#[tokio::test]
async fn the_limit_of_a_handle_from_with_stops_the_extractors_that_follow() {
    #[idempotent(with = handle.0)]
    #[handler]
    async fn counted(handle: Data<&Idempot>, _: Counted) {}

    #[idempotent(with = handle.0)]
    #[handler]
    async fn lazy_after(handle: Data<&Idempot>, body: Body) -> Result<String> {
        Ok(body.into_string().await?)
    }

    #[idempotent(with = handle.0)]
    #[handler]
    async fn read_before(body: String, handle: Data<&Idempot>, _: &Request) -> String {
        body
    }

    let app = App::build(|_| {
        let idempot = Idempot::builder(MemoryStore::new()).max_body("1KiB");
        Route::new()
            .at("/counted", counted)
            .at("/lazy", lazy_after)
            .at("/before", read_before)
            .data(idempot.build().unwrap())
    })
    .await;
    for path in ["/counted", "/lazy", "/before"] {
        let over = app.post(path).json("1".repeat(1025));
        for over in [over.clone(), over.chunked()] {
            over.send().await.refused(413, "body-too-large");
        }
    }
    assert_eq!(app.runs.count(), 0);

    for path in ["/lazy", "/before"] {
        let (call, most) = (app.post(path).chunked(), "1".repeat(1024));
        assert_eq!(once(&call.clone().json(&most), 200).await.text(), most);
        call.json("2").send().await.refused(422, "key-reused");
    }
}
