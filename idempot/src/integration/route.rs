//! The options of one handler or middleware, and what follows from them for each request.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, Method};

use crate::config::{GrpcMethods, Keep, Options, Policy, Resolved, commit_setter, http_setters};
use crate::engine::{Connection, Wanted};
use crate::format::Kind;
use crate::protocol::RequestHead;
use crate::{Error, Result};

/// The checked options of one handler or one middleware. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Route(pub(super) Arc<RouteBuilder>);

impl Route {
    /// The options of a handler. `missing_handle` is what to log if it finds no
    /// [`Idempot`](crate::Idempot): the line that the app has to add.
    pub fn builder(missing_handle: &'static str) -> RouteBuilder {
        RouteBuilder {
            missing_handle,
            ..RouteBuilder::default()
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Scope {
    #[default]
    Credentials,
    Global,
    Expression,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Compared {
    #[default]
    Body,
    Expression,
    Nothing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum KeySource {
    #[default]
    Header,
    Expression,
}

/// A handler's expressions see its extracted arguments. A middleware's closures see the raw body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Site {
    #[default]
    Handler,
    Middleware,
}

/// The options of a [`Route`], and which expressions it has.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RouteBuilder {
    pub(super) options: Options,
    pub(super) scope: Scope,
    pub(super) compared: Compared,
    key: KeySource,
    site: Site,
    pub(super) grpc_methods: GrpcMethods,
    pub(super) takes_attempt: bool,
    pub(super) transaction: Option<Wanted>,
    pub(super) missing_handle: &'static str,
}

impl RouteBuilder {
    http_setters!(options);
    commit_setter!(options);

    /// `stream`.
    pub fn stream(mut self, stream: bool) -> Self {
        self.options.stream = stream;
        self
    }

    /// `scope = global`.
    pub fn global_scope(self) -> Self {
        Self {
            scope: Scope::Global,
            ..self
        }
    }

    /// `fingerprint = none`.
    pub fn no_fingerprint(self) -> Self {
        Self {
            compared: Compared::Nothing,
            ..self
        }
    }

    /// Each call will be given a [`scope`](super::Call::scope).
    pub fn has_scope(self) -> Self {
        Self {
            scope: Scope::Expression,
            ..self
        }
    }

    /// Each call will be given a [`key`](super::Call::key).
    pub fn has_key(self) -> Self {
        Self {
            key: KeySource::Expression,
            ..self
        }
    }

    /// Each call will be given a [`fingerprint`](super::Call::fingerprint).
    pub fn has_fingerprint(self) -> Self {
        Self {
            compared: Compared::Expression,
            ..self
        }
    }

    /// The handler takes the [`attempt`](super::Context::attempt).
    pub fn takes_attempt(self) -> Self {
        Self {
            takes_attempt: true,
            ..self
        }
    }

    /// The handler takes a [`connection`](super::Context::connection) of this type.
    pub fn transaction<C: Connection>(self) -> Self {
        Self {
            transaction: Some(Wanted::of::<C>()),
            ..self
        }
    }

    /// Makes the route, or names the first option that is wrong.
    pub fn build(mut self) -> Result<Route> {
        let scoped = self.scope != Scope::Credentials;
        if let Some(lengths) = &self.options.key_length {
            let safe = idempot_options::guessable_keys(*lengths.start(), scoped);
            self.options.checked("key_length", safe);
        }
        self.options.check()?;
        if self.key == KeySource::Expression && !scoped {
            return Err(Error::misconfigured(idempot_options::KEY_NEEDS_SCOPE));
        }
        if self.compared == Compared::Nothing && self.options.unique_body == Some(true) {
            return Err(Error::misconfigured(
                idempot_options::UNIQUE_BODY_NEEDS_FINGERPRINT,
            ));
        }
        // The attribute has warned at compile time.
        if self.is_middleware() {
            self.options.warn_of_filters();
        }
        Ok(Route(Arc::new(self)))
    }
}

impl RouteBuilder {
    pub(super) fn for_middleware() -> Self {
        Self {
            site: Site::Middleware,
            takes_attempt: true,
            ..Self::default()
        }
    }

    pub(super) fn is_middleware(&self) -> bool {
        self.site == Site::Middleware
    }

    /// Whether the body is compared, or read by a closure.
    pub(super) fn reads_body(&self) -> bool {
        let has_closure =
            self.key == KeySource::Expression || self.compared == Compared::Expression;
        self.compared == Compared::Body || self.is_middleware() && has_closure
    }

    /// Whether the key is known before the body has been read to its end.
    pub(super) fn has_key_in_arguments(&self) -> bool {
        (self.key, self.site) == (KeySource::Expression, Site::Handler)
    }

    pub(super) fn under<'a>(&'a self, app: &'a Options) -> Rules<'a> {
        Rules {
            route: self,
            options: self.options.over(app),
        }
    }
}

/// A route's options over those of the app whose handle a request has.
#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    pub(super) route: &'a RouteBuilder,
    pub(super) options: Resolved<'a>,
}

impl<'a> Rules<'a> {
    pub(super) fn policy(self) -> Policy {
        self.options.policy(Duration::ZERO)
    }

    pub(super) fn protects(self, method: &Method) -> bool {
        const MIDDLEWARE_METHODS: &[Method] = &[Method::POST, Method::PATCH];
        let default = match self.route.site {
            Site::Handler => idempot_options::HANDLER_METHODS,
            Site::Middleware => MIDDLEWARE_METHODS,
        };
        self.options.methods().unwrap_or(default).contains(method)
    }

    /// `None` where the key comes from an expression.
    pub(super) fn key_header(self) -> Option<&'a HeaderName> {
        (self.route.key == KeySource::Header).then(|| self.options.header())
    }

    /// `inner` is what a route under this middleware has set.
    pub(super) fn keep(self, inner: Option<&'a Keep>) -> &'a Keep {
        self.options.keep(inner, self.key_header().is_none())
    }

    /// The kind and the namespace of the key's record.
    pub(super) fn key_space(self, head: &RequestHead) -> (Kind, Option<Cow<'a, str>>) {
        let namespace = self.options.namespace();
        match (self.route.key, &self.route.options.namespace) {
            (KeySource::Header, _) => (Kind::Header, namespace.map(Cow::Borrowed)),
            (KeySource::Expression, Some(own)) => (Kind::Expression, Some(own.into())),
            (KeySource::Expression, None) => (
                Kind::Expression,
                Some(route_namespace(namespace, head).into()),
            ),
        }
    }
}

/// The app's namespace, the method and the path. Routers take several spellings of a path for one,
/// and each must not get a run of its own. Where they do not, the fingerprint tells them apart.
fn route_namespace(app: Option<&str>, head: &RequestHead) -> String {
    let path = percent_encoding::percent_decode_str(head.path()).decode_utf8_lossy();
    let segments: Vec<_> = path
        .split('/')
        .filter(|segment| !segment.is_empty())
        .collect();
    let app = app.map(|app| format!("{app} ")).unwrap_or_default();
    format!("{app}{} /{}", head.method, segments.join("/"))
}
