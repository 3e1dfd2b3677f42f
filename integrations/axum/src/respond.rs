//! Hands a handler and its response to the runtime.
#![allow(missing_docs, reason = "reached only by generated code")]

use std::borrow::Cow;
use std::fmt;
use std::pin::Pin;
use std::task::{self, Poll, ready};

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use idempot::integration::{Context, Reply, ResponseBody};
use pin_project_lite::pin_project;

pub type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// Boxed, so that the engine is compiled once and not for each handler.
pub enum Handler {
    /// The handler's future, not yet polled. It is the least for the app to compile.
    Ready(Boxed<Responded>),
    /// For a handler that takes its attempt or its transaction.
    WithContext(Box<dyn FnOnce(Context) -> Boxed<Responded> + Send>),
}

impl Handler {
    pub fn ready<F: Future + Send + 'static>(
        future: F,
        respond: fn(F::Output) -> Responded,
    ) -> Self {
        Self::Ready(Box::pin(Responding { future, respond }))
    }

    pub(crate) fn start(self, context: Context) -> Boxed<Responded> {
        match self {
            Self::Ready(future) => future,
            Self::WithContext(start) => start(context),
        }
    }
}

impl fmt::Debug for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handler").finish_non_exhaustive()
    }
}

pin_project! {
    /// Less to compile than an `async` block, or than the `map` of the futures crate.
    struct Responding<F: Future> {
        #[pin]
        future: F,
        respond: fn(F::Output) -> Responded,
    }
}

impl<F: Future> Future for Responding<F> {
    type Output = Responded;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Responded> {
        let this = self.project();
        Poll::Ready((this.respond)(ready!(this.future.poll(cx))))
    }
}

#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}`",
    label = "does not implement `IntoResponse`",
    note = "wrap it, as in `Json<{Self}>`, or implement `axum::response::IntoResponse` for it"
)]
pub trait Returnable {
    fn response(self) -> Response;
}

#[diagnostic::do_not_recommend]
impl<T: IntoResponse> Returnable for T {
    fn response(self) -> Response {
        self.into_response()
    }
}

pub fn respond(output: impl Returnable) -> Responded {
    Responded(output.response())
}

#[derive(Debug)]
pub struct Responded(pub(crate) Response);

impl Reply for Responded {
    type Body = Body;

    fn head(&self) -> Option<(StatusCode, Cow<'_, HeaderMap>)> {
        Some((self.0.status(), Cow::Borrowed(self.0.headers())))
    }

    fn take_body(&mut self) -> ResponseBody<Body> {
        ResponseBody::new(std::mem::take(self.0.body_mut()))
    }

    fn set_body(&mut self, body: ResponseBody<Body>) {
        *self.0.body_mut() = into_body(body);
    }
}

pub(crate) fn into_body(body: ResponseBody<Body>) -> Body {
    body.into_bytes().map_or_else(Body::new, Body::from)
}
