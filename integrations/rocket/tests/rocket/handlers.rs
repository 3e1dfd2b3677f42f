//! Signatures and routing as real apps have them.
#![allow(
    clippy::needless_borrows_for_generic_args,
    reason = "in the code that rocket generates for a query"
)]

use std::path::PathBuf;
use std::sync::Arc;

use idempot_rocket::{Attempt, Idempot, IdempotFairing, idempotent};
use rocket::form::Form;
use rocket::http::{CookieJar, Status};
use rocket::local::asynchronous::Client;
use rocket::outcome::IntoOutcome;
use rocket::request::{FromRequest, Outcome};
use rocket::response::Debug;
use rocket::serde::json::Json;
use rocket::{FromForm, Request, State, delete, get, post, put, route, routes, uri};
use serde::Deserialize;

use crate::server::{Runs, Server, app, bare, idempot, spied};

struct User<'r> {
    name: &'r str,
}

#[rocket::async_trait]
impl<'r> FromRequest<'r> for User<'r> {
    type Error = ();

    async fn from_request(request: &'r Request<'_>) -> Outcome<Self, ()> {
        let user = request
            .headers()
            .get_one("x-user")
            .map(|name| Self { name });
        user.or_forward(Status::Unauthorized)
    }
}

#[derive(FromForm, rocket::UriDisplayQuery)]
struct Flags {
    dry: bool,
}

#[idempotent(scope = (user.name, shop))]
#[put("/shops/<shop>/<rest..>?<count>&<flags..>", rank = 1)]
async fn stock(
    shop: u32,
    rest: PathBuf,
    count: Option<u8>,
    flags: Flags,
    user: User<'_>,
    runs: &State<Runs>,
) -> String {
    format!(
        "{shop} {} {count:?} {} {}",
        rest.display(),
        flags.dry,
        runs.next()
    )
}

#[put("/shops/<_..>", rank = 2, data = "<body>")]
fn fallback(body: &str) -> &str {
    body
}

#[tokio::test]
async fn parameters_guards_and_uri_work() {
    let server = Server::start(app(routes![stock])).await;
    let target = uri!(stock(7, "a/b", Some(3), Flags { dry: false })).to_string();
    assert_eq!(target, "/shops/7/a/b?count=3&dry=false");
    let call = server.post(&target).method("PUT").header("x-user", "ann");
    let first = call.send().await.ran(200);
    assert_eq!(first.text(), "7 a/b Some(3) false run 1");
    call.send().await.replays(&first);
    call.clone()
        .target("/shops/7/a/b?count=3&dry")
        .send()
        .await
        .refused(422, "key-reused");
    call.clone()
        .target("/shops/8/a/b?count=3")
        .send()
        .await
        .ran(200);
    call.clone().header("x-user", "bob").send().await.ran(200);
    assert_eq!(call.without("x-user").send().await.status, 401);
}

#[tokio::test]
async fn a_forward_leaves_the_key_and_the_body_to_the_next_route() {
    let (rocket, store) = spied(routes![stock, fallback]);
    let server = Server::start(rocket).await;
    let call = server
        .post("/shops/seven")
        .method("PUT")
        .body("text/plain", "intact");
    for call in [call.clone(), call.header("x-user", "ann")] {
        assert_eq!(call.send().await.ran(200).text(), "intact");
    }
    assert!(store.take_calls().is_empty());
}

#[idempotent]
#[post("/orders")]
async fn order(runs: &State<Runs>) -> String {
    runs.next()
}

#[tokio::test]
async fn the_mount_point_counts() {
    let server = Server::start(
        app(vec![])
            .mount("/a", routes![order])
            .mount("/b", routes![order]),
    )
    .await;
    let call = server.post("/a/orders");
    call.send().await.ran(200);
    call.target("/b/orders")
        .send()
        .await
        .refused(422, "key-reused");
}

#[derive(Deserialize)]
struct Event {
    id: String,
}

#[idempotent(key = event.id, scope = global)]
#[post("/hook/<_..>", data = "<event>")]
async fn event(event: Json<Event>, runs: &State<Runs>) -> String {
    runs.next()
}

#[tokio::test]
async fn every_spelling_of_a_path_is_one_namespace() {
    let server = Server::start(app(routes![event])).await;
    let call = server.post("/hook/a/b").json(r#"{"id":"e1"}"#);
    let first = call.send().await.ran(200);
    // As in other frameworks, a retry spells its path as the first request did.
    for target in ["/hook/a/b/", "//hook///a/b", "/%68ook/%61/b", "/hook/a%2Fb"] {
        let respelled = call.clone().target(target);
        respelled.send().await.refused(422, "key-reused");
    }
    call.send().await.replays(&first);
    let odd = call.target("/hook/%00%5C%5E%7C%5B%C3%A9%3F%23%25%20");
    odd.send().await.ran(200);
}

#[derive(FromForm)]
struct Removal<'r> {
    token: Option<&'r str>,
}

#[idempotent(key = removal.token, scope = global, required = false)]
#[delete("/item", data = "<removal>")]
async fn remove(removal: Form<Removal<'_>>, runs: &State<Runs>) -> String {
    runs.next()
}

#[tokio::test]
async fn an_html_form_can_carry_its_key_and_its_method() {
    let server = Server::start(app(routes![remove])).await;
    let call = server.post("/item").form("_method=delete&token=t1");
    let first = call.send().await.ran(200);
    call.send().await.replays(&first);
    let keyless = call.form("_method=delete");
    keyless.send().await.ran(200);
    keyless.send().await.ran(200);
}

#[idempotent(methods = [GET])]
#[get("/ticket")]
async fn ticket(runs: &State<Runs>) -> String {
    runs.next()
}

#[idempotent]
#[route(PATCH, uri = "/generic", data = "<body>")]
async fn generic(body: &str, _: User<'_>) -> String {
    body.to_owned()
}

#[tokio::test]
async fn other_route_attributes_work() {
    let server = Server::start(app(routes![ticket, generic])).await;
    let patch = server
        .post("/generic")
        .method("PATCH")
        .header("x-user", "ann");
    for call in [server.post("/ticket").method("GET"), patch.clone()] {
        let first = call.send().await.ran(200);
        call.send().await.replays(&first);
    }
    patch.json("1").send().await.refused(422, "key-reused");
}

trait Repo: Send + Sync {
    fn name(&self) -> &str;
}

impl Repo for &'static str {
    fn name(&self) -> &str {
        self
    }
}

struct App<T> {
    idempot: Idempot,
    label: T,
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

#[idempotent(with = app.idempot)]
#[post("/dynamic")]
async fn dynamic(
    app: &State<App<&'static str>>,
    repo: &State<Arc<dyn Repo>>,
    attempt: Attempt,
) -> Result<String, Debug<Failure>> {
    struct Local;

    impl Local {
        fn new() -> Self {
            Self
        }
    }

    Local::new();
    let step = attempt.step("name", || async { Ok::<_, String>(repo.name().to_owned()) });
    let name = step.await.map_err(|_| Failure::from("no name"))?;
    Ok(format!("{} {name}", app.label))
}

#[tokio::test]
async fn types_that_hold_lifetimes_work_and_the_handle_can_come_from_state() {
    let state = App {
        idempot: idempot(),
        label: "app",
    };
    let rocket = bare(routes![dynamic]).attach(IdempotFairing::without_handle());
    let server = Server::start(
        rocket
            .manage(state)
            .manage::<Arc<dyn Repo>>(Arc::new("repo")),
    )
    .await;
    let call = server.post("/dynamic");
    let first = call.send().await.ran(200);
    assert_eq!(first.text(), "app repo");
    call.send().await.replays(&first);
}

#[idempotent]
#[post("/secret")]
async fn secret(cookies: &CookieJar<'_>) -> Result<&'static str, Status> {
    let admitted = cookies
        .get("user")
        .is_some_and(|user| user.value() == "ann");
    admitted.then_some("ann's").ok_or(Status::Forbidden)
}

#[tokio::test]
async fn a_check_inside_the_handler_is_covered_by_the_credentials() {
    let server = Server::start(app(routes![secret])).await;
    let call = server.post("/secret");
    call.clone()
        .header("cookie", "user=ann")
        .send()
        .await
        .ran(200);
    call.header("cookie", "user=bob")
        .send()
        .await
        .refused(422, "credentials-changed");
}

#[tokio::test]
async fn the_local_clients_cookies_are_credentials_too() {
    let client = Client::untracked(app(routes![secret])).await.unwrap();
    let key = rocket::http::Header::new("Idempotency-Key", "k".repeat(21));
    for (user, status) in [("ann", 200), ("bob", 422), ("ann", 200)] {
        let request = client
            .post("/secret")
            .header(key.clone())
            .cookie(("user", user));
        assert_eq!(request.dispatch().await.status().code, status);
    }
}

#[tokio::test]
async fn the_function_as_written_can_be_called() {
    let runs = Runs::default();
    assert_eq!(order_unprotected(State::from(&runs)).await, "run 1");
    assert_eq!(order_unprotected(State::from(&runs)).await, "run 2");
}
