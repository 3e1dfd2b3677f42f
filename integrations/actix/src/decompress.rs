//! actix decompresses in its extractors, behind the tee, so the copy is decompressed here.

use actix_web::dev::Payload;
use actix_web::error::PayloadError;
use actix_web::http::header::{CONTENT_ENCODING, HeaderMap};
use actix_web::web::BytesMut;
use futures_util::{Stream, TryStreamExt};
use idempot::integration::{Bytes, Call};

/// Replaces the call's body with what the extractors read. One that does not decode stays as it is.
pub(crate) async fn decompress(call: &mut Call, headers: &HeaderMap) {
    let (true, Some(body), Some(most)) = (
        headers.contains_key(CONTENT_ENCODING),
        call.body(),
        call.max_body(),
    ) else {
        return;
    };
    match decoder(body.clone().into(), headers, most)
        .try_collect::<BytesMut>()
        .await
    {
        Ok(content) => call.set_body(content.freeze()),
        Err(PayloadError::Overflow) => call.set_body_too_large(),
        Err(_) => {}
    }
}

/// actix has a `Decompress` only if the app turns on a `compress-*` feature, and to turn one on here
/// would change what the app accepts. Where it has one, the import below hides our stand-in.
fn decoder(
    payload: Payload,
    headers: &HeaderMap,
    most: usize,
) -> impl Stream<Item = Result<Bytes, PayloadError>> + use<> {
    #[allow(unused_imports, reason = "where actix has no `Decompress`")]
    use actix_web::dev::*;

    Decompress::from_headers(payload, headers).limit(most)
}

#[allow(dead_code, reason = "where actix has its own")]
struct Decompress(Payload);

#[allow(dead_code, reason = "where actix has its own")]
impl Decompress {
    fn from_headers(payload: Payload, _: &HeaderMap) -> Self {
        Self(payload)
    }

    fn limit(self, _: usize) -> Payload {
        self.0
    }
}
