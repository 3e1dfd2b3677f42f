//! A request that meets a middleware, and then the attribute or another middleware.
//!
//! It is claimed once, by the outer one. What the inner one says about keeping the response still
//! holds, and what it can no longer have is refused, so that no guarantee is dropped in silence.

use std::sync::OnceLock;

use http::HeaderName;
use parking_lot::Mutex;

use super::route::Scope;
use super::{Call, Route};
use crate::options::Resolved;
use crate::{Attempt, Error, Result};

/// What the two tell each other, through the [`Attempt`] in the request's extensions.
#[derive(Default)]
pub(crate) struct Nesting {
    outer: OnceLock<Claimed>,
    inner: Mutex<Option<Route>>,
}

struct Claimed {
    /// `None` for a key from an expression.
    header: Option<HeaderName>,
    global: bool,
    takeover: bool,
    unique_body: bool,
}

impl Nesting {
    pub(super) fn inner(&self) -> Option<Route> {
        self.inner.lock().clone()
    }
}

impl Call {
    /// Tells what is inside how this call has claimed.
    pub(super) fn announce(&self, attempt: &Attempt, options: Resolved<'_>) {
        let route = self.settings();
        let _ = attempt.nesting().outer.set(Claimed {
            header: (!route.keyed).then(|| options.header().clone()),
            global: route.scope == Scope::Global,
            takeover: Self::policy(options).takeover,
            unique_body: options.unique_body(),
        });
    }

    /// Whether a middleware has claimed the very key that this call would read.
    pub(super) fn is_claimed(&self, options: Resolved<'_>) -> bool {
        let claimed = self
            .outer
            .as_ref()
            .and_then(|outer| outer.nesting().outer.get());
        !self.settings().keyed
            && claimed.is_some_and(|claimed| claimed.header.as_ref() == Some(options.header()))
    }

    /// Runs under the outer claim.
    pub(super) fn join_outer(&self) -> Result<()> {
        let Some(nesting) = self.outer.as_ref().map(Attempt::nesting) else {
            return Ok(());
        };
        let route = self.settings();
        let lacking = nesting.outer.get().and_then(|claimed| {
            let wanted = [
                ("transaction", route.transaction.is_some()),
                ("scope", route.scope == Scope::Expression && claimed.global),
                (
                    "takeover = false",
                    route.options.takeover == Some(false) && claimed.takeover,
                ),
                (
                    "unique_body",
                    route.options.unique_body == Some(true) && !claimed.unique_body,
                ),
            ];
            wanted.into_iter().find(|(_, lacking)| *lacking)
        });
        if let Some((option, _)) = lacking {
            return Err(Error::misconfigured(format!(
                "a handler has `{option}`, and idempot's middleware has claimed its key without; move the route out from under the middleware"
            )));
        }
        *nesting.inner.lock() = Some(self.route.clone());
        Ok(())
    }
}
