//! Admission, time-outs, retries and the breaker, around any store.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use idempot_store::{Fence, Store, StoreError, StoreErrorKind, Write};

use super::admission::{Admission, Lane, Place, Refusal};
use super::breaker::Breaker;
use crate::config::Resilience;
use crate::events::{BreakerState, Event, EventKind, Events};
use crate::metrics::{Counted, Stopwatch};
use crate::rt::{self, within};
use crate::{Error, ErrorKind, Result};

type Reply<'a, T> = BoxFuture<'a, idempot_store::Result<T>>;

pub(crate) struct GuardedStore {
    store: Arc<dyn Store>,
    settings: Resilience,
    admission: Admission,
    breaker: Breaker,
    events: Arc<Events>,
}

/// What the guards know of a call.
#[derive(Clone, Copy)]
struct Errand<'a> {
    name: &'static str,
    lane: Lane,
    /// `None` for a batch.
    claim: Option<&'a Write>,
    len: usize,
}

type Pauses = std::iter::Take<rt::Pauses>;

impl GuardedStore {
    pub(crate) fn new(store: Arc<dyn Store>, settings: Resilience, events: Arc<Events>) -> Self {
        Self {
            store,
            settings,
            admission: Admission::new(settings.timeout),
            breaker: Breaker::new(settings),
            events,
        }
    }

    pub(crate) fn unguarded(&self) -> &dyn Store {
        &*self.store
    }

    pub(crate) fn breaker(&self) -> BreakerState {
        self.breaker.state()
    }

    /// New work asks before its call. An attempt that is running does not.
    pub(crate) fn check_breaker(&self) -> Result<()> {
        let change = self.breaker.let_through().map_err(|delay| {
            let open =
                StoreError::unavailable("the store keeps failing, and the circuit breaker is open");
            Error::from(open).retry_in(delay)
        })?;
        self.announce(change.as_slice());
        Ok(())
    }

    /// A call for the attempt that has this claim, which an event of its failure names.
    pub(crate) fn call<'a, T>(
        &'a self,
        name: &'static str,
        lane: Lane,
        claim: &'a Write,
        send: impl FnMut(&'a dyn Store) -> Reply<'a, T>,
    ) -> impl Future<Output = Result<T>> {
        let errand = Errand {
            name,
            lane,
            claim: Some(claim),
            len: 0,
        };
        self.send(errand, send)
    }

    /// The [`call`](Self::call) that carries a result.
    pub(crate) fn complete<'a>(
        &'a self,
        lane: Lane,
        claim: &'a Write,
        write: &'a Write,
    ) -> impl Future<Output = Result<Fence>> {
        let errand = Errand {
            name: "complete",
            lane,
            claim: Some(claim),
            len: write.payload.len(),
        };
        self.send(errand, |store| store.complete(write))
    }

    /// A call on up to a hundred records, which some stores can only take one at a time.
    pub(crate) fn batch<'a, T>(
        &'a self,
        name: &'static str,
        send: impl FnMut(&'a dyn Store) -> Reply<'a, T>,
    ) -> impl Future<Output = Result<T>> {
        let errand = Errand {
            name,
            lane: Lane::New,
            claim: None,
            len: 0,
        };
        self.send(errand, send)
    }

    #[expect(
        clippy::manual_async_fn,
        reason = "an `async fn` holds its arguments twice"
    )]
    fn send<'a, T>(
        &'a self,
        errand: Errand<'a>,
        mut send: impl FnMut(&'a dyn Store) -> Reply<'a, T>,
    ) -> impl Future<Output = Result<T>> {
        async move {
            let _stopwatch = Stopwatch::store_call(errand.name);
            let mut place = self.admission.try_enter(errand.lane, errand.len);
            let mut pauses = None;
            if place.is_none() {
                place = Some(Box::pin(self.wait_in(errand.lane, &errand)).await?);
            }
            loop {
                let failure = match within(self.timeout(&errand), send(&*self.store)).await {
                    Some(Ok(answer)) => {
                        if let Some(place) = place.take() {
                            place.answered();
                        }
                        self.announce(self.breaker.record(false));
                        return Ok(answer);
                    }
                    Some(Err(error)) => Some(error),
                    None => None,
                };
                let failed = place.take().expect("each attempt has a place");
                place = Some(Box::pin(self.retry(&errand, failed, failure, &mut pauses)).await?);
            }
        }
    }

    fn timeout(&self, errand: &Errand<'_>) -> Duration {
        match errand.claim {
            Some(_) => self.settings.timeout,
            None => self.batch_timeout(),
        }
    }

    pub(crate) fn batch_timeout(&self) -> Duration {
        self.settings.timeout * 10
    }

    /// Waiting here is not the store's failure: it has no time-out of the store's, and its refusal
    /// neither counts for the breaker nor is an outage to `fail_open`.
    async fn wait_in(&self, lane: Lane, errand: &Errand<'_>) -> Result<Place<'_>> {
        let _queued = Counted::queued();
        let entered = self.admission.enter(lane, errand.len).await;
        entered.map_err(|refusal| match refusal {
            Refusal::Outage(error) => self.fail(errand, error),
            Refusal::Overloaded => {
                let message = "more calls are waiting than the store can take in time";
                let error = Error::new(ErrorKind::StoreUnavailable, message);
                let event = Event::new(EventKind::Overloaded, errand.claim);
                self.events.emit(event.because(&error));
                error
            }
        })
    }

    /// Pauses and gives the place for the next attempt, or the call's failure if there is to be
    /// none. `failure` is `None` for a time-out.
    async fn retry<'a>(
        &'a self,
        errand: &Errand<'_>,
        place: Place<'a>,
        failure: Option<StoreError>,
        pauses: &mut Option<Box<Pauses>>,
    ) -> Result<Place<'a>> {
        let timed_out = failure.is_none();
        let error = failure.unwrap_or_else(|| no_answer(self.timeout(errand)));
        if error.kind() != StoreErrorKind::Unavailable {
            place.answered();
            return Err(self.fail(errand, Error::store(error)));
        }
        place.failed(timed_out);

        let Resilience {
            backoff, attempts, ..
        } = self.settings;
        // Several idle connections may have died while the process was frozen.
        let attempts = match rt::Invocation::current() {
            Some(_) => attempts.saturating_mul(2),
            None => attempts,
        };
        let pauses = pauses
            .get_or_insert_with(|| Box::new(rt::pauses(backoff, backoff * 32).take(attempts - 1)));
        let Some(pause) = pauses.next() else {
            let error = Error::store(error);
            place.gave_up(&error);
            return Err(self.fail(errand, error));
        };
        rt::sleep(pause).await;
        match (place.keep(), errand.lane) {
            (Some(place), _) => Ok(place),
            // The first attempt may have made its claim.
            (None, Lane::New) => self.wait_in(Lane::Running, errand).await,
            (None, lane) => self.wait_in(lane, errand).await,
        }
    }

    fn fail(&self, errand: &Errand<'_>, error: Error) -> Error {
        let error = self.events.store_error(errand.claim, error);
        self.announce(self.breaker.record(error.is_outage()));
        error
    }

    fn announce(&self, changes: &[BreakerState]) {
        for &state in changes {
            self.events.emit(Event::breaker_changed(state));
        }
    }
}

pub(crate) fn no_answer(timeout: Duration) -> StoreError {
    StoreError::unavailable(format!("the store did not answer within {timeout:?}"))
}
