//! Sizes, lives and memory.

use std::time::Duration;

use idempot_memcached::async_memcached::{AsciiProtocol, MetaProtocol};
use idempot_store::{Claim, Fence, RecordId, State, Store, StoreErrorKind, Ttl, Write};

use crate::server::Server;
use crate::{completed, connect, pending, shared_url};

async fn claimed(store: &impl Store) -> Write {
    let claim = pending(RecordId::random());
    assert_eq!(store.claim(&claim).await.unwrap(), Claim::Owned);
    claim
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn memcached_is_never_sent_an_oversized_write() {
    let server = Server::start(&[]).await;
    let store = connect(&server.url()).await;
    let claim = claimed(&store).await;
    let result = completed(&claim, 1 << 20);
    let error = store.complete(&result).await.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::TooLarge);
    let error = store.claim(&result).await.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::TooLarge);
    assert_eq!(server.stat("store_too_large").await, 0);
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn memcached_takes_the_longest_key_with_the_largest_record() {
    let server = Server::start(&["--max-item-size=2m"]).await;
    let options = format!("prefix={}&max_item_size=2097152", "p".repeat(186));
    let store = connect(&format!("{}?{options}", server.url())).await;
    assert_eq!(store.max_payload(), Some(2_096_128));
    let mut result = completed(&claimed(&store).await, 2_096_128);
    result.fingerprint = vec![1; 255].into();
    assert_eq!(store.complete(&result).await.unwrap(), Fence::Held);
    let record = store.get(result.id).await.unwrap().unwrap();
    assert!(record.payload == result.payload);
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn memcached_with_a_lower_limit_than_stated_keeps_the_claim() {
    let server = Server::start(&[]).await;
    let store = connect(&format!("{}?max_item_size=4000000", server.url())).await;
    let claim = claimed(&store).await;
    let error = store.complete(&completed(&claim, 2 << 20)).await;
    assert_eq!(error.unwrap_err().kind(), StoreErrorKind::TooLarge);
    let record = store
        .get(claim.id)
        .await
        .unwrap()
        .expect("the claim stands");
    assert_eq!((record.token, record.state), (claim.token, State::Pending));
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn memcached_out_of_memory_refuses_new_claims_and_loses_no_record() {
    const LEN: usize = 20_000;
    let server = Server::start(&["--memory-limit=2", "--disable-evictions"]).await;
    let store = connect(&server.url()).await;
    let running = claimed(&store).await;
    let mut kept = Vec::new();
    let refusal = loop {
        let write = completed(&pending(RecordId::random()), LEN);
        match store.claim(&write).await {
            Ok(_) => kept.push(write),
            Err(error) => break error,
        }
        assert!(kept.len() < 1000, "the server fills up");
    };
    assert_eq!(refusal.kind(), StoreErrorKind::Full);
    assert!(!kept.is_empty());

    for write in &kept {
        let retry = completed(&pending(write.id), LEN);
        let seen = store.claim(&retry).await.unwrap().taken();
        assert_eq!(seen.map(|record| record.token), Some(write.token));
        let fence = store.set_ttl(write.owner(), Ttl::FOREVER).await.unwrap();
        assert_eq!(fence, Fence::Held);
    }

    let error = store.complete(&completed(&running, LEN)).await.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::Full);
    let record = store.get(running.id).await.unwrap();
    assert_eq!(record.map(|record| record.token), Some(running.token));
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn memcached_keeps_a_short_life_whatever_the_phase_of_its_clock() {
    let store = connect(&shared_url()).await;
    let checks = (0..8).map(async |phase| {
        tokio::time::sleep(Duration::from_millis(125 * phase)).await;
        let mut write = pending(RecordId::random());
        write.ttl = Ttl::from_millis(900);
        assert_eq!(store.claim(&write).await.unwrap(), Claim::Owned);
        tokio::time::sleep(Duration::from_millis(800)).await;
        assert!(store.get(write.id).await.unwrap().is_some());
    });
    futures_util::future::join_all(checks).await;
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn memcached_takes_lives_around_thirty_days_in_every_write() {
    let store = connect(&shared_url()).await;
    for seconds in (2_591_997..=2_592_001).chain([90 * 86_400]) {
        let life = Duration::from_secs(seconds);
        let (renewed, mut result) = (claimed(&store).await, completed(&claimed(&store).await, 1));
        result.ttl = life.into();
        store.renew(renewed.owner(), result.ttl).await.unwrap();
        store.complete(&result).await.unwrap();
        for record in store.get_many(&[renewed.id, result.id]).await.unwrap() {
            let left = record.expect("it lives").remaining.and_then(Ttl::duration);
            assert!(left.unwrap().abs_diff(life).as_secs() < 60, "{left:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn memcached_holds_the_documented_layout_and_foreign_values_stay() {
    let server = Server::start(&[]).await;
    let (store, mut client) = (connect(&server.url()).await, server.client().await);
    let claim = claimed(&store).await;
    let key = format!("idempot:{}", claim.id);
    let stored = client.get(&key).await.unwrap().unwrap().data.unwrap();
    let expected = [b"\x01", &claim.token.as_bytes()[..], b"\x00\x05printstart"];
    assert_eq!(stored, expected.concat());

    for foreign in ["", "some other value, long enough for a header"] {
        client.set(&key, foreign, None, None).await.unwrap();
        let error = store.claim(&claim).await.unwrap_err();
        assert_eq!(error.kind(), StoreErrorKind::Unreadable);
        let error = store.get_many(&[claim.id]).await.unwrap_err();
        assert_eq!(error.kind(), StoreErrorKind::Unreadable);
        let fence = store.complete(&completed(&claim, 1)).await.unwrap();
        assert_eq!(fence, Fence::Lost);
        let item = client.meta_get(&key, false, None, Some(&["s"])).await;
        assert_eq!(item.unwrap().unwrap().size, Some(foreign.len() as u64));
    }
}
