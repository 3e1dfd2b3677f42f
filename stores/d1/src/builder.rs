use std::fmt;
use std::time::Duration;

use idempot_store::Result;
use reqwest::Client;

use crate::D1Store;
use crate::config::Config;

/// Sets up a [`D1Store`] on the app's own HTTP client. Its settings override the URL's.
#[must_use]
pub struct D1StoreBuilder {
    client: Client,
    config: Result<Config>,
}

impl D1StoreBuilder {
    pub(crate) fn new(client: Client, url: &str) -> Self {
        let config = Config::parse(url);
        Self { client, config }
    }

    /// The table's name; `idempot_records` by default.
    pub fn table(self, table: impl Into<String>) -> Self {
        self.with(|config| config.table = table.into())
    }

    /// Whether to create the table if it is missing, as is the default. See [`D1Store::ddl`].
    pub fn create_table(self, create: bool) -> Self {
        self.with(|config| config.create_table = create)
    }

    /// How often expired rows are deleted; every minute by default.
    pub fn purge_interval(self, interval: Duration) -> Self {
        self.with(|config| config.purge_interval = interval)
    }

    /// Checks the token and the table.
    pub async fn build(self) -> Result<D1Store> {
        D1Store::start(self.client, self.config?).await
    }

    fn with(mut self, change: impl FnOnce(&mut Config)) -> Self {
        if let Ok(config) = &mut self.config {
            change(config);
        }
        self
    }
}

impl fmt::Debug for D1StoreBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("D1StoreBuilder").finish_non_exhaustive()
    }
}
