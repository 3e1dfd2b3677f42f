//! A record as one value, for stores that map a key to bytes.
//!
//! | offset | length | content |
//! |---|---|---|
//! | 0 | 1 | the layout's version, 1 |
//! | 1 | 16 | the owner token |
//! | 17 | 1 | [`State::code`] |
//! | 18 | 1 | the fingerprint's length, *n* |
//! | 19 | *n* | the fingerprint |
//! | 19 + *n* | the rest | the payload |
//!
//! The token and the state come first, so that a server-side script can fence a call by comparing
//! a prefix.

use bytes::Bytes;

use crate::{Owner, Record, RecordId, Result, State, StoreError, Token, Write};

const VERSION: u8 = 1;
const HEADER: usize = 19;

/// The most that packing adds to a payload.
pub const MAX_OVERHEAD: usize = HEADER + u8::MAX as usize;

/// What every value written with this token starts with.
pub fn owner_prefix(token: Token) -> [u8; 17] {
    let mut prefix = [VERSION; 17];
    prefix[1..].copy_from_slice(token.as_bytes());
    prefix
}

/// What a pending value written with this token starts with.
pub fn pending_prefix(token: Token) -> [u8; 18] {
    let mut prefix = [State::Pending.code(); 18];
    prefix[..17].copy_from_slice(&owner_prefix(token));
    prefix
}

/// The length of the value for this write.
pub fn len(write: &Write) -> usize {
    HEADER + write.fingerprint.len() + write.payload.len()
}

/// The value for this write. The id and the ttl are the store's to keep.
pub fn pack(write: &Write) -> Result<Vec<u8>> {
    let mut value = Vec::with_capacity(len(write));
    pack_into(write, &mut value)?;
    Ok(value)
}

/// What comes before the fingerprint and the payload, for a store that sends the three in turn.
pub fn header(write: &Write) -> Result<[u8; 19]> {
    let fingerprint_len = u8::try_from(write.fingerprint.len())
        .map_err(|_| StoreError::too_large("a fingerprint has at most 255 bytes"))?;
    let mut header = [0; HEADER];
    header[..17].copy_from_slice(&owner_prefix(write.token));
    header[17..].copy_from_slice(&[write.state.code(), fingerprint_len]);
    Ok(header)
}

/// [`pack`], at the end of a buffer.
pub fn pack_into(write: &Write, value: &mut Vec<u8>) -> Result<()> {
    value.extend_from_slice(&header(write)?);
    value.extend_from_slice(&write.fingerprint);
    value.extend_from_slice(&write.payload);
    Ok(())
}

/// Reads a value back, without copying it.
pub fn unpack(id: RecordId, mut value: Bytes) -> Result<Record> {
    let foreign = || StoreError::unreadable("the stored value is not a record of a known version");
    let [VERSION, token @ .., state, fingerprint_len] =
        *value.first_chunk::<HEADER>().ok_or_else(foreign)?
    else {
        return Err(foreign());
    };
    let payload_start = HEADER + usize::from(fingerprint_len);
    if value.len() < payload_start {
        return Err(foreign());
    }
    let payload = value.split_off(payload_start);
    let owner = Owner::new(id, Token::from_bytes(token));
    Ok(Record::new(
        owner,
        State::from_code(state)?,
        value.split_off(HEADER),
        payload,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{StoreErrorKind, Ttl};

    #[test]
    fn the_layout_is_pinned_and_damage_is_unreadable() {
        let owner = Owner::new(RecordId::random(), Token::from_bytes(*b"0123456789abcdef"));
        let write = Write::new(
            owner,
            State::Failed,
            "fp".into(),
            "body".into(),
            Ttl::FOREVER,
        );
        let value = Bytes::from(pack(&write).unwrap());
        assert_eq!(value, &b"\x010123456789abcdef\x02\x02fpbody"[..]);
        let record = unpack(owner.id, value.clone()).unwrap();
        assert_eq!(record.with_remaining(Ttl::FOREVER), write.to_record());

        let changed = |at: usize| {
            let mut bytes = value.to_vec();
            bytes[at] = 99;
            Bytes::from(bytes)
        };
        for damaged in (0..21)
            .map(|len| value.slice(..len))
            .chain([0, 17, 18].map(changed))
        {
            assert_eq!(
                unpack(owner.id, damaged).unwrap_err().kind(),
                StoreErrorKind::Unreadable
            );
        }
    }
}
