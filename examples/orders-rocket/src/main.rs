//! An orders API that is safe to retry, with its keys in SQLite: `cargo run -p orders-rocket`.

use std::env;

use idempot_rocket::{Idempot, IdempotFairing, idempotent};
use rocket::http::Status;
use rocket::serde::json::Json;
use rocket::{Config, post, routes};
use serde::{Deserialize, Serialize};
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
#[post("/orders", data = "<order>")]
async fn create(order: Json<NewOrder>) -> (Status, Json<Order>) {
    let (id, item) = (Uuid::new_v4(), order.0.item);
    println!("made order {id}");
    (Status::Created, Json(Order { id, item }))
}

#[rocket::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let idempot = Idempot::connect(env::var("STORE").unwrap_or("sqlite://keys.db".into())).await?;
    let port: u16 = env::var("PORT").map_or(Ok(3000), |port| port.parse())?;
    rocket::custom(Config::figment().merge(("port", port)))
        .attach(IdempotFairing::new(idempot.clone()))
        .mount("/", routes![create])
        .launch()
        .await?;

    Ok(idempot.close().await?)
}
