//! Decides, with no store call, whether a request is claimed, passed on or refused.

use std::borrow::Cow;

use super::call::Call;
use super::digest::digest;
use super::route::{Compared, Rules, Scope};
use crate::config::{InnerScope, OuterClaim};
use crate::engine::{Description, Job};
use crate::fingerprint::{self, Content};
use crate::format::{Kind, Parts, Tags, record_id};
use crate::handle::Shared;
use crate::protocol::{caller_digest, read_key};
use crate::{Attempt, Error, ErrorKind, Result};

#[allow(
    clippy::large_enum_variant,
    reason = "a box would cost each request an allocation"
)]
pub(super) enum Plan<'a> {
    /// It has no key, or a method that is not protected.
    Unclaimed,
    /// It runs under the claim that this attempt of a middleware has made.
    Joined(&'a Attempt),
    Claim(Job),
}

enum Key<'a> {
    Header(Cow<'a, str>),
    Expression(&'a Parts),
}

/// `content` is the call's, which is needed no longer than this.
pub(super) fn plan<'a>(
    call: &'a Call,
    app: &Shared,
    content: Option<Result<Content>>,
) -> Result<Plan<'a>> {
    let rules = call.route().under(&app.defaults);
    if let Some(wanted) = rules.route.transaction {
        wanted.check(&app.engine, &rules.policy())?;
    }
    check_outer_scopes(call)?;
    if call.passes_through() {
        return Ok(Plan::Unclaimed);
    }
    if let Some(outer) = (rules.key_header()).and_then(|name| call.outer_with_header(name)) {
        return join(call, outer);
    }

    let key = match key(call, rules, content.as_ref())? {
        Some(key) => key,
        None if rules.options.required() => {
            return Err(Error::new(ErrorKind::KeyMissing, "the request has no key"));
        }
        None => return Ok(Plan::Unclaimed),
    };
    let content = match (content.transpose()?, rules.route.compared) {
        (_, Compared::Nothing) => Content::Ignored,
        (Some(content), _) => content,
        (None, _) => {
            return Err(Error::misconfigured(
                "the integration has not passed on the body",
            ));
        }
    };
    let job = match key {
        Key::Header(key) => job(call, app, &content, &[key.as_bytes()]),
        Key::Expression(key) => job(call, app, &content, key.as_slice()),
    }?;
    match (call.outer_claims()).find(|(attempt, _)| attempt.id() == job.id()) {
        Some(outer) => join(call, outer),
        None => Ok(Plan::Claim(job)),
    }
}

fn key<'a>(
    call: &'a Call,
    rules: Rules<'_>,
    content: Option<&Result<Content>>,
) -> Result<Option<Key<'a>>> {
    if let Some(name) = rules.key_header() {
        let lengths = rules.options.key_length(call.scope.is_some());
        return Ok(read_key(&call.head, name, lengths)?.map(Key::Header));
    }
    // A body that could not be read hides a closure's key, and cannot be passed on either.
    if let Some(Err(error)) = content
        && (call.key.is_some() || !rules.route.has_key_in_arguments())
    {
        return Err(error.clone());
    }
    call.key.as_ref().map(Parts::check_key).transpose()?;
    Ok(call.key.as_ref().map(Key::Expression))
}

fn job(call: &Call, app: &Shared, content: &Content, key: &[impl AsRef<[u8]>]) -> Result<Job> {
    let (rules, head) = (call.route().under(&app.defaults), &call.head);
    let (kind, namespace) = rules.key_space(head);
    let unscoped = Parts::default();
    let scope = call.scope.as_ref().unwrap_or(&unscoped);
    let caller = |salt| match call.scope {
        Some(_) => None,
        None => caller_digest(head, &app.http, salt),
    };
    let digest = digest(call.route(), head, app, content)?;
    let has_body_record = rules.options.unique_body() && rules.route.compared != Compared::Nothing;
    let body_id = has_body_record.then(|| {
        let caller = caller(&[]);
        record_id(
            Kind::Body,
            namespace.as_deref(),
            scope,
            &[&digest, flat(&caller)],
        )
    });
    let description = Description {
        id: record_id(kind, namespace.as_deref(), scope, key),
        fingerprint: fingerprint::join(&digest, flat(&caller(key))),
        operation: &[head.method.as_str(), " ", head.path()],
        input: &[],
        body_id,
        tags: Tags::new(namespace.as_deref(), scope),
    };
    Ok(Job::new(description, rules.policy()))
}

fn flat(caller: &Option<[u8; 16]>) -> &[u8] {
    caller.as_ref().map_or(&[], |digest| digest)
}

/// Each middleware stores the response, whatever its key, so each must keep it as private.
fn check_outer_scopes(call: &Call) -> Result<()> {
    let scope = match (&call.scope, call.route().scope) {
        (Some(scope), _) => InnerScope::Given(scope),
        (None, Scope::Expression) => InnerScope::Credentials,
        (None, _) => InnerScope::Unset,
    };
    for (attempt, claim) in call.outer_claims() {
        if !claim.keeps_apart(scope) {
            return Err(lacking("scope"));
        }
        let route = call.route();
        (attempt.notes()).change_overrides(|all| all.enter(&route.options, !route.is_middleware()));
    }
    Ok(())
}

fn join<'a>(call: &Call, (attempt, claim): (&'a Attempt, &OuterClaim)) -> Result<Plan<'a>> {
    let route = call.route();
    if let Some(option) = claim.lacks(&route.options, route.transaction.is_some()) {
        return Err(lacking(option));
    }
    attempt
        .notes()
        .change_overrides(|overrides| overrides.take_over(&route.options));
    Ok(Plan::Joined(attempt))
}

fn lacking(option: &str) -> Error {
    Error::misconfigured(format!(
        "a route has `{option}`, and idempot's middleware has claimed its request without; give the middleware the same, or move the route out from under it"
    ))
}
