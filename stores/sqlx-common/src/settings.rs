use std::str::FromStr;
use std::time::Duration;

use idempot_store::{Result, StoreError};
use url::{Position, Url};

use crate::Dialect;
use crate::text::check_names;

const DEFAULT_MAX_CONNECTIONS: u32 = 10;
const MOST_CONNECTIONS: u32 = 10_000;

/// What a builder or a URL's own parameters set.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The table's name.
    pub table: String,
    /// The table's schema, if not the connection's.
    pub schema: Option<String>,
    /// Whether to create a table that is missing.
    pub create_table: bool,
    /// How often expired rows are deleted.
    pub purge_interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            table: "idempot_records".to_owned(),
            schema: None,
            create_table: true,
            purge_interval: Duration::from_secs(60),
        }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        if self.purge_interval.is_zero() {
            return Err(StoreError::misconfigured("`purge_interval` is zero"));
        }
        check_names(self.schema.as_deref(), &self.table)
    }
}

/// A URL, split into the driver's part and the store's.
pub(crate) struct Address {
    pub(crate) driver_url: Url,
    pub(crate) max_connections: u32,
    pub(crate) settings: Settings,
}

impl Address {
    pub(crate) fn parse<D: Dialect>(text: &str) -> Result<Self> {
        let wrong = |cause: String| StoreError::misconfigured(format!("{} URL: {cause}", D::NAME));
        let url = Url::parse(text).map_err(|error| wrong(error.to_string()))?;
        if !D::SCHEMES.contains(&url.scheme()) || !url.has_authority() {
            let schemes = D::SCHEMES.join(":// or ");
            return Err(wrong(format!("it must start with {schemes}://")));
        }
        // An unescaped `/`, `?` or `#` spills the rest of a password into the parts of the URL that
        // messages quote.
        let spilled = |part: &str| part.contains('@');
        if url.fragment().is_some()
            || spilled(url.path())
            || url.query_pairs().any(|(name, _)| spilled(&name))
        {
            let cause = "percent-encode `/`, `?`, `#` and `@` in the password and other parts";
            return Err(wrong(cause.to_owned()));
        }

        let mut address = Self {
            driver_url: Url::parse(&url[..Position::AfterPath])
                .map_err(|error| wrong(error.to_string()))?,
            max_connections: DEFAULT_MAX_CONNECTIONS,
            settings: Settings::default(),
        };
        for (name, value) in url.query_pairs() {
            address.set::<D>(&name, &value).map_err(wrong)?;
        }
        Ok(address)
    }

    fn set<D: Dialect>(&mut self, name: &str, value: &str) -> Result<(), String> {
        fn parse<T: FromStr>(name: &str, value: &str, expected: &str) -> Result<T, String> {
            value.parse().or(Err(format!("`{name}` takes {expected}")))
        }

        match name {
            "table" => value.clone_into(&mut self.settings.table),
            "schema" => self.settings.schema = Some(value.to_owned()),
            "create_table" => self.settings.create_table = parse(name, value, "true or false")?,
            "purge_interval" => {
                let interval: humantime::Duration = parse(name, value, "a time such as 60s")?;
                self.settings.purge_interval = interval.into();
            }
            "max_connections" => {
                self.max_connections = parse(name, value, "a whole number")?;
                if self.max_connections > MOST_CONNECTIONS {
                    return Err(format!("`{name}` is at most {MOST_CONNECTIONS}"));
                }
            }
            _ if D::is_driver_option(name) => {
                self.driver_url.query_pairs_mut().append_pair(name, value);
            }
            // The driver would ignore it, and a misspelt `table` or `sslmode` must not pass.
            _ if value.contains('@') => return Err("it has an unknown parameter".to_owned()),
            _ => return Err(format!("unknown parameter {name:?}")),
        }
        Ok(())
    }
}
