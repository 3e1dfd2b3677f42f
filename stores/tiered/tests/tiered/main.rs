//! The contract, and what the cache may and may not answer.

mod faulty;

use std::any::TypeId;
use std::time::Duration;

use idempot_memory::MemoryStore;
use idempot_store::{Claim, Owner, Record, RecordId, State, Store, Token, Ttl, Write};
use idempot_tiered::TieredStore;
use tokio::time::{Instant, sleep, timeout};

use crate::faulty::{Behaviour, Faulty};

const HOUR: Duration = Duration::from_secs(3600);
const NO_CALLS: [&str; 0] = [];

idempot_store::conformance!(
    conformance,
    TieredStore::new(MemoryStore::new(), MemoryStore::new())
);
idempot_store::conformance!(
    conformance_with_a_failing_cache,
    TieredStore::new(Faulty::behaving(failing()), MemoryStore::new())
);
idempot_store::conformance!(
    conformance_with_a_hanging_cache,
    TieredStore::new(Faulty::behaving(slow(HOUR, ms(0))), MemoryStore::new())
);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn failing() -> Behaviour {
    Behaviour {
        fails: true,
        ..Behaviour::default()
    }
}

fn slow(delay_before: Duration, delay_after: Duration) -> Behaviour {
    Behaviour {
        delay_before,
        delay_after,
        ..Behaviour::default()
    }
}

fn tiers() -> (TieredStore, Faulty, Faulty) {
    let (cache, source) = (Faulty::default(), Faulty::default());
    let store = TieredStore::new(cache.clone(), source.clone());
    (store, cache, source)
}

fn write(id: RecordId, state: State, ttl: Duration) -> Write {
    let owner = Owner::new(id, Token::random());
    Write::new(owner, state, "print".into(), "first".into(), ttl.into())
}

async fn complete(store: &impl Store, ttl: Duration) -> Write {
    let result = write(RecordId::random(), State::Completed, ttl);
    assert!(store.complete(&result).await.unwrap().is_held());
    result
}

/// What a duplicate request is told.
async fn replay(store: &TieredStore, id: RecordId) -> Option<Record> {
    let claim = write(id, State::Pending, HOUR);
    let record = store.claim(&claim).await.unwrap().taken();
    if record.is_none() {
        store.release(claim.owner()).await.unwrap();
    }
    record
}

#[tokio::test(start_paused = true)]
async fn replays_spare_the_source_for_the_cache_life() {
    for (setting, life) in [(None, ms(5000)), (Some(ms(200)), ms(200))] {
        let source = Faulty::default();
        let mut builder = TieredStore::builder(Faulty::default(), source.clone());
        if let Some(life) = setting {
            builder = builder.cache_life(life);
        }
        let store = builder.build();
        let result = complete(&store, HOUR).await;
        source.take_calls();

        sleep(life - ms(1)).await;
        let expected = source.records.get(result.id).await.unwrap();
        assert_eq!(replay(&store, result.id).await, expected);
        assert_eq!(source.take_calls(), NO_CALLS);

        sleep(ms(1)).await;
        for _ in 0..3 {
            assert!(replay(&store, result.id).await.is_some());
        }
        assert_eq!(source.take_calls(), ["claim"]);
    }
}

#[tokio::test(start_paused = true)]
async fn pending_and_refused_writes_are_not_cached() {
    let (store, cache, source) = tiers();
    let claim = write(RecordId::random(), State::Pending, HOUR);
    store.claim(&claim).await.unwrap();
    let stranger = write(claim.id, State::Completed, HOUR);
    assert!(!store.complete(&stranger).await.unwrap().is_held());
    assert_eq!(replay(&store, claim.id).await.unwrap().token, claim.token);

    source.behave(failing());
    let unconfirmed = write(RecordId::random(), State::Completed, HOUR);
    store.complete(&unconfirmed).await.unwrap_err();
    assert_eq!(cache.take_calls(), NO_CALLS);
}

#[tokio::test(start_paused = true)]
async fn ownership_and_reads_come_from_the_source() {
    let (store, _, source) = tiers();
    let [claimed, read] = [complete(&store, HOUR).await, complete(&store, HOUR).await];
    for result in [&claimed, &read] {
        source.records.delete(result.owner()).await.unwrap();
    }
    let successor = write(claimed.id, State::Pending, HOUR);
    source.records.claim(&successor).await.unwrap();

    let claim = store.claim(&claimed).await.unwrap();
    assert_eq!(claim, Claim::Taken(successor.to_record()));
    assert_eq!(store.get(read.id).await.unwrap(), None);
    assert_eq!(replay(&store, read.id).await, None);
}

#[tokio::test(start_paused = true)]
async fn slow_tiers_do_not_carry_a_copy_past_the_expiry() {
    let (store, cache, source) = tiers();
    source.behave(slow(ms(0), ms(300)));
    cache.behave(slow(ms(20), ms(20)));
    let start = Instant::now();
    let result = complete(&store, ms(1000)).await;

    // The cache finds its copy, and answers just after the record has expired.
    tokio::time::sleep_until(start + ms(970)).await;
    assert_eq!(replay(&store, result.id).await, None);
    assert_eq!(cache.take_calls(), ["claim", "get"]);
}

#[tokio::test(start_paused = true)]
async fn a_record_is_cached_only_once_its_expiry_is_known() {
    for (undated_reads, calls) in [
        (false, &["claim", "get"][..]),
        (true, &["claim", "get", "get", "get"]),
    ] {
        let (store, _, source) = tiers();
        source.behave(Behaviour {
            undated_claims: true,
            undated_reads,
            ..Behaviour::default()
        });
        let result = complete(&source.records, ms(1000)).await;
        for _ in 0..4 {
            assert_eq!(replay(&store, result.id).await.unwrap().token, result.token);
        }
        assert_eq!(source.take_calls(), calls);
        sleep(ms(1000)).await;
        assert_eq!(replay(&store, result.id).await, None);
    }
}

/// Each way to change a finished record.
async fn change(store: &TieredStore, way: usize, old: &Write) {
    let mut new = old.clone();
    new.payload = "second".into();
    let fence = match way {
        0 => store.delete(old.owner()).await,
        1 => store.set_ttl(old.owner(), Ttl::from_millis(1)).await,
        _ => store.complete(&new).await,
    };
    assert!(fence.unwrap().is_held());
}

async fn assert_agrees_with_the_source(store: &TieredStore, source: &Faulty, id: RecordId) {
    source.behave(Behaviour::default());
    sleep(ms(2)).await;
    let payload = |record: Option<Record>| record.map(|record| record.payload);
    let truth = payload(source.records.get(id).await.unwrap());
    assert_eq!(payload(replay(store, id).await), truth);
}

#[tokio::test(start_paused = true)]
async fn a_change_shows_although_the_cache_missed_it() {
    for way in 0..3 {
        let (store, cache, source) = tiers();
        let old = complete(&store, HOUR).await;
        cache.behave(failing());
        change(&store, way, &old).await;
        cache.behave(Behaviour::default());
        assert_agrees_with_the_source(&store, &source, old.id).await;
    }
}

#[tokio::test(start_paused = true)]
async fn no_order_of_a_change_and_another_call_leaves_a_stale_copy() {
    // Each call starts, takes effect and returns after one of two delays: all their orders.
    for (way, timing) in (0..3).flat_map(|way| (0..64).map(move |timing| (way, timing))) {
        for other_writes in [false, true] {
            let delay = |bit: u64| {
                ms(if timing >> bit & 1 == 1 {
                    40 + 7 * bit
                } else {
                    1 + bit
                })
            };
            let (store, _, source) = tiers();
            let old = complete(&source.records, HOUR).await;
            let changing = async {
                sleep(delay(0)).await;
                source.behave(slow(delay(1), delay(2)));
                change(&store, way, &old).await;
            };
            let other = async {
                sleep(delay(3)).await;
                source.behave(slow(delay(4), delay(5)));
                if other_writes {
                    store.complete(&old).await.unwrap();
                } else {
                    replay(&store, old.id).await;
                }
            };
            tokio::join!(changing, other);
            assert_agrees_with_the_source(&store, &source, old.id).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_lands_after_its_caller_gave_up_shows() {
    let (store, _, source) = tiers();
    let old = complete(&store, HOUR).await;
    source.behave(slow(HOUR, ms(0)));
    timeout(ms(500), store.delete(old.owner()))
        .await
        .unwrap_err();
    source.behave(Behaviour::default());
    assert!(replay(&store, old.id).await.is_some());

    source.records.delete(old.owner()).await.unwrap();
    assert_eq!(replay(&store, old.id).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_deleted_record_leaves_the_cache() {
    let (store, cache, _) = tiers();
    let result = complete(&store, HOUR).await;
    assert_eq!(cache.records.len(), 1);
    store.delete(result.owner()).await.unwrap();
    assert_eq!(cache.records.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_hanging_cache_is_skipped_and_later_used_again() {
    let (store, cache, source) = tiers();
    cache.behave(slow(HOUR, ms(0)));
    let result = complete(&store, HOUR).await;
    assert!(replay(&store, result.id).await.is_some());
    assert_eq!(cache.take_calls(), ["claim"]);

    cache.behave(Behaviour::default());
    sleep(ms(5000)).await;
    source.take_calls();
    for _ in 0..3 {
        assert!(replay(&store, result.id).await.is_some());
    }
    assert_eq!(source.take_calls(), ["claim"]);
}

#[tokio::test(start_paused = true)]
async fn limits_and_transactions_are_the_sources_and_both_tiers_close() {
    let store = TieredStore::new(MemoryStore::new(), Faulty::default());
    assert_eq!(store.max_payload(), Some(64 << 20));
    let connection = store.transactions().unwrap().connection_type();
    assert_eq!(connection, TypeId::of::<Faulty>());
    let store = TieredStore::new(Faulty::default(), MemoryStore::new());
    assert!(store.max_payload().is_none() && store.transactions().is_none());

    let (store, cache, source) = tiers();
    cache.behave(failing());
    store.close().await.unwrap();
    assert_eq!([cache.take_calls(), source.take_calls()], [["close"]; 2]);
}
