use idempot_store::{StoreError, StoreErrorKind};
use rusqlite::{Error, ErrorCode, ffi};

/// Whether another connection holds a lock, so that the same call may work a moment later.
pub(crate) fn is_busy(error: &Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked)
    )
}

pub(crate) fn classify(error: Error) -> StoreError {
    StoreError::new(kind(&error), format!("SQLite: {error}")).with_source(error)
}

fn kind(error: &Error) -> StoreErrorKind {
    let Some(failure) = error.sqlite_error() else {
        return StoreErrorKind::Misconfigured;
    };
    // Its type differs between versions of rusqlite.
    let extended_code = i32::from(failure.extended_code);
    match failure.code {
        ErrorCode::DiskFull => StoreErrorKind::Full,
        // A full disk can show first when the log's index has to grow.
        _ if extended_code == ffi::SQLITE_IOERR_SHMSIZE => StoreErrorKind::Full,
        ErrorCode::TooBig => StoreErrorKind::TooLarge,
        ErrorCode::DatabaseCorrupt => StoreErrorKind::Unreadable,
        ErrorCode::DatabaseBusy
        | ErrorCode::DatabaseLocked
        | ErrorCode::FileLockingProtocolFailed
        | ErrorCode::OperationInterrupted
        | ErrorCode::OutOfMemory
        | ErrorCode::SchemaChanged
        | ErrorCode::SystemIoFailure => StoreErrorKind::Unavailable,
        _ => StoreErrorKind::Misconfigured,
    }
}
