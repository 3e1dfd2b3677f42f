use std::future::{Ready, ready};
use std::rc::Rc;

use actix_web::body::MessageBody;
use actix_web::dev::{Service, ServiceRequest, ServiceResponse, Transform};
use actix_web::{Error, HttpRequest};
use idempot::Idempot;
use idempot::http::MiddlewareBuilder;
use idempot::integration::Middleware;

use crate::IdempotService;

/// Protects the app, scope or resource that it wraps. Put it inside authentication, that is, `wrap`
/// it first.
///
/// Handlers find the [`Attempt`](crate::Attempt) and the [`Idempot`] in the request's extensions.
///
/// ```
/// use actix_web::{App, HttpMessage, web};
/// use idempot_actix::{Idempot, IdempotMiddleware};
///
/// struct UserId(u64);
///
/// # async fn start() -> Result<(), idempot_actix::Error> {
/// let middleware = IdempotMiddleware::builder(Idempot::connect("memory://").await?)
///     .ttl("48h")
///     .scope(|request| request.extensions().get::<UserId>().map(|user| user.0))
///     .build()?;
/// let app = App::new().route("/orders", web::post().to(async || "made")).wrap(middleware);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct IdempotMiddleware(Middleware<HttpRequest>);

impl IdempotMiddleware {
    /// A middleware with the app's defaults.
    pub fn new(idempot: Idempot) -> Self {
        Self(Middleware::new(idempot))
    }

    /// Sets the middleware's options.
    pub fn builder(idempot: Idempot) -> MiddlewareBuilder<HttpRequest, Self> {
        Middleware::builder(idempot)
    }
}

impl From<Middleware<HttpRequest>> for IdempotMiddleware {
    fn from(middleware: Middleware<HttpRequest>) -> Self {
        Self(middleware)
    }
}

impl<S, B> Transform<S, ServiceRequest> for IdempotMiddleware
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error> + 'static,
    B: MessageBody + 'static,
{
    type Response = ServiceResponse;
    type Error = Error;
    type Transform = IdempotService<S>;
    type InitError = ();
    type Future = Ready<Result<IdempotService<S>, ()>>;

    fn new_transform(&self, inner: S) -> Self::Future {
        ready(Ok(IdempotService {
            inner: Rc::new(inner),
            middleware: self.0.clone(),
        }))
    }
}
