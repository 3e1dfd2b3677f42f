//! What happens to records, told to the app's hooks, to `tracing` and to `metrics`.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use idempot_store::{RecordId, State};

use crate::payload::Head;
use crate::{BreakerState, Error};

/// What has happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// The key's operation had finished, and is not run again.
    Hit,
    /// The key was free, and this attempt now owns it.
    Miss,
    /// A result, or the marker for one, has landed in the store.
    Stored,
    /// The key came with another payload or other credentials, or the payload with another key.
    Collision,
    /// A duplicate was refused, since the first attempt is still running.
    InFlight,
    /// The operation has succeeded.
    Completed,
    /// The operation has failed. The event has a state if the failure is kept.
    Failed,
    /// Another attempt has taken the key while this one was running.
    LeaseLost,
    /// A store call has failed, retries included.
    StoreError,
    /// The circuit breaker has changed its state.
    BreakerChanged,
    /// `fail_open` has let an operation run without a claim.
    Unprotected,
}

impl EventKind {
    pub(crate) fn ending_in(state: State) -> Self {
        if state == State::Completed {
            Self::Completed
        } else {
            Self::Failed
        }
    }

    /// The name in logs and metrics, such as `"lease_lost"`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Hit => "hit",
            Self::Miss => "miss",
            Self::Stored => "stored",
            Self::Collision => "collision",
            Self::InFlight => "in_flight",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::LeaseLost => "lease_lost",
            Self::StoreError => "store_error",
            Self::BreakerChanged => "breaker_changed",
            Self::Unprotected => "unprotected",
        }
    }
}

/// The record that a call or an event is about.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) id: RecordId,
    pub(crate) head: &'a Head,
}

/// What a hook given to [`Builder::on_event`](crate::Builder::on_event) receives.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    kind: EventKind,
    subject: Option<Subject<'a>>,
    state: Option<State>,
    error: Option<&'a Error>,
    breaker: Option<BreakerState>,
}

impl<'a> Event<'a> {
    pub(crate) fn new(kind: EventKind, subject: impl Into<Option<Subject<'a>>>) -> Self {
        Self {
            kind,
            subject: subject.into(),
            state: None,
            error: None,
            breaker: None,
        }
    }

    pub(crate) fn breaker_changed(state: BreakerState) -> Self {
        Self {
            breaker: Some(state),
            ..Self::new(EventKind::BreakerChanged, None)
        }
    }

    pub(crate) fn in_state(self, state: State) -> Self {
        Self {
            state: Some(state),
            ..self
        }
    }

    pub(crate) fn because(self, error: &'a Error) -> Self {
        Self {
            error: Some(error),
            ..self
        }
    }

    /// What has happened.
    pub fn kind(&self) -> EventKind {
        self.kind
    }

    /// The record that it has happened to.
    pub fn id(&self) -> Option<RecordId> {
        self.subject.map(|subject| subject.id)
    }

    /// The record's state, where it is known.
    pub fn state(&self) -> Option<State> {
        self.state
    }

    /// A request's method and path, or a function's namespace if it has one.
    pub fn operation(&self) -> Option<String> {
        let operation = self.subject?.head.operation();
        (!operation.is_empty()).then_some(operation)
    }

    /// The cause of a collision, a store error or an unprotected run.
    pub fn error(&self) -> Option<&'a Error> {
        self.error
    }

    /// The state that the breaker has changed to.
    pub fn breaker(&self) -> Option<BreakerState> {
        self.breaker
    }
}

impl fmt::Debug for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event")
            .field("kind", &self.kind)
            .field("id", &self.id())
            .field("state", &self.state)
            .field("operation", &self.operation())
            .field("error", &self.error)
            .field("breaker", &self.breaker)
            .finish()
    }
}

type Hook = dyn Fn(&Event<'_>) + Send + Sync;

#[derive(Default)]
pub(crate) struct Events {
    pub(crate) hooks: Vec<Box<Hook>>,
}

impl Events {
    pub(crate) fn emit(&self, event: Event<'_>) {
        trace(&event);
        #[cfg(feature = "metrics")]
        metrics::counter!("idempot_events_total", "event" => event.kind.as_str()).increment(1);
        for hook in &self.hooks {
            if catch_unwind(AssertUnwindSafe(|| hook(&event))).is_err() {
                tracing::error!(target: "idempot", event = event.kind.as_str(), "a hook panicked");
            }
        }
    }
}

fn trace(event: &Event<'_>) {
    macro_rules! at {
        ($level:ident) => {
            tracing::$level!(
                target: "idempot",
                record = event.id().map(display),
                state = event.state.map(debug),
                // As `Debug`, which escapes what a client put in the path.
                operation = event.operation().map(debug),
                error = event.error.map(debug),
                breaker = event.breaker.map(debug),
                "{}",
                event.kind.as_str(),
            )
        };
    }
    match event.kind {
        EventKind::LeaseLost
        | EventKind::StoreError
        | EventKind::BreakerChanged
        | EventKind::Unprotected => at!(warn),
        _ => at!(debug),
    }
}

/// Records the time until its drop in a histogram, under the `metrics` feature.
pub(crate) struct Stopwatch {
    #[cfg(feature = "metrics")]
    running: (metrics::Histogram, tokio::time::Instant),
}

impl Stopwatch {
    pub(crate) fn operation() -> Self {
        Self {
            #[cfg(feature = "metrics")]
            running: (
                metrics::histogram!("idempot_operation_seconds"),
                tokio::time::Instant::now(),
            ),
        }
    }

    pub(crate) fn store_call(_call: &'static str) -> Self {
        Self {
            #[cfg(feature = "metrics")]
            running: (
                metrics::histogram!("idempot_store_call_seconds", "call" => _call),
                tokio::time::Instant::now(),
            ),
        }
    }
}

#[cfg(feature = "metrics")]
impl Drop for Stopwatch {
    fn drop(&mut self) {
        let (histogram, started) = &self.running;
        histogram.record(started.elapsed());
    }
}
