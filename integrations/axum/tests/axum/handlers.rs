use std::collections::HashMap;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::rejection::JsonRejection;
use axum::extract::{DefaultBodyLimit, FromRequestParts, Multipart, Path, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::post;
use axum::{Form, Json, Router};
use idempot_axum::{Attempt, Idempot, idempotent};
use serde::Deserialize;

use crate::{Server, memory, once, serial};

#[derive(Deserialize)]
struct Order {
    item: String,
}

struct SoldOut;

impl IntoResponse for SoldOut {
    fn into_response(self) -> Response {
        (StatusCode::CONFLICT, format!("sold out {}", serial())).into_response()
    }
}

#[idempotent]
async fn order(
    Path(shop): Path<u32>,
    Query(query): Query<HashMap<String, String>>,
    Json(mut order): Json<Order>,
) -> Result<impl IntoResponse, SoldOut> {
    if order.item == "unicorn" {
        return Err(SoldOut);
    }
    order.item.push_str(&query["size"]);
    Ok((
        StatusCode::CREATED,
        format!("{shop} {} {}", order.item, serial()),
    ))
}

#[tokio::test]
async fn extractors_and_results_work_unchanged() {
    let server = Server::with_extension(Router::new().route("/{shop}", post(order))).await;
    let call = server.post("/7?size=XL").json(r#"{"item":"hat"}"#);
    assert!(once(&call, 201).await.starts_with("7 hatXL"));
    // The handler's type ignores the member, and the fingerprint does not.
    call.json(r#"{"item":"hat","gift":true}"#)
        .send()
        .await
        .refused(422, "key-reused");
    once(&server.post("/7").json(r#"{"item":"unicorn"}"#), 409).await;
}

#[tokio::test]
async fn a_rejection_is_axums_own_and_leaves_the_key_untouched() {
    async fn bare(_: Path<u32>, _: Json<Order>) {}
    let app = Router::new()
        .route("/{shop}", post(order))
        .route("/bare/{shop}", post(bare));
    let server = Server::with_extension(app.layer(DefaultBodyLimit::max(100))).await;
    let call = server.post("/7?size=XL");
    let long = format!(r#"{{"item":"{}"}}"#, "x".repeat(100));
    for bad in [
        call.clone().json("{"),
        call.clone().json("{}"),
        call.clone().form("item=hat"),
        call.clone().json(long),
    ] {
        let (ours, theirs) = (bad.send().await, bad.target("/bare/7").send().await);
        assert!(ours.status >= 400);
        assert_eq!((ours.status, ours.body), (theirs.status, theirs.body));
    }
    once(&call.json(r#"{"item":"hat"}"#), 201).await;
}

#[tokio::test]
async fn a_body_counts_even_where_it_is_read_late_or_never() {
    #[idempotent]
    async fn body(body: Body) -> Vec<u8> {
        to_bytes(body, usize::MAX).await.unwrap().into()
    }
    #[idempotent]
    async fn request(request: Request) -> Vec<u8> {
        to_bytes(request.into_body(), usize::MAX)
            .await
            .unwrap()
            .into()
    }
    #[idempotent]
    async fn parts(_: HeaderMap) {}
    #[idempotent]
    async fn nothing() {}

    let app = Router::new()
        .route("/body", post(body))
        .route("/request", post(request))
        .route("/parts", post(parts))
        .route("/nothing", post(nothing));
    let server = Server::with_extension(app).await;
    for (path, echoed) in [
        ("/body", "one body"),
        ("/request", "one body"),
        ("/parts", ""),
        ("/nothing", ""),
    ] {
        let call = server.post(path).body("text/plain", "one body").chunked();
        assert_eq!(once(&call, 200).await, echoed);
        call.body("text/plain", "another")
            .send()
            .await
            .refused(422, "key-reused");
    }
}

#[tokio::test]
async fn an_upload_reaches_its_handler_and_counts() {
    #[idempotent]
    async fn upload(mut parts: Multipart) -> String {
        parts
            .next_field()
            .await
            .unwrap()
            .unwrap()
            .text()
            .await
            .unwrap()
    }
    let server = Server::with_extension(Router::new().route("/", post(upload))).await;
    let call = server.post("/");
    let file = |boundary: &str, text: &str| {
        let body = format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"f\"; filename=\"a\"\r\n\r\n{text}\r\n--{boundary}--\r\n"
        );
        call.clone()
            .body(&format!("multipart/form-data; boundary={boundary}"), body)
    };
    let first = file("A", "hello").send().await.ran(200);
    assert_eq!(first.text(), "hello");
    file("B", "hello").send().await.replays(&first);
    file("A", "other").send().await.refused(422, "key-reused");
}

#[tokio::test]
async fn a_form_can_carry_its_own_key() {
    #[derive(Deserialize)]
    struct Comment {
        token: Option<String>,
        text: String,
    }
    #[idempotent(key = comment.token, scope = (shop, "comments"), required = false)]
    async fn comment(Path(shop): Path<u32>, Form(comment): Form<Comment>) -> Redirect {
        Redirect::to(&format!("/{}/{}", comment.text, serial()))
    }
    let server = Server::with_extension(Router::new().route("/{shop}", post(comment))).await;
    let call = server.post("/1").without("idempotency-key");
    once(&call.clone().form("token=t1&text=hi"), 303).await;
    call.clone()
        .target("/2")
        .form("token=t1&text=hi")
        .send()
        .await
        .ran(303);
    for _ in 0..2 {
        call.clone().form("text=hi").send().await.ran(303);
    }
}

#[tokio::test]
async fn a_handler_can_see_its_own_rejection_but_not_a_body_past_the_limit() {
    #[idempotent(max_body = "20B")]
    async fn lenient(order: Result<Json<Order>, JsonRejection>) -> String {
        order.map_or("rejected".to_owned(), |order| order.0.item)
    }
    let server = Server::with_extension(Router::new().route("/", post(lenient))).await;
    assert_eq!(once(&server.post("/").json("{"), 200).await, "rejected");
    server
        .post("/")
        .json(r#"{"item":"a long, long name"}"#)
        .send()
        .await
        .refused(413, "body-too-large");
}

#[tokio::test]
async fn credentials_count_even_if_an_extractor_removes_them() {
    struct Consumed;
    impl<S: Sync> FromRequestParts<S> for Consumed {
        type Rejection = ();
        async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ()> {
            parts.headers.clear();
            Ok(Self)
        }
    }
    #[idempotent]
    async fn handler(_: Consumed, _: String) {}

    let server = Server::with_extension(Router::new().route("/", post(handler))).await;
    let call = server.post("/").header("authorization", "Bearer ann");
    once(&call, 200).await;
    call.header("authorization", "Bearer bob")
        .send()
        .await
        .refused(422, "credentials-changed");
}

struct App<N> {
    idempot: Idempot,
    name: N,
}

#[idempotent(with = app.idempot)]
async fn generic<N>(State(app): State<Arc<App<N>>>) -> String
where
    N: std::fmt::Display + Send + Sync,
{
    format!("{} {}", app.name, serial())
}

impl App<&'static str> {
    #[idempotent(with = app.idempot)]
    async fn associated(State(app): State<Arc<Self>>) -> String {
        format!("{} {}", Self::shout(app.name), serial())
    }

    #[idempotent(with = app.idempot)]
    async fn without_self(State(app): State<Arc<App<&'static str>>>) -> String {
        format!("{} {}", app.name, serial())
    }

    fn shout(name: &str) -> String {
        name.to_uppercase()
    }
}

#[tokio::test]
async fn generic_and_associated_handlers_take_the_handle_from_state() {
    let state = Arc::new(App {
        idempot: memory().await,
        name: "shop",
    });
    let app = Router::new()
        .route("/turbofish", post(generic::<&str>))
        .route("/associated", post(App::associated))
        .route("/without-self", post(App::without_self));
    let server = Server::start(app.with_state(state.clone())).await;
    assert!(
        once(&server.post("/turbofish"), 200)
            .await
            .starts_with("shop")
    );
    assert!(
        once(&server.post("/associated"), 200)
            .await
            .starts_with("SHOP")
    );
    assert!(
        once(&server.post("/without-self"), 200)
            .await
            .starts_with("shop")
    );
    assert!(
        App::associated_unprotected(State(state))
            .await
            .starts_with("SHOP")
    );
}

#[tokio::test]
async fn the_function_as_written_can_be_unit_tested() {
    #[idempotent]
    async fn pay(attempt: Attempt, Json(cents): Json<u32>) -> Json<u32> {
        Json(
            attempt
                .step("double", || async { Ok::<_, ()>(cents * 2) })
                .await
                .unwrap(),
        )
    }
    let _: Router = Router::new().route("/", post(pay));
    assert_eq!(pay_unprotected(Attempt::unrecorded(), Json(21)).await.0, 42);
}

#[tokio::test]
async fn without_a_handle_the_handler_does_not_run() {
    #[idempotent(required = false)]
    async fn handler() -> &'static str {
        "ran"
    }
    let server = Server::start(Router::new().route("/", post(handler))).await;
    server.post("/").send().await.refused(500, "misconfigured");
    server
        .post("/")
        .without("idempotency-key")
        .send()
        .await
        .refused(500, "misconfigured");
}

#[tokio::test]
async fn state_can_be_a_trait_object_and_a_body_can_hold_an_impl() {
    type Name = Arc<dyn std::fmt::Display + Send + Sync>;
    #[idempotent]
    async fn handler(State(name): State<Name>, _: String) -> String {
        struct Local;
        impl Local {
            fn new() -> Self {
                Self
            }
        }
        Local::new();
        name.to_string()
    }
    let app = Router::new().route("/", post(handler));
    let server = Server::with_extension(app.with_state(Arc::new("shop") as Name)).await;
    assert_eq!(once(&server.post("/"), 200).await, "shop");
}
