use idempot_store::StoreError;
use mongodb::error::{
    Error, ErrorKind, RETRYABLE_WRITE_ERROR, SYSTEM_OVERLOADED_ERROR, WriteFailure,
};

const DUPLICATE_KEY: i32 = 11000;

/// The server's codes for trouble that passes.
const TRANSIENT: [i32; 23] = [
    6,     // HostUnreachable
    7,     // HostNotFound
    24,    // LockTimeout
    43,    // CursorNotFound
    50,    // MaxTimeMSExpired
    64,    // WriteConcernTimeout
    89,    // NetworkTimeout
    91,    // ShutdownInProgress
    112,   // WriteConflict
    133,   // FailedToSatisfyReadPreference
    134,   // ReadConcernMajorityNotAvailableYet
    189,   // PrimarySteppedDown
    202,   // NetworkInterfaceExceededTimeLimit
    262,   // ExceededTimeLimit
    365,   // TemporarilyUnavailable
    9001,  // SocketException
    10107, // NotWritablePrimary
    11600, // InterruptedAtShutdown
    11601, // Interrupted
    11602, // InterruptedDueToReplStateChange
    13388, // StaleConfig
    13435, // NotPrimaryNoSecondaryOk
    13436, // NotPrimaryOrSecondary
];

/// Sorts a driver's error by what the caller does next.
pub(crate) fn classify(error: Error) -> StoreError {
    let labelled_transient = [RETRYABLE_WRITE_ERROR, SYSTEM_OVERLOADED_ERROR]
        .iter()
        .any(|label| error.contains_label(label));
    match &*error.kind {
        // The driver reports a failed handshake only as text, once it has given up on the server.
        ErrorKind::ServerSelection { message, .. } if message.contains("peer certificate") => {
            StoreError::misconfigured("MongoDB's certificate is not trusted")
        }
        ErrorKind::Io(_)
        | ErrorKind::ConnectionPoolCleared { .. }
        | ErrorKind::DnsResolve { .. }
        | ErrorKind::ServerSelection { .. } => {
            StoreError::unavailable("cannot reach MongoDB's primary")
        }
        ErrorKind::Shutdown => StoreError::misconfigured("the MongoDB client is closed"),
        ErrorKind::Authentication { .. } => {
            StoreError::misconfigured("MongoDB refuses the user name or the password")
        }
        ErrorKind::Command(reply) => refusal(reply.code, &reply.message, labelled_transient),
        ErrorKind::Write(WriteFailure::WriteError(reply)) => {
            refusal(reply.code, &reply.message, labelled_transient)
        }
        ErrorKind::Write(WriteFailure::WriteConcernError(_)) => {
            StoreError::unavailable("no majority of MongoDB's members confirmed the write")
        }
        ErrorKind::Bson(_) | ErrorKind::BsonDeserialization(_) => {
            StoreError::unreadable("cannot decode MongoDB's reply")
        }
        other => StoreError::misconfigured(format!("cannot use MongoDB: {other}")),
    }
    // The whole error would print the server's reply, and so a stored response.
    .with_source(*error.kind)
}

fn refusal(code: i32, message: &str, labelled_transient: bool) -> StoreError {
    const ATLAS_ERROR: i32 = 8000;
    const OBJECT_TOO_LARGE: i32 = 10334;
    const OUT_OF_DISK_SPACE: i32 = 14031;

    if labelled_transient || TRANSIENT.contains(&code) {
        StoreError::unavailable("MongoDB cannot serve the call now")
    } else if code == OUT_OF_DISK_SPACE || code == ATLAS_ERROR && message.contains("space quota") {
        StoreError::full("MongoDB is out of space")
    } else if code == OBJECT_TOO_LARGE {
        StoreError::too_large("the record is too large for MongoDB")
    } else {
        StoreError::misconfigured(format!("MongoDB refuses the call: {message} (code {code})"))
    }
}

pub(crate) fn is_duplicate_key(error: &Error) -> bool {
    matches!(&*error.kind, ErrorKind::Command(reply) if reply.code == DUPLICATE_KEY)
}
