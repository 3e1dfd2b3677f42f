//! The API that takes payments.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Extension, Json, Router};
use idempot_axum::idempot::store::postgres::sqlx::{self, Connection, PgConnection};
use idempot_axum::{Attempt, Idempot, idempotent};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

use crate::{Error, client};

pub const BEFORE_THE_RECORD: &str = "after the charge, before its step is recorded";
pub const AFTER_THE_RECORD: &str = "after the step is recorded, before the response";

#[derive(Deserialize, Serialize)]
struct Payment {
    cents: i64,
}

#[derive(Serialize)]
struct Receipt {
    charge: String,
}

type Paid = Result<(StatusCode, Json<Receipt>), StatusCode>;

struct Shop {
    provider: String,
    crash: String,
}

#[idempotent]
async fn pay(
    State(shop): State<Arc<Shop>>,
    attempt: Attempt,
    Json(payment): Json<Payment>,
) -> Paid {
    let charge = shop.charge(&attempt, &payment).await?;
    shop.may_crash(AFTER_THE_RECORD);
    Ok((StatusCode::CREATED, Json(Receipt { charge })))
}

/// The row and the stored response commit together, so the row of an attempt that dies is undone.
#[idempotent(transaction = tx)]
async fn pay_and_book(
    State(shop): State<Arc<Shop>>,
    attempt: Attempt,
    tx: &mut PgConnection,
    Json(payment): Json<Payment>,
) -> Paid {
    let charge = shop.charge(&attempt, &payment).await?;
    sqlx::query("INSERT INTO payments_example (charge, cents) VALUES ($1, $2)")
        .bind(&charge)
        .bind(payment.cents)
        .execute(&mut *tx)
        .await
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    shop.may_crash(AFTER_THE_RECORD);
    Ok((StatusCode::CREATED, Json(Receipt { charge })))
}

impl Shop {
    /// A retry skips the step once it is recorded. Until then the derived key, which is the same in
    /// every retry, keeps the provider from charging again.
    async fn charge(&self, attempt: &Attempt, payment: &Payment) -> Result<String, StatusCode> {
        let step = attempt.step("charge", || {
            self.call_provider(attempt.derive("provider"), payment)
        });
        step.await.map_err(|_| StatusCode::BAD_GATEWAY)
    }

    async fn call_provider(&self, key: String, payment: &Payment) -> Result<String, Error> {
        eprintln!("shop:     calls the provider with the key {key}");
        let (status, charge) = client::post(&self.provider, &key, payment).await?;
        if !status.is_success() {
            return Err(format!("the provider answered {status}").into());
        }
        self.may_crash(BEFORE_THE_RECORD);
        Ok(serde_json::from_value(charge)?)
    }

    fn may_crash(&self, point: &str) {
        if self.crash == point {
            eprintln!("shop:     CRASHES {point}");
            // No destructor runs, and nothing more reaches the store.
            std::process::exit(1);
        }
    }
}

pub async fn serve(store: &str, provider: &str, crash: &str) -> Result<(), Error> {
    let handler = if store.starts_with("postgres") {
        let table = "CREATE TABLE IF NOT EXISTS payments_example (charge text, cents bigint)";
        sqlx::query(table)
            .execute(&mut PgConnection::connect(store).await?)
            .await?;
        post(pay_and_book)
    } else {
        post(pay)
    };
    let store = idempot_axum::idempot::store::connect(store).await?;
    // Short, so that the customer need not wait long for a dead shop's key.
    let idempot = Idempot::builder(store).lease("2s").build()?;
    let app = Router::new()
        .route("/payments", handler)
        .layer(Extension(idempot))
        .with_state(Arc::new(Shop {
            provider: provider.into(),
            crash: crash.into(),
        }));

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}/payments", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}
