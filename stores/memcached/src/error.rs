use async_memcached::{Error, ErrorKind, Status};
use idempot_store::StoreError;

/// Sorts a driver's error by what the caller does next.
pub(crate) fn classify(error: Error) -> StoreError {
    match &error {
        Error::Connect(_) | Error::ConnectionClosed | Error::Io(_) => {
            StoreError::unavailable("cannot reach Memcached")
        }
        Error::Protocol(Status::Error(ErrorKind::Server(reason))) => {
            if reason.starts_with("out of memory") {
                StoreError::full("Memcached is out of memory")
            } else if reason.starts_with("object too large") {
                StoreError::too_large("Memcached's item size limit is below `max_item_size`")
            } else {
                StoreError::unavailable("Memcached failed to serve the call")
            }
        }
        Error::Protocol(Status::Error(ErrorKind::Client(reason))) if reason.contains("auth") => {
            StoreError::misconfigured("Memcached wants a valid user name and password")
        }
        _ => StoreError::misconfigured(
            "the server does not answer as Memcached 1.6.10 or later does, or is past its \
             connection limit",
        ),
    }
    .with_source(error)
}
