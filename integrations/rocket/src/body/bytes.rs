//! The guards that read a body whole. Their limits, errors and statuses are rocket's own.

use std::io::{self, ErrorKind};

use rocket::data::{ByteUnit, Capped, Limits, Outcome};
use rocket::http::Status;
use rocket::outcome::IntoOutcome;
use rocket::request::local_cache;
use rocket::serde::Deserialize;
use rocket::serde::json::{self, Json};
#[cfg(feature = "msgpack")]
use rocket::serde::msgpack::{self, MsgPack};
use rocket::{Data, Request};

use super::{BodyRecord, IdempotentBody};

pub(super) fn limit(request: &Request<'_>, name: &str, default: ByteUnit) -> ByteUnit {
    request.limits().get(name).unwrap_or(default)
}

pub(super) fn text(Capped { value, n }: Capped<Vec<u8>>) -> io::Result<Capped<String>> {
    match String::from_utf8(value) {
        Ok(text) => Ok(Capped::new(text, n)),
        Err(error) => Err(io::Error::new(ErrorKind::InvalidData, error.utf8_error())),
    }
}

fn whole<T>(capped: Capped<T>) -> io::Result<T> {
    let whole = capped.is_complete().then_some(capped.value);
    whole.ok_or_else(|| io::Error::new(ErrorKind::UnexpectedEof, "data limit exceeded"))
}

fn status_of(error: &io::Error) -> Status {
    match error.kind() {
        ErrorKind::UnexpectedEof => Status::PayloadTooLarge,
        _ => Status::BadRequest,
    }
}

macro_rules! plain_bodies {
    ($($guard:ty, $limit:literal, $default:ident, |$request:ident, $bytes:ident| $convert:expr;)*) => {$(
        #[rocket::async_trait]
        impl<'r> IdempotentBody<'r> for $guard {
            type Error = io::Error;

            async fn read(
                $request: &'r Request<'_>,
                data: Data<'r>,
                record: &mut BodyRecord,
            ) -> Outcome<'r, Self, io::Error> {
                let read = record.read(data, limit($request, $limit, Limits::$default)).await;
                read.and_then(|$bytes| $convert).or_error(Status::BadRequest)
            }
        }
    )*};
}

plain_bodies! {
    Capped<Vec<u8>>, "bytes", BYTES, |request, bytes| Ok(bytes);
    Vec<u8>, "bytes", BYTES, |request, bytes| whole(bytes);
    &'r [u8], "bytes", BYTES, |request, bytes| Ok(local_cache!(request, whole(bytes)?));
    Capped<String>, "string", STRING, |request, bytes| text(bytes);
    String, "string", STRING, |request, bytes| whole(text(bytes)?);
    &'r str, "string", STRING, |request, bytes| Ok(local_cache!(request, whole(text(bytes)?)?));
}

#[rocket::async_trait]
impl<'r, T: Deserialize<'r>> IdempotentBody<'r> for Json<T> {
    type Error = json::Error<'r>;

    async fn read(
        request: &'r Request<'_>,
        data: Data<'r>,
        record: &mut BodyRecord,
    ) -> Outcome<'r, Self, Self::Error> {
        let read = record
            .read(data, limit(request, "json", Limits::JSON))
            .await;
        let source = match read.and_then(text).and_then(whole) {
            Ok(source) => local_cache!(request, source),
            Err(error) => return Outcome::Error((status_of(&error), json::Error::Io(error))),
        };
        match json::from_str(source) {
            Ok(value) => Outcome::Success(Json(value)),
            Err(error) if error.is_data() => Outcome::Error((
                Status::UnprocessableEntity,
                json::Error::Parse(source, error),
            )),
            Err(error) => Outcome::Error((Status::BadRequest, json::Error::Parse(source, error))),
        }
    }
}

#[cfg(feature = "msgpack")]
#[rocket::async_trait]
impl<'r, T: Deserialize<'r>> IdempotentBody<'r> for MsgPack<T> {
    type Error = msgpack::Error;

    async fn read(
        request: &'r Request<'_>,
        data: Data<'r>,
        record: &mut BodyRecord,
    ) -> Outcome<'r, Self, Self::Error> {
        use msgpack::Error::{InvalidDataRead, LengthMismatch, OutOfRange, TypeMismatch};

        let limit = limit(request, "msgpack", Limits::MESSAGE_PACK);
        let read = record.read(data, limit).await.and_then(whole);
        let decoded = read
            .map_err(InvalidDataRead)
            .and_then(|bytes| msgpack::from_slice(local_cache!(request, bytes)));
        let error = match decoded {
            Ok(value) => return Outcome::Success(MsgPack(value)),
            Err(error) => error,
        };
        let status = match &error {
            InvalidDataRead(error) => status_of(error),
            TypeMismatch(_) | OutOfRange | LengthMismatch(_) => Status::UnprocessableEntity,
            _ => Status::BadRequest,
        };
        Outcome::Error((status, error))
    }
}
