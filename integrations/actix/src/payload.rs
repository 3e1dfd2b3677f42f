//! Puts the runtime's tee on actix's payload.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use actix_web::dev::Payload;
use actix_web::error::PayloadError;
use actix_web::http::Version;
use actix_web::http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use actix_web::web::Bytes;
use actix_web::{HttpRequest, HttpResponse};
use futures_util::{StreamExt, stream};
use http_body::{Body, Frame, SizeHint};
use idempot::integration::{Call, Tee};

use crate::convert;
use crate::decompress::decompress;

#[derive(Debug)]
pub(crate) struct BodyCopy {
    tee: Tee<Source>,
    /// Of a chunked or compressed body, only actix can tell that a middleware has kept it.
    taken: bool,
}

impl BodyCopy {
    pub(crate) fn new(call: &Call, request: &HttpRequest, payload: &mut Payload) -> Self {
        let (absent, announced) = (matches!(payload, Payload::None), announced(request));
        // Over HTTP/2 actix gives every request a payload, however empty.
        let was_sent = announced > 0
            || request.headers().contains_key(TRANSFER_ENCODING)
            || request.version() == Version::HTTP_2;
        let source = Source {
            announced,
            payload: payload.take(),
        };
        let (tee, mut body) = Tee::with_cut(call, source, || PayloadError::Overflow);
        // One that is absent stays so, or the attribute inside a middleware could not tell.
        if !absent {
            let chunks = stream::poll_fn(move |cx| {
                let frame = Pin::new(&mut body).poll_frame(cx);
                frame.map_ok(|frame| frame.into_data().unwrap_or_default())
            });
            *payload = Payload::from(chunks.boxed_local());
        }
        Self {
            tee,
            taken: absent && was_sent,
        }
    }

    /// The response to send in place of an extractor's rejection, if `max_body` has caused it.
    pub(crate) fn refusal(&self, call: &Call) -> Option<HttpResponse> {
        self.tee.refusal(call).map(convert::response)
    }

    /// Reads what the extractors have left, and gives the call the body's content.
    pub(crate) async fn finish(self, call: &mut Call, request: &HttpRequest) {
        self.tee.finish(call).await;
        if self.taken {
            call.set_body_taken();
        }
        decompress(call, request.headers()).await;
    }
}

fn announced(request: &HttpRequest) -> u64 {
    let length = request.headers().get(CONTENT_LENGTH);
    length
        .and_then(|length| length.to_str().ok()?.parse().ok())
        .unwrap_or(0)
}

struct Source {
    payload: Payload,
    /// Zero once the first chunk has come.
    announced: u64,
}

impl Body for Source {
    type Data = Bytes;
    type Error = PayloadError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, PayloadError>>> {
        let chunk = ready!(self.payload.poll_next_unpin(cx));
        self.announced = 0;
        Poll::Ready(chunk.map(|chunk| chunk.map(Frame::data)))
    }

    fn size_hint(&self) -> SizeHint {
        let mut hint = SizeHint::new();
        hint.set_lower(self.announced);
        hint
    }
}
