//! What a record's payload holds. `docs/format.md` gives the byte layout.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::{Buf, Bytes};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use idempot_store::{RecordId, StoreError};
use serde::de::DeserializeOwned;

use crate::framing::{Sink, take_field, take_len};
use crate::{Error, ErrorKind};

const VERSION: u8 = 1;

/// Room for facts that a later release adds, and that this one may skip.
const NO_EXTRAS: &[u8] = &[];

const RUNNING: u8 = 0;
const RESPONSE: u8 = 1;
const VALUE: u8 = 2;
const UNKEPT: u8 = 3;
const TIMED_OUT: u8 = 4;

// Both are for people to read, and must not make a claim too large for a store.
const LONGEST_OPERATION: usize = 512;
const LONGEST_INPUT: usize = 64 << 10;

/// The payload of a pending record, from which the finished one is made.
#[derive(Clone)]
pub(crate) struct Head(Bytes);

impl Head {
    /// `operation` is given in pieces; `link` names the other record of a `unique_body` pair.
    pub(crate) fn new(operation: &[&str], link: Option<RecordId>, input: &[u8]) -> Self {
        Self::started_at(SystemTime::now(), operation, link, input)
    }

    pub(crate) fn started_at(
        started: SystemTime,
        operation: &[&str],
        link: Option<RecordId>,
        input: &[u8],
    ) -> Self {
        let millis = started
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_millis();
        let mut room = LONGEST_OPERATION.min(operation.iter().map(|piece| piece.len()).sum());
        let input = &input[..input.len().min(LONGEST_INPUT)];
        let link = link.as_ref().map_or(&[][..], |id| id.as_bytes());

        // Exact for a short operation, which spares `Bytes` an allocation.
        let mut bytes = Vec::with_capacity(14 + room + link.len() + input.len());
        bytes.push(VERSION);
        bytes.put(&(millis as u64).to_be_bytes());
        bytes.put_len(room);
        for piece in operation {
            let piece = &piece.as_bytes()[..piece.len().min(room)];
            bytes.put(piece);
            room -= piece.len();
        }
        bytes.put_field(link);
        bytes.put_field(input);
        bytes.put_field(NO_EXTRAS);
        bytes.push(RUNNING);
        Self(bytes.into())
    }

    pub(crate) fn running(&self) -> Bytes {
        self.0.clone()
    }

    pub(crate) fn operation(&self) -> String {
        Payload::decode(self.running())
            .map(|payload| payload.operation())
            .unwrap_or_default()
    }

    fn finished(&self, outcome: u8, room: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.0.len() + room);
        bytes.put(&self.0[..self.0.len() - 1]);
        bytes.push(outcome);
        bytes
    }

    /// A response up to its body, which the caller appends.
    pub(crate) fn response<'a>(
        &self,
        status: StatusCode,
        headers: impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)>,
    ) -> Vec<u8> {
        let mut bytes = self.finished(RESPONSE, 256);
        bytes.put(&status.as_u16().to_be_bytes());
        for (name, value) in headers {
            bytes.put_field(name.as_ref());
            bytes.put_field(value.as_ref());
        }
        bytes.put_len(0);
        bytes
    }

    pub(crate) fn value(&self, json: &[u8]) -> Bytes {
        let mut bytes = self.finished(VALUE, json.len());
        bytes.put(json);
        bytes.into()
    }

    /// The marker of an operation that has run and whose result is not kept.
    pub(crate) fn unkept(&self, status: Option<StatusCode>) -> Bytes {
        let mut bytes = self.finished(UNKEPT, 2);
        bytes.put(&status.map_or(0, u16::from).to_be_bytes());
        bytes.into()
    }

    pub(crate) fn timed_out(&self) -> Bytes {
        self.finished(TIMED_OUT, 0).into()
    }
}

#[derive(Clone)]
pub(crate) enum Outcome {
    Running,
    Response(Response<Bytes>),
    Value(Bytes),
    Unkept(Option<StatusCode>),
    TimedOut,
}

impl Outcome {
    /// The result of a function.
    pub(crate) fn decode<T: DeserializeOwned>(&self) -> crate::Result<T> {
        match self {
            Self::Value(json) => serde_json::from_slice(json).map_err(|error| {
                // Not the parser's message, which quotes the value.
                let message = format!(
                    "the stored result is not a `{}`, from byte {} of its JSON",
                    std::any::type_name::<T>(),
                    error.column(),
                );
                Error::new(ErrorKind::Undecodable, message)
            }),
            Self::Running => Err(Error::in_flight()),
            Self::TimedOut => Err(Error::timed_out()),
            Self::Response(_) | Self::Unkept(_) => Err(Error::not_replayable(self.status())),
        }
    }

    pub(crate) fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Response(response) => Some(response.status()),
            Self::Unkept(status) => *status,
            _ => None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Payload {
    started_millis: u64,
    operation: Bytes,
    pub(crate) link: Option<RecordId>,
    pub(crate) input: Bytes,
    pub(crate) outcome: Outcome,
}

impl Payload {
    pub(crate) fn decode(mut bytes: Bytes) -> Result<Self, StoreError> {
        match bytes.try_get_u8() {
            Ok(VERSION) => Self::decode_fields(bytes),
            Ok(version) => {
                return Err(StoreError::unreadable(format!(
                    "a record has format version {version}, and this build reads only {VERSION}"
                )));
            }
            Err(_) => None,
        }
        .ok_or_else(|| StoreError::unreadable("a record's payload is damaged"))
    }

    fn decode_fields(mut bytes: Bytes) -> Option<Self> {
        let started_millis = bytes.try_get_u64().ok()?;
        let operation = take_field(&mut bytes)?;
        let link = match &take_field(&mut bytes)?[..] {
            [] => None,
            id => Some(id.try_into().ok()?),
        };
        let input = take_field(&mut bytes)?;
        let _extras = take_field(&mut bytes)?;
        let outcome = match bytes.try_get_u8().ok()? {
            RUNNING => Outcome::Running,
            RESPONSE => Outcome::Response(decode_response(bytes)?),
            VALUE => Outcome::Value(bytes),
            UNKEPT => Outcome::Unkept(StatusCode::from_u16(bytes.try_get_u16().ok()?).ok()),
            TIMED_OUT => Outcome::TimedOut,
            _ => return None,
        };
        Some(Self {
            started_millis,
            operation,
            link,
            input,
            outcome,
        })
    }

    pub(crate) fn started(&self) -> SystemTime {
        UNIX_EPOCH
            .checked_add(Duration::from_millis(self.started_millis))
            .unwrap_or(UNIX_EPOCH)
    }

    pub(crate) fn operation(&self) -> String {
        String::from_utf8_lossy(&self.operation).into_owned()
    }

    /// The head that this payload was made from.
    pub(crate) fn head(&self) -> Head {
        Head::started_at(self.started(), &[&self.operation()], self.link, &self.input)
    }
}

fn decode_response(mut bytes: Bytes) -> Option<Response<Bytes>> {
    let mut response = Response::new(Bytes::new());
    *response.status_mut() = StatusCode::from_u16(bytes.try_get_u16().ok()?).ok()?;
    while let len @ 1.. = take_len(&mut bytes)? {
        let name = HeaderName::from_bytes(bytes.get(..len)?).ok()?;
        bytes.advance(len);
        let value = HeaderValue::from_maybe_shared(take_field(&mut bytes)?).ok()?;
        response.headers_mut().try_append(name, value).ok()?;
    }
    *response.body_mut() = bytes;
    Some(response)
}
