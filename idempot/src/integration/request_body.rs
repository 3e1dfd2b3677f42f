//! Sees all of a request's body, while its extractors read it as they would without us.

use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;

use super::Call;
use super::call::too_large;
use super::chunks::Chunks;
use super::route::Compared;
use crate::engine::within;
use crate::options::{DEFAULT_MAX_BODY, Resolved};
use crate::{Error, Result};

/// How long a client may be silent while we, and not an extractor, wait for its body.
const IDLE: Duration = Duration::from_secs(30);

/// Bounds the copy where the handle, and so the app's `max_body`, comes out of the extractors.
static LARGEST_MAX_BODY: AtomicUsize = AtomicUsize::new(DEFAULT_MAX_BODY);

pub(crate) fn note_max_body(max_body: Option<usize>) {
    LARGEST_MAX_BODY.fetch_max(max_body.unwrap_or(0), Relaxed);
}

struct Shared<B: Body> {
    source: B,
    seen: Chunks,
    most: usize,
    /// Makes the error that ends a body which is sure to be refused.
    cut: Option<fn() -> B::Error>,
    /// `None` until the source has ended or passed the limit.
    ended: Option<Result<()>>,
    /// From here on only the tee reads the source, and the reader gets what it has left.
    draining: bool,
    unread: Bytes,
    trailers: Option<Frame<Bytes>>,
    reader: Option<Waker>,
}

type Polled<B> = Poll<Option<Result<Frame<Bytes>, <B as Body>::Error>>>;

impl<B: Body<Data = Bytes> + Unpin> Shared<B> {
    fn is_too_large(&self) -> bool {
        matches!(&self.ended, Some(Err(error)) if error.kind() == crate::ErrorKind::BodyTooLarge)
    }

    fn check_size(&mut self, more: u64) {
        if self.ended.is_none() && more.saturating_add(self.seen.len() as u64) > self.most as u64 {
            self.ended = Some(Err(too_large(self.most)));
            self.seen = Chunks::default();
        }
    }

    fn poll_source(&mut self, cx: &mut Context<'_>) -> Polled<B> {
        let frame = ready!(Pin::new(&mut self.source).poll_frame(cx));
        match &frame {
            Some(Ok(frame)) => {
                let data = frame.data_ref().cloned().unwrap_or_default();
                self.check_size(data.len() as u64);
                if self.ended.is_none() {
                    self.seen.push(data);
                }
            }
            Some(Err(_)) => self.end(Err(Error::body_invalid(
                "the body broke off, or is not encoded as its headers say",
            ))),
            None => self.end(Ok(())),
        }
        Poll::Ready(frame)
    }

    fn end(&mut self, how: Result<()>) {
        self.ended.get_or_insert(how);
    }
}

/// The copy of a request's body.
pub struct Tee<B: Body>(Option<Arc<Mutex<Shared<B>>>>);

/// The body that the handler reads.
pub struct RequestBody<B: Body>(Reader<B>);

enum Reader<B: Body> {
    Plain(B),
    Teed(Arc<Mutex<Shared<B>>>),
}

impl<B: Body<Data = Bytes> + Unpin> Tee<B> {
    /// Copies nothing if the call has no use for the body.
    pub fn new(call: &Call, source: B) -> (Self, RequestBody<B>) {
        Self::open(call, source, None)
    }

    /// The same where the body is read before the tee finishes. `cut` makes the error that its
    /// reader gets in place of a body past `max_body`.
    pub fn with_cut(call: &Call, source: B, cut: fn() -> B::Error) -> (Self, RequestBody<B>) {
        Self::open(call, source, Some(cut))
    }

    fn open(call: &Call, source: B, cut: Option<fn() -> B::Error>) -> (Self, RequestBody<B>) {
        // A request without its key is refused only after its extractors, which may have no limit.
        let refused_later =
            cut.is_some() && call.settings().compared == Compared::Body && call.is_protected();
        if !call.wants_body() && !refused_later {
            return (Self(None), RequestBody(Reader::Plain(source)));
        }
        let options = call.options();
        let most = options
            .map(Resolved::max_body)
            .or(call.settings().options.max_body);
        let sure = options.is_some_and(|options| options.required() || !call.settings().keyed);
        let shared = Arc::new(Mutex::new(Shared {
            source,
            seen: Chunks::default(),
            most: most.unwrap_or_else(|| LARGEST_MAX_BODY.load(Relaxed)),
            cut: cut.filter(|_| sure),
            ended: None,
            draining: false,
            unread: Bytes::new(),
            trailers: None,
            reader: None,
        }));
        (
            Self(Some(shared.clone())),
            RequestBody(Reader::Teed(shared)),
        )
    }

    /// The response to send in place of an extractor's rejection, if the cut has caused it.
    pub fn refusal(&self, call: &Call) -> Option<Response<Bytes>> {
        let shared = self.0.as_ref()?.lock();
        (shared.cut.is_some() && shared.is_too_large())
            .then(|| call.refuse(&too_large(shared.most)))
    }

    /// Reads what the extractors have left, and gives the call the whole body.
    ///
    /// Call it once the call has its handle. A handler that reads lazily still gets every byte.
    pub async fn finish(self, call: &mut Call) {
        let route = call.settings();
        let keyless = route.keyed && !route.middleware && call.key.is_none();
        let Some(shared) = self.0.filter(|_| call.wants_body() && !keyless) else {
            return;
        };
        let delivered = {
            let mut shared = shared.lock();
            shared.draining = true;
            let announced = shared.source.size_hint().lower();
            shared.check_size(announced);
            shared.seen.len()
        };

        while shared.lock().ended.is_none() {
            let next = poll_fn(|cx| {
                let mut shared = shared.lock();
                let frame = ready!(shared.poll_source(cx)).and_then(Result::ok);
                if let Some(trailers) = frame.filter(Frame::is_trailers) {
                    shared.trailers = Some(trailers);
                }
                Poll::Ready(())
            });
            if within(IDLE, pin!(next)).await.is_none() {
                shared.lock().end(Err(Error::body_invalid(format!(
                    "no more of the body came for {IDLE:?}"
                ))));
            }
        }

        let mut shared = shared.lock();
        match shared.ended.clone() {
            Some(Err(error)) => call.content = Some(Err(error)),
            _ => {
                let whole = shared.seen.take();
                shared.unread = whole.slice(delivered..);
                call.set_body(whole);
                shared.reader.take().into_iter().for_each(Waker::wake);
            }
        }
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for RequestBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<B> {
        let mut shared = match &mut self.0 {
            Reader::Plain(source) => return Pin::new(source).poll_frame(cx),
            Reader::Teed(shared) => shared.lock(),
        };
        let poll = match (shared.draining, &shared.ended) {
            (_, Some(Ok(()))) if shared.unread.is_empty() => {
                Poll::Ready(shared.trailers.take().map(Ok))
            }
            (_, Some(Ok(()))) => {
                Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut shared.unread)))))
            }
            // The request is refused, and a part of its body must not pass for the whole.
            (true, _) => Poll::Pending,
            (false, _) => {
                let announced = shared.source.size_hint().lower();
                shared.check_size(announced);
                match shared.cut.filter(|_| shared.is_too_large()) {
                    Some(cut) => Poll::Ready(Some(Err(cut()))),
                    None => shared.poll_source(cx),
                }
            }
        };
        if poll.is_pending() {
            // An extractor may read from a task of its own, whose wake-up the tee can take.
            shared.reader = Some(cx.waker().clone());
        }
        poll
    }

    fn is_end_stream(&self) -> bool {
        matches!(&self.0, Reader::Plain(source) if source.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Reader::Plain(source) => source.size_hint(),
            Reader::Teed(shared) => {
                let shared = shared.lock();
                match (shared.draining, &shared.ended) {
                    (_, Some(Ok(()))) => SizeHint::with_exact(shared.unread.len() as u64),
                    (true, _) => SizeHint::new(),
                    (false, _) => shared.source.size_hint(),
                }
            }
        }
    }
}

impl<B: Body> From<B> for RequestBody<B> {
    fn from(body: B) -> Self {
        Self(Reader::Plain(body))
    }
}

impl<B: Body> fmt::Debug for Tee<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tee").finish_non_exhaustive()
    }
}

impl<B: Body> fmt::Debug for RequestBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").finish_non_exhaustive()
    }
}
