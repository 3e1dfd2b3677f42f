use axum::routing::post;
use axum::{Json, Router};
use idempot_axum::idempotent;

struct Order;

#[idempotent]
async fn no_extractor(_order: Order) {}

#[idempotent]
async fn body_first(_body: String, _method: axum::http::Method) {}

#[idempotent]
async fn not_deserializable(_order: Json<Order>) {}

fn main() {
    let _: Router = Router::new().route("/", post(no_extractor));
    let _: Router = Router::new().route("/", post(body_first));
    let _: Router = Router::new().route("/", post(not_deserializable));
}
