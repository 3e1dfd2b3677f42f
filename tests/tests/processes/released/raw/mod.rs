//! Moves a store's content to and from a file, with the driver alone.

#[cfg(feature = "memcached")]
mod memcached;
#[cfg(feature = "hosted")]
mod mongodb;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "hosted")]
mod rest;
#[cfg(feature = "sql")]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;

#[cfg(feature = "memcached")]
pub use self::memcached::*;
#[cfg(feature = "hosted")]
pub use self::mongodb::*;
#[cfg(feature = "redis")]
pub use self::redis::*;
#[cfg(feature = "hosted")]
pub use self::rest::*;
#[cfg(feature = "sql")]
pub use self::sql::*;
#[cfg(feature = "sqlite")]
pub use self::sqlite::*;

pub trait Raw {
    const FILE: &str;
    /// Whether a record holds its expiry. If the server does, every record is loaded for ever.
    const HAS_DATES: bool;

    /// A place on the server where the released records meet no other test's.
    async fn open(server: &str) -> Self;

    /// What the app connects to.
    fn url(&self) -> String;

    async fn load(&self, file: &[u8]);

    async fn dump(&self) -> Vec<u8>;
}

#[allow(dead_code, reason = "where only some stores' features are on")]
mod text {
    use url::Url;

    pub fn new_name() -> String {
        format!("released_{:016x}", fastrand::u64(..))
    }

    pub fn with_option(url: &str, name: &str, value: &str) -> String {
        let mut url = Url::parse(url).unwrap();
        url.query_pairs_mut().append_pair(name, value);
        url.into()
    }

    /// The lines of a file, each a key, a space and a value.
    pub fn pairs(file: &[u8]) -> impl Iterator<Item = (&str, &str)> {
        let lines = str::from_utf8(file).unwrap().lines();
        lines.map(|line| line.split_once(' ').unwrap())
    }

    /// A file of `head`, and then the lines in order.
    pub fn file(head: &str, lines: impl IntoIterator<Item = String>) -> Vec<u8> {
        let mut lines = Vec::from_iter(lines);
        lines.sort();
        format!("{head}{}\n", lines.join("\n")).into_bytes()
    }

    /// A query of SQLite or D1 that gives each row as the statement that inserts it.
    pub fn sqlite_inserts(table: &str) -> String {
        let columns = [
            "id",
            "token",
            "state",
            "expires_at",
            "fingerprint",
            "payload",
        ];
        let values = columns
            .map(|column| format!("quote({column})"))
            .join(" || ', ' || ");
        format!(
            "SELECT 'INSERT INTO \"idempot_records\" ({}) VALUES (' || {values} || ');' AS line \
             FROM {table}",
            columns.join(", ")
        )
    }
}
