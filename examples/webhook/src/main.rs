//! A webhook that handles each event once, however often it comes: `cargo run -p webhook`.
//!
//! ```sh
//! event='{"id": "evt_1", "type": "invoice.paid", "delivery": 1}'
//! signature=$(printf %s "$event" | openssl dgst -sha256 -hmac example -r | cut -c -64)
//! curl -i http://127.0.0.1:3000/hooks/billing -H "X-Signature: $signature" --json "$event"
//! ```

use std::env;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Extension, Json, Router};
use hmac::{Hmac, KeyInit, Mac};
use idempot_axum::{Idempot, idempotent};
use serde::Deserialize;
use sha2::Sha256;
use tokio::net::TcpListener;

/// Shared with the sender. A real one comes from the configuration.
const SECRET: &[u8] = b"example";

#[derive(Deserialize)]
struct Event {
    id: String,
    r#type: String,
}

/// An event whose signature is right. Extractors run before the key is looked at, so a forged
/// delivery neither takes an event's id nor sees its response.
struct Signed(Event);

impl<S: Send + Sync> FromRequest<S> for Signed {
    type Rejection = StatusCode;

    async fn from_request(request: Request, state: &S) -> Result<Self, StatusCode> {
        let signature = request.headers().get("x-signature");
        let signature = signature.and_then(|text| hex::decode(text).ok());
        let body = Bytes::from_request(request, state).await;
        let body = body.map_err(|rejection| rejection.status())?;
        Hmac::<Sha256>::new_from_slice(SECRET)
            .expect("HMAC takes a key of any length")
            .chain_update(&body)
            .verify_slice(&signature.unwrap_or_default())
            .map_err(|_| StatusCode::UNAUTHORIZED)?;
        let Json(event) = Json::from_bytes(&body).map_err(|rejection| rejection.status())?;
        Ok(Self(event))
    }
}

/// Redeliveries differ in their counters and timestamps, so the id alone says which event it is.
/// The ttl must outlast the sender's retries.
#[idempotent(key = event.id, scope = global, fingerprint = none, ttl = "7d", wait = "5s")]
async fn billing(Signed(event): Signed) -> StatusCode {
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
