use std::fmt::Debug;
use std::io;

use idempot::store::memory::MemoryStore;
use idempot::{ErrorKind, Idempot, Name, RunError, store};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::sleep;

use crate::gated::Gated;
use crate::support::{Failure, Runs, forbidden, memory, refusal, secs, spied};

#[tokio::test]
async fn a_run_costs_two_calls_and_a_replay_one() {
    let ((idempot, spy), runs) = (spied(), Runs::default());
    assert_eq!(runs.through(idempot.run("order")).await, (1, false));
    assert_eq!(spy.take_calls(), ["claim", "complete"]);
    assert_eq!(runs.through(idempot.run("order")).await, (1, true));
    assert_eq!(spy.take_calls(), ["claim"]);
    assert_eq!(runs.through(idempot.run("other")).await, (2, false));
}

#[tokio::test]
async fn empty_looking_results_are_replayed() {
    async fn check<T: Serialize + DeserializeOwned + Clone + PartialEq + Debug>(value: T) {
        let idempot = memory();
        let operation = async || Ok::<_, Failure>(value.clone());
        let first = idempot.run(&1).execute(operation).await.unwrap();
        let again = idempot.run(&1).execute(forbidden::<T>).await.unwrap();
        assert_eq!((&first.value, first.replayed), (&value, false));
        assert_eq!((&again.value, again.replayed), (&value, true));
    }
    check(0).await;
    check(false).await;
    check(String::new()).await;
    check(()).await;
    check(None::<u8>).await;
    check(Vec::<u8>::new()).await;
    check(u128::MAX).await;
}

#[tokio::test]
async fn namespaces_and_scopes_keep_records_apart() {
    let (idempot, runs) = (memory(), Runs::default());
    let run = || idempot.run("order");
    for replayed in [false, true] {
        let variants = [
            run(),
            run().namespace("a"),
            run().scope("a"),
            run().scope("a:b").key("c"),
            run().scope("a").key("b:c"),
            run().scope("a").key(("b", "c")),
        ];
        for (number, variant) in (1..).zip(variants) {
            assert_eq!(runs.through(variant).await, (number, replayed));
        }
    }
}

#[tokio::test]
async fn a_key_with_another_payload_is_refused_during_and_after_the_run() {
    let (idempot, runs) = (memory(), Runs::default());
    let other = || idempot.run("pen").key(7).execute(forbidden::<usize>);
    tokio::time::pause();
    let owner = runs.start(idempot.run("book").key(7), secs(1)).await;
    assert_eq!(refusal(other().await).kind(), ErrorKind::KeyReused);
    owner.await.unwrap().unwrap();
    assert_eq!(refusal(other().await).kind(), ErrorKind::KeyReused);
    assert_eq!(runs.through(idempot.run("book").key("7")).await, (1, true));
}

#[tokio::test]
async fn filters_choose_what_counts() {
    let (idempot, runs) = (memory(), Runs::default());
    let run = |item, ts| idempot.run(&json!({"item": item, "meta": {"ts": ts}}));
    let without_time = |item, ts| runs.through(run(item, ts).exclude("meta.ts"));
    assert_eq!(without_time("book", 1).await, (1, false));
    assert_eq!(without_time("book", 2).await, (1, true));
    assert_eq!(without_time("pen", 1).await, (2, false));

    let only_time = |item, ts| runs.through(run(item, ts).include("$.meta.ts"));
    assert_eq!(only_time("book", 1).await, (3, false));
    assert_eq!(only_time("pen", 1).await, (3, true));
    assert_eq!(only_time("book", 2).await, (4, false));
}

#[tokio::test(start_paused = true)]
async fn the_ttl_counts_from_completion_and_slides_if_asked() {
    for (sliding, third) in [(false, (2, false)), (true, (1, true))] {
        let (idempot, runs) = (memory(), Runs::default());
        let run = || idempot.run(&1).ttl("60s").sliding(sliding);
        run().execute(|| runs.lasting(secs(50))).await.unwrap();
        sleep(secs(59)).await;
        assert_eq!(runs.through(run()).await, (1, true));
        sleep(secs(59)).await;
        assert_eq!(runs.through(run()).await, third);
    }
}

#[tokio::test]
async fn an_error_comes_back_intact_and_frees_the_key() {
    let idempot = memory();
    let operation = async || Err::<usize, _>(io::Error::from_raw_os_error(28));
    match idempot.run(&1).execute(operation).await {
        Err(RunError::Operation(error)) => assert_eq!(error.raw_os_error(), Some(28)),
        other => panic!("{other:?}"),
    }
    assert_eq!(Runs::default().through(idempot.run(&1)).await, (1, false));
}

#[tokio::test]
async fn a_kept_failure_is_replayed() {
    let (idempot, runs) = (memory(), Runs::default());
    let run = || idempot.run(&1).keep_failures().execute(|| runs.declined());
    let (first, again) = (run().await, run().await);
    assert!(matches!(
        first,
        Err(RunError::Operation(Failure::Declined(1)))
    ));
    assert!(matches!(
        again,
        Err(RunError::Replayed(Failure::Declined(1)))
    ));

    let error = refusal(idempot.run(&1).execute(forbidden::<usize>).await);
    assert_eq!(error.kind(), ErrorKind::NotReplayable);
    assert!(error.to_string().contains("has run and failed"), "{error}");
}

#[tokio::test]
async fn a_discarded_value_needs_no_serde_and_is_not_stored() {
    #[derive(Debug, PartialEq)]
    struct Handle;

    let idempot = memory();
    let run = || idempot.run(&1).discard_value();
    let first = run().execute(async || Ok::<_, Failure>(Handle)).await;
    assert_eq!(first.unwrap().value, Some(Handle));
    let again = run().execute(forbidden::<Handle>).await.unwrap();
    assert_eq!((again.value, again.replayed), (None, true));
}

#[tokio::test]
async fn a_result_that_cannot_be_stored_reaches_its_caller_and_bars_a_second_run() {
    let idempot = memory();
    let large = async || Ok::<_, Failure>("x".repeat(100));
    let first = idempot.run(&1).max_response(99).execute(large).await;
    assert_eq!(first.unwrap().value.len(), 100);

    let unserializable = async || Ok::<_, Failure>(Failure::Refused(ErrorKind::InFlight));
    idempot.run(&2).execute(unserializable).await.unwrap();

    for payload in [1, 2] {
        let again = idempot.run(&payload).execute(forbidden::<String>).await;
        assert_eq!(refusal(again).kind(), ErrorKind::NotReplayable);
    }
}

#[tokio::test]
async fn a_panic_reaches_the_caller_and_counts_as_a_failure() {
    let idempot = memory();
    let freeing = idempot.run(&1).execute(forbidden::<usize>);
    assert!(tokio::spawn(freeing).await.unwrap_err().is_panic());
    assert_eq!(Runs::default().through(idempot.run(&1)).await, (1, false));

    let keeping = || idempot.run(&2).keep_failures().execute(forbidden::<usize>);
    assert!(tokio::spawn(keeping()).await.unwrap_err().is_panic());
    assert_eq!(refusal(keeping().await).kind(), ErrorKind::NotReplayable);
}

#[tokio::test(start_paused = true)]
async fn an_operation_that_times_out_is_not_run_again() {
    let (idempot, runs) = (memory(), Runs::default());
    for _ in 0..2 {
        let run = idempot.run(&1).timeout("5s");
        let error = refusal(run.execute(|| runs.lasting(secs(6))).await);
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        assert!(!error.is_retryable());
    }
    assert_eq!(runs.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_operation_outlasts_its_lease() {
    let (store, runs) = (MemoryStore::new(), Runs::default());
    let run = || Idempot::new(store.clone()).run(&1).lease("3s").wait("1m");
    let owner = runs.start(run(), secs(30)).await;
    assert_eq!(runs.through(run()).await, (1, true));
    assert_eq!(owner.await.unwrap().unwrap().value, 1);
}

#[tokio::test(start_paused = true)]
async fn a_result_is_stored_though_its_caller_goes_during_the_completion() {
    let (store, runs) = (MemoryStore::new(), Runs::default());
    let gated = Gated::new(&store, "complete");
    let idempot = Idempot::new(gated.clone());
    tokio::select! {
        receipt = runs.through(idempot.run(&1)) => panic!("{receipt:?}"),
        () = gated.arrival() => gated.let_through(),
    }
    idempot.drain().await;
    sleep(secs(60)).await;
    assert_eq!(runs.through(Idempot::new(store).run(&1)).await, (1, true));
}

#[tokio::test(start_paused = true)]
async fn an_outage_refuses_unless_the_run_fails_open() {
    let ((idempot, spy), runs) = (spied(), Runs::default());
    spy.fail_all(store::StoreErrorKind::Unavailable);
    let error = refusal(idempot.run(&1).execute(forbidden::<usize>).await);
    assert_eq!(error.kind(), ErrorKind::StoreUnavailable);
    assert!(error.is_retryable());
    assert_eq!(
        runs.through(idempot.run(&1).fail_open(true)).await,
        (1, false)
    );
}

#[test]
fn a_derived_key_names_the_runs_record() {
    let key = Name::payload(&("book", 2)).derived_key().unwrap();
    let idempot = memory();
    let by_key = idempot.entry(Name::key(key)).unwrap();
    assert_eq!(by_key.id(), idempot.run(&("book", 2)).id().unwrap());
}

#[cfg(feature = "blake3")]
#[test]
fn another_hash_gives_another_key() {
    let name = Name::payload("book");
    let key = name.clone().hasher(idempot::Blake3).derived_key().unwrap();
    assert_ne!(key, name.derived_key().unwrap());

    let builder = Idempot::builder(MemoryStore::new()).hasher(idempot::Blake3);
    let idempot = builder.build().unwrap();
    let by_key = idempot.entry(Name::key(key)).unwrap();
    assert_eq!(by_key.id(), idempot.run("book").id().unwrap());
}

#[tokio::test]
async fn with_no_fingerprint_the_key_alone_counts() {
    let (idempot, runs) = (memory(), Runs::default());
    let blind = |key| idempot.run("lamp").key(key).no_fingerprint();
    assert_eq!(runs.through(idempot.run("book").key(1)).await, (1, false));
    assert_eq!(runs.through(blind(1)).await, (1, true));
    assert_eq!(runs.through(blind(2)).await, (2, false));
    assert_eq!(runs.through(idempot.run("book").key(2)).await, (2, true));

    let keyless = idempot.run("lamp").no_fingerprint();
    let error = refusal(keyless.execute(forbidden::<()>).await);
    assert_eq!(error.kind(), ErrorKind::KeyMissing);
}

#[test]
fn a_list_of_paths_can_be_borrowed() {
    let (array, vector) = (&["ts"], &vec!["ts".to_owned()]);
    let name = || Name::payload(&json!({"item": "book", "ts": 1}));
    let bare = Name::payload(&json!({"item": "book"}))
        .derived_key()
        .unwrap();
    assert_eq!(name().exclude(array).derived_key().unwrap(), bare);
    assert_eq!(name().exclude(vector).derived_key().unwrap(), bare);
}
