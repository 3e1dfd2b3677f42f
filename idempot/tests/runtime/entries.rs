use idempot::store::memory::MemoryStore;
use idempot::store::{Owner, Write};
use idempot::{Entry, ErrorKind, Idempot, Name, RecordId, RunError, State, Token, Ttl};
use serde_json::json;
use tokio::time::sleep;

use crate::gated::Gated;
use crate::support::{Failure, Runs, forbidden, memory, secs, spied};

fn entry(idempot: &Idempot) -> Entry {
    idempot.entry(Name::payload(&1)).unwrap()
}

async fn register(entry: &Entry) -> Token {
    let registration = entry.register().await.unwrap();
    assert!(registration.is_new);
    registration.record.token()
}

async fn remaining(entry: &Entry) -> Ttl {
    entry.get().await.unwrap().unwrap().remaining().unwrap()
}

#[tokio::test]
async fn a_record_is_found_by_payload_key_or_id() {
    let (idempot, runs) = (memory(), Runs::default());
    let run = idempot.run("book").namespace("shop").scope(42);
    let id = run.id().unwrap();
    runs.through(run).await;

    let key = Name::payload("book").derived_key().unwrap();
    for name in [
        Name::payload("book").namespace("shop").scope(42),
        Name::key(key).namespace("shop").scope("42"),
        id.to_string().parse::<RecordId>().unwrap().into(),
    ] {
        let record = idempot.entry(name).unwrap().get().await.unwrap().unwrap();
        assert_eq!((record.id(), record.state()), (id, State::Completed));
        assert_eq!(record.value::<usize>().unwrap(), 1);
        assert_eq!((&*record.operation(), record.payload()), ("shop", None));
    }
    let other = idempot.entry(Name::payload("book").scope(42)).unwrap();
    assert!(other.get().await.unwrap().is_none() && !other.exists().await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_look_slides_the_ttl_only_if_it_asks() {
    let builder = Idempot::builder(MemoryStore::new())
        .ttl("60s")
        .sliding(true);
    let entry = entry(&builder.build().unwrap());
    entry.register_completed(&()).await.unwrap();
    sleep(secs(40)).await;
    assert_eq!(remaining(&entry).await, secs(20).into());
    assert_eq!(
        remaining(&entry.clone().sliding(true)).await,
        secs(60).into()
    );
    sleep(secs(40)).await;
    assert_eq!(remaining(&entry).await, secs(20).into());
}

#[tokio::test]
async fn a_record_completed_by_hand_is_replayed() {
    let idempot = memory();
    let entry = entry(&idempot);
    let token = register(&entry).await;
    let second = entry.register().await.unwrap();
    assert_eq!(
        (second.is_new, second.record.state()),
        (false, State::Pending)
    );
    assert_eq!(
        second.record.value::<usize>().unwrap_err().kind(),
        ErrorKind::InFlight
    );

    entry.complete(token, &5).await.unwrap();
    // A repeat succeeds, and changes nothing.
    entry.complete(token, &6).await.unwrap();
    assert_eq!(
        entry.fail(token, &7).await.unwrap_err().kind(),
        ErrorKind::LeaseLost
    );
    entry.release(token).await.unwrap();
    let later = entry.register_completed(&8).await.unwrap();
    assert_eq!(
        (later.is_new, later.record.value::<u8>().unwrap()),
        (false, 5)
    );
    assert_eq!(Runs::default().through(idempot.run(&1)).await, (5, true));
}

#[tokio::test]
async fn a_record_failed_by_hand_is_replayed_and_a_released_one_is_free() {
    let idempot = memory();
    let entry = entry(&idempot);
    entry.release(register(&entry).await).await.unwrap();
    entry
        .fail(register(&entry).await, &Failure::Declined(3))
        .await
        .unwrap();
    assert_eq!(entry.get().await.unwrap().unwrap().state(), State::Failed);
    let run = idempot.run(&1).keep_failures().execute(forbidden::<()>);
    assert!(matches!(
        run.await,
        Err(RunError::Replayed(Failure::Declined(3)))
    ));
}

#[tokio::test]
async fn registering_a_key_with_another_payload_is_refused() {
    let idempot = memory();
    let entry = |payload: &str| idempot.entry(Name::key(1).fingerprint(payload)).unwrap();
    let token = register(&entry("book")).await;
    // Completed from its id alone, it still has its fingerprint.
    let by_id = idempot.entry(entry("book").id()).unwrap();
    by_id.complete(token, &()).await.unwrap();
    let reused = entry("pen").register().await;
    assert_eq!(reused.unwrap_err().kind(), ErrorKind::KeyReused);
}

#[tokio::test(start_paused = true)]
async fn a_lease_by_hand_lapses_unless_renewed() {
    let entry = entry(&memory()).lease("10s");
    let stale = register(&entry).await;
    sleep(secs(9)).await;
    entry.renew(stale).await.unwrap();
    sleep(secs(9)).await;
    assert!(entry.exists().await.unwrap());
    sleep(secs(2)).await;

    let token = register(&entry).await;
    for refused in [entry.renew(stale).await, entry.complete(stale, &1).await] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::LeaseLost);
    }
    entry.release(stale).await.unwrap();
    assert_eq!(entry.get().await.unwrap().unwrap().token(), token);
}

#[tokio::test(start_paused = true)]
async fn a_ttl_is_changed_and_removed() {
    let entry = entry(&memory()).ttl("10s");
    assert!(!entry.change_ttl("1h").await.unwrap());
    let token = register(&entry).await;
    assert_eq!(
        entry.change_ttl("1h").await.unwrap_err().kind(),
        ErrorKind::InFlight
    );
    entry.complete(token, &()).await.unwrap();

    assert!(entry.change_ttl("forever").await.unwrap());
    sleep(secs(60)).await;
    assert_eq!(remaining(&entry).await, Ttl::FOREVER);
    assert!(entry.change_ttl("5s").await.unwrap());
    sleep(secs(5)).await;
    assert!(!entry.exists().await.unwrap());
}

#[tokio::test]
async fn a_forgotten_operation_runs_again_and_a_live_one_needs_force() {
    let (idempot, runs) = (memory(), Runs::default());
    let entry = entry(&idempot);
    runs.through(idempot.run(&1)).await;
    assert!(entry.forget().await.unwrap());
    assert!(!entry.forget().await.unwrap());

    register(&entry).await;
    assert_eq!(
        entry.forget().await.unwrap_err().kind(),
        ErrorKind::InFlight
    );
    assert!(entry.force_forget().await.unwrap());
    assert_eq!(runs.through(idempot.run(&1)).await, (2, false));
}

#[tokio::test]
async fn an_unreadable_record_is_forgotten_only_by_force() {
    let idempot = memory();
    let entry = entry(&idempot);
    let owner = Owner::new(entry.id(), Token::random());
    let damaged = Write::new(owner, State::Completed, "".into(), "?".into(), Ttl::FOREVER);
    assert!(idempot.store().complete(&damaged).await.unwrap().is_held());
    assert_eq!(
        entry.forget().await.unwrap_err().kind(),
        ErrorKind::StoreUnavailable
    );
    assert!(entry.force_forget().await.unwrap());
    assert!(!entry.exists().await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_late_delete_or_set_ttl_leaves_a_new_claim_alone() {
    for method in ["delete", "set_ttl"] {
        let store = MemoryStore::new();
        let gated = Gated::new(&store, method);
        let (slow, quick) = (
            entry(&Idempot::new(gated.clone())),
            entry(&Idempot::new(store)),
        );
        quick.register_completed(&()).await.unwrap();

        let late = async {
            match method {
                "delete" => drop(slow.forget().await.unwrap()),
                _ => assert!(!slow.change_ttl("1ms").await.unwrap()),
            }
        };
        let ((), token) = tokio::join!(late, async {
            gated.arrival().await;
            quick.forget().await.unwrap();
            let token = register(&quick).await;
            gated.let_through();
            token
        });
        sleep(secs(1)).await;
        assert_eq!(quick.get().await.unwrap().unwrap().token(), token);
    }
}

#[tokio::test(start_paused = true)]
async fn a_registration_is_released_only_if_its_outcome_is_unknown() {
    let (idempot, spy) = spied();
    register(&idempot.entry(Name::key(3)).unwrap()).await;
    idempot.entries([Name::key(4)]).unwrap().register().await;
    spy.fail_all(idempot::store::StoreErrorKind::Unavailable);
    entry(&idempot).register().await.unwrap_err();
    let batch = idempot.entries([Name::key(1), Name::key(2)]).unwrap();
    assert!(batch.register().await.iter().all(Result::is_err));
    spy.heal();
    spy.take_calls();
    idempot.drain().await;
    assert_eq!(spy.take_calls(), ["release"; 3]);
}

#[tokio::test]
async fn the_canonical_payload_is_kept_if_asked() {
    let idempot = memory();
    let order = json!({"sku": "book", "at": "noon", "buyer": "ann"});
    let run = idempot.run(&order).exclude("at").keep_payload(true);
    let entry = idempot.entry(run.id().unwrap()).unwrap();
    Runs::default().through(run).await;
    let kept = entry.get().await.unwrap().unwrap().payload().unwrap();
    assert_eq!(kept, r#"{"buyer":"ann","sku":"book"}"#);
}
