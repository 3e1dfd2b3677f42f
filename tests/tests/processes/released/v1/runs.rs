//! The records of the runner, of a plain function, of a step and of an entry driven by hand.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::future::pending;
use std::time::{Duration, SystemTime};

use idempot::{Entry, ErrorKind, Idempot, Name, Receipt, RunError, State, Ttl, idempotent};
use serde::Serialize;

use super::Effects;

const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

type Charge = (String, u64, Option<bool>);
type Outcome<T> = Result<Receipt<T>, RunError<String>>;

#[derive(Serialize)]
struct Order {
    item: &'static str,
    price: f64,
    gift: Option<Option<bool>>,
    stock: BTreeMap<u8, &'static str>,
}

fn order(item: &'static str) -> Order {
    Order {
        item,
        price: 0.1,
        gift: Some(None),
        stock: [(10, "north"), (9, "south")].into(),
    }
}

fn charge() -> Charge {
    ("ch_\u{f6}".to_owned(), u64::MAX, None)
}

struct Runs<'a>(&'a Idempot, &'a Effects);

impl Runs<'_> {
    async fn effect<T>(&self, result: Result<T, String>) -> Result<T, String> {
        self.1.add();
        result
    }

    async fn derived(&self) -> Outcome<Charge> {
        let run = self
            .0
            .run(&order("book"))
            .namespace("checkout")
            .keep_payload(true);
        run.execute(|| self.effect(Ok(charge()))).await
    }

    async fn keyed(&self, item: &'static str) -> Outcome<Charge> {
        let run = self.0.run(&order(item)).key(("order", 17)).scope("ann");
        run.execute(|| self.effect(Ok(charge()))).await
    }

    async fn failed(&self) -> Outcome<()> {
        let run = self.0.run(&"failed").keep_failures();
        run.execute(|| self.effect(Err("declined".to_owned())))
            .await
    }

    async fn discarded(&self) -> Outcome<Option<()>> {
        let run = self.0.run(&"discarded").discard_value();
        run.execute(|| self.effect(Ok(()))).await
    }

    async fn timed_out(&self) -> Outcome<()> {
        let run = self.0.run(&"timed out").timeout("50ms");
        run.execute(|| async { self.effect(Ok(())).await.and(pending().await) })
            .await
    }

    async fn dated(&self) -> Outcome<()> {
        let run = self.0.run(&"dated").ttl(CENTURY);
        run.execute(|| self.effect(Ok(()))).await
    }

    /// An attempt that fails after its step, and so leaves only the step's record. The step keeps
    /// the key that it would have sent downstream, which a retry has to derive again.
    async fn step(&self, item: &'static str) -> Result<(), RunError<String>> {
        let run = self.0.run(&order(item)).namespace("pay").key("order-18");
        let failure = run.execute_with(|attempt| async move {
            let key = attempt.derive("provider");
            let sent = attempt
                .step("charge", || self.effect(Ok(key.clone())))
                .await;
            Err::<(), _>(sent.map(|sent| assert_eq!(sent, key)))
        });
        failure.await.unwrap_err().into_operation_error().unwrap()
    }
}

#[idempotent(with = idempot, namespace = "welcome-mail", key = user, fingerprint = subject)]
async fn welcome(
    idempot: &Idempot,
    effects: &Effects,
    user: u64,
    subject: &str,
) -> idempot::Result<String> {
    effects.add();
    Ok(format!("{subject}, {user}"))
}

fn by_hand(idempot: &Idempot) -> Entry {
    idempot.entry(Name::key("by hand")).unwrap()
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T, RunError<String>>, kind: ErrorKind) {
    assert!(
        matches!(&result, Err(RunError::Idempot(error)) if error.kind() == kind),
        "{result:?}"
    );
}

#[track_caller]
fn replayed<T>(outcome: Outcome<T>) -> T {
    let receipt = outcome.unwrap();
    assert!(receipt.replayed);
    receipt.value
}

pub async fn write(idempot: &Idempot, effects: &Effects) {
    let runs = Runs(idempot, effects);
    runs.derived().await.unwrap();
    runs.keyed("book").await.unwrap();
    runs.failed().await.unwrap_err();
    runs.discarded().await.unwrap();
    assert_refused(runs.timed_out().await, ErrorKind::TimedOut);
    runs.dated().await.unwrap();
    runs.step("book").await.unwrap();
    welcome(idempot, effects, 7, "Hello").await.unwrap();
    assert!(by_hand(idempot).register().await.unwrap().is_new);
}

pub async fn replay(idempot: &Idempot, effects: &Effects) {
    let runs = Runs(idempot, effects);
    assert_eq!(replayed(runs.derived().await), charge());
    assert_eq!(replayed(runs.keyed("book").await), charge());
    assert_refused(runs.keyed("pen").await, ErrorKind::KeyReused);
    let failure = runs.failed().await;
    assert!(
        matches!(&failure, Err(RunError::Replayed(text)) if text == "declined"),
        "{failure:?}"
    );
    assert_eq!(replayed(runs.discarded().await), None);
    assert_refused(runs.timed_out().await, ErrorKind::TimedOut);
    replayed(runs.dated().await);
    runs.step("book").await.unwrap();
    assert_refused(runs.step("pen").await, ErrorKind::KeyReused);
    assert_eq!(
        welcome(idempot, effects, 7, "Hello").await.unwrap(),
        "Hello, 7"
    );
    let changed = welcome(idempot, effects, 7, "Goodbye").await;
    assert_eq!(changed.unwrap_err().kind(), ErrorKind::KeyReused);

    let entry = idempot.entry(Name::payload(&order("book")).namespace("checkout"));
    let record = entry.unwrap().get().await.unwrap().unwrap();
    assert_eq!(
        (record.state(), record.remaining()),
        (State::Completed, Some(Ttl::FOREVER))
    );
    assert_eq!(record.operation(), "checkout");
    assert_eq!(
        record.payload().unwrap(),
        r#"{"gift":"\udc00","item":"book","price":0.1,"stock":{"\udc0010":"north","\udc009":"south"}}"#
    );
}

/// A stored date still means the moment that it meant.
pub async fn check_expiry(idempot: &Idempot) {
    let entry = idempot.entry(Name::payload(&"dated")).unwrap();
    let record = entry.get().await.unwrap().unwrap();
    let end = SystemTime::now() + record.remaining().unwrap().duration().unwrap();
    let life = end.duration_since(record.started()).unwrap();
    assert!(life.abs_diff(CENTURY) < Duration::from_secs(60), "{life:?}");
}

/// Fenced writes still recognise the owner of a released record.
pub async fn change(idempot: &Idempot) {
    let entry = by_hand(idempot);
    let record = entry.get().await.unwrap().unwrap();
    assert_eq!(record.state(), State::Pending);
    entry.renew(record.token()).await.unwrap();
    entry.complete(record.token(), &5).await.unwrap();
    assert_eq!(
        entry.get().await.unwrap().unwrap().value::<u8>().unwrap(),
        5
    );

    let entry = idempot.entry(Name::payload(&"failed")).unwrap();
    assert!(entry.change_ttl("1h").await.unwrap());
    assert!(entry.forget().await.unwrap());
    assert!(!entry.exists().await.unwrap());
}
