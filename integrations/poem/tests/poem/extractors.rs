//! Handlers take what they would take without the attribute.

use idempot_poem::idempotent;
use poem::http::StatusCode;
use poem::web::{Data, Form, Json, Multipart, Path, Query};
use poem::{Body, FromRequest, Request, RequestBody, Result, Route, handler, post};
use serde::Deserialize;

use crate::app::{App, Runs, once};

#[derive(Deserialize)]
struct Order {
    item: String,
}

#[tokio::test]
async fn json_is_compared_as_it_was_sent_and_its_rejection_leaves_the_key() {
    #[idempotent]
    #[handler]
    async fn create(Json(Order { item }): Json<Order>) -> String {
        item
    }

    let app = App::start(create).await;
    let call = app.post("/");
    call.clone().json("{}").send().await.ran(400);
    assert!(app.store.take_calls().is_empty());
    let first = once(&call.clone().json(r#"{"item":"book"}"#), 200).await;
    assert_eq!(first.text(), "book");
    let unknown_member = call.json(r#"{"item":"book","gift":true}"#);
    unknown_member.send().await.refused(422, "key-reused");
}

#[tokio::test]
async fn a_form_a_path_a_query_and_the_request_arrive_under_nested_routes() {
    #[idempotent]
    #[handler]
    async fn create(
        Path(shop): Path<u32>,
        Form(form): Form<Order>,
        Query(query): Query<Order>,
        request: &Request,
    ) -> String {
        format!(
            "{shop} {} {} {}",
            form.item,
            query.item,
            request.uri().path()
        )
    }

    let nested = || Route::new().at("/shops/:shop", post(create));
    let app = App::start(Route::new().nest("/a", nested()).nest("/b", nested())).await;
    let call = app.post("/a/shops/7?item=pen").form("item=book");
    assert_eq!(once(&call, 200).await.text(), "7 book pen /shops/7");
    for other in [
        call.clone().form("item=ink"),
        call.target("/b/shops/7?item=pen"),
    ] {
        other.send().await.refused(422, "key-reused");
    }
}

#[tokio::test]
async fn an_upload_counts_though_the_handler_reads_it_late() {
    #[idempotent]
    #[handler]
    async fn upload(mut parts: Multipart) -> Result<String> {
        Ok(parts.next_field().await?.unwrap().text().await?)
    }

    let app = App::start(upload).await;
    let call = app.post("/");
    let with = |boundary: &str, content: &str| {
        let body = format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"f\"; filename=\"a.txt\"\r\n\
             Content-Type: text/plain\r\n\r\n{content}\r\n--{boundary}--\r\n"
        );
        let content_type = format!("multipart/form-data; boundary={boundary}");
        call.clone().body(&content_type, body)
    };
    let first = with("X", "hi").send().await.ran(200);
    assert_eq!(first.text(), "hi");
    with("YY", "hi").send().await.replays(&first);
    with("X", "ho").send().await.refused(422, "key-reused");
}

#[tokio::test]
async fn a_body_counts_however_much_of_it_the_extractors_read() {
    #[idempotent]
    #[handler]
    async fn eager(body: Vec<u8>) -> Vec<u8> {
        body
    }

    #[idempotent]
    #[handler]
    async fn lazy(body: Body) -> Result<Vec<u8>> {
        Ok(body.into_vec().await?)
    }

    #[idempotent]
    #[handler]
    async fn piped(body: Body) -> Body {
        body
    }

    #[idempotent]
    #[handler]
    async fn unread() {}

    let route = Route::new().at("/eager", eager).at("/lazy", lazy);
    let app = App::start(route.at("/piped", piped).at("/unread", unread)).await;
    let body: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    for path in ["/eager", "/lazy", "/piped", "/unread"] {
        for call in [app.post(path), app.post(path).chunked()] {
            let first = once(&call.clone().body("image/png", &body), 200).await;
            assert!(path == "/unread" || first.body == body, "{path}");
            let other_end = call.body("image/png", [&body[..], b"!"].concat());
            other_end.send().await.refused(422, "key-reused");
        }
    }
}

/// Borrows the request, as `Data<&T>` does.
struct User<'a>(&'a str);

impl<'a> FromRequest<'a> for User<'a> {
    async fn from_request(request: &'a Request, _: &mut RequestBody) -> Result<Self> {
        Ok(Self(
            request.header("x-user").ok_or(StatusCode::UNAUTHORIZED)?,
        ))
    }
}

#[tokio::test]
async fn no_caller_reaches_a_replay_without_passing_the_extractors() {
    #[idempotent(scope = global)]
    #[handler]
    async fn create(_user: User<'_>) {}

    let app = App::start(create).await;
    let stranger = app.post("/");
    once(&stranger.clone().header("x-user", "ann"), 200).await;
    app.store.take_calls();
    stranger.send().await.ran(401);
    assert!(app.store.take_calls().is_empty());
}

#[tokio::test]
async fn scope_covers_a_check_in_the_handler_which_a_replay_skips() {
    #[idempotent(scope = name)]
    #[handler]
    async fn create(User(name): User<'_>) -> StatusCode {
        match name {
            "ann" => StatusCode::CREATED,
            _ => StatusCode::FORBIDDEN,
        }
    }

    let app = App::start(create).await;
    let call = app.post("/");
    once(&call.clone().header("x-user", "ann"), 201).await;
    call.header("x-user", "bob").send().await.ran(403);
}

#[tokio::test]
async fn expressions_borrow_what_patterns_bind() {
    #[idempotent(key = item, scope = (shop, user.0), fingerprint = none)]
    #[handler]
    async fn create(
        user: User<'_>,
        Path(ref shop): Path<String>,
        Json(Order { mut item }): Json<Order>,
        runs: Data<&Runs>,
    ) -> String {
        item.push_str(&format!(" {shop} {}", runs.next()));
        item
    }

    let app = App::start(Route::new().at("/:shop", create)).await;
    let call = app.post("/north").without("idempotency-key");
    let call = call.header("x-user", "ann").json(r#"{"item":"a"}"#);
    assert_eq!(once(&call, 200).await.text(), "a north 1");
    once(&call.clone().header("x-user", "bob"), 200).await;
    once(&call.json(r#"{"item":"b"}"#), 200).await;
    assert_eq!(app.runs.count(), 3);
}
