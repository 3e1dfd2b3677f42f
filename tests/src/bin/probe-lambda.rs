//! The probe's axum app as a Lambda function. It reads `STORE`, `EFFECTS`, the optional variables of
//! [`idempot_probe::server`], and Lambda's own.

#[tokio::main]
async fn main() -> Result<(), lambda_http::Error> {
    let probe = idempot_probe::server::probe().await;
    idempot_probe::apps::lambda::serve(probe.map_err(|error| error.to_string())?).await
}
