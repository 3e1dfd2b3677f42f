use std::time::Duration;

use idempot_sqlite_statements::DEFAULT_TABLE;
use idempot_store::Result;
use rusqlite::Connection;

use crate::SqliteStore;

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub(crate) table: String,
    pub(crate) create_table: bool,
    pub(crate) busy_timeout: Duration,
    pub(crate) purge_interval: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            table: DEFAULT_TABLE.to_owned(),
            create_table: true,
            busy_timeout: Duration::from_secs(5),
            purge_interval: Duration::from_secs(60),
        }
    }
}

/// Sets up a [`SqliteStore`] on a connection that the app opened.
#[derive(Debug)]
#[must_use]
pub struct SqliteStoreBuilder {
    connection: Connection,
    options: Options,
}

impl SqliteStoreBuilder {
    pub(crate) fn new(connection: Connection) -> Self {
        Self {
            connection,
            options: Options::default(),
        }
    }

    /// The table's name; `idempot_records` by default.
    pub fn table(mut self, table: impl Into<String>) -> Self {
        self.options.table = table.into();
        self
    }

    /// Whether to create the table if it is missing, as is the default. See [`SqliteStore::ddl`].
    pub fn create_table(mut self, create: bool) -> Self {
        self.options.create_table = create;
        self
    }

    /// How long a write waits for another connection's lock; five seconds by default.
    pub fn busy_timeout(mut self, timeout: Duration) -> Self {
        self.options.busy_timeout = timeout;
        self
    }

    /// How often expired rows are deleted; every minute by default.
    pub fn purge_interval(mut self, interval: Duration) -> Self {
        self.options.purge_interval = interval;
        self
    }

    /// Switches the database to WAL with `synchronous = FULL`, and checks the table.
    pub async fn build(self) -> Result<SqliteStore> {
        SqliteStore::start(move || Ok(self.connection), self.options).await
    }
}
