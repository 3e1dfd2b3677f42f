//! Time-outs, retries and the breaker, around any store.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use idempot_store::{Store, StoreError, StoreErrorKind};

use super::breaker::{Breaker, BreakerState};
use super::time::{pauses, within};
use crate::events::{Event, EventKind, Events, Stopwatch, Subject};
use crate::{Error, Result};

type Reply<'a, T> = BoxFuture<'a, idempot_store::Result<T>>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Resilience {
    pub(crate) timeout: Duration,
    pub(crate) attempts: usize,
    pub(crate) backoff: Duration,
    pub(crate) failure_rate: f64,
    pub(crate) min_calls: usize,
    pub(crate) cooldown: Duration,
}

impl Default for Resilience {
    fn default() -> Self {
        Self {
            timeout: Duration::from_millis(500),
            attempts: 3,
            backoff: Duration::from_millis(25),
            failure_rate: 0.5,
            min_calls: 10,
            cooldown: Duration::from_secs(30),
        }
    }
}

pub(crate) struct Resilient {
    store: Arc<dyn Store>,
    settings: Resilience,
    breaker: Breaker,
    events: Events,
}

impl Resilient {
    pub(crate) fn new(store: Arc<dyn Store>, settings: Resilience, events: Events) -> Self {
        Self {
            store,
            settings,
            breaker: Breaker::new(settings),
            events,
        }
    }

    pub(crate) fn inner(&self) -> &dyn Store {
        &*self.store
    }

    pub(crate) fn breaker(&self) -> BreakerState {
        self.breaker.state()
    }

    pub(crate) fn emit(&self, event: Event<'_>) {
        self.events.emit(event);
    }

    /// Asks the breaker. New work does so before its call; running attempts do not.
    pub(crate) fn admit(&self) -> Result<()> {
        let change = self.breaker.admit().map_err(|delay| {
            let open =
                StoreError::unavailable("the store keeps failing, and the circuit breaker is open");
            Error::from(open).retry_in(delay)
        })?;
        self.announce(change);
        Ok(())
    }

    fn announce(&self, change: Option<BreakerState>) {
        if let Some(state) = change {
            self.emit(Event::breaker_changed(state));
        }
    }

    pub(crate) fn call<'a, T>(
        &'a self,
        name: &'static str,
        subject: Subject<'a>,
        call: impl Fn(&'a dyn Store) -> Reply<'a, T>,
    ) -> impl Future<Output = Result<T>> {
        self.attempt(name, Some(subject), self.settings.timeout, call)
    }

    /// A call on up to a hundred records, which some stores can only take one at a time.
    pub(crate) fn batch<'a, T>(
        &'a self,
        name: &'static str,
        call: impl Fn(&'a dyn Store) -> Reply<'a, T>,
    ) -> impl Future<Output = Result<T>> {
        self.attempt(name, None, self.settings.timeout * 10, call)
    }

    async fn attempt<'a, T>(
        &'a self,
        name: &'static str,
        subject: Option<Subject<'a>>,
        timeout: Duration,
        call: impl Fn(&'a dyn Store) -> Reply<'a, T>,
    ) -> Result<T> {
        let _stopwatch = Stopwatch::store_call(name);
        let mut retries = None;
        loop {
            let error = match within(timeout, call(&*self.store)).await {
                Some(Ok(answer)) => {
                    self.announce(self.breaker.record(false));
                    return Ok(answer);
                }
                Some(Err(error)) => error,
                None => no_answer(timeout),
            };
            let Resilience {
                backoff, attempts, ..
            } = self.settings;
            let retries = retries
                .get_or_insert_with(|| Box::new(pauses(backoff, backoff * 32).take(attempts - 1)));
            match retries.next() {
                Some(pause) if error.kind() == StoreErrorKind::Unavailable => {
                    tokio::time::sleep(pause).await
                }
                _ => return Err(self.failed(subject, error)),
            }
        }
    }

    fn failed(&self, subject: Option<Subject<'_>>, error: StoreError) -> Error {
        let error = self.report(subject, Error::store(error));
        self.announce(self.breaker.record(error.is_outage()));
        error
    }

    /// Tells of a store error, and hands it back.
    pub(crate) fn report(&self, subject: Option<Subject<'_>>, error: Error) -> Error {
        self.emit(Event::new(EventKind::StoreError, subject).because(&error));
        error
    }
}

pub(super) fn no_answer(timeout: Duration) -> StoreError {
    StoreError::unavailable(format!("the store did not answer within {timeout:?}"))
}
