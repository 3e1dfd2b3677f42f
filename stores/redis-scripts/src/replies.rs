use idempot_store::{StoreError, StoreErrorKind};

/// Codes and phrases of error replies. Any other reply means trouble that may pass: `LOADING`,
/// `BUSY`, `READONLY`, `CLUSTERDOWN`, a rate limit, or a proxy that has lost its server.
const LASTING: [(StoreErrorKind, &[&str]); 4] = [
    (
        StoreErrorKind::Full,
        &["OOM ", "MISCONF", "capacity quota exceeded"],
    ),
    (
        StoreErrorKind::TooLarge,
        &[
            "invalid bulk length",
            "exceeds maximum allowed size",
            "request size exceeded",
            "record size exceeded",
        ],
    ),
    (StoreErrorKind::Unreadable, &["WRONGTYPE"]),
    (
        StoreErrorKind::Misconfigured,
        &[
            "NOAUTH",
            "WRONGPASS",
            "NOPERM",
            "DENIED",
            "ACL failure",
            "The user executing the script",
            "without any password configured",
            "unknown command",
            "syntax error",
            "Error compiling script",
            "script shebang",
            "DB index",
            "SELECT is not allowed",
            "cluster support disabled",
        ],
    ),
];

/// The error for the text of an error reply from `service`.
pub fn refusal(service: &str, reply: &str) -> StoreError {
    // The server quotes the arguments of a command that it does not know, passwords included.
    let reply = reply.split(", with args").next().unwrap_or(reply);
    let kind = LASTING
        .iter()
        .find(|(_, phrases)| phrases.iter().any(|phrase| reply.contains(phrase)))
        .map_or(StoreErrorKind::Unavailable, |(kind, _)| *kind);
    StoreError::new(kind, format!("{service}: {reply}"))
}
