//! The contract and the size limit, on a REST front over real Redis.

mod faults;

use idempot_store::{
    Claim, Fence, Owner, RecordId, State, Store, StoreErrorKind, Token, Ttl, Write, conformance,
};
use idempot_upstash::UpstashStore;

fn url() -> String {
    std::env::var("IDEMPOT_TEST_UPSTASH_URL")
        .expect("IDEMPOT_TEST_UPSTASH_URL is not set: use tests/run")
}

fn url_with(option: &str) -> String {
    let url = url();
    format!("{url}{}{option}", if url.contains('?') { '&' } else { '?' })
}

fn write(payload_len: usize) -> Write {
    let owner = Owner::new(RecordId::random(), Token::random());
    let (fingerprint, payload) = (vec![7; 255].into(), vec![0xfe; payload_len].into());
    let life = Ttl::from_millis(120_000);
    Write::new(owner, State::Completed, fingerprint, payload, life)
}

conformance!(
    #[ignore = "needs a server: use tests/run"]
    upstash,
    UpstashStore::connect(&url()).await.unwrap()
);

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn upstash_takes_the_largest_payload_under_the_longest_prefix() {
    let url = url_with(&format!("prefix={}", "%01".repeat(256)));
    let store = UpstashStore::connect(&url).await.unwrap();
    let limit = store.max_payload().unwrap();
    let largest = write(limit);
    assert_eq!(store.complete(&largest).await.unwrap(), Fence::Held);
    let record = store.get(largest.id).await.unwrap().unwrap();
    assert!(record.payload == largest.payload);
    let error = store.complete(&write(limit + 1)).await.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::TooLarge);
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn upstash_batches_are_split_to_fit_a_request() {
    let writes = [write(3 << 20), write(3 << 20), write(3 << 20)];
    let mistaken = UpstashStore::connect(&url_with("max_request_bytes=99000000")).await;
    let error = mistaken.unwrap().claim_many(&writes).await.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::TooLarge, "{error}");

    let store = UpstashStore::connect(&url()).await.unwrap();
    let claims = store.claim_many(&writes).await.unwrap();
    assert_eq!(claims, vec![Claim::Owned; 3]);
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn upstash_fences_on_the_last_bit_of_the_token_in_every_state() {
    let store = UpstashStore::connect(&url()).await.unwrap();
    for state in [State::Pending, State::Completed, State::Failed] {
        let mut standing = write(0);
        standing.state = state;
        store.claim(&standing).await.unwrap();
        let mut token = *standing.token.as_bytes();
        token[15] ^= 1;
        let near_miss = Owner::new(standing.id, Token::from_bytes(token));
        assert_eq!(store.delete(near_miss).await.unwrap(), Fence::Lost);
        assert_eq!(store.delete(standing.owner()).await.unwrap(), Fence::Held);
    }
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn upstash_names_a_bad_token_without_showing_it() {
    let url = url();
    let (_, host) = url.split_once('@').unwrap();
    let refused = UpstashStore::connect(&format!("upstash://:hunter2@{host}")).await;
    faults::assert_error(refused, StoreErrorKind::Misconfigured, "token was refused");
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn upstash_is_trusted_only_under_a_known_authority() {
    // The front's authority is private and the hosted service's is public.
    let url = url();
    let (public_roots_only, _) = url.split_once('?').unwrap_or((&url, ""));
    let connected = UpstashStore::connect(public_roots_only).await;
    if url.contains("ca_file=") {
        faults::assert_error(connected, StoreErrorKind::Misconfigured, "certificate");
    } else {
        connected.unwrap();
    }
}
