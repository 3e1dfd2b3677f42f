//! poem drops a handler's future when its connection is reset.

use std::sync::Arc;

use idempot_poem::idempotent;
use idempot_test_support::{Call, eventually};
use poem::web::Data;
use poem::{Endpoint, EndpointExt, FromRequest, Request, RequestBody, Result, handler};
use tokio::sync::Semaphore;

use crate::app::{App, Runs};

/// Holds a request until the test lets it go on.
#[derive(Clone)]
struct Gate {
    open: Arc<Semaphore>,
    entered: Runs,
    /// Counts the ends of waits, cancelled or not.
    left: Runs,
    /// Counts the ends of the futures that poem polls.
    dropped: Runs,
}

struct CountsDrop(Runs);

impl Drop for CountsDrop {
    fn drop(&mut self) {
        self.0.next();
    }
}

impl Gate {
    async fn start(endpoint: impl Endpoint + 'static) -> (Self, App) {
        let gate = Self {
            open: Semaphore::new(0).into(),
            entered: Runs::default(),
            left: Runs::default(),
            dropped: Runs::default(),
        };
        let watched = endpoint.around(async |endpoint, request| {
            let _end = CountsDrop(request.data::<Self>().unwrap().dropped.clone());
            endpoint.call(request).await
        });
        (gate.clone(), App::start(watched.data(gate)).await)
    }

    async fn pass(&self) {
        let _end = CountsDrop(self.left.clone());
        self.entered.next();
        let _ = self.open.acquire().await;
    }

    /// Resets the connection of a request that waits here.
    async fn abandon(&self, call: &Call) {
        let connection = call.send_and_hold().await;
        eventually("it waits", async || self.entered.count() == 1).await;
        drop(connection);
        eventually("poem drops it", async || self.dropped.count() == 1).await;
    }

    async fn until_cancelled(&self) {
        eventually("the wait is cancelled", async || self.left.count() == 1).await;
    }
}

#[idempotent]
#[handler]
async fn slow(gate: Data<&Gate>, request: &Request, runs: Data<&Runs>) -> String {
    gate.pass().await;
    format!("{} {}", request.uri(), runs.next())
}

#[tokio::test]
async fn a_handler_goes_on_with_what_it_borrows() {
    let (gate, app) = Gate::start(slow).await;
    let call = app.post("/orders");
    gate.abandon(&call).await;
    call.send().await.refused(409, "in-flight");

    gate.open.add_permits(1);
    app.idempot.drain().await;
    let replay = call.send().await;
    assert_eq!((replay.is_replay(), replay.text()), (true, "/orders 1"));
}

#[tokio::test]
async fn a_request_that_passes_through_is_cancelled_as_usual() {
    let (gate, app) = Gate::start(slow).await;
    gate.abandon(&app.post("/").method("GET")).await;
    gate.until_cancelled().await;
}

#[tokio::test]
async fn a_request_that_is_dropped_in_an_extractor_claims_nothing() {
    struct Slow;

    impl FromRequest<'_> for Slow {
        async fn from_request(request: &Request, _: &mut RequestBody) -> Result<Self> {
            request.data::<Gate>().unwrap().pass().await;
            Ok(Self)
        }
    }

    #[idempotent]
    #[handler]
    async fn create(_: Slow) {}

    let (gate, app) = Gate::start(create).await;
    gate.abandon(&app.post("/")).await;
    gate.until_cancelled().await;
    assert!(app.store.take_calls().is_empty());
}

#[tokio::test]
async fn a_handler_sees_the_task_locals_of_its_request() {
    tokio::task_local!(static TENANT: &'static str);

    #[idempotent]
    #[handler]
    async fn create() -> &'static str {
        tokio::task::yield_now().await;
        TENANT.get()
    }

    let scoped =
        create.around(async |inner, request| TENANT.scope("north", inner.call(request)).await);
    let app = App::start(scoped).await;
    assert_eq!(app.post("/").send().await.ran(200).text(), "north");
}
