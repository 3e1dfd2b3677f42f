use std::any::Any;
use std::fmt;
use std::sync::Arc;

use idempot_store::Store;
use serde::Serialize;
use tokio_util::task::TaskTracker;

use crate::engine::{Backlog, Gates, Resilient};
use crate::entry::{Entries, Entry, Name};
use crate::fingerprint::Hasher;
use crate::http::Settings;
use crate::options::Options;
use crate::runner::Run;
use crate::{BreakerState, Builder, Result};

/// The handle to a store and the app's defaults. Cheap to clone.
///
/// ```
/// # async fn start() -> idempot::Result<()> {
/// let idempot = idempot::Idempot::connect("memory://").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Idempot(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) store: Resilient,
    pub(crate) defaults: Options,
    pub(crate) http: Settings,
    pub(crate) hasher: Arc<dyn Hasher>,
    pub(crate) gates: Arc<Gates>,
    pub(crate) backlog: Backlog,
    /// Closed from the start, so that waiting on it means "until nothing is under way".
    pub(crate) work: TaskTracker,
}

impl Idempot {
    /// Connects to the store that the URL names; see [`store::connect`](crate::store::connect).
    pub async fn connect(url: impl AsRef<str>) -> Result<Self> {
        Ok(Self::new(crate::store::connect(url).await?))
    }

    /// A handle with the default options.
    pub fn new(store: impl Store) -> Self {
        Self::builder(store).finish()
    }

    /// Sets app-wide defaults, hooks and resilience.
    pub fn builder(store: impl Store) -> Builder {
        // What `connect` gives is shared already, and a second layer would box each call again.
        let shared = (&store as &dyn Any)
            .downcast_ref::<Arc<dyn Store>>()
            .cloned();
        Builder::new(shared.unwrap_or_else(|| Arc::new(store)))
    }

    /// Prepares to run an operation once for this payload.
    pub fn run(&self, payload: &(impl Serialize + ?Sized)) -> Run {
        Run::new(self, Name::payload(payload))
    }

    /// One record, to inspect it or to drive it by hand. Fails if the name is invalid.
    pub fn entry(&self, name: impl Into<Name>) -> Result<Entry> {
        Entry::new(self, name.into())
    }

    /// Many records, to look them up or register them in batches. Fails if a name is invalid.
    pub fn entries(&self, names: impl IntoIterator<Item: Into<Name>>) -> Result<Entries> {
        Entries::new(self, names.into_iter().map(Into::into))
    }

    /// Waits until no protected operation is under way: those whose client has gone, and results
    /// that have yet to reach the store, included.
    ///
    /// Call it at shutdown, once the server has stopped accepting. A store that is down can hold it
    /// up for ten minutes, so put a time-out around it. On actix that work lives on the workers, so
    /// call it between pausing the server and stopping it.
    pub async fn drain(&self) {
        self.0.work.wait().await;
    }

    /// [Drains](Self::drain), then closes the connections that the store opened.
    pub async fn close(&self) -> Result<()> {
        self.drain().await;
        Ok(self.store().close().await?)
    }

    /// Whether store calls are being let through.
    pub fn breaker(&self) -> BreakerState {
        self.0.store.breaker()
    }

    /// The store itself, without time-outs or retries.
    pub fn store(&self) -> &dyn Store {
        self.0.store.inner()
    }
}

impl fmt::Debug for Idempot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Idempot")
            .field("store", &self.store())
            .field("breaker", &self.breaker())
            .finish_non_exhaustive()
    }
}
