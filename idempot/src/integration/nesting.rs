//! A request that meets a middleware, and then the attribute or another middleware.
//!
//! It is claimed once, by the outer one. What the inner one says about keeping the response still
//! holds, and what it can no longer have is refused, so that no guarantee is dropped in silence.

use std::iter::successors;
use std::sync::OnceLock;

use http::HeaderName;
use idempot_store::{RecordId, Ttl};
use parking_lot::Mutex;

use super::Call;
use super::route::Scope;
use crate::engine::{Job, Policy};
use crate::http::Keep;
use crate::identity::Parts;
use crate::options::Resolved;
use crate::{Attempt, Error, Result};

/// What the two tell each other, through the [`Attempt`] in the request's extensions.
#[derive(Default)]
pub(crate) struct Nesting {
    outer: OnceLock<Claimed>,
    inner: Mutex<Inner>,
}

/// What has been set under a middleware's claim. The innermost `keep` and `ttl` hold.
#[derive(Clone, Default)]
pub(crate) struct Inner {
    pub(super) keep: Option<Keep>,
    pub(crate) ttl: Option<Ttl>,
    pub(super) omit_headers: Vec<HeaderName>,
}

struct Claimed {
    /// `None` for a key from an expression.
    header: Option<HeaderName>,
    /// `None` for a record that is bound to credentials.
    scope: Option<Parts>,
    policy: Policy,
    unique_body: bool,
    /// The claim of another key, further out.
    enclosing: Option<Attempt>,
}

impl Claimed {
    /// Whether the callers that the call's scope tells apart are kept from each other's records.
    /// Credentials do not show that, since users may share them.
    fn keeps_apart(&self, call: &Call) -> bool {
        match &call.scope {
            Some(scope) => {
                let mut ours = self.scope.iter().flat_map(Parts::as_slice);
                let mut theirs = scope.as_slice().iter();
                theirs.all(|part| ours.any(|our| our == part))
            }
            // A closure that gives no scope asks for the credentials.
            None => call.settings().scope != Scope::Expression || self.scope.is_none(),
        }
    }

    /// The first of the call's options that this claim cannot honour in its place.
    fn lacks(&self, call: &Call) -> Option<&'static str> {
        let (route, outer) = (call.settings(), &self.policy);
        let inner = &route.options;
        // Neither a replay nor a dead owner's claim knows of the longer time.
        let cuts_short = outer.sliding || !outer.takeover;
        let wanted = [
            ("transaction", route.transaction.is_some()),
            (
                "takeover = false",
                inner.takeover == Some(false) && outer.takeover,
            ),
            (
                "fail_open = false",
                inner.fail_open == Some(false) && outer.fail_open,
            ),
            (
                "unique_body",
                inner.unique_body == Some(true) && !self.unique_body,
            ),
            ("ttl", cuts_short && inner.ttl > Some(outer.ttl)),
        ];
        wanted
            .into_iter()
            .find_map(|(option, lacking)| lacking.then_some(option))
    }
}

impl Nesting {
    pub(crate) fn inner(&self) -> Inner {
        self.inner.lock().clone()
    }
}

/// A middleware's claim, as a call inside it sees it.
pub(super) struct Outer<'a> {
    attempt: &'a Attempt,
    claimed: &'a Claimed,
}

impl<'a> Outer<'a> {
    fn of(attempt: &'a Option<Attempt>) -> Option<Self> {
        let attempt = attempt.as_ref()?;
        let claimed = attempt.nesting().outer.get()?;
        Some(Self { attempt, claimed })
    }

    /// Lets the call run under this claim, and gives its attempt.
    pub(super) fn join(self, call: &Call) -> Result<Attempt> {
        if let Some(option) = self.claimed.lacks(call) {
            return Err(lacking(option));
        }
        let own = &call.settings().options;
        let mut inner = self.attempt.nesting().inner.lock();
        inner.keep = own.keep.clone().or(inner.keep.take());
        inner.ttl = own.ttl.or(inner.ttl);
        Ok(self.attempt.clone())
    }
}

impl Call {
    /// Tells what is inside how this call has claimed.
    pub(super) fn announce(&self, attempt: &Attempt, job: &Job, options: Resolved<'_>) {
        let _ = attempt.nesting().outer.set(Claimed {
            header: (!self.settings().keyed).then(|| options.header().clone()),
            scope: self.scope.clone(),
            policy: job.policy,
            unique_body: options.unique_body(),
            enclosing: self.outer.clone(),
        });
    }

    fn outers(&self) -> impl Iterator<Item = Outer<'_>> {
        successors(Outer::of(&self.outer), |outer| {
            Outer::of(&outer.claimed.enclosing)
        })
    }

    /// The claim of the very key that this call would read.
    pub(super) fn outer_of_header(&self, options: Resolved<'_>) -> Option<Outer<'_>> {
        self.outers()
            .find(|outer| outer.claimed.header.as_ref() == Some(options.header()))
            .filter(|_| !self.settings().keyed)
    }

    pub(super) fn outer_of_record(&self, id: RecordId) -> Option<Outer<'_>> {
        self.outers().find(|outer| outer.attempt.id() == id)
    }

    /// Each middleware stores the response, whatever its key, so each must keep it as private.
    pub(super) fn confide_in_outers(&self) -> Result<()> {
        let omitted = self.settings().options.omit_headers.iter().flatten();
        for Outer { attempt, claimed } in self.outers() {
            if !claimed.keeps_apart(self) {
                return Err(lacking("scope"));
            }
            let mut inner = attempt.nesting().inner.lock();
            inner.omit_headers.extend(omitted.clone().cloned());
        }
        Ok(())
    }
}

fn lacking(option: &str) -> Error {
    Error::misconfigured(format!(
        "a route has `{option}`, and idempot's middleware has claimed its request without; give the middleware the same, or move the route out from under it"
    ))
}
