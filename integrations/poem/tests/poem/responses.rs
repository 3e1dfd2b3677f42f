//! A first response is the one that the handler gives without us.

use std::io;

use futures_util::stream;
use idempot_poem::idempotent;
use poem::http::StatusCode;
use poem::middleware::CookieJarManager;
use poem::web::cookie::{Cookie, CookieJar};
use poem::web::{Html, Json, Path, Redirect};
use poem::{Body, Endpoint, EndpointExt, Error, IntoResponse, Response, Result, Route, handler};

use crate::app::{App, once};

#[derive(Clone)]
struct Mark;

fn answer(kind: &str, jar: &CookieJar) -> Result<Response> {
    let chunks = stream::iter(["a", "b"].map(Ok::<_, io::Error>));
    Ok(match kind {
        "json" => (StatusCode::CREATED, Json([1, 2])).into_response(),
        "html" => Html("<p>made</p>").into_response(),
        "empty" => ().into_response(),
        "redirect" => Redirect::see_other("/orders/1").into_response(),
        "stream" => Body::from_bytes_stream(chunks).into_response(),
        "cookie" => "made".with_header("set-cookie", "own=1").into_response(),
        "marked" => Response::builder().extension(Mark).body("made"),
        "jar" => {
            jar.add(Cookie::new_with_str("order", "1"));
            "made".into_response()
        }
        _ => return Err(Error::from_string("no such kind", StatusCode::NOT_FOUND)),
    })
}

#[handler]
async fn bare(Path(kind): Path<String>, jar: &CookieJar) -> Result<impl IntoResponse> {
    answer(&kind, jar)
}

#[idempotent]
#[handler]
async fn protected(Path(kind): Path<String>, jar: &CookieJar) -> Result<impl IntoResponse> {
    answer(&kind, jar)
}

fn with_jar(endpoint: impl Endpoint + 'static) -> impl Endpoint<Output = Response> {
    let route = Route::new().at("/:kind", endpoint);
    route.with(CookieJarManager::new())
}

async fn show_mark(response: Response) -> impl IntoResponse {
    let marked = response.data::<Mark>().is_some();
    response.with_header("x-marked", marked.to_string())
}

const REPLAYED: [&str; 6] = ["json", "html", "empty", "redirect", "stream", "cookie"];

#[tokio::test]
async fn the_first_response_is_unchanged() {
    let without = App::start(with_jar(bare).map(show_mark)).await;
    let attribute = App::start(with_jar(protected).map(show_mark)).await;
    let middleware = App::build(|idempot| {
        with_jar(bare.with(idempot_poem::IdempotMiddleware::new(idempot))).map(show_mark)
    });
    for app in [attribute, middleware.await] {
        for kind in REPLAYED.into_iter().chain(["marked", "jar", "error"]) {
            let path = format!("/{kind}");
            let (expected, first) = (without.post(&path), app.post(&path));
            let (expected, first) = (expected.send().await, first.send().await);
            assert_eq!(app.store.take_calls()[0], "claim");
            assert_eq!(first.body, expected.body, "{kind}");
            assert_eq!(
                (first.status, first.headers_but(&["date"])),
                (expected.status, expected.headers_but(&["date"])),
                "{kind}"
            );
        }
    }
}

#[tokio::test]
async fn poems_response_types_are_replayed() {
    let app = App::start(with_jar(protected)).await;
    for kind in REPLAYED {
        let call = app.post(&format!("/{kind}"));
        let first = call.send().await;
        call.send().await.replays(&first);
    }
}

#[tokio::test]
async fn extensions_are_on_the_first_response_alone() {
    let app = App::start(with_jar(protected).map(show_mark)).await;
    let call = app.post("/marked");
    assert_eq!(call.send().await.header("x-marked"), Some("true"));
    assert_eq!(call.send().await.header("x-marked"), Some("false"));
}

#[tokio::test]
async fn the_jars_cookies_are_replayed_only_by_middleware_around_the_jar() {
    let app = App::start(with_jar(protected)).await;
    let call = app.post("/jar");
    assert_eq!(call.send().await.header("set-cookie"), Some("order=1"));
    let replay = call.send().await;
    assert!(replay.is_replay() && replay.header("set-cookie").is_none());

    let app = App::behind_middleware(with_jar(bare)).await;
    let first = once(&app.post("/jar"), 200).await;
    assert_eq!(first.header("set-cookie"), Some("order=1"));
}

#[tokio::test]
async fn a_stream_that_breaks_off_passes_on_its_error_and_is_not_run_again() {
    #[idempotent]
    #[handler]
    async fn export() -> Body {
        Body::from_bytes_stream(stream::iter([Ok("a"), Err(io::Error::other("broken"))]))
    }

    // poem's server ends a broken stream as it ends a whole one, so the break is looked for before it.
    let app = App::start(export.map(async |mut response: Response| {
        if let Ok(whole) = response.take_body().into_bytes().await {
            response.with_body(whole)
        } else {
            response.with_body("broke off")
        }
    }))
    .await;
    let call = app.post("/");
    assert_eq!(call.send().await.ran(200).text(), "broke off");
    call.send().await.refused(410, "not-replayable");
}
