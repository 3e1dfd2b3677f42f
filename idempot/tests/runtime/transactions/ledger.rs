use idempot::store::Store;
use idempot::{Builder, Idempot};
use idempot_test_support::server_url;

use super::sqlx::{AssertSqlSafe, Executor, query_scalar};
use super::{Connection, DROP_SCHEMA, Pool, SERVER};
use crate::support::Failure;

/// A schema for one test, with a table that has no constraint to hide a second row.
#[derive(Clone)]
pub struct Ledger {
    schema: String,
    admin: Pool,
}

impl Ledger {
    pub async fn new() -> Self {
        let ledger = Self {
            schema: format!("runtime_{:x}", fastrand::u64(..)),
            admin: Pool::connect(&server_url(SERVER)).await.unwrap(),
        };
        let create = ledger.sql("CREATE SCHEMA $s; CREATE TABLE $s.ledger (entry BIGINT)");
        ledger.admin.execute(create).await.unwrap();
        ledger
    }

    pub async fn store(&self, connections: u32) -> impl Store + use<> {
        let (url, schema) = (server_url(SERVER), &self.schema);
        let separator = if url.contains('?') { '&' } else { '?' };
        let url = format!("{url}{separator}schema={schema}&max_connections={connections}");
        idempot::store::connect(url).await.unwrap()
    }

    pub async fn idempot(&self) -> Idempot {
        patient(self.store(4).await).build().unwrap()
    }

    fn sql(&self, text: &str) -> AssertSqlSafe<String> {
        AssertSqlSafe(text.replace("$s", &self.schema))
    }

    pub async fn run(&self, tx: &mut Connection, text: &str) -> Result<(), Failure> {
        let done = tx.execute(self.sql(text)).await;
        done.map(drop)
            .map_err(|error| Failure::Database(error.to_string()))
    }

    pub async fn enter(&self, tx: &mut Connection, entry: i64) -> Result<i64, Failure> {
        self.run(tx, &format!("INSERT INTO $s.ledger VALUES ({entry})"))
            .await?;
        Ok(entry)
    }

    pub async fn entries(&self) -> Vec<i64> {
        let query = query_scalar(self.sql("SELECT entry FROM $s.ledger ORDER BY entry"));
        query.fetch_all(&self.admin).await.unwrap()
    }

    pub async fn remove(self) {
        self.admin.execute(self.sql(DROP_SCHEMA)).await.unwrap();
    }
}

/// A busy machine must not look like an outage.
pub fn patient(store: impl Store) -> Builder {
    Idempot::builder(store).store_timeout("20s").wait("1m")
}
