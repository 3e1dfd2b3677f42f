//! Launch, shutdown, and life among other fairings.

use std::io::Cursor;
use std::sync::Arc;

use idempot::store::StoreErrorKind;
use idempot_rocket::{Idempot, IdempotFairing, idempotent};
use idempot_test_support::eventually;
use rocket::error::ErrorKind;
use rocket::fairing::AdHoc;
use rocket::http::{Header, Method};
use rocket::local::asynchronous::Client;
use rocket::response::{self, Responder};
use rocket::{Build, Ignite, Request, Rocket, Route, Sentinel, State, post, routes};
use tokio::sync::{Barrier, Notify};

use crate::server::{Runs, Server, app, bare, idempot, spied};

#[idempotent]
#[post("/")]
async fn attached(runs: &State<Runs>) -> String {
    runs.next()
}

#[idempotent(with = idempot)]
#[post("/")]
async fn with(idempot: &State<Idempot>, runs: &State<Runs>) -> String {
    runs.next()
}

/// The names of the sentinels that stop the launch.
async fn aborted(rocket: Rocket<Build>) -> Vec<&'static str> {
    match rocket.ignite().await.as_ref().map_err(|error| error.kind()) {
        Ok(_) => Vec::new(),
        Err(ErrorKind::SentinelAborts(sentries)) => {
            sentries.iter().map(|sentry| sentry.type_name).collect()
        }
        Err(other) => panic!("{other}"),
    }
}

#[tokio::test]
async fn an_app_without_its_handle_or_its_fairing_does_not_launch() {
    let apps = [
        bare(routes![attached]),
        bare(routes![attached]).attach(IdempotFairing::without_handle()),
        bare(routes![with]).manage(idempot()),
    ];
    for rocket in apps {
        assert!(matches!(aborted(rocket).await[..], [name] if name.starts_with("idempot_rocket")));
    }
}

#[tokio::test]
async fn a_route_that_has_lost_its_sentinels_still_does_not_run() {
    for route in routes![attached, with] {
        let mut rebuilt = Route::new(Method::Post, "/", rocket::route::dummy_handler);
        rebuilt.handler = route.handler;
        let server = Server::start(bare(vec![rebuilt]).manage(idempot())).await;
        assert_eq!(
            (server.post("/").send().await.status, server.runs.count()),
            (500, 0)
        );
    }
}

struct Vetoes;

impl Sentinel for Vetoes {
    fn abort(_: &Rocket<Ignite>) -> bool {
        true
    }
}

impl<'r> Responder<'r, 'static> for Vetoes {
    fn respond_to(self, request: &'r Request<'_>) -> response::Result<'static> {
        ().respond_to(request)
    }
}

#[idempotent]
#[post("/")]
async fn guarded(_unmanaged: &State<u8>) -> Result<String, Vetoes> {
    Err(Vetoes)
}

#[tokio::test]
async fn the_users_own_sentinels_stay() {
    let names = aborted(app(routes![guarded])).await;
    assert!(
        matches!(names[..], [state, own] if state.contains("State<u8>") && own.ends_with("Vetoes")),
        "{names:?}"
    );
}

#[tokio::test]
async fn with_wins_over_the_fairings_handle_and_a_second_fairing_does_no_harm() {
    let (rocket, store) = spied(routes![with]);
    let server = Server::start(rocket.manage(idempot())).await;
    let twice = Server::start(app(routes![attached]).attach(IdempotFairing::new(idempot()))).await;
    for call in [server.post("/"), twice.post("/")] {
        let first = call.send().await.ran(200);
        call.send().await.replays(&first);
    }
    assert!(store.take_calls().is_empty());
}

/// Stands for compression: it changes the body, and must do so once.
fn brackets() -> AdHoc {
    AdHoc::on_response("brackets", |_, response| {
        Box::pin(async move {
            let body = format!("[{}]", response.body_mut().to_string().await.unwrap());
            response.set_sized_body(body.len(), Cursor::new(body));
            response.adjoin_raw_header("Content-Encoding", "brackets");
            response.adjoin_raw_header("Vary", "Accept-Encoding");
        })
    })
}

#[tokio::test]
async fn another_fairing_acts_once_on_a_replay_on_either_side() {
    let before = bare(routes![attached])
        .attach(brackets())
        .attach(IdempotFairing::new(idempot()));
    for rocket in [before, app(routes![attached]).attach(brackets())] {
        let call = Server::start(rocket).await.post("/");
        let first = call.send().await.ran(200);
        assert_eq!(first.text(), "[run 1]");
        call.send().await.replays(&first);

        let refusal = call.key("short").send().await;
        assert_eq!(
            refusal.text().starts_with('['),
            refusal.header("content-encoding").is_some()
        );
        assert_eq!(
            (refusal.status, refusal.header("vary")),
            (400, Some("Accept-Encoding"))
        );
    }
}

#[idempotent(required = false)]
#[post("/")]
async fn optional(runs: &State<Runs>) -> String {
    runs.next()
}

#[tokio::test]
async fn clones_of_a_local_request_keep_their_own_responses() {
    let barrier = Arc::new(Barrier::new(2));
    let meet = AdHoc::on_response("meet", move |_, _| {
        let barrier = barrier.clone();
        Box::pin(async move {
            barrier.wait().await;
        })
    });
    let rocket = bare(routes![optional])
        .attach(meet)
        .attach(IdempotFairing::new(idempot()));
    let client = Client::untracked(rocket).await.unwrap();
    let request = client
        .post("/")
        .header(Header::new("Idempotency-Key", "k".repeat(21)));
    let (first, second) = tokio::join!(request.clone().dispatch(), request.clone().dispatch());
    assert_eq!((first.status().code, second.status().code), (200, 409));
    let (first, second) = tokio::join!(request.clone().dispatch(), request.dispatch());
    for replay in [first, second] {
        assert_eq!(replay.into_string().await.unwrap(), "run 1");
    }
}

#[idempotent]
#[post("/")]
async fn held(
    go: &State<Arc<Notify>>,
    runs: &State<Runs>,
    cookies: &rocket::http::CookieJar<'_>,
) -> String {
    let run = runs.next();
    go.notified().await;
    cookies.add(("paid", "yes"));
    run
}

#[tokio::test]
async fn the_response_to_a_client_that_has_reset_is_stored_with_its_cookies() {
    let (go, idempot) = (Arc::new(Notify::new()), idempot());
    let rocket = bare(routes![held]).attach(IdempotFairing::new(idempot.clone()));
    let server = Server::start(rocket.manage(go.clone())).await;
    let call = server.post("/");
    let connection = call.send_and_hold().await;
    eventually("the handler runs", async || server.runs.count() == 1).await;
    drop(connection);
    call.send().await.refused(409, "in-flight");
    go.notify_one();
    idempot.drain().await;
    let replay = call.send().await;
    assert!(replay.is_replay() && replay.header("set-cookie").unwrap().starts_with("paid=yes"));
}

#[tokio::test]
async fn shutdown_waits_for_a_response_that_is_yet_to_be_stored() {
    let (rocket, store) = spied(routes![attached]);
    let server = Server::start(rocket).await;
    store.fail("complete", StoreErrorKind::Unavailable);
    server.post("/").send().await.ran(200);
    server.shutdown.notify();
    for _ in 0..2 {
        store.take_calls();
        eventually("it is tried again", async || {
            store.take_calls().contains(&"complete")
        })
        .await;
    }
    assert!(!server.task.is_finished());
    store.heal();
    server.task.await.unwrap();
}
