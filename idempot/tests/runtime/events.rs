use std::sync::Arc;

use idempot::EventKind::*;
use idempot::State::{self, Pending};
use idempot::store::memory::MemoryStore;
use idempot::{BreakerState, Builder, ErrorKind, EventKind, Idempot, Name, RecordId, store};
use idempot_test_support::Spy;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::support::{Runs, forbidden, secs};

const COMPLETED: Option<State> = Some(State::Completed);
const FAILED: Option<State> = Some(State::Failed);

struct Seen {
    kind: EventKind,
    state: Option<State>,
    subject: (Option<RecordId>, Option<String>),
    error: Option<ErrorKind>,
    breaker: Option<BreakerState>,
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<Seen>>>);

impl Log {
    fn of(builder: Builder) -> (Idempot, Self) {
        let log = Self::default();
        let seen = log.0.clone();
        let builder = builder.on_event(move |event| {
            seen.lock().push(Seen {
                kind: event.kind(),
                state: event.state(),
                subject: (event.id(), event.operation()),
                error: event.error().map(|error| error.kind()),
                breaker: event.breaker(),
            });
        });
        (builder.build().unwrap(), log)
    }

    fn take(&self) -> Vec<Seen> {
        std::mem::take(&mut self.0.lock())
    }

    fn take_kinds(&self) -> Vec<(EventKind, Option<State>)> {
        self.take()
            .iter()
            .map(|seen| (seen.kind, seen.state))
            .collect()
    }
}

fn logged() -> (Idempot, Log) {
    Log::of(Idempot::builder(MemoryStore::new()))
}

#[tokio::test(start_paused = true)]
async fn a_records_life_is_told_with_its_id_and_operation() {
    let ((idempot, log), runs) = (logged(), Runs::default());
    let run = |payload| idempot.run(payload).namespace("shop").key(1).wait("0s");
    let owner = runs.start(run("book"), secs(1)).await;
    run("book").execute(forbidden::<usize>).await.unwrap_err();
    owner.await.unwrap().unwrap();
    runs.through(run("book")).await;
    run("pen").execute(forbidden::<usize>).await.unwrap_err();

    for seen in log.0.lock().iter() {
        assert_eq!(seen.subject, (run("book").id().ok(), Some("shop".into())));
        assert_eq!(
            seen.error,
            (seen.kind == Collision).then_some(ErrorKind::KeyReused)
        );
    }
    let expected = [
        (Miss, Some(Pending)),
        (InFlight, Some(Pending)),
        (Completed, COMPLETED),
        (Stored, COMPLETED),
        (Hit, COMPLETED),
        (Collision, COMPLETED),
    ];
    assert_eq!(log.take_kinds(), expected);
}

#[tokio::test]
async fn a_failure_has_a_state_if_it_is_kept() {
    let ((idempot, log), runs) = (logged(), Runs::default());
    idempot
        .run(&1)
        .execute(|| runs.declined())
        .await
        .unwrap_err();
    assert_eq!(log.0.lock()[0].subject.1, None, "there is no namespace");
    assert_eq!(log.take_kinds(), [(Miss, Some(Pending)), (Failed, None)]);

    for _ in 0..2 {
        let run = idempot.run(&1).keep_failures();
        run.execute(|| runs.declined()).await.unwrap_err();
    }
    let expected = [
        (Miss, Some(Pending)),
        (Failed, FAILED),
        (Stored, FAILED),
        (Hit, FAILED),
    ];
    assert_eq!(log.take_kinds(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_lost_lease_is_told_once_and_the_new_owners_result_stands() {
    let (store, runs) = (MemoryStore::new(), Runs::default());
    let ((idempot, log), rival) = (
        Log::of(Idempot::builder(store.clone())),
        Idempot::new(store),
    );
    let owner = runs.start(idempot.run(&1).lease("3s"), secs(10)).await;
    rival
        .entry(Name::payload(&1))
        .unwrap()
        .force_forget()
        .await
        .unwrap();
    assert_eq!(runs.through(rival.run(&1)).await, (2, false));
    owner.await.unwrap().unwrap();

    let expected = [
        (Miss, Some(Pending)),
        (LeaseLost, None),
        (Completed, COMPLETED),
    ];
    assert_eq!(log.take_kinds(), expected);
    assert_eq!(runs.through(idempot.run(&1)).await, (2, true));
}

#[tokio::test(start_paused = true)]
async fn an_outage_tells_of_errors_the_breaker_and_unprotected_runs() {
    let (spy, runs) = (Spy::new(MemoryStore::new()), Runs::default());
    let (idempot, log) = Log::of(Idempot::builder(spy.clone()).breaker_min_calls(1));
    spy.fail("claim", store::StoreErrorKind::Unavailable);
    runs.through(idempot.run(&1).fail_open(true)).await;
    spy.heal();
    sleep(secs(31)).await;
    runs.through(idempot.run(&1)).await;

    let (id, cause) = (idempot.run(&1).id().ok(), Some(ErrorKind::StoreUnavailable));
    let changed = |state| (BreakerChanged, None, None, Some(state));
    let expected = [
        (StoreError, id, cause, None),
        changed(BreakerState::Open),
        (Unprotected, id, cause, None),
        changed(BreakerState::HalfOpen),
        changed(BreakerState::Closed),
        (Miss, id, None, None),
    ];
    let seen = log.take().into_iter().take(expected.len());
    let seen = seen.map(|seen| (seen.kind, seen.subject.0, seen.error, seen.breaker));
    assert_eq!(seen.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn entries_tell_what_runs_do() {
    let (idempot, log) = logged();
    let entry = |payload: &str| idempot.entry(Name::key(1).fingerprint(payload)).unwrap();
    let token = entry("book").register().await.unwrap().record.token();
    entry("book").register().await.unwrap();
    entry("book").complete(token, &()).await.unwrap();
    entry("book").register().await.unwrap();
    entry("pen").register().await.unwrap_err();

    let seen = log.take();
    let kinds: Vec<_> = seen.iter().map(|seen| seen.kind).collect();
    assert_eq!(kinds, [Miss, InFlight, Completed, Stored, Hit, Collision]);
    assert_eq!(seen[5].error, Some(ErrorKind::KeyReused));
}

#[tokio::test]
async fn a_hook_that_panics_disturbs_neither_the_run_nor_the_next_hook() {
    let builder = Idempot::builder(MemoryStore::new()).on_event(|_| panic!("a faulty hook"));
    let ((idempot, log), runs) = (Log::of(builder), Runs::default());
    assert_eq!(runs.through(idempot.run(&1)).await, (1, false));
    assert_eq!(runs.through(idempot.run(&1)).await, (1, true));
    let kinds: Vec<_> = log.take().iter().map(|seen| seen.kind).collect();
    assert_eq!(kinds, [Miss, Completed, Stored, Hit]);
}
