use http::request::Parts;
use idempot::Idempot;
use idempot::http::MiddlewareBuilder;
use idempot::integration::Middleware;
use tower_layer::Layer;

use crate::IdempotService;

/// Protects the service that it wraps. Put it inside authentication.
///
/// Handlers find the [`Attempt`](crate::Attempt) and the [`Idempot`] in the request's extensions.
#[derive(Clone, Debug)]
pub struct IdempotLayer(Middleware<Parts>);

impl IdempotLayer {
    /// A layer with the app's defaults.
    pub fn new(idempot: Idempot) -> Self {
        Self(Middleware::new(idempot))
    }

    /// Sets the layer's options.
    pub fn builder(idempot: Idempot) -> MiddlewareBuilder<Parts, Self> {
        Middleware::builder(idempot)
    }
}

impl From<Middleware<Parts>> for IdempotLayer {
    fn from(middleware: Middleware<Parts>) -> Self {
        Self(middleware)
    }
}

impl<S> Layer<S> for IdempotLayer {
    type Service = IdempotService<S>;

    fn layer(&self, inner: S) -> IdempotService<S> {
        IdempotService {
            inner,
            middleware: self.0.clone(),
        }
    }
}
