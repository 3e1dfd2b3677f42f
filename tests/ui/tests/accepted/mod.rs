//! Functions that reach the attribute in an unusual shape, and must not be errors.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use idempot::store::async_trait;
use idempot::store::memory::MemoryStore;
use idempot::{Attempt, ErrorKind, Idempot, Result, idempotent};

struct App {
    idempot: Idempot,
    runs: AtomicU32,
}

impl App {
    fn new() -> Self {
        Self {
            idempot: Idempot::new(MemoryStore::new()),
            runs: AtomicU32::new(0),
        }
    }

    fn run(&self) -> u32 {
        self.runs.fetch_add(1, SeqCst) + 1
    }
}

#[async_trait]
trait Mailer: Sync {
    fn app(&self) -> &App;

    async fn send(&self, id: u8, text: &str) -> Result<String>;

    #[idempotent(with = self.app().idempot, namespace = "remind", key = id)]
    async fn remind(&self, id: u8) -> Result<u32> {
        Ok(self.app().run())
    }
}

#[async_trait]
impl Mailer for App {
    fn app(&self) -> &App {
        self
    }

    #[idempotent(with = self.idempot, namespace = "send", key = id, fingerprint = text)]
    async fn send(&self, id: u8, attempt: Attempt, text: &str) -> Result<String> {
        if text.is_empty() {
            return Ok(String::new());
        }
        Ok(format!("{text} {} {}", attempt.key(), self.run()))
    }
}

#[tokio::test]
async fn a_method_under_async_trait_runs_once() {
    let mailer: &dyn Mailer = &App::new();
    for _ in 0..2 {
        assert_eq!(mailer.send(7, "hi").await.unwrap(), "hi 7 1");
        assert_eq!(mailer.send(8, "").await.unwrap(), "");
        assert_eq!(mailer.remind(7).await.unwrap(), 2);
    }
    let reused = mailer.send(7, "bye").await.unwrap_err();
    assert_eq!(reused.kind(), ErrorKind::KeyReused);
}

#[cfg(feature = "transaction")]
#[tokio::test]
async fn a_method_under_async_trait_can_ask_for_a_transaction() {
    use idempot::store::postgres::sqlx::{Connection, PgConnection};

    #[async_trait]
    trait Ledger {
        async fn book(&self, id: &str) -> Result<bool>;
    }

    #[async_trait]
    impl Ledger for App {
        #[idempotent(with = self.idempot, namespace = "book", key = id, transaction = tx)]
        async fn book(&self, tx: &mut PgConnection, id: &str) -> Result<bool> {
            Ok(tx.ping().await.is_ok())
        }
    }

    // The memory store has none to give.
    let refusal = App::new().book("a").await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Misconfigured);
}

#[idempotent(with = app.idempot, namespace = "conditional", key = id)]
async fn conditional(
    app: &App,
    #[cfg(not(test))] attempt: Attempt,
    #[cfg(test)]
    #[cfg(not(test))]
    missing: Missing,
    #[cfg(test)] id: u8,
) -> Result<u32> {
    Ok(app.run())
}

#[tokio::test]
async fn an_argument_can_be_under_cfg() {
    let app = App::new();
    for (id, run) in [(1, 1), (2, 2), (1, 1)] {
        assert_eq!(conditional(&app, id).await.unwrap(), run);
    }
}

#[cfg(feature = "axum")]
#[test]
fn an_axum_handlers_argument_can_be_under_cfg() {
    #[idempot_axum::idempotent]
    async fn create(#[cfg(test)] text: String, #[cfg(not(test))] _: Missing) -> String {
        text
    }

    let router = axum::Router::<()>::new().route("/", axum::routing::post(create));
    assert!(router.has_routes());
}
