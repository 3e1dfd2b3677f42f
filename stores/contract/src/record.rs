use std::fmt;
use std::str::FromStr;

use bytes::Bytes;

use crate::{Result, StoreError, Ttl};

macro_rules! opaque_bytes {
    ($(#[$doc:meta])* $name:ident, $len:literal, $what:literal) => {
        $(#[$doc])*
        ///
        /// `Display` and `FromStr` use lower-case hexadecimal.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name([u8; $len]);

        impl $name {
            /// Wraps the bytes as they are.
            pub const fn from_bytes(bytes: [u8; $len]) -> Self {
                Self(bytes)
            }

            /// The bytes to store.
            pub const fn as_bytes(&self) -> &[u8; $len] {
                &self.0
            }

            /// An unpredictable value.
            pub fn random() -> Self {
                Self(rand::random())
            }
        }

        impl TryFrom<&[u8]> for $name {
            type Error = StoreError;

            fn try_from(bytes: &[u8]) -> Result<Self> {
                let wrong = |_| StoreError::unreadable(concat!($what, " has ", $len, " bytes"));
                bytes.try_into().map(Self).map_err(wrong)
            }
        }

        impl FromStr for $name {
            type Err = StoreError;

            fn from_str(text: &str) -> Result<Self> {
                let mut bytes = [0; $len];
                let wrong = |_| StoreError::unreadable(concat!($what, " is ", $len, " bytes in hexadecimal"));
                hex::decode_to_slice(text, &mut bytes).map_err(wrong)?;
                Ok(Self(bytes))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut digits = [0; 2 * $len];
                hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
                f.write_str(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, concat!(stringify!($name), "({})"), self)
            }
        }
    };
}

opaque_bytes!(
    /// The name of a record: a digest, from which the caller's key cannot be read.
    RecordId, 32, "a record id"
);
opaque_bytes!(
    /// Tells one attempt on a record from every other.
    Token, 16, "an owner token"
);

/// Where a record is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// Claimed; the operation has not finished.
    Pending,
    /// The operation finished and its result is kept.
    Completed,
    /// The operation failed and its failure is kept.
    Failed,
}

impl State {
    /// The number that stores write: 0 pending, 1 completed, 2 failed.
    pub const fn code(self) -> u8 {
        match self {
            Self::Pending => 0,
            Self::Completed => 1,
            Self::Failed => 2,
        }
    }

    /// The inverse of [`State::code`]. Any other number makes the record unreadable.
    pub fn from_code(code: impl Into<i64>) -> Result<Self> {
        match code.into() {
            0 => Ok(Self::Pending),
            1 => Ok(Self::Completed),
            2 => Ok(Self::Failed),
            other => Err(StoreError::unreadable(format!(
                "unknown record state {other}"
            ))),
        }
    }
}

/// One attempt's hold on one record. A fenced call acts only where both parts match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Owner {
    /// The record.
    pub id: RecordId,
    /// The token that the record must carry.
    pub token: Token,
}

impl Owner {
    /// Pairs a record with a token.
    pub const fn new(id: RecordId, token: Token) -> Self {
        Self { id, token }
    }
}

/// A live record, as a store returns it.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// The record's name.
    pub id: RecordId,
    /// The token of the attempt that wrote it.
    pub token: Token,
    /// Pending or finished.
    pub state: State,
    /// Opaque to the store; from 0 to 255 bytes.
    pub fingerprint: Bytes,
    /// Opaque to the store; may be empty.
    pub payload: Bytes,
    /// The life that it has left; `None` where this call cannot tell.
    pub remaining: Option<Ttl>,
}

impl Record {
    /// A record whose remaining life is not known.
    pub fn new(owner: Owner, state: State, fingerprint: Bytes, payload: Bytes) -> Self {
        let Owner { id, token } = owner;
        Self {
            id,
            token,
            state,
            fingerprint,
            payload,
            remaining: None,
        }
    }

    /// Says how long the record has left.
    #[must_use]
    pub fn with_remaining(mut self, remaining: Ttl) -> Self {
        self.remaining = Some(remaining);
        self
    }

    /// What a fenced call on this very record takes.
    pub fn owner(&self) -> Owner {
        Owner::new(self.id, self.token)
    }
}

/// A record to write, and how long it is to live.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Write {
    /// The record's name.
    pub id: RecordId,
    /// The token of the attempt that writes.
    pub token: Token,
    /// Pending or finished.
    pub state: State,
    /// Opaque to the store; from 0 to 255 bytes.
    pub fingerprint: Bytes,
    /// Opaque to the store; may be empty.
    pub payload: Bytes,
    /// The lease of a pending record, or the time for which a finished one is kept.
    pub ttl: Ttl,
}

impl Write {
    /// Gathers the parts.
    pub fn new(owner: Owner, state: State, fingerprint: Bytes, payload: Bytes, ttl: Ttl) -> Self {
        let Owner { id, token } = owner;
        Self {
            id,
            token,
            state,
            fingerprint,
            payload,
            ttl,
        }
    }

    /// The record and the token that writes it.
    pub fn owner(&self) -> Owner {
        Owner::new(self.id, self.token)
    }

    /// The record that this write leaves, with its whole life ahead.
    pub fn to_record(&self) -> Record {
        Record::new(
            self.owner(),
            self.state,
            self.fingerprint.clone(),
            self.payload.clone(),
        )
        .with_remaining(self.ttl)
    }
}

// Payloads hold users' responses, so `Debug` gives only their size.
impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("owner", &self.owner())
            .field("state", &self.state)
            .field("payload_len", &self.payload.len())
            .field("remaining", &self.remaining)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Write").field(&self.to_record()).finish()
    }
}
