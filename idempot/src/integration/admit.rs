//! From a request to its claim, its replay or its refusal.

use std::borrow::Cow;
use std::pin::pin;

use super::detach::Detached;
use super::nesting::Outer;
use super::pace::yielding_once;
use super::route::Compared;
use super::{Answer, Call, Context, Reply, RequestHead, Running};
use crate::engine::{self, Begun, Execution, Job, Policy};
use crate::fingerprint::{Content, Fingerprint, request_digest};
use crate::http::{caller_digest, read_key, replay};
use crate::identity::{Kind, Parts, record_id};
use crate::options::Resolved;
use crate::payload::{Head, Outcome};
use crate::{Attempt, Error, ErrorKind, Idempot, Result};

enum Plan {
    /// Runs with no claim of its own, and perhaps under that of a middleware.
    Pass(Policy, Option<Attempt>),
    Claim(Job, Option<Attempt>),
}

impl Call {
    /// Runs the handler once for the request's key, and stores its response before returning it.
    ///
    /// If the future is dropped, a protected handler goes on in a task of its own.
    pub fn run<R, F>(
        self,
        handler: impl FnOnce(Context) -> F + Send + 'static,
    ) -> impl Future<Output = Answer<R>> + Send
    where
        R: Reply<Body: Send + http_body::Body<Error: Send>> + Send + 'static,
        F: Future<Output = R> + Send + 'static,
    {
        let protected = self.is_protected();
        Detached::new(Box::new(self).run_attached(handler)).only_if(protected)
    }

    /// [`run`](Self::run) for futures that are not `Send`, inside tokio's `LocalSet`.
    pub fn run_local<R, F>(
        self,
        handler: impl FnOnce(Context) -> F + 'static,
    ) -> impl Future<Output = Answer<R>>
    where
        R: Reply + 'static,
        F: Future<Output = R> + 'static,
    {
        let protected = self.is_protected();
        Detached::local(Box::new(self).run_attached(handler)).only_if(protected)
    }

    async fn run_attached<R: Reply, F: Future<Output = R>>(
        self: Box<Self>,
        handler: impl FnOnce(Context) -> F,
    ) -> Answer<R> {
        // Two small futures: a replay pays for the first alone.
        let work = pin!(async { Box::pin(self.admit_boxed().await?.run_to_end(handler)).await });
        yielding_once(work).await
    }

    /// The first step of [`run`](Self::run), for a framework whose handlers borrow, or which builds
    /// its response elsewhere. If it can drop a handler, put all the steps of a call that
    /// [`is_protected`](Self::is_protected) in a [`Detached`].
    pub async fn admit(self) -> Answer<Running> {
        Box::new(self).admit_boxed().await
    }

    async fn admit_boxed(mut self: Box<Self>) -> Answer<Running> {
        let Some(idempot) = self.idempot.clone() else {
            return Err(self.refuse(&Error::misconfigured(self.settings().missing_handle)));
        };
        let (job, attempt) = match self.plan(&idempot) {
            Ok(Plan::Claim(job, attempt)) => (job, attempt),
            Ok(Plan::Pass(policy, attempt)) => {
                let execution = Execution::unprotected(&idempot, policy);
                return Ok(Running::new(self, execution, attempt));
            }
            Err(error) => return Err(self.refuse(&error)),
        };
        self.record = Some(job.id);
        Err(match engine::begin(&idempot, job).await {
            Ok(Begun::Run(execution)) => return Ok(Running::new(self, execution, attempt)),
            Ok(Begun::Finished(_, Outcome::Response(response))) => {
                replay(response, &idempot.0.http)
            }
            Ok(Begun::Finished(_, outcome)) => {
                self.refuse(&Error::not_replayable(outcome.status()))
            }
            Err(error) => self.refuse(&error),
        })
    }

    fn plan(&mut self, idempot: &Idempot) -> Result<Plan> {
        let content = self.content.take();
        let route = self.settings();
        let options = route.options.over(&idempot.0.defaults);
        let policy = Self::policy(options);
        if let Some(wanted) = route.transaction {
            wanted.check(idempot, &policy)?;
        }
        self.confide_in_outers()?;
        let join = |outer: Outer<'_>| {
            // A middleware leaves the innermost attempt in the request, which leads to the others.
            let attempt = Some(outer.join(self)?).filter(|_| !route.middleware);
            Ok(Plan::Pass(policy, attempt))
        };
        if self.passes_through() {
            return Ok(Plan::Pass(policy, None));
        }
        if let Some(outer) = self.outer_of_header(options) {
            return join(outer);
        }

        let key = if route.keyed {
            // A body that could not be read hides the key, and cannot be passed on either.
            if let Some(Err(error)) = &content
                && (route.middleware || self.key.is_some())
            {
                return Err(error.clone());
            }
            self.key
                .clone()
                .map(Parts::checked_key)
                .transpose()?
                .map(Key::Expression)
        } else {
            read_key(
                &self.head,
                options.header(),
                options.key_length(self.scope.is_some()),
            )?
            .map(Key::Header)
        };
        let key = match key {
            Some(key) => key,
            None if options.required() => {
                return Err(Error::new(ErrorKind::KeyMissing, "the request has no key"));
            }
            None => return Ok(Plan::Pass(policy, None)),
        };
        let content = match (content.transpose()?, route.compared) {
            (_, Compared::Nothing) => Content::Ignored,
            (Some(content), _) => content,
            (None, _) => {
                return Err(Error::misconfigured(
                    "the integration has not passed on the body",
                ));
            }
        };

        let job = match &key {
            Key::Header(key) => self.job(idempot, options, &content, &[key.as_bytes()]),
            Key::Expression(key) => self.job(idempot, options, &content, key.as_slice()),
        }?;
        if let Some(outer) = self.outer_of_record(job.id) {
            return join(outer);
        }
        let attempt = route
            .takes_attempt
            .then(|| Attempt::new(idempot, &job, key.into_text()));
        if let Some(attempt) = attempt.as_ref().filter(|_| route.middleware) {
            self.announce(attempt, &job, options);
        }
        Ok(Plan::Claim(job, attempt))
    }

    fn job(
        &self,
        idempot: &Idempot,
        options: Resolved<'_>,
        content: &Content,
        key: &[impl AsRef<[u8]>],
    ) -> Result<Job> {
        let (route, head) = (self.settings(), &self.head);
        let operation = [head.method.as_str(), " ", head.uri.path()];
        let (kind, namespace) = match &route.options.namespace {
            None if route.keyed => (
                Kind::Expression,
                Some(Cow::Owned(route_namespace(options.namespace(), head))),
            ),
            _ if route.keyed => (Kind::Expression, options.namespace().map(Cow::Borrowed)),
            _ => (Kind::Header, options.namespace().map(Cow::Borrowed)),
        };
        let unscoped = Parts::default();
        let scope = self.scope.as_ref().unwrap_or(&unscoped);
        let caller = |salt| match self.scope {
            Some(_) => None,
            None => caller_digest(head, &idempot.0.http, salt),
        };

        let id = record_id(kind, namespace.as_deref(), scope, key);
        let digest = request_digest(head, content, options.filter(), &*idempot.0.hasher)?;
        let twin = (options.unique_body() && route.compared != Compared::Nothing).then(|| {
            record_id(
                Kind::Body,
                namespace.as_deref(),
                scope,
                &[&digest, flat(&caller(&[]))],
            )
        });
        Ok(Job {
            id,
            fingerprint: Fingerprint::new(&digest, flat(&caller(key))),
            head: Head::new(&operation, twin, &[]),
            twin: twin.map(|twin| Box::new((twin, Head::new(&operation, Some(id), &[])))),
            policy: Self::policy(options),
        })
    }
}

/// The app's namespace, the method and the path. Routers take several spellings of a path for one,
/// and each must not get a run of its own. Where they do not, the fingerprint tells them apart.
fn route_namespace(app: Option<&str>, head: &RequestHead) -> String {
    let path = percent_encoding::percent_decode_str(head.uri.path()).decode_utf8_lossy();
    let segments: Vec<_> = path
        .split('/')
        .filter(|segment| !segment.is_empty())
        .collect();
    let app = app.map(|app| format!("{app} ")).unwrap_or_default();
    format!("{app}{} /{}", head.method, segments.join("/"))
}

fn flat(caller: &Option<[u8; 16]>) -> &[u8] {
    caller.as_ref().map_or(&[], |digest| digest)
}

enum Key<'a> {
    Header(Cow<'a, str>),
    Expression(Parts),
}

impl Key<'_> {
    fn into_text(self) -> String {
        match self {
            Self::Header(key) => key.into_owned(),
            Self::Expression(key) => key.to_text(),
        }
    }
}
