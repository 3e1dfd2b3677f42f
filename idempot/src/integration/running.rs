//! From the claim to the stored response.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::ops::DerefMut;
use std::panic::resume_unwind;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};
use http_body::Body;
use idempot_store::State;

use super::{Call, ResponseBody, Route};
use crate::engine::{Ending, Execution, Stop};
use crate::http::{Keep, can_be_replayed, stored_headers};
use crate::options::Resolved;
use crate::transaction::Lent;
use crate::{Attempt, Error};

/// `Err` is the response to send in place of the handler's: a replay or a refusal.
pub type Answer<T> = Result<T, Response<Bytes>>;

/// What a framework's handler returns.
pub trait Reply {
    /// The framework's response body.
    type Body: Body<Data = Bytes> + Unpin;

    /// The status and the headers; `None` for an error that the framework has yet to render.
    ///
    /// Such an error frees the key. Under `keep = all` it must not, so `must_render` asks for it to
    /// be rendered here if that can be done.
    fn head(&mut self, must_render: bool) -> Option<(StatusCode, Cow<'_, HeaderMap>)>;

    /// Takes the body out. Called only after [`head`](Self::head) has given one.
    fn take_body(&mut self) -> ResponseBody<Self::Body>;

    /// Puts the body back, whole, however much of it has been read.
    fn set_body(&mut self, body: ResponseBody<Self::Body>);
}

/// What a handler can be given beside its extractors.
pub struct Context {
    attempt: Option<Attempt>,
    lent: Option<Lent>,
}

impl Context {
    pub(crate) fn new(attempt: Option<Attempt>, lent: Option<Lent>) -> Self {
        Self { attempt, lent }
    }

    /// The argument of a handler whose route [takes one](super::RouteBuilder::takes_attempt).
    pub fn attempt(&self) -> Attempt {
        self.attempt.clone().unwrap_or_else(Attempt::unrecorded)
    }

    /// What a middleware puts in the request's extensions; `None` if the request has no key.
    pub fn claimed(&self) -> Option<&Attempt> {
        self.attempt.as_ref()
    }

    /// The connection of the route's [transaction](super::RouteBuilder::transaction), which must be
    /// dropped by the time that the handler's future ends.
    ///
    /// # Panics
    ///
    /// If the route has no transaction of this type, or on a second call.
    pub fn connection<C: Any + Send>(&mut self) -> impl DerefMut<Target = C> + Send + use<C> {
        Lent::connection(self.lent.take())
    }
}

/// A request whose handler is to run. Dropped, it leaves its claim to lapse.
pub struct Running(Finishing);

/// A request whose handler has returned. Dropped, it leaves its claim to lapse.
pub struct Finishing(Box<Admitted>);

struct Admitted {
    call: Call,
    execution: Execution,
    attempt: Option<Attempt>,
}

impl Running {
    pub(super) fn new(call: Call, execution: Execution, attempt: Option<Attempt>) -> Self {
        Self(Finishing(Box::new(Admitted {
            call,
            execution,
            attempt,
        })))
    }

    /// Runs the handler under its lease and its time-out. A panic settles the record and goes on.
    pub async fn run<F: Future>(
        self,
        handler: impl FnOnce(Context) -> F,
    ) -> Answer<(F::Output, Finishing)> {
        let Self(Finishing(mut admitted)) = self;
        let Admitted {
            call,
            execution,
            attempt,
        } = &mut *admitted;
        let attempt = attempt.clone().or_else(|| call.outer.clone());
        let in_transaction = call.settings().transaction.is_some();
        let ended = execution
            .run(in_transaction, |lent| handler(Context { attempt, lent }))
            .await;
        if let Some(ttl) = admitted.inner().and_then(|inner| inner.0.options.ttl) {
            admitted.execution.set_ttl(ttl);
        }
        match ended {
            Ok(output) => Ok((output, Finishing(admitted))),
            Err(stop) => Err(Box::pin(admitted.stopped(stop)).await),
        }
    }
}

impl Finishing {
    /// Stores the response or frees the key, and commits or rolls back. Nothing may be sent before.
    pub async fn finish<R: Reply>(self, reply: &mut R) -> Answer<()> {
        let mut admitted = self.0;
        let inner = admitted.inner();
        let Admitted {
            call,
            execution,
            attempt,
        } = &mut *admitted;
        let (Some(options), true) = (
            call.options(),
            execution.head().is_some() || execution.in_transaction(),
        ) else {
            return Ok(());
        };
        let keep = keep_rule(call, options, inner.as_ref());

        let (status, kept, mut payload) = match reply.head(keep.is_all()) {
            None => (None, keep.is_all(), None),
            Some((status, headers)) => {
                let kept = keep.keeps(status, &headers);
                let head = execution
                    .head()
                    .filter(|_| kept && can_be_replayed(status, &headers));
                let also_omitted = inner
                    .as_ref()
                    .and_then(|inner| inner.0.options.omit_headers.as_deref());
                let headers = stored_headers(&headers, options.omit_headers())
                    .filter(|(name, _)| !also_omitted.unwrap_or_default().contains(name));
                (
                    Some(status),
                    kept,
                    head.map(|head| head.response(status, headers)),
                )
            }
        };
        let state = state_of(status);
        let refusal = attempt
            .as_ref()
            .filter(|_| state == State::Failed)
            .and_then(Attempt::refusal);
        if !kept || refusal.is_some() {
            let answer = refusal.map_or(Ok(()), |error| Err(call.refuse(&error)));
            Box::pin(admitted.execution.discard()).await;
            return answer;
        }

        if let Some(bytes) = &mut payload {
            let (most, timeout) = (execution.policy().max_response, execution.policy().timeout);
            let mut body = reply.take_body();
            let whole = execution.hold(pin!(body.read_ahead(most, timeout))).await;
            reply.set_body(body);
            match whole {
                Some(whole) => bytes.extend_from_slice(&whole),
                None => payload = None,
            }
        }
        let Admitted {
            call, execution, ..
        } = *admitted;
        execution
            .keep(Ending {
                state,
                status,
                payload: payload.map(Bytes::from),
            })
            .await
            .map_err(|error| call.refuse(&error))
    }
}

fn state_of(status: Option<StatusCode>) -> State {
    if status.is_some_and(|status| status.as_u16() < 400) {
        State::Completed
    } else {
        State::Failed
    }
}

fn keep_rule<'a>(call: &Call, options: Resolved<'a>, inner: Option<&'a Route>) -> &'a Keep {
    let inner = inner.and_then(|inner| inner.0.options.keep.as_ref());
    inner.unwrap_or_else(|| options.keep(call.settings().keyed))
}

impl Admitted {
    /// The handler that has run under this middleware's claim.
    fn inner(&self) -> Option<Route> {
        self.attempt.as_ref()?.nesting().inner()
    }

    async fn stopped(self: Box<Self>, stop: Stop) -> Response<Bytes> {
        let inner = self.inner();
        let Self {
            call, execution, ..
        } = *self;
        let undone = execution.in_transaction();
        let error = match stop {
            Stop::NotBegun(error) => error,
            Stop::TimedOut if undone => Error::timed_out().retry_in(Duration::ZERO),
            Stop::TimedOut => {
                let response = call.refuse(&Error::timed_out());
                keep_own(execution, &response).await;
                return response;
            }
            Stop::Panicked(panic) => {
                let mut response = Response::new(Bytes::new());
                *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
                let keeps = |keep: &Keep| keep.keeps(response.status(), response.headers());
                if !undone
                    && call
                        .options()
                        .map(|options| keep_rule(&call, options, inner.as_ref()))
                        .is_some_and(keeps)
                {
                    keep_own(execution, &response).await;
                } else {
                    execution.discard().await;
                }
                resume_unwind(panic)
            }
        };
        execution.discard().await;
        call.refuse(&error)
    }
}

/// Stores a response that stands for a handler whose effects are unknown.
async fn keep_own(execution: Execution, response: &Response<Bytes>) {
    let payload = execution.head().map(|head| {
        let mut bytes = head.response(response.status(), stored_headers(response.headers(), &[]));
        bytes.extend_from_slice(response.body());
        bytes.into()
    });
    let _ = execution
        .keep(Ending {
            state: State::Failed,
            status: Some(response.status()),
            payload,
        })
        .await;
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("attempt", &self.attempt)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Running").field(&self.0.0.call).finish()
    }
}

impl fmt::Debug for Finishing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Finishing").field(&self.0.call).finish()
    }
}
