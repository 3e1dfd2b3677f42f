use std::sync::Arc;

use idempot_store::{
    Claim, ErrorKind, Fence, Owner, Record, RecordId, Result, Store, StoreError, Transactions, Ttl,
    Write, async_trait,
};
use parking_lot::Mutex;

/// A real store behind a log of its calls, any of which can be made to fail.
#[derive(Clone, Debug)]
pub struct Spy {
    store: Arc<dyn Store>,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    calls: Vec<&'static str>,
    /// A method's name, or `None` for all.
    fault: Option<(Option<&'static str>, ErrorKind)>,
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

    pub fn fail_all(&self, kind: ErrorKind) {
        self.state.lock().fault = Some((None, kind));
    }

    pub fn fail(&self, method: &'static str, kind: ErrorKind) {
        self.state.lock().fault = Some((Some(method), kind));
    }

    pub fn heal(&self) {
        self.state.lock().fault = None;
    }

    fn enter(&self, method: &'static str) -> Result<()> {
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

macro_rules! forward {
    ($($method:ident($($name:ident: $type:ty),*) -> $answer:ty;)*) => {
        #[async_trait]
        impl Store for Spy {
            $(
                async fn $method(&self, $($name: $type),*) -> Result<$answer> {
                    self.enter(stringify!($method))?;
                    self.store.$method($($name),*).await
                }
            )*

            fn max_payload(&self) -> Option<usize> {
                self.store.max_payload()
            }

            fn transactions(&self) -> Option<&dyn Transactions> {
                self.store.transactions()
            }
        }
    };
}

forward! {
    claim(write: &Write) -> Claim;
    renew(owner: Owner, lease: Ttl) -> Fence;
    complete(write: &Write) -> Fence;
    release(owner: Owner) -> ();
    get(id: RecordId) -> Option<Record>;
    set_ttl(owner: Owner, ttl: Ttl) -> Fence;
    delete(owner: Owner) -> Fence;
    claim_many(writes: &[Write]) -> Vec<Claim>;
    get_many(ids: &[RecordId]) -> Vec<Option<Record>>;
}
