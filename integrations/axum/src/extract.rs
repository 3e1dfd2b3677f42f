//! Runs a handler's own extractors, with a tee on the body.
#![allow(missing_docs, reason = "reached only by generated code")]

use std::fmt;
use std::marker::PhantomData;

use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use idempot::__private::LazyRoute;
use idempot::integration::{Call, Tee};
use idempot::{Attempt, Idempot};

use crate::json::{Parser, is_json};
use crate::respond::{Boxed, Handler, Responded};

const MISSING_HANDLE: &str = "an #[idempotent] handler has no store; \
    add `.layer(Extension(idempot))` to its router, after the route, or write `with = state.idempot`";

/// The router's state `S`, and axum's marker `M` for how the last argument is extracted. As one
/// `impl` type, they add no parameter to a generic handler's own.
#[derive(Debug)]
pub struct Via<S, M>(S, PhantomData<fn() -> M>);

#[diagnostic::on_unimplemented(
    message = "`{T}` cannot be extracted as this argument of the handler",
    label = "routed here; the note below points at the argument",
    note = "it must implement `FromRequestParts` for the router's state; an extractor that reads the body goes last"
)]
pub trait Argument<T>: Send + Sync {
    fn extract(
        &self,
        parts: &mut Parts,
    ) -> impl Future<Output = Result<T, impl IntoResponse>> + Send;
}

#[diagnostic::do_not_recommend]
impl<S: Send + Sync, M, T: FromRequestParts<S>> Argument<T> for Via<S, M> {
    fn extract(
        &self,
        parts: &mut Parts,
    ) -> impl Future<Output = Result<T, impl IntoResponse>> + Send {
        T::from_request_parts(parts, &self.0)
    }
}

#[diagnostic::on_unimplemented(
    message = "`{T}` cannot be extracted as the last argument of the handler",
    label = "routed here; the note below points at the argument",
    note = "it must implement `FromRequest` or `FromRequestParts` for the router's state; `Json<T>` needs `T: Deserialize`"
)]
pub trait LastArgument<T>: Send + Sync {
    fn extract(
        &self,
        request: Request,
    ) -> impl Future<Output = Result<T, impl IntoResponse>> + Send;
}

#[diagnostic::do_not_recommend]
impl<S: Send + Sync, M, T: FromRequest<S, M>> LastArgument<T> for Via<S, M> {
    fn extract(
        &self,
        request: Request,
    ) -> impl Future<Output = Result<T, impl IntoResponse>> + Send {
        T::from_request(request, &self.0)
    }
}

/// The one extractor of the attribute's wrapper.
#[derive(Debug)]
pub struct Incoming<V>(V, Request);

impl<S: Clone + Send + Sync, M> FromRequest<S> for Incoming<Via<S, M>> {
    type Rejection = std::convert::Infallible;

    fn from_request(
        request: Request,
        state: &S,
    ) -> impl Future<Output = Result<Self, Self::Rejection>> {
        std::future::ready(Ok(Self(Via(state.clone(), PhantomData), request)))
    }
}

impl<V> Incoming<V> {
    pub fn begin(self, route: &LazyRoute, from_extension: bool) -> Extracting<V> {
        Extracting(self.0, Exchange::new(self.1, route, from_extension))
    }
}

pub struct Extracting<V>(V, Box<Exchange>);

/// All that does not depend on the handler's types, and so is compiled once.
struct Exchange {
    call: Call,
    tee: Tee<Body>,
    /// `None` once the last extractor has it.
    request: Option<(Parts, Body)>,
}

impl Exchange {
    fn new(request: Request, route: &LazyRoute, from_extension: bool) -> Box<Self> {
        let (parts, body) = request.into_parts();
        let outer = parts.extensions.get::<Attempt>().cloned();
        let mut call = Call::new(
            route.get(MISSING_HANDLE),
            idempot_tower::request_head(&parts),
            outer,
        );
        if let Some(idempot) = parts.extensions.get::<Idempot>().filter(|_| from_extension) {
            call.with(idempot);
        }
        let (tee, body) = Tee::with_cut(&call, body, || {
            axum::Error::new("the body is larger than `max_body`")
        });
        Box::new(Self {
            call,
            tee,
            request: Some((parts, Body::new(body))),
        })
    }

    fn take_request(&mut self) -> Request {
        let (parts, body) = self.request.take().expect("there is one last argument");
        Request::from_parts(parts, body)
    }

    fn has_json(&self) -> bool {
        matches!(&self.request, Some((parts, _)) if is_json(&parts.headers))
    }

    /// As `Json` reads it, under the router's `DefaultBodyLimit`.
    async fn read_body(&mut self) -> Result<Bytes, Response> {
        let body = Bytes::from_request(self.take_request(), &()).await;
        body.map_err(|rejection| self.reject(rejection.into_response()))
    }

    fn reject(&self, rejection: Response) -> Response {
        self.tee
            .refusal(&self.call)
            .map_or(rejection, |refusal| refusal.map(Body::from))
    }

    /// Boxed, since the crate that polls a future compiles it, and the app is rebuilt far more often.
    fn run(mut self: Box<Self>, handler: Handler) -> Boxed<Response> {
        Box::pin(async move {
            self.tee.finish(&mut self.call).await;
            match self.call.run(handler).await {
                Ok(Responded(response)) => response,
                Err(ours) => ours.map(Body::from),
            }
        })
    }
}

// `Send` is declared, since rustc cannot infer it where a type holds a lifetime, as `Arc<dyn T>` does.
#[expect(clippy::manual_async_fn)]
impl<V> Extracting<V> {
    pub fn argument<T>(&mut self) -> impl Future<Output = Result<T, Response>> + Send
    where
        V: Argument<T>,
    {
        async {
            let (parts, _) = self
                .1
                .request
                .as_mut()
                .expect("the last argument is extracted last");
            self.0
                .extract(parts)
                .await
                .map_err(IntoResponse::into_response)
        }
    }

    pub fn last_argument<T>(
        &mut self,
        json: Option<Parser<T>>,
    ) -> impl Future<Output = Result<T, Response>> + Send
    where
        V: LastArgument<T>,
    {
        async move {
            if let Some(parse) = json.filter(|_| self.1.has_json()) {
                let body = self.1.read_body().await?;
                return parse(&body).map_err(IntoResponse::into_response);
            }
            let extracted = self.0.extract(self.1.take_request()).await;
            extracted.map_err(|rejection| self.1.reject(rejection.into_response()))
        }
    }

    pub fn call(&mut self) -> &mut Call {
        &mut self.1.call
    }

    pub fn run(self, handler: Handler) -> Boxed<Response> {
        self.1.run(handler)
    }
}

impl<V> fmt::Debug for Extracting<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Extracting").field(&self.1.call).finish()
    }
}
