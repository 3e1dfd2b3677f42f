//! Keeps one purger going, on whichever runtime writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use idempot_store::{Purger, Result};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::table::Table;

const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Purging {
    running: Arc<AtomicBool>,
    purger: Mutex<Option<Purger>>,
}

impl Purging {
    /// Called on each write, since a store can be made outside a runtime, and can outlive one.
    pub(crate) fn ensure(&self, table: &Arc<Table>) {
        if self.running.load(Relaxed)
            || Handle::try_current().is_err()
            || self.running.swap(true, Relaxed)
        {
            return;
        }
        let task = Task {
            table: table.clone(),
            running: self.running.clone(),
        };
        *self.purger.lock() = Some(Purger::spawn(INTERVAL, move |limit| task.purge(limit)));
    }

    pub(crate) fn stop(&self) {
        *self.purger.lock() = None;
    }
}

/// Lives as long as the purger's task, so its drop tells that the task has ended.
struct Task {
    table: Arc<Table>,
    running: Arc<AtomicBool>,
}

impl Task {
    fn purge(&self, limit: usize) -> impl Future<Output = Result<usize>> + use<> {
        let table = self.table.clone();
        async move { Ok(table.purge(limit).await) }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.running.store(false, Relaxed);
    }
}
