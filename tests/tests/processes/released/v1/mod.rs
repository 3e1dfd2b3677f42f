//! The calls that made `tests/released/v1/`, and what their retries must get.

mod requests;
mod runs;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use idempot::store::Store;
use idempot::{Builder, Idempot};

#[cfg(feature = "sqlite")]
pub const RECORDS: usize = 30;

/// Counts the handlers and operations that have begun.
#[derive(Clone, Default)]
struct Effects(Arc<AtomicUsize>);

impl Effects {
    fn add(&self) {
        self.0.fetch_add(1, SeqCst);
    }

    fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

/// Without takeover a pending record lasts as long as a finished one, which here is for ever.
fn app(store: &Arc<dyn Store>) -> Builder {
    let builder = Idempot::builder(store.clone()).store_timeout("20s");
    builder.ttl("forever").takeover(false)
}

pub async fn write(url: &str) {
    let store = idempot::store::connect(url).await.unwrap();
    let effects = Effects::default();
    requests::write(&store, &effects).await;
    runs::write(&app(&store).build().unwrap(), &effects).await;
}

/// `has_dates` says whether the store keeps an expiry in the record, and so in its file.
pub async fn replay(url: &str, has_dates: bool) {
    let store = idempot::store::connect(url).await.unwrap();
    let (idempot, effects) = (app(&store).build().unwrap(), Effects::default());
    requests::replay(&store, &effects).await;
    runs::replay(&idempot, &effects).await;
    if has_dates {
        runs::check_expiry(&idempot).await;
    }
    runs::change(&idempot).await;
    assert_eq!(effects.count(), 0, "something ran again");
    idempot.close().await.unwrap();
}
