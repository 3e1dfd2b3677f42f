use idempot::{ErrorKind, Name, Registration, Result, State, store};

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

    spy.fail_all(store::ErrorKind::Full);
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
