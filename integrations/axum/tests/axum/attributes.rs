use std::sync::{Arc, Mutex};

use axum::routing::post;
use axum::{Json, Router, debug_handler};
use idempot_axum::idempot::http::Problem;
use idempot_axum::idempot::http::openapi::{IdempotencyKey, Refusals};
use idempot_axum::idempotent;
use utoipa::OpenApi;

use crate::{Server, once};

fn span_name() -> String {
    tracing::Span::current()
        .metadata()
        .unwrap()
        .name()
        .to_owned()
}

#[tracing::instrument(skip_all)]
#[idempotent]
async fn above(Json(_): Json<u32>) -> String {
    span_name()
}

#[idempotent]
#[tracing::instrument(fields(double = number * 2))]
#[debug_handler]
async fn below(Json(number): Json<u32>) -> String {
    span_name()
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

// One test, with the global subscriber: tracing caches for all threads whether anyone listens.
#[tokio::test]
async fn spans_keep_their_names_and_a_missing_handle_logs_the_line_to_add() {
    let log = Log::default();
    let writer = log.clone();
    tracing_subscriber::fmt()
        .with_writer(move || writer.clone())
        .init();

    let app = Router::new()
        .route("/above", post(above))
        .route("/below", post(below));
    let server = Server::with_extension(app.clone()).await;
    assert_eq!(once(&server.post("/above").json("1"), 200).await, "above");
    assert_eq!(once(&server.post("/below").json("1"), 200).await, "below");

    let refusal = Server::start(app)
        .await
        .post("/above")
        .json("1")
        .send()
        .await
        .json();
    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    let line = log
        .lines()
        .find(|line| line.contains(refusal["instance"].as_str().unwrap()))
        .unwrap();
    assert!(line.contains(".layer(Extension(idempot))"), "{line}");
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
struct Order {
    item: String,
}

/// Makes an order.
#[utoipa::path(post, path = "/first", params(IdempotencyKey), responses((status = 200), Refusals))]
#[idempotent]
async fn first(Json(order): Json<Order>) -> String {
    order.item
}

/// Makes an order.
#[idempotent]
#[utoipa::path(post, path = "/second", params(IdempotencyKey), responses((status = 200), Refusals))]
async fn second(Json(order): Json<Order>) -> String {
    order.item
}

#[tokio::test]
async fn an_openapi_document_names_the_key_and_the_refusals_in_either_order() {
    #[derive(OpenApi)]
    #[openapi(paths(first, second), components(schemas(Problem)))]
    struct Api;

    let server = Server::with_extension(
        Router::new()
            .route("/first", post(first))
            .route("/second", post(second)),
    )
    .await;
    let document = serde_json::to_value(Api::openapi()).unwrap();
    for path in ["/first", "/second"] {
        let operation = &document["paths"][path]["post"];
        assert_eq!(operation["summary"], "Makes an order.");
        assert_eq!(operation["parameters"][0]["name"], "Idempotency-Key");
        assert!(operation["requestBody"].to_string().contains("Order"));
        assert!(
            operation["responses"]["422"]["description"]
                .as_str()
                .unwrap()
                .contains("key-reused")
        );
        assert_eq!(
            once(&server.post(path).json(r#"{"item":"hat"}"#), 200).await,
            "hat"
        );
    }

    let refusal = server
        .post("/first")
        .key("short")
        .json(r#"{"item":"hat"}"#)
        .send()
        .await
        .json();
    let required = document["components"]["schemas"]["Problem"]["required"]
        .as_array()
        .unwrap();
    assert_eq!(required.len(), refusal.as_object().unwrap().len());
    assert!(
        required
            .iter()
            .all(|member| refusal.get(member.as_str().unwrap()).is_some())
    );
}
