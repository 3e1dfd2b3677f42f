//! Shows poem's request to the runtime.

use std::io;

use http_body_util::combinators::BoxBody;
use idempot::integration::{Bytes, Call, RequestHead, Tee};
use poem::{Body, Request};

/// What poem's `Body` wraps.
pub(crate) type Frames = BoxBody<Bytes, io::Error>;

/// The request as its client sent it.
pub(crate) fn head(request: &Request) -> RequestHead {
    // Only poem's server sets the original. `TestClient` and `Request::builder` leave it at `/`.
    let uri = match request.original_uri() {
        unset if unset == "/" => request.uri(),
        original => original,
    };
    RequestHead::new(request.method().clone(), uri.clone(), request.headers())
}

/// poem has no limit of its own, so a reader gets an error in place of a body past `max_body`.
pub(crate) fn tee(call: &Call, body: Body) -> (Tee<Frames>, Body) {
    let cut = || io::Error::other("the body is larger than `max_body`");
    let (tee, body) = Tee::with_cut(call, Frames::from(body), cut);
    (tee, Frames::new(body).into())
}
