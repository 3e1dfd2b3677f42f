//! An orders API that is safe to retry, with its keys in SQLite: `cargo run -p orders-poem`.

use std::env;

use idempot_poem::{Idempot, idempotent};
use poem::http::StatusCode;
use poem::listener::TcpAcceptor;
use poem::web::Json;
use poem::{EndpointExt, Route, Server, handler, post};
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
#[handler]
async fn create(Json(NewOrder { item }): Json<NewOrder>) -> (StatusCode, Json<Order>) {
    let id = Uuid::new_v4();
    println!("made order {id}");
    (StatusCode::CREATED, Json(Order { id, item }))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let idempot = Idempot::connect(env::var("STORE").unwrap_or("sqlite://keys.db".into())).await?;
    let app = Route::new()
        .at("/orders", post(create))
        .data(idempot.clone());

    let port = env::var("PORT").unwrap_or("3000".into());
    let listener = TcpListener::bind(format!("127.0.0.1:{port}")).await?;
    println!("listening on http://{}", listener.local_addr()?);
    let interrupted = async { drop(tokio::signal::ctrl_c().await) };
    Server::new_with_acceptor(TcpAcceptor::from_tokio(listener)?)
        .run_with_graceful_shutdown(app, interrupted, None)
        .await?;

    // Handlers whose clients have gone still have responses to store.
    Ok(idempot.close().await?)
}
