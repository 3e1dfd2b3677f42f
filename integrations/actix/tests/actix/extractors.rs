use std::future::{Ready, ready};

use actix_multipart::Multipart;
use actix_multipart::form::MultipartForm;
use actix_multipart::form::bytes::Bytes as Upload;
use actix_multipart::form::text::Text;
use actix_web::dev::Payload;
use actix_web::error::{ErrorForbidden, ErrorUnauthorized};
use actix_web::web::{self, Bytes, Data, Form, Json, Path, Query};
use actix_web::{Either, Error, FromRequest, HttpRequest, Result};
use futures_util::TryStreamExt;
use idempot_actix::idempotent;
use idempot_test_support::Call;
use serde::Deserialize;

use crate::server::{Server, State, twins};

/// Not `Serialize`: the bytes are what is compared.
#[derive(Deserialize)]
struct Order {
    item: String,
}

#[idempotent]
async fn json(Json(order): Json<Order>, id: Path<u32>, query: Query<Order>) -> String {
    format!("{} {id} {}", order.item, query.item)
}

#[idempotent]
async fn form(Form(Order { mut item }): Form<Order>) -> String {
    item.push('!');
    item
}

#[idempotent]
async fn either(order: Either<Json<Order>, Form<Order>>) -> String {
    order.into_inner().item
}

#[idempotent]
async fn optional(order: Option<Json<Order>>) -> String {
    order.map_or("nothing".to_owned(), |order| order.0.item)
}

#[idempotent]
async fn bytes(body: Bytes) -> Bytes {
    body
}

#[idempotent]
async fn text(body: String, _: HttpRequest) -> String {
    body
}

#[idempotent]
async fn lazy(payload: web::Payload) -> Result<Bytes> {
    payload.to_bytes().await
}

#[idempotent]
async fn nothing() -> &'static str {
    "made"
}

#[actix_web::test]
async fn each_extractor_gets_its_body_and_another_body_is_refused() {
    let server = twins! {
        "/json/{id}" => json, json_unprotected;
        "/form" => form, form_unprotected;
        "/either" => either, either_unprotected;
        "/optional" => optional, optional_unprotected;
        "/bytes" => bytes, bytes_unprotected;
        "/text" => text, text_unprotected;
        "/lazy" => lazy, lazy_unprotected;
        "/nothing" => nothing, nothing_unprotected;
    };
    const JSON: &str = "application/json";
    const FORM: &str = "application/x-www-form-urlencoded";
    let cases = [
        ("/json/7?item=pen", JSON, r#"{"item":"book"}"#, "book 7 pen"),
        (
            "/json/7?item=pen",
            JSON,
            r#"{"item":"a","unknown":"book"}"#,
            "a 7 pen",
        ),
        ("/form", FORM, "item=book", "book!"),
        ("/either", FORM, "item=book", "book"),
        ("/optional", "text/plain", "book", "nothing"),
        ("/bytes", "image/png", "book", "book"),
        ("/text", "text/plain", "book", "book"),
        ("/lazy", "text/plain", "book", "book"),
        ("/nothing", "text/plain", "book", "made"),
    ];
    for (target, content_type, body, answer) in cases {
        let call = server.post(&format!("/attribute{target}"));
        let call = call.body(content_type, body);
        assert_eq!(server.unchanged(&call, target).await.text(), answer);
        let other = call.body(content_type, body.replace("book", "bike"));
        other.send().await.refused(422, "key-reused");
    }
}

#[derive(MultipartForm)]
struct Scan {
    title: Text<String>,
    file: Upload,
}

#[idempotent]
async fn typed_parts(MultipartForm(scan): MultipartForm<Scan>) -> Vec<u8> {
    [scan.title.as_bytes(), &scan.file.data].concat()
}

#[idempotent]
async fn lazy_parts(mut parts: Multipart) -> Result<Vec<u8>> {
    let mut contents = Vec::new();
    while let Some(mut part) = parts.try_next().await? {
        while let Some(chunk) = part.try_next().await? {
            contents.extend(chunk);
        }
    }
    Ok(contents)
}

fn upload(call: Call, boundary: &str, file: &str) -> Call {
    let body = format!(
        "--{boundary}\r\ncontent-disposition: form-data; name=\"title\"\r\n\r\nscan:\r\n\
         --{boundary}\r\ncontent-disposition: form-data; name=\"file\"; filename=\"a.png\"\r\n\
         content-type: image/png\r\n\r\n{file}\r\n--{boundary}--\r\n"
    );
    call.body(&format!("multipart/form-data; boundary={boundary}"), body)
}

#[actix_web::test]
async fn an_upload_counts_and_its_boundary_does_not() {
    let server = twins! {
        "/typed" => typed_parts, typed_parts_unprotected;
        "/lazy" => lazy_parts, lazy_parts_unprotected;
    };
    let file = "x".repeat(200_000);
    for target in ["/typed", "/lazy"] {
        let call = upload(server.post(&format!("/attribute{target}")), "one", &file);
        let first = server.unchanged(&call, target).await;
        assert!(first.text() == format!("scan:{file}"));
        upload(call.clone(), "two", &file)
            .send()
            .await
            .replays(&first);
        let other = upload(call, "one", &format!("{file}y"));
        other.send().await.refused(422, "key-reused");
    }
}

struct User {
    name: String,
}

impl FromRequest for User {
    type Error = Error;
    type Future = Ready<Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let name = request.cookie("user").map(|user| user.value().to_owned());
        ready(
            name.map(|name| Self { name })
                .ok_or(ErrorUnauthorized("log in")),
        )
    }
}

#[idempotent(scope = global)]
async fn guarded(order: Json<Order>, user: User) -> String {
    format!("{} for {}", order.item, user.name)
}

#[actix_web::test]
async fn a_rejection_is_the_extractors_own_and_comes_before_the_store() {
    let server = twins! { "" => guarded, guarded_unprotected; };
    let anonymous = server.post("/attribute").json(r#"{"item":"book"}"#);
    let call = anonymous.clone().header("cookie", "user=ann");
    let rejected = [
        (anonymous.clone(), 401),
        (call.clone().json("{"), 400),
        // Of two faults, the earlier argument's.
        (anonymous.clone().form("item=book"), 415),
    ];
    for (call, status) in &rejected {
        assert_eq!(server.same_as_without(call, "").await.status, *status);
    }

    let first = call.send().await.ran(200);
    server.store.take_calls();
    anonymous.send().await.ran(401);
    assert!(server.store.take_calls().is_empty());
    call.send().await.replays(&first);
}

#[idempotent]
async fn checks_inside(user: User, state: Data<State>) -> Result<String> {
    if user.name != "ann" {
        return Err(ErrorForbidden("not yours"));
    }
    Ok(state.run())
}

#[idempotent(scope = (name, id), key = item)]
async fn by_patterns(
    User { ref name }: User,
    state: Data<State>,
    Json(Order { mut item }): Json<Order>,
    Query(Tenant { id }): Query<Tenant>,
) -> String {
    item.push_str(name);
    state.run()
}

#[derive(Deserialize)]
struct Tenant {
    id: u32,
}

#[actix_web::test]
async fn a_check_that_a_replay_skips_shows_nobody_anothers_response() {
    let server = Server::start(|app| {
        app.route("/", web::post().to(checks_inside));
    });
    let call = server.post("/").header("cookie", "user=ann");
    call.send().await.ran(200);
    let other = call.header("cookie", "user=bob");
    other.send().await.refused(422, "credentials-changed");
}

#[actix_web::test]
async fn expressions_see_what_the_arguments_patterns_bind() {
    let server = Server::start(|app| {
        app.route("/", web::post().to(by_patterns));
    });
    let call = Call::new(server.address, "/?id=1")
        .header("cookie", "user=ann")
        .json(r#"{"item":"book"}"#);
    let first = call.send().await.ran(200);
    call.send().await.replays(&first);
    call.clone()
        .header("cookie", "user=bob")
        .send()
        .await
        .ran(200);
    call.clone().target("/?id=2").send().await.ran(200);
    call.json(r#"{"item":"bike"}"#).send().await.ran(200);
    assert_eq!(server.runs(), 4);
}
