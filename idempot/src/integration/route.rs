use std::sync::Arc;

use crate::options::{Options, http_setters};
use crate::transaction::{Connection, Wanted};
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

/// The options of a [`Route`], and which expressions it has.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RouteBuilder {
    pub(super) options: Options,
    pub(super) scope: Scope,
    pub(super) compared: Compared,
    pub(super) keyed: bool,
    pub(super) middleware: bool,
    pub(super) takes_attempt: bool,
    pub(super) transaction: Option<Wanted>,
    pub(super) missing_handle: &'static str,
}

impl RouteBuilder {
    http_setters!(options);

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
            keyed: true,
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
        if self.keyed && !scoped {
            return Err(Error::misconfigured(idempot_options::KEY_NEEDS_SCOPE));
        }
        if self.compared == Compared::Nothing && self.options.unique_body == Some(true) {
            return Err(Error::misconfigured(
                idempot_options::UNIQUE_BODY_NEEDS_FINGERPRINT,
            ));
        }
        Ok(Route(Arc::new(self)))
    }
}
