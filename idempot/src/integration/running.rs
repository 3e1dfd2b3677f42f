//! From the claim to the stored response.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::ops::DerefMut;
use std::pin::pin;

use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};
use http_body::Body;
use idempot_store::State;

use super::nesting::{Inner, Nesting};
use super::{Call, ResponseBody};
use crate::engine::{Ending, Execution, Stop};
use crate::http::{Keep, can_be_replayed, stored_headers};
use crate::options::Resolved;
use crate::payload::Head;
use crate::transaction::Lent;
use crate::{Attempt, Error};

/// `Err` is the response to send in place of the handler's: a replay or a refusal.
pub type Answer<T> = Result<T, Response<Bytes>>;

/// What a framework's handler returns. Methods added in later versions will have defaults.
pub trait Reply {
    /// The framework's response body.
    type Body: Body<Data = Bytes> + Unpin;

    /// The status and the headers; `None` for an error that the framework has yet to render.
    fn head(&self) -> Option<(StatusCode, Cow<'_, HeaderMap>)>;

    /// Renders such an error, if that can be done here. Left as it is, it frees the key, so this is
    /// called under `keep = all`.
    fn render_error(&mut self) {}

    /// Takes the body out. Called only after [`head`](Self::head) has given one.
    fn take_body(&mut self) -> ResponseBody<Self::Body>;

    /// Puts the body back, whole, however much of it has been read.
    fn set_body(&mut self, body: ResponseBody<Self::Body>);
}

/// What a handler is given as it starts.
pub struct Context {
    attempt: Option<Attempt>,
    lent: Option<Lent>,
}

impl Context {
    pub(crate) fn new(attempt: Option<Attempt>, lent: Option<Lent>) -> Self {
        Self { attempt, lent }
    }

    #[doc(hidden)]
    pub fn attempt_argument(&self) -> Attempt {
        self.attempt.clone().unwrap_or_else(Attempt::unrecorded)
    }

    /// What a middleware puts in the request's extensions; `None` if the request has no key.
    pub fn attempt(&self) -> Option<&Attempt> {
        self.attempt.as_ref()
    }

    /// The connection of the route's transaction, which must be
    /// dropped by the time that the handler's future ends.
    ///
    /// # Panics
    ///
    /// If the route has no transaction of this type, or on a second call.
    #[doc(hidden)]
    pub fn connection<C: Any + Send>(&mut self) -> impl DerefMut<Target = C> + Send + use<C> {
        Lent::connection(self.lent.take())
    }
}

/// A request whose handler is to run. Dropped, it leaves its claim to lapse.
pub struct Running(Finishing);

/// A request whose handler has returned. Dropped, it leaves its claim to lapse.
pub struct Finishing(Admitted);

struct Admitted {
    call: Box<Call>,
    execution: Execution,
    attempt: Option<Attempt>,
}

impl Running {
    pub(super) fn new(call: Box<Call>, execution: Execution, attempt: Option<Attempt>) -> Self {
        Self(Finishing(Admitted {
            call,
            execution,
            attempt,
        }))
    }

    pub(super) async fn run_to_end<R: Reply, F: Future<Output = R>>(
        self,
        handler: impl FnOnce(Context) -> F,
    ) -> Answer<R> {
        let (mut reply, finishing) = self.run(handler).await?;
        finishing.finish(&mut reply).await?;
        Ok(reply)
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
        } = &mut admitted;
        let attempt = attempt.clone().or_else(|| call.outer.clone());
        let in_transaction = call.settings().transaction.is_some();
        let ended = execution
            .run(in_transaction, |lent| handler(Context { attempt, lent }))
            .await;
        if let Some(ttl) = admitted.inner().ttl {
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
        } = &mut admitted;
        let (Some(options), true) = (
            call.options(),
            execution.head().is_some() || execution.in_transaction(),
        ) else {
            return Ok(());
        };
        let keep = keep_rule(call, options, &inner);

        if keep.is_all() {
            reply.render_error();
        }
        let (status, kept, mut payload) = match reply.head() {
            None => (None, keep.is_all(), None),
            Some((status, headers)) => {
                let kept = keep.keeps(status, &headers);
                let head = execution
                    .head()
                    .filter(|_| kept && can_be_replayed(status, &headers));
                let headers = stored_headers(&headers, options.omit_headers())
                    .filter(|(name, _)| !inner.omit_headers.contains(name));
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
        } = admitted;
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

fn keep_rule<'a>(call: &Call, options: Resolved<'a>, inner: &'a Inner) -> &'a Keep {
    inner
        .keep
        .as_ref()
        .unwrap_or_else(|| options.keep(call.settings().keyed))
}

impl Admitted {
    fn inner(&self) -> Inner {
        let nesting = self.attempt.as_ref().map(Attempt::nesting);
        nesting.map(Nesting::inner).unwrap_or_default()
    }

    async fn stopped(self, stop: Stop) -> Response<Bytes> {
        let inner = self.inner();
        let Self {
            call, execution, ..
        } = self;
        let mut own = None;
        let ending = |stop: &Stop, head: &Head| {
            let response = match stop {
                Stop::TimedOut => call.refuse(&Error::timed_out()),
                _ => panic_response(keep_rule(&call, call.options()?, &inner))?,
            };
            Some(own_ending(head, own.insert(response)))
        };
        let error = execution.stop(stop, ending).await;
        own.unwrap_or_else(|| call.refuse(&error))
    }
}

/// A panic counts as a 500; `None` if that is not kept.
fn panic_response(keep: &Keep) -> Option<Response<Bytes>> {
    let mut response = Response::new(Bytes::new());
    *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
    keep.keeps(response.status(), response.headers())
        .then_some(response)
}

/// Keeps a response of ours, which stands for a handler whose effects are unknown.
fn own_ending(head: &Head, response: &Response<Bytes>) -> Ending {
    let mut bytes = head.response(response.status(), stored_headers(response.headers(), &[]));
    bytes.extend_from_slice(response.body());
    Ending {
        state: State::Failed,
        status: Some(response.status()),
        payload: Some(bytes.into()),
    }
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
