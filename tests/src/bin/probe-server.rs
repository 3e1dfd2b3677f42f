//! The probe app as a process, for races, `kill -9` and checks from outside.
//!
//! It listens on 127.0.0.1 and reads `FRAMEWORK` (`axum`, `actix`, `rocket`, `poem`, `tower`,
//! `actix-middleware`, `poem-middleware`), `STORE` (a URL), `PORT`, `EFFECTS` (a file) and,
//! optionally, `LEASE`, `TTL` and `BREAKER_COOLDOWN`. SIGTERM stops it gracefully.

use std::env;
use std::error::Error;
use std::fs::OpenOptions;
use std::net::{Ipv4Addr, TcpListener};

use idempot::{Builder, Idempot};
use idempot_tests::apps::{self, MAX_BODY, Probe};
use tokio::signal::unix::{SignalKind, signal};

fn required(name: &str) -> Result<String, String> {
    env::var(name).map_err(|_| format!("set {name}"))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (framework, url) = (required("FRAMEWORK")?, required("STORE")?);
    let effects = OpenOptions::new()
        .create(true)
        .append(true)
        .open(required("EFFECTS")?)?;

    let mut builder = Idempot::builder(idempot::store::connect(&url).await?).max_body(MAX_BODY);
    type Setter = fn(Builder, String) -> Builder;
    let optional: [(_, Setter); 3] = [
        ("LEASE", Builder::lease),
        ("TTL", Builder::ttl),
        ("BREAKER_COOLDOWN", Builder::breaker_cooldown),
    ];
    for (name, set) in optional {
        if let Some(value) = env::var(name).ok().filter(|value| !value.is_empty()) {
            builder = set(builder, value);
        }
    }
    let idempot = builder.build()?;

    #[allow(unused_mut, reason = "without the SQL stores")]
    let mut probe = Probe::new(idempot.clone(), Some(effects));
    #[cfg(feature = "sql")]
    {
        probe.ledger = apps::ledger::Database::prepare(&url).await;
    }

    let mut terminate = signal(SignalKind::terminate())?;
    let stop = Box::pin(async move {
        terminate.recv().await;
    });
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, required("PORT")?.parse()?))?;
    apps::serve(&framework, probe, listener, stop).await;
    Ok(idempot.close().await?)
}
