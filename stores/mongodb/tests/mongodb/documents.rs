//! What the collection holds.

use std::time::Duration;

use idempot_mongodb::mongodb::bson::{Bson, DateTime, Document, doc};
use idempot_store::{Claim, Fence, RecordId, State, Store, StoreErrorKind, Ttl};

use crate::{connect, database, pending, unique_name};

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn mongodb_holds_the_documented_layout() {
    let store = connect("").await;
    let records = database().await.collection::<Document>("idempot_records");
    let claim = pending(RecordId::random());
    let stored = async || {
        let found = records.find_one(doc! { "_id": claim.id.to_string() }).await;
        found.unwrap().unwrap()
    };
    store.claim(&claim).await.unwrap();
    let document = stored().await;
    assert_eq!(document.len(), 6);
    assert_eq!(document.get_str("token").unwrap(), claim.token.to_string());
    assert_eq!(document.get_i32("state").unwrap(), 0);
    assert_eq!(
        document.get_binary_generic("fingerprint").unwrap(),
        b"$token"
    );
    assert_eq!(document.get_binary_generic("payload").unwrap(), b"$$ROOT");
    assert!(*document.get_datetime("expires_at").unwrap() > DateTime::now());

    store.set_ttl(claim.owner(), Ttl::FOREVER).await.unwrap();
    assert_eq!(stored().await.get("expires_at"), Some(&Bson::Null));
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn mongodb_frees_expired_records_through_the_index() {
    let name = unique_name();
    let store = connect(&format!("collection={name}")).await;
    let mut ids = Vec::new();
    for ttl in [
        Ttl::FOREVER,
        Ttl::from_millis(3_600_000),
        Ttl::from_millis(1),
    ] {
        let mut write = pending(RecordId::random());
        write.ttl = ttl;
        store.claim(&write).await.unwrap();
        ids.push(write.id);
    }
    let records = database().await.collection::<Document>(&name);
    let freed = async {
        while records.count_documents(doc! {}).await.unwrap() > 2 {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let two_passes = Duration::from_secs(130);
    tokio::time::timeout(two_passes, freed).await.unwrap();
    let left = store.get_many(&ids).await.unwrap();
    let left: Vec<_> = left.iter().map(Option::is_some).collect();
    assert_eq!(left, [true, true, false]);
    records.drop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn mongodb_documents_of_another_form_are_unreadable_and_stay() {
    let store = connect("").await;
    let records = database().await.collection::<Document>("idempot_records");
    for damage in [
        doc! { "$unset": { "token": 1 } },
        doc! { "$set": { "token": "short" } },
        doc! { "$set": { "state": 7 } },
        doc! { "$set": { "payload": "text" } },
        doc! { "$set": { "expires_at": "yesterday" } },
        doc! { "$set": { "expires_at": 5_i64 } },
    ] {
        let id = RecordId::random();
        let filter = doc! { "_id": id.to_string() };
        store.claim(&pending(id)).await.unwrap();
        records.update_one(filter.clone(), damage).await.unwrap();
        let before = records.find_one(filter.clone()).await.unwrap();

        let next = pending(id);
        let errors = [store.claim(&next).await.err(), store.get(id).await.err()];
        for error in errors {
            let kind = error.map(|error| error.kind());
            assert_eq!(kind, Some(StoreErrorKind::Unreadable), "{before:?}");
        }
        assert_eq!(store.complete(&next).await.unwrap(), Fence::Lost);
        assert_eq!(records.find_one(filter).await.unwrap(), before);
    }
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn mongodb_takes_its_largest_payload_and_no_more() {
    let store = connect("").await;
    let limit = store.max_payload().unwrap();
    let mut write = pending(RecordId::random());
    assert_eq!(store.claim(&write).await.unwrap(), Claim::Owned);
    write.state = State::Completed;
    write.payload = vec![1; limit + 1].into();
    let error = store.complete(&write).await.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::TooLarge);

    write.payload.truncate(limit);
    assert_eq!(store.complete(&write).await.unwrap(), Fence::Held);
    let seen = store.claim(&pending(write.id)).await.unwrap().taken();
    assert!(seen.unwrap().payload == write.payload);
    assert_eq!(store.delete(write.owner()).await.unwrap(), Fence::Held);
}
