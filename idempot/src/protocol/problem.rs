//! What a refusal says.

use std::borrow::Cow;
use std::time::Duration;

use http::{HeaderName, StatusCode};
use idempot_store::{RecordId, Token};

use super::RequestHead;
use crate::{Error, ErrorKind};

const DRAFT: &str =
    "https://datatracker.ietf.org/doc/html/draft-ietf-httpapi-idempotency-key-header-07";

/// A refusal, as RFC 9457 describes it. It serializes as the default body does, and deserializes from
/// that, unless the body's `code` is one that this version does not know.
#[derive(Clone, Debug)]
pub struct Problem {
    pub(super) kind: ErrorKind,
    pub(super) type_uri: String,
    pub(super) title: Cow<'static, str>,
    pub(super) detail: String,
    pub(super) status: StatusCode,
    pub(super) instance: String,
    pub(super) retry_after: Option<Duration>,
    pub(super) key: Option<String>,
    pub(super) original_status: Option<StatusCode>,
}

/// The request that is refused.
pub(crate) struct Refused<'a> {
    pub(crate) request: &'a RequestHead,
    pub(crate) key: Option<String>,
    /// `None` where the key does not come from a header.
    pub(crate) header: Option<&'a HeaderName>,
    pub(crate) record: Option<RecordId>,
}

/// One table for the match and the list, so that a new refusal cannot be missing from either.
macro_rules! refusals {
    ($($kind:ident: $code:literal, $title:literal, $section:literal;)*) => {
        /// The kinds that a sound server can answer with.
        pub(super) const REFUSALS: &[ErrorKind] = &[$(ErrorKind::$kind),*];

        /// The code, the title and the draft's section.
        pub(super) fn describe(kind: ErrorKind) -> (&'static str, &'static str, &'static str) {
            match kind {
                $(ErrorKind::$kind => ($code, $title, $section),)*
                ErrorKind::Undecodable | ErrorKind::LeaseLost | ErrorKind::Misconfigured => {
                    ("misconfigured", "The server is misconfigured", "2.7")
                }
            }
        }
    };
}

refusals! {
    KeyMissing: "key-missing", "The idempotency key is missing", "2.7";
    KeyInvalid: "key-invalid", "The idempotency key is invalid", "2.1";
    BodyInvalid: "body-invalid", "The body cannot be compared", "2.4";
    InFlight: "in-flight", "The first request is still running", "2.6";
    DuplicateRequest: "duplicate-request", "The request has been made before", "2.4";
    NotReplayable: "not-replayable", "The response cannot be replayed", "2.6";
    NotResumable: "not-resumable", "The stream cannot be resumed", "2.6";
    BodyTooLarge: "body-too-large", "The body is too large", "2.4";
    KeyReused: "key-reused", "The idempotency key is already used", "2.2";
    CredentialsChanged: "credentials-changed", "The credentials have changed", "2.2";
    CommitRefused: "commit-refused", "The request could not be committed", "2.7";
    StoreUnavailable: "store-unavailable", "Idempotency cannot be ensured now", "2.7";
    TimedOut: "timed-out", "The request has timed out", "2.7";
}

pub(crate) fn refusal_code(kind: ErrorKind) -> &'static str {
    describe(kind).0
}

/// Says what to do. It quotes an error only of the kinds whose messages are all our own.
fn detail(error: &Error, header: Option<&HeaderName>) -> String {
    let advice = match (error.kind(), header) {
        (ErrorKind::KeyMissing, Some(header)) => {
            return format!(
                "Send a unique key, such as a UUID, in the {header} header, and the same key with each retry."
            );
        }
        (ErrorKind::KeyMissing, None) => {
            "The request lacks the value that identifies it. Add it, and send the same one with each retry."
        }
        (ErrorKind::KeyInvalid, _) => return format!("Send one key, such as a UUID: {error}."),
        (ErrorKind::BodyInvalid | ErrorKind::BodyTooLarge, _) => {
            return format!("Correct the body and send it again: {error}.");
        }
        (ErrorKind::InFlight, _) => {
            "Retry with the same key, after the time in Retry-After, to get the result."
        }
        (ErrorKind::DuplicateRequest, _) => {
            "The same request has run under another key. Retry with that key to get its response."
        }
        (ErrorKind::NotReplayable, _) => {
            let answer = error
                .original_status()
                .map(|status| format!(" and answered {}", status.as_u16()));
            return format!(
                "The request has run{}, but its response could not be kept. Look up the result; a new key would run it again.",
                answer.unwrap_or_default(),
            );
        }
        (ErrorKind::NotResumable, _) => {
            return format!(
                "Discard what you have received, and retry with the same key and no Last-Event-ID: {error}."
            );
        }
        (ErrorKind::KeyReused, _) => {
            "This key was sent with another method, path, query or body. Repeat that request exactly, or use a new key for a new operation."
        }
        (ErrorKind::CredentialsChanged, _) => {
            "This key was sent with other credentials. Retry with those, or look up the result. Do not mint a new key for the same operation: it may already have run."
        }
        (ErrorKind::CommitRefused, _) => {
            "The database has refused the request's changes, and the key is free. Tell the operator of this server, whose log has the cause beside this instance."
        }
        (ErrorKind::StoreUnavailable, _) => {
            "Retry with the same key, after the time in Retry-After."
        }
        (ErrorKind::TimedOut, _) if error.is_past_deadline() => {
            "The request was stopped at the function's deadline. Retry with the same key."
        }
        (ErrorKind::TimedOut, _) if error.is_retryable() => {
            "The request was stopped and rolled back. Retry with the same key."
        }
        (ErrorKind::TimedOut, _) => {
            "The request was stopped, and may have had effects. Look up the result before you try again with a new key."
        }
        (ErrorKind::Undecodable | ErrorKind::LeaseLost | ErrorKind::Misconfigured, _) => {
            "Tell the operator of this server, whose log has the cause beside this instance."
        }
    };
    advice.to_owned()
}

impl Problem {
    /// Also logs it, so that an `instance` quoted by a client leads to the record and the cause.
    pub(crate) fn new(error: &Error, refused: Refused<'_>, docs_url: Option<&str>) -> Self {
        let status = error.kind().status();
        let (code, title, section) = describe(error.kind());
        let instance = uuid::Builder::from_random_bytes(*Token::random().as_bytes())
            .into_uuid()
            .urn()
            .to_string();
        let record = refused.record.map(tracing::field::display);
        // As `Debug`, which escapes what a client put in the path.
        let operation = format!("{} {}", refused.request.method, refused.request.path());
        if status != StatusCode::INTERNAL_SERVER_ERROR {
            // Why a payload fails to serialize is kept from the client, and told nowhere else.
            let cause = std::error::Error::source(error)
                .filter(|_| error.kind() == ErrorKind::BodyInvalid)
                .map(tracing::field::display);
            tracing::info!(target: "idempot", %instance, ?operation, record, code, cause, "refused: {error}");
        } else if tracing::enabled!(target: "idempot", tracing::Level::ERROR) {
            tracing::error!(target: "idempot", %instance, ?operation, record, code, "{error}");
        } else {
            // The first thing that a new user gets wrong must show without a subscriber.
            use std::io::Write as _;
            let _ = writeln!(
                std::io::stderr(),
                "idempot: {error} ({operation:?}, {instance})"
            );
        }

        Self {
            kind: error.kind(),
            type_uri: docs_url.map_or_else(
                || format!("{DRAFT}#section-{section}"),
                |url| format!("{url}#{code}"),
            ),
            title: title.into(),
            detail: detail(error, refused.header),
            status,
            instance,
            retry_after: error
                .retry_after()
                .map(|delay| Duration::from_secs(delay.as_secs_f64().ceil() as u64)),
            key: refused.key.map(|key| key.chars().take(255).collect()),
            original_status: error.original_status(),
        }
    }

    /// Why the request is refused.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The `type` member: a link to the IETF draft, or under the app's `docs_url`.
    pub fn type_uri(&self) -> &str {
        &self.type_uri
    }

    /// A short summary.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// What the client should do.
    pub fn detail(&self) -> &str {
        &self.detail
    }

    /// The response's status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The name for programs to match on, such as `"key-reused"`.
    pub fn code(&self) -> &'static str {
        describe(self.kind).0
    }

    /// A `urn:uuid:` for this one refusal, which is logged beside the record's id.
    pub fn instance(&self) -> &str {
        &self.instance
    }

    /// Whether the same request, with the same key, may succeed later.
    pub fn is_retryable(&self) -> bool {
        self.retry_after.is_some()
    }

    /// Up to 255 characters of the client's key. It is the client's text: escape it.
    pub fn idempotency_key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The status of a response that cannot be replayed, where it is known.
    pub fn original_status(&self) -> Option<StatusCode> {
        self.original_status
    }

    /// How long to wait before a retry, in whole seconds, as the `Retry-After` header has it.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}
