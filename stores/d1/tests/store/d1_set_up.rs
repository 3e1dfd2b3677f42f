//! Tokens, tables and TLS.

use idempot_d1::D1Store;
use idempot_store::{Claim, Store, StoreErrorKind};
use url::Url;

use crate::{API, PROXY, assert_error, builder, fresh, variable};

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn a_wrong_token_is_named() {
    for route in [API, PROXY] {
        let mut url = Url::parse(&variable(route)).unwrap();
        url.set_password(Some("hunter2")).unwrap();
        let error = D1Store::connect(url.as_str()).await.unwrap_err();
        assert_error(&error, StoreErrorKind::Misconfigured, "refused the token");
    }
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn a_wrong_database_is_named() {
    let mut url = Url::parse(&variable(API)).unwrap();
    url.set_path("00000000-0000-4000-8000-000000000002");
    let error = D1Store::connect(url.as_str()).await.unwrap_err();
    assert_error(&error, StoreErrorKind::Misconfigured, "no database");
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn a_missing_table_is_named() {
    for route in [API, PROXY] {
        let mut url = Url::parse(&variable(route)).unwrap();
        let options = [("table", "reset_keys"), ("create_table", "false")];
        url.query_pairs_mut().extend_pairs(options);
        let error = D1Store::connect(url.as_str()).await.unwrap_err();
        assert_error(
            &error,
            StoreErrorKind::Misconfigured,
            "no such table: reset_keys",
        );
    }
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn a_private_authority_is_trusted_only_by_the_apps_own_client() {
    let url = variable("IDEMPOT_TEST_D1_TLS_URL");
    let error = D1Store::connect(&url).await.unwrap_err();
    assert_error(&error, StoreErrorKind::Misconfigured, "certificate");

    let store = builder(&url.parse().unwrap()).build().await.unwrap();
    assert_eq!(store.claim(&fresh(10)).await.unwrap(), Claim::Owned);
}
