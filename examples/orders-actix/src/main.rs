//! An orders API that is safe to retry, with its keys in SQLite: `cargo run -p orders-actix`.

use std::env;

use actix_web::web::Json;
use actix_web::{App, HttpResponse, HttpServer, post};
use idempot_actix::{Idempot, idempotent};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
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

#[idempotent(ttl = "24h", exclude = "$.meta.ts")]
#[post("/orders")]
async fn create(Json(NewOrder { item }): Json<NewOrder>) -> HttpResponse {
    let id = Uuid::new_v4();
    println!("made order {id}");
    HttpResponse::Created().json(Order { id, item })
}

#[actix_web::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let idempot = Idempot::connect(env::var("STORE").unwrap_or("sqlite://keys.db".into())).await?;
    let shared = idempot.clone();
    let port = env::var("PORT").unwrap_or("3000".into());
    let server = HttpServer::new(move || App::new().app_data(shared.clone()).service(create))
        .disable_signals()
        .bind(format!("127.0.0.1:{port}"))?;
    println!("listening on http://{}", server.addrs()[0]);

    let server = server.run();
    let handle = server.handle();
    let shut_down = async {
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            interrupted = tokio::signal::ctrl_c() => interrupted?,
            _ = terminate.recv() => {}
        }
        // Handlers whose clients have gone run on the workers, so drain before those stop.
        handle.pause().await;
        idempot.drain().await;
        handle.stop(true).await;
        Ok(())
    };
    tokio::try_join!(server, shut_down)?;
    Ok(idempot.close().await?)
}
