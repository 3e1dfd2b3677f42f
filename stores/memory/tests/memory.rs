//! The contract, and what is particular to memory: the limit and giving memory back.

use std::time::Duration;

use idempot_memory::{Clock, MemoryStore};
use idempot_store::conformance::Subject;
use idempot_store::{Claim, Fence, Owner, RecordId, State, Store, StoreErrorKind, Token, Write};

const MINUTE: Duration = Duration::from_secs(60);

idempot_store::conformance!(conformance, {
    let clock = Clock::manual();
    Subject::new(MemoryStore::builder().clock(clock.clone()).build())
        .clock(move |time| clock.advance(time))
});

fn write(number: u32, state: State, payload_len: usize) -> Write {
    let mut id = [0; 32];
    id[..4].copy_from_slice(&number.to_be_bytes());
    let owner = Owner::new(RecordId::from_bytes(id), Token::from_bytes([1; 16]));
    Write::new(
        owner,
        state,
        "print".into(),
        vec![0; payload_len].into(),
        MINUTE.into(),
    )
}

#[tokio::test]
async fn a_full_store_refuses_claims_and_evicts_nothing() {
    let clock = Clock::manual();
    let store = MemoryStore::builder()
        .max_bytes(20_000)
        .clock(clock.clone())
        .build();
    let mut taken = 0;
    let error = loop {
        match store.claim(&write(taken, State::Pending, 100)).await {
            Ok(_) => taken += 1,
            Err(error) => break error,
        }
    };
    assert_eq!(error.kind(), StoreErrorKind::Full);
    assert!(taken > 50 && store.used_bytes() <= 20_000);

    for number in 0..taken {
        let large = store.complete(&write(number, State::Completed, 5000)).await;
        assert_eq!(large.unwrap_err().kind(), StoreErrorKind::Full);
        let marker = write(number, State::Completed, 110);
        assert_eq!(
            store.get(marker.id).await.unwrap().unwrap().state,
            State::Pending
        );
        assert_eq!(store.complete(&marker).await.unwrap(), Fence::Held);
    }

    clock.advance(MINUTE);
    assert_eq!(
        store
            .claim(&write(taken, State::Pending, 5000))
            .await
            .unwrap(),
        Claim::Owned
    );
}

#[tokio::test(start_paused = true)]
async fn a_million_keys_come_and_expire_and_the_memory_returns() {
    let store = MemoryStore::new();
    for number in 0..1_000_000 {
        store
            .claim(&write(number, State::Completed, 8))
            .await
            .unwrap();
    }
    assert_eq!(store.len(), 1_000_000);
    tokio::time::sleep(2 * MINUTE).await;
    assert_eq!((store.len(), store.used_bytes()), (0, 0));
}

#[test]
fn purging_outlives_the_runtime_of_the_first_write() {
    let clock = Clock::manual();
    let store = MemoryStore::builder().clock(clock.clone()).build();
    for number in 0..2 {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let write = write(number, State::Completed, 8);
            assert_eq!(store.claim(&write).await.unwrap(), Claim::Owned);
            clock.advance(MINUTE);
            tokio::time::sleep(MINUTE).await;
        });
        assert_eq!(store.len(), 0, "on runtime {number}");
    }
}
