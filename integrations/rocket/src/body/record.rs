//! What a data guard has seen, kept until the handle, and so `max_body`, is known.

use std::time::Duration;
use std::{fmt, io};

use http_body::Frame;
use http_body_util::StreamBody;
use idempot::integration::{Bytes, Call, FormField, Tee};
use rocket::Data;
use rocket::data::{ByteUnit, Capped};
use rocket::futures::stream;
use rocket::tokio::io::AsyncReadExt;
use rocket::tokio::time::timeout;

use super::part::{self, Part};

/// One byte past the default of `max_body`, so that a longer body is refused as too large.
const UNREAD_LIMIT: usize = (16 << 20) + 1;

/// How long a client may be silent while we, and not a guard, wait for its body.
const IDLE: Duration = Duration::from_secs(30);

/// Where an [`IdempotentBody`](super::IdempotentBody) notes the body that it has read.
///
/// To implement `FromData` by the same code, pass it a `BodyRecord::default()`.
#[derive(Default)]
pub struct BodyRecord(pub(super) Seen);

#[derive(Default)]
pub(super) enum Seen {
    #[default]
    Nothing,
    Whole(Bytes),
    /// The beginning of a body that is longer than its guard's limit.
    Cut(Vec<u8>),
    Parts(Vec<Part>),
    /// It broke off, or is malformed.
    Broken,
    /// A form's part, by name, whose content has gone by unseen.
    MissedPart(String),
}

impl BodyRecord {
    /// `data.open(limit).into_bytes()`, recorded. Of a longer body, what has been read counts.
    ///
    /// # Errors
    ///
    /// If the body breaks off. A keyed request is then refused, whatever the guard makes of it.
    pub async fn read(&mut self, data: Data<'_>, limit: ByteUnit) -> io::Result<Capped<Vec<u8>>> {
        let read = data.open(limit).into_bytes().await;
        self.0 = match &read {
            Ok(bytes) if bytes.is_complete() => Seen::Whole(Bytes::copy_from_slice(bytes)),
            Ok(bytes) => Seen::Cut(bytes.to_vec()),
            Err(_) => Seen::Broken,
        };
        read
    }

    /// Records a body that has been read in another way, such as through a decompressor.
    ///
    /// It is compared as its `Content-Type` says: JSON and forms by value, the rest as bytes.
    pub fn set_body(&mut self, body: impl Into<Vec<u8>>) {
        self.0 = Seen::Whole(body.into().into());
    }

    /// Records a body that no guard wants, and that rocket alone would not wait for.
    pub(super) async fn drain(&mut self, data: Data<'_>) {
        let (mut stream, mut body) = (data.open(UNREAD_LIMIT.into()), Vec::new());
        self.0 = loop {
            match timeout(IDLE, stream.read_buf(&mut body)).await {
                Ok(Ok(0)) if body.len() == UNREAD_LIMIT => break Seen::Cut(body),
                Ok(Ok(0)) => break Seen::Whole(body.into()),
                Ok(Ok(_)) => {}
                Ok(Err(_)) | Err(_) => break Seen::Broken,
            }
        };
    }

    /// A call that is given no body refuses a request that has a key.
    pub(crate) async fn hand_to(self, call: &mut Call) {
        if !call.wants_body() {
            return;
        }
        match self.0 {
            Seen::Whole(body) => call.set_body(body),
            // Not as bytes, or it would equal a body that ends where this one was cut.
            Seen::Cut(body) => {
                call.set_form(vec![FormField::new(b"", None, None, &body)], body.len());
            }
            Seen::Parts(parts) => Box::pin(part::hand_to(call, parts)).await,
            Seen::Broken => {
                let broken = StreamBody::new(stream::iter([Err::<Frame<Bytes>, ()>(())]));
                let (tee, _) = Tee::new(call, broken);
                tee.finish(call).await;
            }
            Seen::Nothing => tracing::error!(
                target: "idempot",
                "a data guard's `IdempotentBody::read` has left its `BodyRecord` empty",
            ),
            Seen::MissedPart(name) => tracing::error!(
                target: "idempot",
                "the form's part {name:?} is too long to compare; wrap its field's type in `idempot_rocket::Compared`, or give the route a `fingerprint = …`",
            ),
        }
    }
}

impl fmt::Debug for BodyRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BodyRecord").finish_non_exhaustive()
    }
}
