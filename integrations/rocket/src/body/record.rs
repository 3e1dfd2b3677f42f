//! What a data guard has seen, kept until the handle, and so `max_body`, is known.

use std::{fmt, io};

use http_body::Frame;
use http_body_util::StreamBody;
use idempot::integration::{Bytes, Call, FormField, Tee};
use rocket::Data;
use rocket::data::{ByteUnit, Capped};
use rocket::futures::stream;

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
    /// With the length that counts towards `max_body`.
    Fields(Vec<FormField>, usize),
    /// It broke off, or is malformed.
    Broken,
    /// A form's part, by name, whose content has gone by unseen.
    MissedPart(String),
}

impl BodyRecord {
    /// `data.open(limit).into_bytes()`, recorded. Of a longer body, what has been read counts.
    pub async fn read(&mut self, data: Data<'_>, limit: ByteUnit) -> io::Result<Capped<Vec<u8>>> {
        let read = data.open(limit).into_bytes().await;
        self.0 = match &read {
            Ok(bytes) if bytes.is_complete() => Seen::Whole(Bytes::copy_from_slice(bytes)),
            // Not as bytes, or it would equal a body that ends where this one was cut.
            Ok(bytes) => Seen::Fields(vec![FormField::new(b"", None, None, bytes)], bytes.len()),
            Err(_) => Seen::Broken,
        };
        read
    }

    /// Records a body that has been read in another way, such as through a decompressor.
    ///
    /// It is compared as its `Content-Type` says: JSON and forms by value, the rest as bytes.
    pub fn set_bytes(&mut self, body: impl Into<Bytes>) {
        self.0 = Seen::Whole(body.into());
    }

    /// A call that is given no body refuses a request that has a key.
    pub(crate) async fn hand_to(self, call: &mut Call) {
        if !call.wants_body() {
            return;
        }
        match self.0 {
            Seen::Whole(body) => call.set_body(body),
            Seen::Fields(fields, len) => call.set_form(fields, len),
            Seen::Broken => {
                let broken = StreamBody::new(stream::iter([Err::<Frame<Bytes>, ()>(())]));
                let (tee, _) = Tee::new(call, broken, None);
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
