//! The stored item.

use std::collections::HashMap;

use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue;
use idempot_store::{Bytes, Owner, Record, RecordId, Result, State, StoreError, Ttl, Write};

pub(crate) const ID: &str = "id";
const TOKEN: &str = "owner_token";
const STATE: &str = "record_state";
const FINGERPRINT: &str = "fingerprint";
const PAYLOAD: &str = "payload";
const EXPIRES: &str = "expires_at_ms";
/// The attribute of the table's time to live.
pub(crate) const PURGE: &str = "purge_at";

/// The service purges by a clock of its own, so it is kept well clear of live records.
const PURGE_DELAY_SECONDS: u64 = 15 * 60;

pub(crate) type Item = HashMap<String, AttributeValue>;

/// One reading of this host's clock, in milliseconds.
#[derive(Clone, Copy)]
pub(crate) struct Now {
    pub(crate) unix: u64,
    /// How far another host's clock may be ahead.
    pub(crate) skew: u64,
}

impl Now {
    /// The values of `expires_at_ms` and `purge_at`, which a record that lives for ever lacks.
    ///
    /// The writer adds the skew, so that hosts with different settings agree on when it ends.
    pub(crate) fn expiry(self, ttl: Ttl) -> Option<(AttributeValue, AttributeValue)> {
        let expires = self.unix + ttl.millis()? + self.skew;
        Some((
            number(expires),
            number(expires / 1000 + PURGE_DELAY_SECONDS),
        ))
    }
}

pub(crate) fn number(number: impl Into<u64>) -> AttributeValue {
    AttributeValue::N(number.into().to_string())
}

pub(crate) fn text(text: impl ToString) -> AttributeValue {
    AttributeValue::S(text.to_string())
}

pub(crate) fn from_write(key: String, write: &Write, now: Now) -> Item {
    let binary = |bytes: &Bytes| AttributeValue::B(Blob::from_maybe_shared(bytes.clone()));
    let mut item = Item::from([
        (ID.into(), AttributeValue::S(key)),
        (TOKEN.into(), text(write.token)),
        (STATE.into(), number(write.state.code())),
        (FINGERPRINT.into(), binary(&write.fingerprint)),
        (PAYLOAD.into(), binary(&write.payload)),
    ]);
    if let Some((expires, purge)) = now.expiry(write.ttl) {
        item.extend([(EXPIRES.into(), expires), (PURGE.into(), purge)]);
    }
    item
}

/// The record, or `None` if it has expired: the service takes days to remove such an item.
pub(crate) fn to_record(id: RecordId, item: &Item, now: Now) -> Result<Option<Record>> {
    let foreign = || StoreError::unreadable("the DynamoDB item is not a record");
    let number = |name| -> Option<u64> { item.get(name)?.as_n().ok()?.parse().ok() };
    let bytes = |name| Some(item.get(name)?.as_b().ok()?.clone().into_bytes());

    let mut remaining = Ttl::FOREVER;
    if item.contains_key(EXPIRES) {
        let Some(left) = number(EXPIRES).ok_or_else(foreign)?.checked_sub(now.unix) else {
            return Ok(None);
        };
        remaining = Ttl::from_millis(left.saturating_sub(now.skew));
    }
    let token = item.get(TOKEN).and_then(|token| token.as_s().ok());
    let state = number(STATE).and_then(|code| u8::try_from(code).ok());
    let record = Record::new(
        Owner::new(id, token.ok_or_else(foreign)?.parse()?),
        State::from_code(state.ok_or_else(foreign)?)?,
        bytes(FINGERPRINT).ok_or_else(foreign)?,
        bytes(PAYLOAD).ok_or_else(foreign)?,
    );
    Ok(Some(record.with_remaining(remaining)))
}
