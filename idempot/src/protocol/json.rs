//! A refusal as JSON.

use std::time::Duration;

use http::StatusCode;
use serde::de::{Deserialize, Deserializer, Error as _};
use serde::ser::{Serialize, SerializeStruct, Serializer};
use serde_json::{Map, Value};

use super::Problem;
use super::problem::{REFUSALS, describe};
use crate::ErrorKind;

impl Serialize for Problem {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let len = 9 + usize::from(self.original_status.is_some());
        let mut members = serializer.serialize_struct("Problem", len)?;
        members.serialize_field("type", &self.type_uri)?;
        members.serialize_field("title", &self.title)?;
        members.serialize_field("detail", &self.detail)?;
        members.serialize_field("status", &self.status.as_u16())?;
        members.serialize_field("code", self.code())?;
        members.serialize_field("instance", &self.instance)?;
        members.serialize_field("retryable", &self.is_retryable())?;
        members.serialize_field("idempotency_key", &self.key)?;
        if let Some(status) = self.original_status {
            members.serialize_field("original_status", &status.as_u16())?;
        }
        members.serialize_field("error", &ForSdks(self))?;
        members.end()
    }
}

/// The member by which Stripe's clients, and those modelled on them, know an error.
struct ForSdks<'a>(&'a Problem);

impl Serialize for ForSdks<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let family = match self.0.status.as_u16() {
            500.. => "api_error",
            400 | 413 => "invalid_request_error",
            _ => "idempotency_error",
        };
        let mut members = serializer.serialize_struct("Error", 3)?;
        members.serialize_field("type", family)?;
        members.serialize_field("code", self.0.code())?;
        members.serialize_field("message", &self.0.detail)?;
        members.end()
    }
}

/// The time to wait is in the `Retry-After` header, so a retryable one gets a second.
impl<'de> Deserialize<'de> for Problem {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let members = Map::deserialize(deserializer)?;
        let text = |name| members.get(name).and_then(Value::as_str).map(str::to_owned);
        let status =
            |name| StatusCode::from_u16(members.get(name)?.as_u64()?.try_into().ok()?).ok();
        let lacks = D::Error::missing_field;

        let code = text("code").ok_or_else(|| lacks("code"))?;
        let mut kinds = REFUSALS.iter().chain([&ErrorKind::Misconfigured]);
        let kind = (kinds.find(|&&kind| describe(kind).0 == code))
            .ok_or_else(|| D::Error::custom("the `code` is not that of a known refusal"))?;
        let retryable = members.get("retryable").and_then(Value::as_bool);
        let retryable = retryable.ok_or_else(|| lacks("retryable"))?;
        Ok(Self {
            kind: *kind,
            type_uri: text("type").unwrap_or_default(),
            title: text("title").unwrap_or_default().into(),
            detail: text("detail").unwrap_or_default(),
            status: status("status").ok_or_else(|| lacks("status"))?,
            instance: text("instance").unwrap_or_default(),
            retry_after: retryable.then_some(Duration::from_secs(1)),
            key: text("idempotency_key"),
            original_status: status("original_status"),
        })
    }
}
