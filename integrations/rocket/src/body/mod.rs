//! Rocket's `Data` can be read once and never rebuilt, so each data guard records what it reads.

mod bytes;
mod compared;
mod form;
mod part;
mod record;

use std::convert::Infallible;
use std::fmt::Debug;

use rocket::data::{FromData, Outcome};
use rocket::{Data, Request};

pub use self::compared::Compared;
pub use self::record::BodyRecord;

/// A data guard that records the body as it reads it, so that a retry can be told from another
/// request under the same key.
///
/// It is implemented for `Json`, `Form`, `MsgPack` (with the `msgpack` feature), `String`, `&str`,
/// `Vec<u8>`, `&[u8]`, `Capped<String>`, `Capped<Vec<u8>>`, and `Option` and `Result` of these. Each
/// has the limits, errors and statuses of its `FromData`. A form with uploads needs [`Compared`].
///
/// A guard of your own reads through one of those, or through [`BodyRecord::read`]:
///
/// ```
/// use idempot_rocket::{BodyRecord, IdempotentBody};
/// use rocket::{Data, Request, data::Outcome};
///
/// struct Lines<'r>(Vec<&'r str>);
///
/// #[rocket::async_trait]
/// impl<'r> IdempotentBody<'r> for Lines<'r> {
///     type Error = std::io::Error;
///
///     async fn read(
///         request: &'r Request<'_>,
///         data: Data<'r>,
///         record: &mut BodyRecord,
///     ) -> Outcome<'r, Self, Self::Error> {
///         <&str>::read(request, data, record).await.map(|text| Lines(text.lines().collect()))
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`#[idempotent]` cannot compare a body that is read as `{Self}`",
    label = "this data guard does not record the body",
    note = "take `Json`, `Form`, `String`, `&str`, `Vec<u8>`, `&[u8]` or, with the `msgpack` feature, `MsgPack`",
    note = "or implement `idempot_rocket::IdempotentBody` for it, or say what to compare with `fingerprint = …`"
)]
#[rocket::async_trait]
pub trait IdempotentBody<'r>: Sized {
    /// What `FromData::Error` would be.
    type Error: Debug + Send;

    /// `FromData::from_data`, with a record to fill. A keyed request whose record stays empty is
    /// refused.
    async fn read(
        request: &'r Request<'_>,
        data: Data<'r>,
        record: &mut BodyRecord,
    ) -> Outcome<'r, Self, Self::Error>;
}

#[rocket::async_trait]
impl<'r, T: IdempotentBody<'r>> IdempotentBody<'r> for Option<T> {
    type Error = Infallible;

    async fn read(
        request: &'r Request<'_>,
        data: Data<'r>,
        record: &mut BodyRecord,
    ) -> Outcome<'r, Self, Infallible> {
        let unread = match T::read(request, data, record).await {
            Outcome::Success(value) => return Outcome::Success(Some(value)),
            Outcome::Error(_) => return Outcome::Success(None),
            Outcome::Forward((unread, _)) => unread,
        };
        record.drain(unread).await;
        Outcome::Success(None)
    }
}

#[rocket::async_trait]
impl<'r, T: IdempotentBody<'r, Error = E>, E> IdempotentBody<'r> for Result<T, E> {
    type Error = Infallible;

    async fn read(
        request: &'r Request<'_>,
        data: Data<'r>,
        record: &mut BodyRecord,
    ) -> Outcome<'r, Self, Infallible> {
        match T::read(request, data, record).await {
            Outcome::Success(value) => Outcome::Success(Ok(value)),
            Outcome::Error((_, error)) => Outcome::Success(Err(error)),
            Outcome::Forward(forward) => Outcome::Forward(forward),
        }
    }
}

/// The body of a route that has no data guard. It counts as it does in other frameworks.
#[derive(Debug)]
pub struct Unread;

#[rocket::async_trait]
impl<'r> IdempotentBody<'r> for Unread {
    type Error = Infallible;

    async fn read(
        _: &'r Request<'_>,
        data: Data<'r>,
        record: &mut BodyRecord,
    ) -> Outcome<'r, Self, Infallible> {
        record.drain(data).await;
        Outcome::Success(Self)
    }
}

/// The data guard that the attribute puts in place of the handler's own.
#[derive(Debug)]
pub struct Recorded<T>(pub T, pub BodyRecord);

#[rocket::async_trait]
impl<'r, T: IdempotentBody<'r>> FromData<'r> for Recorded<T> {
    type Error = T::Error;

    async fn from_data(request: &'r Request<'_>, data: Data<'r>) -> Outcome<'r, Self> {
        let mut record = BodyRecord::default();
        let outcome = T::read(request, data, &mut record).await;
        outcome.map(|value| Self(value, record))
    }
}
