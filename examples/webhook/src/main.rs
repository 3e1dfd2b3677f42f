//! A webhook that handles each event once, however often it comes: `cargo run -p webhook`.
//!
//! ```sh
//! curl -i http://127.0.0.1:3000/hooks/billing -H 'Authorization: Bearer example' \
//!   --json '{"id": "evt_1", "type": "invoice.paid", "delivery": 1}'
//! ```

use std::env;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::{StatusCode, request::Parts};
use axum::routing::post;
use axum::{Extension, Json, Router};
use idempot_axum::{Idempot, idempotent};
use serde::Deserialize;
use tokio::net::TcpListener;

#[derive(Deserialize)]
struct Event {
    id: String,
    r#type: String,
}

/// Stands for the check of the sender's signature. Extractors run before the key is looked at, so a
/// forged delivery neither takes an event's id nor sees its response.
struct Sender;

impl<S: Sync> FromRequestParts<S> for Sender {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        match parts.headers.get(AUTHORIZATION) {
            Some(token) if token == "Bearer example" => Ok(Self),
            _ => Err(StatusCode::UNAUTHORIZED),
        }
    }
}

/// Redeliveries differ in their counters and timestamps, so the id alone says which event it is.
/// The ttl must outlast the sender's retries.
#[idempotent(key = event.id, scope = global, fingerprint = none, ttl = "7d", wait = "5s")]
async fn billing(_: Sender, Json(event): Json<Event>) -> StatusCode {
    println!("handled {:?}, of type {:?}", event.id, event.r#type);
    StatusCode::NO_CONTENT
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let store = env::var("STORE").unwrap_or("sqlite://events.db".into());
    let idempot = Idempot::connect(store).await?;
    let app = Router::new()
        .route("/hooks/billing", post(billing))
        .layer(Extension(idempot.clone()));

    let port = env::var("PORT").unwrap_or("3000".into());
    let listener = TcpListener::bind(format!("127.0.0.1:{port}")).await?;
    println!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener, app)
        .with_graceful_shutdown(async { drop(tokio::signal::ctrl_c().await) })
        .await?;
    Ok(idempot.close().await?)
}
