//! A request's digest: on the request's own task, or elsewhere if its content is large.

use http::header::CONTENT_TYPE;

use super::call::Call;
use super::route::{Compared, RouteBuilder};
use crate::fingerprint::{ComparedHeaders, Content, Request, request_digest};
use crate::handle::Shared;
use crate::protocol::RequestHead;
use crate::{Error, Result, rt};

pub(super) fn digest(
    route: &RouteBuilder,
    head: &RequestHead,
    app: &Shared,
    content: &Content,
) -> Result<[u8; 32]> {
    let options = route.under(&app.defaults).options;
    let request = Request {
        method: &head.method,
        path: head.path(),
        query: head.query(),
        content_type: head.header(&CONTENT_TYPE),
        headers: match options.compare_headers() {
            [] => ComparedHeaders::default(),
            names => ComparedHeaders::of(names, |name| head.headers(name)),
        },
    };
    request_digest(&request, content, options.filter(), &*app.hasher)
}

pub(super) fn is_costly(call: &Call) -> bool {
    matches!(&call.content, Some(Ok(content)) if content.is_large())
        && call.route().compared != Compared::Nothing
        && call.is_protected()
}

/// Replaces the call's content with its digest.
pub(super) async fn digest_elsewhere(call: &mut Call) {
    let (Some(idempot), Some(Ok(content))) = (call.idempot.clone(), call.content.take()) else {
        return;
    };
    let (route, head) = (call.route.clone(), call.head.clone());
    let digest = rt::compute(move || digest(&route.0, &head, &idempot.0, &content));
    let digest = digest.await.unwrap_or_else(|| Err(Error::shutting_down()));
    call.content = Some(Ok(Content::Digested(digest.map(Box::new))));
}
