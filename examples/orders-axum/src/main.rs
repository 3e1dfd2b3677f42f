//! An orders API that is safe to retry, with its keys in SQLite: `cargo run -p orders-axum`.

use std::env;

use axum::http::StatusCode;
use axum::routing::post;
use axum::{Extension, Json, Router};
use idempot_axum::{Idempot, idempotent};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use uuid::Uuid;

#[derive(Deserialize)]
struct NewOrder {
    item: String,
}

#[derive(Serialize)]
struct Order {
    id: Uuid,
    item: String,
}

#[idempotent(ttl = "24h", exclude = "$.meta.ts", methods = [POST, PATCH])]
async fn create(Json(NewOrder { item }): Json<NewOrder>) -> (StatusCode, Json<Order>) {
    let id = Uuid::new_v4();
    println!("made order {id}");
    (StatusCode::CREATED, Json(Order { id, item }))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let idempot = Idempot::connect(env::var("STORE").unwrap_or("sqlite://keys.db".into())).await?;
    let app = Router::new()
        .route("/orders", post(create))
        .layer(Extension(idempot.clone()));

    let listener = TcpListener::bind(format!(
        "127.0.0.1:{}",
        env::var("PORT").unwrap_or("3000".into())
    ))
    .await?;
    println!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener, app)
        .with_graceful_shutdown(async { drop(tokio::signal::ctrl_c().await) })
        .await?;

    // Handlers whose clients have gone still have responses to store.
    Ok(idempot.close().await?)
}
