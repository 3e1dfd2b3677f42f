use idempot::store::memory::MemoryStore;
use idempot::{ErrorKind, Idempot, Name, Registration, Result, State, store};

use crate::support::{memory, secs, spied};

fn are_new(answers: Vec<Result<Registration>>) -> Vec<bool> {
    answers
        .into_iter()
        .map(|each| each.unwrap().is_new)
        .collect()
}

#[tokio::test]
async fn batches_use_the_stores_batch_calls_and_keep_their_order() {
    let (idempot, spy) = spied();
    let even = idempot.entries((0..250).step_by(2).map(Name::key)).unwrap();
    assert_eq!(are_new(even.register_completed().await), [true; 125]);
    assert_eq!(spy.take_calls(), ["claim_many"; 2]);

    let all = idempot.entries((0..250).map(Name::key)).unwrap();
    let found = all.get().await.into_iter().map(Result::unwrap);
    let expected = all
        .ids()
        .enumerate()
        .map(|(n, id)| (n % 2 == 0).then_some(id));
    assert!(found.map(|record| Some(record?.id())).eq(expected));
    assert_eq!(spy.take_calls(), ["get_many"; 3]);

    for (n, answer) in all.register().await.into_iter().enumerate() {
        let Registration { is_new, record, .. } = answer.unwrap();
        let expected = [(false, State::Completed), (true, State::Pending)];
        assert_eq!((is_new, record.state()), expected[n % 2]);
    }
}

#[tokio::test]
async fn of_equal_names_one_is_new() {
    let batch = memory().entries([1, 2, 1].map(Name::key)).unwrap();
    assert_eq!(are_new(batch.register().await), [true, true, false]);
}

#[tokio::test]
async fn each_record_has_its_own_answer() {
    let (idempot, spy) = spied();
    let batch = |payloads: [&str; 2]| {
        let names = (1..)
            .zip(payloads)
            .map(|(key, payload)| Name::key(key).fingerprint(payload));
        idempot.entries(names).unwrap()
    };
    batch(["book", "pen"]).register_completed().await;
    let answers = batch(["lamp", "pen"]).register().await;
    assert_eq!(
        answers[0].as_ref().unwrap_err().kind(),
        ErrorKind::KeyReused
    );
    assert!(!answers[1].as_ref().unwrap().is_new);

    spy.fail_all(store::StoreErrorKind::Full);
    let answers = batch(["book", "pen"]).get().await;
    let kinds: Vec<_> = answers
        .into_iter()
        .map(|each| each.unwrap_err().kind())
        .collect();
    assert_eq!(kinds, [ErrorKind::StoreUnavailable; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_slides_ttls_if_asked() {
    let batch = memory().entries([1, 2].map(Name::key)).unwrap().ttl("60s");
    batch.register_completed().await;
    tokio::time::sleep(secs(40)).await;
    batch.clone().sliding(true).get().await;
    tokio::time::sleep(secs(40)).await;
    assert_eq!(are_new(batch.register().await), [false; 2]);
}

#[tokio::test]
async fn a_store_that_fills_in_mid_batch_marks_only_what_it_reports() {
    let idempot = Idempot::new(MemoryStore::builder().max_bytes(10_000).build());
    let batch = idempot.entries((0..100).map(Name::key)).unwrap();
    let answers = batch.register_completed().await;

    let new = answers
        .iter()
        .map(|each| each.as_ref().is_ok_and(|each| each.is_new));
    let stored = batch
        .get()
        .await
        .into_iter()
        .map(|each| each.unwrap().is_some());
    let (new, stored): (Vec<_>, Vec<_>) = new.zip(stored).unzip();
    assert_eq!((stored[0], stored[99]), (true, false));
    assert_eq!(new, stored);
}

#[tokio::test]
async fn a_batch_that_the_store_refuses_is_taken_record_by_record() {
    let (idempot, spy) = spied();
    let batch = idempot.entries([1, 2, 1].map(Name::key)).unwrap();
    spy.fail("claim_many", store::StoreErrorKind::Unreadable);
    assert_eq!(are_new(batch.register().await), [true, true, false]);

    // Nothing frees the claims that the caller has been given.
    idempot.drain().await;
    spy.fail("get_many", store::StoreErrorKind::Unreadable);
    let states = batch
        .get()
        .await
        .into_iter()
        .map(|each| each.unwrap().unwrap().state());
    assert_eq!(states.collect::<Vec<_>>(), [State::Pending; 3]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_not_tried_record_by_record() {
    let (idempot, spy) = spied();
    let batch = idempot.entries([1, 2].map(Name::key)).unwrap();
    spy.fail("claim_many", store::StoreErrorKind::Unavailable);
    assert!(batch.register_completed().await.iter().all(Result::is_err));
    idempot.drain().await;
    assert_eq!(spy.take_calls(), ["claim_many"; 3]);
}
