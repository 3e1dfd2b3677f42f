use std::sync::Arc;
use std::time::Duration;

use idempot_store::{Result, Store, StoreError, StoreErrorKind};
use parking_lot::Mutex;

/// A real store behind a log of its calls, any of which can be made to fail or to be slow.
#[derive(Clone, Debug)]
pub struct Spy {
    store: Arc<dyn Store>,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    calls: Vec<&'static str>,
    /// A method's name, or `None` for all.
    fault: Option<(Option<&'static str>, StoreErrorKind)>,
    delay: Option<(&'static str, Duration)>,
}

impl Spy {
    pub fn new(store: impl Store) -> Self {
        Self {
            store: Arc::new(store),
            state: Arc::default(),
        }
    }

    /// The calls since the last look.
    pub fn take_calls(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.state.lock().calls)
    }

    pub fn fail_all(&self, kind: StoreErrorKind) {
        self.state.lock().fault = Some((None, kind));
    }

    pub fn fail(&self, method: &'static str, kind: StoreErrorKind) {
        self.state.lock().fault = Some((Some(method), kind));
    }

    pub fn delay(&self, method: &'static str, by: Duration) {
        self.state.lock().delay = Some((method, by));
    }

    pub fn heal(&self) {
        self.state.lock().fault = None;
    }

    async fn enter(&self, method: &'static str) -> Result<()> {
        let delay = self.state.lock().delay;
        if let Some((_, by)) = delay.filter(|&(only, _)| only == method) {
            tokio::time::sleep(by).await;
        }
        let mut state = self.state.lock();
        state.calls.push(method);
        match state.fault {
            Some((only, kind)) if only.is_none_or(|only| only == method) => {
                Err(StoreError::new(kind, "the driver's own words"))
            }
            _ => Ok(()),
        }
    }
}

crate::forward_store!(Spy);
