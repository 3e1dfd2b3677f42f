//! A payment provider that honours `Idempotency-Key`, as real ones do.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::extract::State;
use axum::routing::post;
use axum::{Extension, Json, Router};
use idempot_axum::{Idempot, idempotent};
use serde_json::Value;
use tokio::net::TcpListener;

use crate::Error;

pub struct Provider {
    pub url: String,
    charges: Arc<AtomicUsize>,
}

impl Provider {
    pub async fn start() -> Result<Self, Error> {
        let charges = Arc::<AtomicUsize>::default();
        let app = Router::new()
            .route("/charges", post(charge))
            .layer(Extension(Idempot::connect("memory://").await?))
            .with_state(charges.clone());
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/charges", listener.local_addr()?);
        tokio::spawn(axum::serve(listener, app).into_future());
        Ok(Self { url, charges })
    }

    pub fn charges(&self) -> usize {
        self.charges.load(Relaxed)
    }
}

#[idempotent]
async fn charge(
    State(charges): State<Arc<AtomicUsize>>,
    Json(payment): Json<Value>,
) -> Json<String> {
    println!("provider: CHARGES {} cents", payment["cents"]);
    Json(format!("ch_{}", charges.fetch_add(1, Relaxed) + 1))
}
