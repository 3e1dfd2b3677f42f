use idempot_redis_scripts::refusal;
use idempot_store::StoreError;
use redis::{ErrorKind, RedisError};

/// What rustls says of a certificate that it, or the server, will never accept.
const TLS_FAULTS: [&str; 3] = [
    "invalid peer certificate",
    "received fatal alert",
    "received corrupt message",
];

/// Goes by the text, since a cluster's client passes on nothing else of a node's error. The driver's
/// error is not attached: it may quote the arguments of `AUTH`.
pub(crate) fn translate(error: RedisError) -> StoreError {
    let text = match (error.code(), error.detail()) {
        (Some(code), Some(detail)) => format!("{code} {detail}"),
        _ => error.to_string(),
    };
    let refused = refusal("Redis", &text);
    let lasting = matches!(
        error.kind(),
        ErrorKind::AuthenticationFailed | ErrorKind::InvalidClientConfig
    );
    if lasting && !text.contains("max number of clients")
        || TLS_FAULTS.iter().any(|fault| text.contains(fault))
    {
        return StoreError::misconfigured(refused.to_string());
    }
    refused
}

/// A reply that no command of ours gives. It is not shown, since it may hold a response.
pub(crate) fn unexpected_reply() -> StoreError {
    StoreError::unreadable("Redis gave a reply of an unexpected type")
}
