//! What the table holds, and whose clock ends a record.

use std::collections::HashMap;
use std::time::Duration;

use idempot_dynamodb::DynamoDbStore;
use idempot_dynamodb::aws_sdk_dynamodb::primitives::Blob;
use idempot_dynamodb::aws_sdk_dynamodb::types::AttributeValue::{self, B, N, S};
use idempot_store::{Claim, Fence, RecordId, Store, StoreErrorKind, Ttl};

use crate::emulator::{client, client_at, endpoint};
use crate::{DYNALITE, MOTO, pending};

const NOON: u64 = 1_800_000_000_000;

async fn host_at(variable: &str, millis: u64) -> DynamoDbStore {
    let builder = DynamoDbStore::builder(client_at(&endpoint(variable), millis));
    builder.create_table(true).build().await.unwrap()
}

async fn stored(id: RecordId) -> HashMap<String, AttributeValue> {
    let request = client(&endpoint(MOTO))
        .get_item()
        .table_name("idempot_records");
    let reply = request.key("id", S(format!("idempot:{id}"))).send().await;
    reply.unwrap().item.expect("the item is there")
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn dynamodb_holds_the_documented_layout() {
    let store = host_at(MOTO, NOON).await;
    let claim = pending(RecordId::random());
    store.claim(&claim).await.unwrap();
    let mut expected = HashMap::from([
        ("id".to_owned(), S(format!("idempot:{}", claim.id))),
        ("owner_token".into(), S(claim.token.to_string())),
        ("record_state".into(), N("0".into())),
        ("fingerprint".into(), B(Blob::new("print"))),
        ("payload".into(), B(Blob::new("start"))),
        ("expires_at_ms".into(), N("1800000031000".into())),
        ("purge_at".into(), N("1800000931".into())),
    ]);
    assert_eq!(stored(claim.id).await, expected);

    let day = Duration::from_secs(86_400).into();
    store.renew(claim.owner(), day).await.unwrap();
    assert_eq!(stored(claim.id).await["purge_at"], N("1800087301".into()));

    store.set_ttl(claim.owner(), Ttl::FOREVER).await.unwrap();
    expected.retain(|name, _| name != "expires_at_ms" && name != "purge_at");
    assert_eq!(stored(claim.id).await, expected);
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn dynamodb_leases_outlast_a_clock_that_is_ahead_by_the_skew() {
    let claim = pending(RecordId::random());
    let owner = host_at(MOTO, NOON).await;
    owner.claim(&claim).await.unwrap();
    let record = owner.get(claim.id).await.unwrap().unwrap();
    assert_eq!(record.remaining, Some(claim.ttl));

    let ahead = host_at(MOTO, NOON + 30_000 + 1000).await;
    let seen = ahead.claim(&pending(claim.id)).await.unwrap().taken();
    assert_eq!(seen.map(|record| record.token), Some(claim.token));

    let later = host_at(MOTO, NOON + 30_000 + 1001).await;
    assert_eq!(later.get(claim.id).await.unwrap(), None);
    assert_eq!(
        stored(claim.id).await["owner_token"],
        S(claim.token.to_string())
    );
    assert_eq!(later.claim(&pending(claim.id)).await.unwrap(), Claim::Owned);
    assert_eq!(owner.complete(&claim).await.unwrap(), Fence::Lost);
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn dynamodb_items_of_another_form_are_unreadable_and_stay() {
    let store = host_at(MOTO, NOON).await;
    for (name, value) in [
        ("owner_token", S("short".into())),
        ("record_state", N("7".into())),
        ("record_state", N("0.5".into())),
        ("payload", S("text".into())),
    ] {
        let id = RecordId::random();
        store.claim(&pending(id)).await.unwrap();
        let mut item = stored(id).await;
        item.insert(name.into(), value);
        let put = client(&endpoint(MOTO))
            .put_item()
            .table_name("idempot_records");
        put.set_item(Some(item.clone())).send().await.unwrap();

        let next = pending(id);
        for error in [
            store.claim(&next).await.err(),
            store.get_many(&[id]).await.err(),
        ] {
            assert_eq!(
                error.map(|error| error.kind()),
                Some(StoreErrorKind::Unreadable)
            );
        }
        assert_eq!(store.complete(&next).await.unwrap(), Fence::Lost);
        assert_eq!(stored(id).await, item);
    }
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn dynalite_gives_a_batch_of_the_largest_items_in_parts() {
    let builder = DynamoDbStore::builder(client(&endpoint(DYNALITE))).create_table(true);
    let store = builder.prefix("p".repeat(256)).build().await.unwrap();
    let mut writes: Vec<_> = (0..6).map(|_| pending(RecordId::random())).collect();
    for (index, write) in (0..).zip(&mut writes) {
        write.ttl = Ttl::from_millis(3_600_000);
        write.fingerprint = vec![index; 255].into();
        write.payload = vec![index; store.max_payload().unwrap()].into();
    }
    store.claim_many(&writes).await.unwrap();
    let ids: Vec<_> = writes.iter().map(|write| write.id).collect();
    for (record, write) in store.get_many(&ids).await.unwrap().into_iter().zip(writes) {
        assert!(record.expect("no item is left out").payload == write.payload);
    }
}
