use std::convert::Infallible;
use std::{fmt, io};

use actix_web::body::{self, BoxBody, SizedStream};
use actix_web::cookie::Cookie;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::middleware::{Compress, Next, from_fn};
use actix_web::web::{self, Bytes, Data, Json, Path, Redirect};
use actix_web::{HttpResponse, Responder, ResponseError, Result};
use futures_util::{Stream, StreamExt, stream};
use idempot_actix::{IdempotMiddleware, idempotent};

use crate::server::{Server, State, twins};

#[derive(Debug)]
pub struct Declined(pub String);

impl fmt::Display for Declined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "declined: {}", self.0)
    }
}

impl ResponseError for Declined {
    fn status_code(&self) -> StatusCode {
        StatusCode::PAYMENT_REQUIRED
    }
}

#[idempotent]
async fn declined() -> Result<Json<u32>, Declined> {
    Err(Declined("no funds".to_owned()))
}

#[idempotent]
async fn redirect() -> Redirect {
    Redirect::to("/orders/1").see_other()
}

#[idempotent]
async fn customized() -> impl Responder {
    let created = Json([1, 2]).customize().with_status(StatusCode::CREATED);
    created.insert_header(("x-order", "1"))
}

#[idempotent]
async fn cookies() -> HttpResponse {
    let mut response = HttpResponse::Ok();
    for name in ["a", "b", "c", "d", "e", "f"] {
        response.cookie(Cookie::new(name, "1"));
    }
    response.finish()
}

#[idempotent]
async fn absent() -> Option<String> {
    None
}

#[idempotent]
async fn bodiless() -> HttpResponse<body::None> {
    HttpResponse::with_body(StatusCode::NOT_MODIFIED, body::None::new())
}

#[actix_web::test]
async fn each_kind_of_response_is_sent_as_it_is_and_replayed() {
    let server = twins! {
        "/declined" => declined, declined_unprotected;
        "/redirect" => redirect, redirect_unprotected;
        "/customized" => customized, customized_unprotected;
        "/cookies" => cookies, cookies_unprotected;
        "/absent" => absent, absent_unprotected;
        "/bodiless" => bodiless, bodiless_unprotected;
    };
    let cases = [
        ("/declined", 402),
        ("/redirect", 303),
        ("/customized", 201),
        ("/cookies", 200),
        ("/absent", 404),
        ("/bodiless", 304),
    ];
    for (target, status) in cases {
        server
            .unchanged(&server.post("/"), target)
            .await
            .ran(status);
    }
}

fn kibibytes(count: usize) -> impl Stream<Item = Result<Bytes, Infallible>> {
    stream::iter(0..count).map(|index| Ok(vec![index as u8; 1024].into()))
}

#[idempotent(max_response = "8KiB")]
async fn streamed(path: Path<(String, usize)>) -> HttpResponse {
    let (chunks, size) = (kibibytes(path.1), path.1 as u64 * 1024);
    match &*path.0 {
        "chunked" => HttpResponse::Ok().streaming(chunks),
        "sized" => HttpResponse::Ok().body(SizedStream::new(size, chunks)),
        _ => HttpResponse::Ok().no_chunking(size).streaming(chunks),
    }
}

#[actix_web::test]
async fn a_stream_keeps_its_framing_whether_or_not_it_fits() {
    let server = twins! { "/{framing}/{count}" => streamed, streamed_unprotected; };
    for framing in ["chunked", "sized", "unchunked"] {
        let small = format!("/{framing}/8");
        let first = server.unchanged(&server.post("/"), &small).await;
        assert_eq!(first.body.len(), 8 * 1024);

        let large = format!("/{framing}/2000");
        let call = server.post(&format!("/attribute{large}"));
        let first = server.same_as_without(&call, &large).await;
        assert_eq!(first.body.len(), 2000 * 1024);
        call.send().await.refused(410, "not-replayable");
    }
}

#[idempotent]
async fn breaks_off(state: Data<State>) -> HttpResponse {
    let chunks = [Ok(state.run().into()), Err(io::Error::other("gone"))];
    HttpResponse::Ok().streaming(stream::iter::<[io::Result<Bytes>; 2]>(chunks))
}

#[actix_web::test]
async fn a_stream_that_breaks_off_never_passes_for_a_whole_one() {
    let server = Server::start(|app| {
        app.route("/", web::post().to(breaks_off));
    });
    let call = server.post("/");
    assert!(call.try_send().await.is_err());
    call.send().await.refused(410, "not-replayable");
    assert_eq!(server.runs(), 1);
}

#[derive(Debug)]
struct Audited;

#[idempotent]
async fn annotated() -> HttpResponse {
    let mut response = HttpResponse::from_error(Declined("no funds".to_owned()));
    response.extensions_mut().insert(Audited);
    response
}

/// Shows the client what only a middleware can see of a response.
async fn reveal(request: ServiceRequest, next: Next<BoxBody>) -> Result<ServiceResponse> {
    let served = next.call(request).await?;
    let response = served.response();
    let seen = format!(
        "{:?} {:?}",
        response.error().map(ToString::to_string),
        response.extensions().get::<Audited>()
    );
    Ok(served.into_response(HttpResponse::Ok().body(seen)))
}

#[idempotent]
async fn numeric(_: Path<u32>) -> &'static str {
    "a number"
}

#[actix_web::test]
async fn the_error_and_the_extensions_reach_middleware_on_the_first_response() {
    let server = Server::bare(|app, idempot| {
        let wrapped = web::resource("/middleware").post(annotated_unprotected);
        let routes = web::scope("")
            .route("/attribute", web::post().to(annotated))
            .route("/numeric/{id}", web::post().to(numeric))
            .service(wrapped.wrap(IdempotMiddleware::new(idempot.clone())));
        app.app_data(idempot.clone())
            .service(routes.wrap(from_fn(reveal)));
    });
    for target in ["/attribute", "/middleware"] {
        let call = server.post(target);
        let first = call.send().await;
        assert_eq!(first.text(), r#"Some("declined: no funds") Some(Audited)"#);
        assert_eq!(call.send().await.text(), "None None");
    }
    let rejected = server.post("/numeric/x").send().await;
    assert!(rejected.text().starts_with("Some("), "{rejected:?}");
}

#[idempotent]
async fn wordy(state: Data<State>) -> String {
    state.run().repeat(1000)
}

#[actix_web::test]
async fn a_replay_is_compressed_for_the_client_that_retries() {
    let server = Server::start(|app| {
        app.service(web::resource("/").post(wordy).wrap(Compress::default()));
    });
    let call = server.post("/");
    let first = call.clone().header("accept-encoding", "gzip").send().await;
    assert_eq!(first.header("content-encoding"), Some("gzip"));
    let replay = call.send().await;
    assert!(replay.is_replay() && replay.text() == "run 1".repeat(1000));
}
