//! The first steps of a request: plan, claim and handle. Each works on one state, in place.

use bytes::Bytes;
use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use http::{Response, StatusCode};
use idempot_store::State;

use super::call::Call;
use super::plan::{Plan, plan};
use super::reply::{Answer, Context};
use super::{replay, resume};
use crate::config::{Keep, OuterClaim, Overrides};
use crate::engine::{Ending, Execution, Intent, Stop};
use crate::format::{RecordMeta, ResponseHead};
use crate::protocol::event_stream::last_event_id;
use crate::protocol::stored_headers;
use crate::runner::attempt::Enclosing;
use crate::runner::notes::Notes;
use crate::{Attempt, Error, ErrorKind, Result};

/// The state of a request that has not been refused out of hand.
pub(super) struct Run {
    pub(super) execution: Execution,
    /// Its own, or that of the middleware whose claim it has joined.
    pub(super) attempt: Option<Attempt>,
}

impl Run {
    pub(super) fn plan(call: &mut Call) -> Answer<Self> {
        let content = call.content.take();
        let (Some(idempot), Some(rules)) = (&call.idempot, call.rules()) else {
            return Err(call.refuse(&Error::misconfigured(call.route().missing_handle), None));
        };
        let engine = &idempot.0.engine;
        let unclaimed = || Execution::unprotected(engine, rules.policy());
        let (execution, attempt) = match plan(call, &idempot.0, content) {
            Ok(Plan::Claim(job)) => (Execution::new(engine, job), None),
            // A middleware leaves the innermost attempt in the request, which leads to the others.
            Ok(Plan::Joined(outer)) if !rules.route.is_middleware() => {
                (unclaimed(), Some(outer.clone()))
            }
            Ok(Plan::Joined(_) | Plan::Unclaimed) => (unclaimed(), None),
            Err(error) => return Err(call.refuse(&error, None)),
        };
        Ok(Self { execution, attempt })
    }

    /// `Ok` if the handler is to run.
    pub(super) async fn claim(&mut self, call: &Call) -> Answer<()> {
        // Only boxed futures outlive the claim, which keeps a record out of every request's future.
        let replay: BoxFuture<'_, _> = if call.streams() {
            Box::pin(claim_stream(call, &mut self.execution))
        } else {
            match self.execution.begin().await {
                Ok(None) => {
                    self.prepare_attempt(call);
                    return Ok(());
                }
                Ok(Some(stored)) if call.has_replay_hook() => {
                    Box::pin(replay::edited(call, &mut self.execution, stored).map_ok(Some))
                }
                Ok(Some(stored)) => {
                    let replay = replay::response(call, stored.payload.outcome);
                    return Err(replay.unwrap_or_else(|error| self.refuse(call, &error)));
                }
                Err(error) => return Err(self.refuse(call, &error)),
            }
        };
        match replay.await {
            Ok(None) => {
                self.prepare_attempt(call);
                Ok(())
            }
            Ok(Some(replay)) => Err(replay),
            Err(error) => Err(self.refuse(call, &error)),
        }
    }

    fn prepare_attempt(&mut self, call: &Call) {
        if call.route().takes_attempt {
            let joined = self.attempt.take();
            self.attempt = self
                .own_attempt(call)
                .or_else(|| borrowed_attempt(call, joined));
        }
    }

    fn own_attempt(&self, call: &Call) -> Option<Attempt> {
        let (parent, rules) = (self.execution.job()?, call.rules()?);
        let middleware = rules.route.is_middleware().then(|| Enclosing {
            claim: OuterClaim {
                header: rules.key_header().cloned(),
                scope: call.scope.clone(),
                policy: *self.execution.policy(),
                stream: rules.route.options.stream,
                unique_body: rules.options.unique_body(),
                compare_headers: rules.options.compare_headers().to_vec(),
            },
            outer: call.outer.clone(),
        });
        Some(Attempt::new(parent, call.key_text()?, middleware))
    }

    /// Runs the handler under its lease and its time-out. A panic settles the record and goes on.
    pub(super) async fn handle<F: Future>(
        &mut self,
        call: &Call,
        handler: impl FnOnce(Context) -> F,
    ) -> Answer<F::Output> {
        let attempt = self.attempt.as_ref().or(call.outer.as_ref());
        let handler = |lent| handler(Context::new(attempt.cloned(), lent));
        let in_transaction = call.route().transaction.is_some();
        let stop = match self.execution.run(in_transaction, handler).await {
            Ok(output) => return Ok(output),
            Err(stop) => stop,
        };
        Err(Box::pin(self.stopped(call, stop)).await)
    }

    async fn stopped(&mut self, call: &Call, stop: Stop) -> Response<Bytes> {
        let (overrides, record) = (self.apply_overrides(), self.execution.id());
        let mut own = None;
        let ending = |stop: &Stop, meta: RecordMeta<'_>| {
            let response = match stop {
                Stop::TimedOut => call.refuse(&Error::timed_out(), record),
                _ => panic_response(call.rules()?.keep(overrides.keep.as_ref()))?,
            };
            Some(own_ending(meta, own.insert(response)))
        };
        let status = match &stop {
            Stop::TimedOut | Stop::Deadline => ErrorKind::TimedOut.status(),
            Stop::Panicked(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Stop::NotBegun(error) => error.kind().status(),
        };
        let error = self.execution.stop(stop, Some(status), ending).await;
        own.unwrap_or_else(|| call.refuse(&error, record))
    }

    /// What the routes under this middleware have set, of which the ttl takes effect here.
    pub(super) fn apply_overrides(&mut self) -> Overrides {
        let overrides = self.notes().map(Notes::overrides);
        let overrides = overrides.unwrap_or_default();
        if let Some(ttl) = overrides.ttl {
            self.execution.set_ttl(ttl);
        }
        overrides
    }

    pub(super) fn notes(&self) -> Option<&Notes> {
        self.attempt.as_ref().map(Attempt::notes)
    }

    pub(super) fn refuse(&self, call: &Call, error: &Error) -> Response<Bytes> {
        call.refuse(error, self.execution.id())
    }
}

/// `None` if the handler is to run.
async fn claim_stream(call: &Call, execution: &mut Execution) -> Result<Option<Response<Bytes>>> {
    let intent = Intent {
        resumes: last_event_id(&call.head).is_some(),
        follows: call.can_follow,
    };
    match execution.begin_stream(intent).await? {
        Some(earlier) => resume::answer(call, execution, earlier).await.map(Some),
        None => Ok(None),
    }
}

/// For a handler that has claimed nothing: a middleware's attempt, or else one without a key.
fn borrowed_attempt(call: &Call, joined: Option<Attempt>) -> Option<Attempt> {
    let (engine, rules) = (&call.idempot.as_ref()?.0.engine, call.rules()?);
    if rules.route.is_middleware() {
        return None;
    }
    let attempt = joined.or_else(|| call.outer.clone());
    let attempt = attempt.unwrap_or_else(|| Attempt::unkeyed(engine, rules.policy()));
    Some(match rules.route.options.isolation {
        Some(isolation) => attempt.with_isolation(isolation),
        None => attempt,
    })
}

/// A panic counts as a 500; `None` if that is not kept.
fn panic_response(keep: &Keep) -> Option<Response<Bytes>> {
    let mut response = Response::new(Bytes::new());
    *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
    keep.keeps(response.status(), response.headers())
        .then_some(response)
}

/// Keeps a response of ours, which stands for a handler whose effects are unknown.
fn own_ending(meta: RecordMeta<'_>, response: &Response<Bytes>) -> Ending {
    let head = ResponseHead::new(response.status(), stored_headers(response.headers(), &[]));
    Ending {
        state: State::Failed,
        status: Some(response.status()),
        payload: Some(meta.response(&head, response.body())),
    }
}
