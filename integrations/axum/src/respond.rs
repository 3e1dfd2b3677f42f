//! Hands a handler and its response to the runtime.
#![allow(missing_docs, reason = "reached only by generated code")]

use std::borrow::Cow;
use std::pin::Pin;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use idempot::integration::{Context, Reply, ResponseBody};

pub type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// Boxed, so that the engine is compiled once and not for each handler.
pub type Handler = Box<dyn FnOnce(Context) -> Boxed<Responded> + Send>;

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
        *self.0.body_mut() = body.into_bytes().map_or_else(Body::new, Body::from);
    }
}
