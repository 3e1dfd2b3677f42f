//! The probe app as a process, for races, `kill -9` and checks from outside.
//!
//! It listens on 127.0.0.1, and SIGTERM stops it gracefully. It prints a line for each lost lease,
//! store error and change of the breaker.
//!
//! | variable | |
//! |---|---|
//! | `FRAMEWORK` | `axum`, `actix`, `rocket`, `poem`, `tower`, `actix-middleware`, `poem-middleware`, `tonic` |
//! | `STORE`, `PORT`, `EFFECTS` | a URL, a port and a file |
//! | `LEASE`, `TTL`, `STORE_TIMEOUT`, `BREAKER_COOLDOWN`, `MAX_RESPONSE` | optional, as on the builder |
//! | `ENCRYPTION_KEYS` | optional: `<number>:<64 hexadecimal digits>`, separated by commas; empty is off |
//! | `GAUGES` | optional: a file that always holds `<tokio's tasks> <the memory store's records>` |
//! | `RELEASED` | if set, `hold=1` does not hold; otherwise it holds until SIGUSR1 |
//! | `LEDGER_OUTSIDE` | if set, `/ledger` writes its row outside the transaction |
//! | `DRIVER` | if set, `/steps` is a payment on that driver, such as `Own` or `SeaOrm` |

use std::error::Error;
use std::fs::{self, OpenOptions};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, io, thread};

use idempot::store::memory::MemoryStore;
use idempot::{Builder, Event, EventKind, Idempot};
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};

#[cfg(feature = "drivers")]
use crate::apps::payment::Driver;
use crate::apps::{self, MAX_BODY, Probe};

fn required(name: &str) -> Result<String, String> {
    env::var(name).map_err(|_| format!("set {name}"))
}

fn optional(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The probe that the variables describe.
pub async fn probe() -> Result<Probe, Box<dyn Error>> {
    let url = required("STORE")?;
    let effects = OpenOptions::new()
        .create(true)
        .append(true)
        .open(required("EFFECTS")?)?;

    let gauges = optional("GAUGES");
    let memory = MemoryStore::new();
    // A store that comes from a URL does not tell its size.
    let mut builder = if gauges.is_some() && url == "memory://" {
        Idempot::builder(memory.clone())
    } else {
        Idempot::builder(idempot::store::connect(&url).await?)
    };
    #[cfg(feature = "drivers")]
    let driver = (optional("DRIVER").map(|name| Driver::named(&name).ok_or("no such driver")))
        .transpose()?;
    #[cfg(feature = "drivers")]
    if let Some(driver) = driver.filter(|driver| *driver != Driver::Own) {
        apps::ledger::Database::create_table(builder.build()?.store()).await?;
        builder = Idempot::builder(driver.open(&url).await?);
    }
    type Setter = fn(Builder, String) -> Builder;
    let setters: [(_, Setter); 6] = [
        ("ENCRYPTION_KEYS", Builder::encryption_keys),
        ("LEASE", Builder::lease),
        ("TTL", Builder::ttl),
        ("STORE_TIMEOUT", Builder::store_timeout),
        ("BREAKER_COOLDOWN", Builder::breaker_cooldown),
        ("MAX_RESPONSE", Builder::max_response),
    ];
    for (name, set) in setters {
        if let Some(value) = optional(name) {
            builder = set(builder, value);
        }
    }
    let idempot = builder.max_body(MAX_BODY).on_event(tell).build()?;
    if let Some(file) = gauges {
        let runtime = Handle::current();
        thread::spawn(move || write_gauges(file.into(), &runtime, &memory));
    }

    #[allow(unused_mut, reason = "without the SQL stores")]
    let mut probe = Probe::new(idempot.clone(), Some(effects));
    #[cfg(feature = "sql")]
    if let Some(database) = apps::ledger::Database::of(&url) {
        probe.ledger = Some(database);
        // The other routes can do without, as behind a pooler in statement mode.
        if let Err(error) = apps::ledger::Database::create_table(idempot.store()).await {
            eprintln!("/ledger has no table: {error}");
        }
        if optional("LEDGER_OUTSIDE").is_some() {
            database.write_outside(&url);
        }
    }
    #[cfg(feature = "drivers")]
    {
        probe.driver = driver;
    }
    if optional("RELEASED").is_some() {
        probe.release();
    }
    Ok(probe)
}

pub async fn run() -> Result<(), Box<dyn Error>> {
    let (framework, probe) = (required("FRAMEWORK")?, probe().await?);
    let idempot = probe.idempot.clone();
    let (mut release, held) = (signal(SignalKind::user_defined1())?, probe.clone());
    tokio::spawn(async move {
        release.recv().await;
        held.release();
    });

    let mut terminate = signal(SignalKind::terminate())?;
    let stop = Box::pin(async move {
        terminate.recv().await;
    });
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, required("PORT")?.parse()?))?;
    apps::serve(&framework, probe, listener, stop).await;
    Ok(idempot.close().await?)
}

fn tell(event: &Event<'_>) {
    use EventKind::{BreakerChanged, LeaseLost, StoreError};
    if let LeaseLost | StoreError | BreakerChanged = event.kind() {
        eprintln!("event {}", event.kind().as_str());
    }
}

fn write_gauges(file: PathBuf, runtime: &Handle, memory: &MemoryStore) -> io::Result<()> {
    let draft = file.with_extension("draft");
    loop {
        let tasks = runtime.metrics().num_alive_tasks();
        fs::write(&draft, format!("{tasks} {}", memory.len()))?;
        fs::rename(&draft, &file)?;
        thread::sleep(Duration::from_millis(700));
    }
}
