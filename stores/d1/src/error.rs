//! Tells D1's failures apart. Most differ only in their text.

use std::error::Error;
use std::{io, iter};

use idempot_store::{ErrorKind, StoreError};
use reqwest::StatusCode;

/// The first phrase that a message holds decides its kind.
const PHRASES: &[(&str, ErrorKind)] = &[
    // First, since the rest of such a message may be a table's name.
    ("sqlite_error", ErrorKind::Misconfigured),
    ("exceeded maximum db size", ErrorKind::Full),
    ("account storage limit", ErrorKind::Full),
    ("daily row", ErrorKind::Full),
    ("sqlite_full", ErrorKind::Full),
    ("sqlite_toobig", ErrorKind::TooLarge),
    ("sqlite_corrupt", ErrorKind::Unreadable),
    ("sqlite_constraint", ErrorKind::Misconfigured),
    ("sqlite_auth", ErrorKind::Misconfigured),
    ("sqlite_mismatch", ErrorKind::Misconfigured),
    ("sqlite_readonly", ErrorKind::Misconfigured),
    ("sqlite_", ErrorKind::Unavailable),
    ("reset", ErrorKind::Unavailable),
    ("overloaded", ErrorKind::Unavailable),
    ("transient", ErrorKind::Unavailable),
    ("connection lost", ErrorKind::Unavailable),
    ("disconnected", ErrorKind::Unavailable),
    ("internal error", ErrorKind::Unavailable),
];

/// The error for a reply that is no success. The message must be free of the token.
pub(crate) fn refused(status: StatusCode, message: &str) -> StoreError {
    let lower = message.to_lowercase();
    let by_phrase = PHRASES.iter().find(|(phrase, _)| lower.contains(phrase));
    let (kind, what) = match (status.as_u16(), by_phrase) {
        (401 | 403, _) => (ErrorKind::Misconfigured, "refused the token"),
        (429, _) => (ErrorKind::Unavailable, "is limiting the rate of calls"),
        (413, _) => (ErrorKind::TooLarge, "refused the size of the request"),
        (_, Some(&(_, kind))) => (kind, "failed the query"),
        (408 | 500.., None) => (ErrorKind::Unavailable, "failed"),
        (404, None) => (ErrorKind::Misconfigured, "has no database at this URL"),
        _ => (ErrorKind::Misconfigured, "gave no result"),
    };
    let message: String = message.chars().take(300).collect();
    StoreError::new(kind, format!("D1 {what} ({status}): {message:?}"))
}

/// The error for a call that got no whole reply.
pub(crate) fn unanswered(error: reqwest::Error) -> StoreError {
    let error = error.without_url();
    let causes = iter::successors(Some::<&(dyn Error + 'static)>(&error), |error| {
        // The `source` of an I/O error skips the error that it wraps.
        match error.downcast_ref::<io::Error>() {
            Some(error) => error.get_ref().map(|inner| inner as _),
            None => (*error).source(),
        }
    });
    let cause = causes.last().unwrap_or(&error);
    let is_untrusted = matches!(
        cause.downcast_ref(),
        Some(rustls::Error::InvalidCertificate(_))
    );
    let kind = if is_untrusted || error.is_builder() {
        ErrorKind::Misconfigured
    } else {
        ErrorKind::Unavailable
    };
    StoreError::new(kind, format!("could not reach D1: {cause}")).with_source(error)
}
