//! Choosing a store, and what its errors become.

use idempot::store::{self, Store, StoreError};
use idempot::{Error, ErrorKind, Idempot, Name};

use crate::support::{forbidden, refusal, spied};

#[tokio::test]
async fn a_memory_url_names_no_place() {
    for url in ["memory:", "memory://", "memory:///?max_bytes=1MiB"] {
        Idempot::connect(url).await.unwrap();
    }
    for url in [
        "memory://cache:11211",
        "memory:///keys?max_bytes=1MiB",
        "mem://",
    ] {
        let error = Idempot::connect(url).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Misconfigured, "{url}");
    }
}

#[test]
fn a_wrong_setting_from_a_stores_own_connect_is_not_retryable() {
    let error = Error::from(StoreError::misconfigured("wrong password"));
    assert_eq!(
        (error.kind(), error.is_retryable()),
        (ErrorKind::Misconfigured, false)
    );
    assert_eq!(error.store_error().unwrap().to_string(), "wrong password");

    let error = Error::from(StoreError::unavailable("down"));
    assert_eq!(
        (error.kind(), error.is_retryable()),
        (ErrorKind::StoreUnavailable, true)
    );
}

#[tokio::test]
async fn a_wrong_setting_under_a_call_is_retryable() {
    let (idempot, spy) = spied();
    spy.fail_all(store::StoreErrorKind::Misconfigured);
    let error = refusal(idempot.run(&1).execute(forbidden::<()>).await);
    assert_eq!(
        (error.kind(), error.is_retryable()),
        (ErrorKind::StoreUnavailable, true)
    );
}

#[tokio::test]
async fn a_boxed_store_is_a_store() {
    let (_, spy) = spied();
    let boxed: Box<dyn Store> = Box::new(spy.clone());
    let batch = Idempot::new(boxed).entries([1, 2].map(Name::key)).unwrap();
    assert!(batch.register().await.iter().all(Result::is_ok));
    // Not the default, which would call `claim` twice.
    assert_eq!(spy.take_calls(), ["claim_many"]);
}
