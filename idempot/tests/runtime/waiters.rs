//! A second handle on one store stands for another machine: the two share no gates.

use std::time::Duration;

use futures_util::future::join_all;
use idempot::runner::Run;
use idempot::store::memory::{Clock, MemoryStore};
use idempot::{ErrorKind, Idempot, Name, store};
use idempot_test_support::Spy;
use tokio::time::{Instant, sleep};

use crate::support::{Failure, Outcome, Runs, forbidden, memory, refusal, secs, spied};

/// Each caller is a task of its own.
async fn crowd(size: usize, runs: &Runs, run: impl Fn() -> Run) -> Vec<Outcome<usize>> {
    let callers = (0..size).map(|_| {
        let runs = runs.clone();
        tokio::spawn(run().execute(move || async move { runs.lasting(secs(1)).await }))
    });
    let outcomes = join_all(callers).await;
    outcomes.into_iter().map(Result::unwrap).collect()
}

#[track_caller]
fn assert_all_get(value: usize, outcomes: Vec<Outcome<usize>>) {
    for outcome in outcomes {
        assert_eq!(outcome.unwrap().value, value);
    }
}

#[tokio::test(start_paused = true)]
async fn waiters_of_a_local_owner_are_woken_and_cost_nothing() {
    let ((idempot, spy), runs) = (spied(), Runs::default());
    let (start, duration) = (Instant::now(), Duration::from_millis(4321));
    let _owner = runs.start(idempot.run(&1), duration).await;
    assert_all_get(1, crowd(1000, &runs, || idempot.run(&1)).await);
    // The clock is paused, so any pause between polls would show.
    assert_eq!(start.elapsed(), duration);
    assert_eq!(spy.take_calls(), ["claim", "complete"]);
}

#[tokio::test(start_paused = true)]
async fn a_thousand_waiters_of_a_remote_owner_poll_as_one() {
    for size in [1, 1000] {
        let (store, runs) = (MemoryStore::new(), Runs::default());
        let spy = Spy::new(store.clone());
        let (here, there) = (Idempot::new(spy.clone()), Idempot::new(store));
        let _owner = runs.start(there.run(&1), secs(5)).await;
        assert_all_get(1, crowd(size, &runs, || here.run(&1)).await);
        // Pauses grow from 10 ms to between 250 and 500 ms. Without backoff there would be 500.
        let polls = spy.take_calls().len();
        assert!((12..=27).contains(&polls), "{polls} polls for {size}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_takes_over_when_the_owners_lease_ends() {
    for local in [true, false] {
        let (store, runs) = (MemoryStore::new(), Runs::default());
        let here = Idempot::new(store.clone());
        let there = if local {
            here.clone()
        } else {
            Idempot::new(store)
        };
        let start = Instant::now();
        let owner = runs.start(there.run(&1).lease("5s"), secs(60)).await;
        let (outcomes, ()) = tokio::join!(crowd(50, &runs, || here.run(&1)), async {
            sleep(secs(1)).await;
            owner.abort();
        });
        assert_all_get(2, outcomes);
        assert_eq!(runs.count(), 2);
        assert!(start.elapsed() >= secs(5 + 1));
    }
}

#[tokio::test(start_paused = true)]
async fn without_takeover_a_dead_owners_key_stays_refused() {
    let (idempot, runs) = (memory(), Runs::default());
    let run = || idempot.run(&1).lease("1s").ttl("1h").takeover(false);
    runs.start(run(), secs(60)).await.abort();
    let retry = run().wait("59m").execute(forbidden::<usize>).await;
    assert_eq!(refusal(retry).kind(), ErrorKind::InFlight);
    sleep(secs(61)).await;
    assert_eq!(runs.through(run()).await, (2, false));
}

#[tokio::test(start_paused = true)]
async fn one_waiter_runs_at_once_when_the_owner_fails() {
    let (idempot, runs, start) = (memory(), Runs::default(), Instant::now());
    let failing = idempot.run(&1).execute(async || {
        sleep(secs(2)).await;
        Err::<usize, _>(Failure::Declined(0))
    });
    let (failed, outcomes) = tokio::join!(biased; failing, crowd(50, &runs, || idempot.run(&1)));
    assert_eq!(failed.unwrap_err().flatten(), Failure::Declined(0));
    assert_all_get(1, outcomes);
    assert_eq!(start.elapsed(), secs(2 + 1));
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_is_refused_when_its_wait_ends() {
    let (store, runs) = (MemoryStore::new(), Runs::default());
    let (here, there) = (Idempot::new(store.clone()), Idempot::new(store));
    let owner = runs.start(here.run(&1), secs(60)).await;
    for idempot in [here, there] {
        let run = || idempot.run(&1);
        for (run, waited) in [(run().wait("0s"), 0), (run().wait("2s"), 2), (run(), 10)] {
            let start = Instant::now();
            let error = refusal(run.execute(forbidden::<usize>).await);
            assert_eq!(start.elapsed(), secs(waited));
            assert_eq!(error.kind(), ErrorKind::InFlight);
            assert!(error.is_retryable());
        }
    }
    assert_eq!(owner.await.unwrap().unwrap().value, 1);
}

#[tokio::test(start_paused = true)]
async fn the_others_go_on_when_the_polling_waiter_gives_up() {
    let (store, runs) = (MemoryStore::new(), Runs::default());
    let (here, there) = (Idempot::new(store.clone()), Idempot::new(store));
    let _owner = runs.start(there.run(&1), secs(5)).await;
    let hasty = here.run(&1).wait("1s").execute(forbidden::<usize>);
    let (hasty, outcomes) = tokio::join!(biased; hasty, crowd(10, &runs, || here.run(&1)));
    assert_eq!(refusal(hasty).kind(), ErrorKind::InFlight);
    assert_all_get(1, outcomes);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_does_not_fail_open_beside_a_running_owner() {
    let (store, runs) = (MemoryStore::new(), Runs::default());
    let spy = Spy::new(store.clone());
    let (here, there) = (Idempot::new(spy.clone()), Idempot::new(store));
    let _owner = runs.start(there.run(&1), secs(60)).await;
    let (outcomes, ()) = tokio::join!(crowd(20, &runs, || here.run(&1).fail_open(true)), async {
        sleep(secs(1)).await;
        spy.fail_all(store::StoreErrorKind::Unavailable);
    });
    for outcome in outcomes {
        assert_eq!(refusal(outcome).kind(), ErrorKind::StoreUnavailable);
    }
    assert_eq!(runs.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_completion_by_hand_wakes_waiters() {
    let (idempot, runs, start) = (memory(), Runs::default(), Instant::now());
    let entry = idempot.entry(Name::payload(&1)).unwrap();
    let token = entry.register().await.unwrap().record.token();
    let (outcomes, ()) = tokio::join!(crowd(10, &runs, || idempot.run(&1)), async {
        sleep(secs(3)).await;
        entry.complete(token, &77).await.unwrap();
    });
    assert_all_get(77, outcomes);
    assert_eq!(start.elapsed(), secs(3));
}

/// Every way to leave a gate: with a result, with a failure, as a waiter, and by being dropped.
async fn visit(idempot: &Idempot, key: u32) {
    let run = || {
        idempot.run(&key).ttl("1s").execute(async || {
            tokio::task::yield_now().await;
            if key.is_multiple_of(4) {
                Err(())
            } else {
                Ok(key)
            }
        })
    };
    match key % 4 {
        0 => assert!(run().await.is_err()),
        1 => assert!(!run().await.unwrap().replayed),
        2 => assert!(tokio::join!(biased; run(), run()).1.unwrap().replayed),
        _ => assert!(futures_util::FutureExt::now_or_never(run()).is_none()),
    }
}

#[test]
fn keys_that_come_and_expire_leave_nothing_behind() {
    const ROUND: u32 = 1000;
    const KEYS: u32 = 25_000;

    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().build().unwrap();
    let clock = Clock::manual();
    let store = MemoryStore::builder().clock(clock.clone()).build();
    let idempot = Idempot::new(store.clone());
    let round = |number: u32| {
        runtime.block_on(async {
            let keys = number * ROUND..(number + 1) * ROUND;
            join_all(keys.map(|key| visit(&idempot, key))).await;
            clock.advance(secs(60));
            while idempot.store().purge_expired(1000).await.unwrap() > 0 {}
            idempot.drain().await;
        });
    };
    round(0);
    // It counts this thread's allocations, which are all of the runtime's.
    let heap = allocation_counter::measure(|| (1..=KEYS / ROUND).for_each(round));
    assert!(store.is_empty());
    // A small table left in each of the store's shards would exceed this, and a gate left by one key
    // in four would come to megabytes.
    assert!(heap.bytes_current < 200_000, "{heap:?}");
}
