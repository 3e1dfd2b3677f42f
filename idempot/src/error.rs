use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use idempot_store::{StoreError, StoreErrorKind};

/// Why idempot refused or failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A key is required and there is none.
    KeyMissing,
    /// The key is empty, malformed or of the wrong length.
    KeyInvalid,
    /// The body or payload cannot be compared: it broke off, nests too deeply, holds a NaN or an
    /// infinity, or fails to serialize.
    BodyInvalid,
    /// The body is larger than `max_body`.
    BodyTooLarge,
    /// Another attempt with this key is still running.
    InFlight,
    /// The same request has run under another key (`unique_body`).
    DuplicateRequest,
    /// The operation has run, and its result could not be kept.
    NotReplayable,
    /// The key was used for another request or payload.
    KeyReused,
    /// The key was used with other credentials.
    CredentialsChanged,
    /// The store is down, full, overloaded or unreadable, or the breaker is open. Or a transaction
    /// has lost to a concurrent one.
    StoreUnavailable,
    /// The operation was dropped at its `timeout`, or on Lambda at its invocation's deadline.
    TimedOut,
    /// The stored result is not of the type that was asked for. The operation has run.
    Undecodable,
    /// The record is not, or is no longer, the caller's to change.
    LeaseLost,
    /// A mistake in the program or its settings, which the message names.
    Misconfigured,
    /// The database has refused the transaction's writes at its commit, as for a deferred
    /// constraint. It was rolled back, and the key is free.
    CommitRefused,
    /// A stream cannot go on from the request's `Last-Event-ID`.
    NotResumable,
}

/// A refusal or a failure. Its message holds no key, body or credential.
#[derive(Clone)]
pub struct Error(Box<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: Cow<'static, str>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    retry_after: Option<Duration>,
    original_status: Option<StatusCode>,
}

/// The result of a call to idempot.
pub type Result<T, E = Error> = std::result::Result<T, E>;

const SOON: Duration = Duration::from_secs(1);
const PAST_DEADLINE: &str = "the operation was dropped at its invocation's deadline";

impl ErrorKind {
    /// What a request that is refused for it gets.
    pub(crate) fn status(self) -> StatusCode {
        match self {
            Self::KeyMissing | Self::KeyInvalid | Self::BodyInvalid => StatusCode::BAD_REQUEST,
            Self::InFlight | Self::DuplicateRequest => StatusCode::CONFLICT,
            Self::NotReplayable | Self::NotResumable => StatusCode::GONE,
            Self::BodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::KeyReused | Self::CredentialsChanged => StatusCode::UNPROCESSABLE_ENTITY,
            Self::CommitRefused | Self::Undecodable | Self::LeaseLost | Self::Misconfigured => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            Self::StoreUnavailable => StatusCode::SERVICE_UNAVAILABLE,
            Self::TimedOut => StatusCode::GATEWAY_TIMEOUT,
        }
    }
}

impl Error {
    /// An error of this kind, for testing the code that handles it.
    pub fn new(kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        let retryable = matches!(kind, ErrorKind::InFlight | ErrorKind::StoreUnavailable);
        Self(Box::new(Inner {
            kind,
            message: message.into(),
            source: None,
            retry_after: retryable.then_some(SOON),
            original_status: None,
        }))
    }

    pub(crate) fn misconfigured(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::Misconfigured, message)
    }

    pub(crate) fn body_invalid(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::BodyInvalid, message)
    }

    pub(crate) fn body_too_large(most: usize) -> Self {
        let message = format!("the body is larger than {most} bytes");
        Self::new(ErrorKind::BodyTooLarge, message)
    }

    /// A store call has failed under a request or a run. Unlike with `From`, a wrong setting is
    /// retryable too: the caller is not the one to fix it, and must keep its key until it is fixed.
    pub(crate) fn store(error: StoreError) -> Self {
        let kind = match error.kind() {
            StoreErrorKind::CommitRefused => ErrorKind::CommitRefused,
            _ => ErrorKind::StoreUnavailable,
        };
        Self::new(kind, error.to_string()).with_source(error)
    }

    pub(crate) fn shutting_down() -> Self {
        Self::new(ErrorKind::StoreUnavailable, "the runtime is shutting down")
    }

    pub(crate) fn in_flight() -> Self {
        Self::new(
            ErrorKind::InFlight,
            "another attempt with this key is still running",
        )
    }

    pub(crate) fn not_held() -> Self {
        Self::new(
            ErrorKind::LeaseLost,
            "the record is not pending under this token",
        )
    }

    pub(crate) fn timed_out() -> Self {
        Self::new(
            ErrorKind::TimedOut,
            "the operation was dropped at its timeout",
        )
    }

    pub(crate) fn past_deadline() -> Self {
        Self::new(ErrorKind::TimedOut, PAST_DEADLINE).retry_in(SOON)
    }

    pub(crate) fn is_past_deadline(&self) -> bool {
        self.0.message == PAST_DEADLINE
    }

    pub(crate) fn not_replayable(original_status: Option<StatusCode>) -> Self {
        let message = "the operation has run, and its result could not be kept";
        let mut error = Self::new(ErrorKind::NotReplayable, message);
        error.0.original_status = original_status;
        error
    }

    pub(crate) fn not_resumable(cause: &'static str) -> Self {
        Self::new(ErrorKind::NotResumable, cause)
    }

    pub(crate) fn with_source(
        mut self,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// Marks the error as one that a retry can get past.
    pub(crate) fn retry_in(mut self, delay: Duration) -> Self {
        self.0.retry_after = Some(delay.max(SOON));
        self
    }

    /// Why the call was refused.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the same call, with the same key, may succeed later.
    pub fn is_retryable(&self) -> bool {
        self.0.retry_after.is_some()
    }

    /// How long to wait before a retry, if one makes sense.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// The store's own error, where that is the cause.
    pub fn store_error(&self) -> Option<&StoreError> {
        self.0.source.as_deref()?.downcast_ref()
    }

    /// The status of a response that cannot be replayed, where it is known.
    pub fn original_status(&self) -> Option<StatusCode> {
        self.0.original_status
    }

    /// Whether the store did not answer, as opposed to answering that it is full or the like.
    pub(crate) fn is_outage(&self) -> bool {
        self.store_error()
            .is_some_and(|error| error.kind() == StoreErrorKind::Unavailable)
    }
}

impl From<StoreError> for Error {
    /// A wrong setting, as from a store's own `connect`, is [`ErrorKind::Misconfigured`], and a
    /// refused commit is [`ErrorKind::CommitRefused`]. All else is [`ErrorKind::StoreUnavailable`].
    fn from(error: StoreError) -> Self {
        match error.kind() {
            StoreErrorKind::Misconfigured => {
                Self::misconfigured(error.to_string()).with_source(error)
            }
            _ => Self::store(error),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

// What `main` and `unwrap` print, so it reads as a sentence.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)?;
        std::iter::successors(std::error::Error::source(self), |error| error.source())
            .try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self.store_error() {
            // Its message is already this error's.
            Some(error) => error.source(),
            None => self.0.source.as_deref().map(|source| source as _),
        }
    }
}
