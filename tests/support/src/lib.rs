//! What the suites share: a client on real sockets, and a store that can be watched and broken.
#![allow(missing_docs, missing_debug_implementations, reason = "not published")]

mod client;
mod forward;
mod opened;
mod reply;
mod spy;

use std::time::Duration;

#[doc(hidden)]
pub use idempot_store;

pub use self::client::Call;
pub use self::opened::Opened;
pub use self::reply::Reply;
pub use self::spy::Spy;

/// A key that no other test has.
pub fn new_key() -> String {
    format!("key-{:032x}", fastrand::u128(..))
}

/// The URL of one of the servers of `tests/run`.
pub fn server_url(server: &str) -> String {
    let variable = format!("IDEMPOT_TEST_{}_URL", server.to_uppercase());
    std::env::var(&variable).unwrap_or_else(|_| panic!("set {variable}, or use tests/run"))
}

/// The URL of a table or a prefix there that no other test has.
pub fn private_url(server: &str) -> String {
    let url = server_url(server);
    let option = match server {
        "postgres" | "pgbouncer" | "mariadb" | "mysql" | "mongodb" | "d1_proxy" => "table",
        _ => "prefix",
    };
    let sign = if url.contains('?') { '&' } else { '?' };
    format!("{url}{sign}{option}=own_{:016x}", fastrand::u64(..))
}

/// Polls until the condition holds. The limit only keeps a broken build from hanging.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = tokio::time::Instant::now() + Duration::from_secs(60);
    while !holds().await {
        assert!(
            tokio::time::Instant::now() < deadline,
            "gave up waiting until {what}"
        );
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
