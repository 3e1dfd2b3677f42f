use axum::body::{Body, to_bytes};
use axum::http::{Request, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde::Serialize;
use serde_json::Value;

use crate::Error;

pub async fn post(
    url: &str,
    key: &str,
    body: &impl Serialize,
) -> Result<(StatusCode, Value), Error> {
    let request = Request::post(url)
        .header("Idempotency-Key", key)
        .header("Content-Type", "application/json")
        .body(Body::from(serde_json::to_vec(body)?))?;
    let client = Client::builder(TokioExecutor::new()).build_http();
    let (head, body) = client.request(request).await?.into_parts();
    let body = to_bytes(Body::new(body), 1 << 20).await?;
    Ok((head.status, serde_json::from_slice(&body)?))
}
