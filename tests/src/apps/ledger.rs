//! The table that `/ledger` writes to. It has no constraint, so a second run shows as a second row.

use std::sync::OnceLock;

use idempot::store::postgres::sqlx::{
    self, Connection, MySqlConnection, MySqlPool, PgConnection, PgPool,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Database {
    Postgres,
    MySql,
}

const CREATE: &str = "CREATE TABLE IF NOT EXISTS ledger (request_key TEXT)";

static POSTGRES_OUTSIDE: OnceLock<PgPool> = OnceLock::new();
static MYSQL_OUTSIDE: OnceLock<MySqlPool> = OnceLock::new();

impl Database {
    /// Makes the table, if the store's URL is one of these databases'.
    pub async fn prepare(store: &str) -> Option<Self> {
        let url = store.trim_start_matches("tiered+");
        if url.starts_with("postgres") {
            let mut connection = PgConnection::connect(url).await.unwrap();
            // Processes that start together would collide. The lock ends with the connection.
            sqlx::query("SELECT pg_advisory_lock(1)")
                .execute(&mut connection)
                .await
                .unwrap();
            sqlx::query(CREATE).execute(&mut connection).await.unwrap();
            connection.close().await.unwrap();
            Some(Self::Postgres)
        } else if url.starts_with("mysql") || url.starts_with("mariadb") {
            let mut connection = MySqlConnection::connect(url).await.unwrap();
            sqlx::query(CREATE).execute(&mut connection).await.unwrap();
            connection.close().await.unwrap();
            Some(Self::MySql)
        } else {
            None
        }
    }

    /// Makes this process write its rows past the transaction, to show that a trial finds doubles.
    pub fn write_outside(self, url: &str) {
        match self {
            Self::Postgres => POSTGRES_OUTSIDE
                .set(PgPool::connect_lazy(url).unwrap())
                .unwrap(),
            Self::MySql => MYSQL_OUTSIDE
                .set(MySqlPool::connect_lazy(url).unwrap())
                .unwrap(),
        }
    }

    /// The key of each row whose key starts with the prefix, in order.
    pub async fn keys(self, url: &str, prefix: &str) -> Vec<String> {
        const SELECT: &str = "SELECT request_key FROM ledger ORDER BY request_key";
        let keys: sqlx::Result<Vec<String>> = match self {
            Self::Postgres => {
                let mut connection = PgConnection::connect(url).await.unwrap();
                sqlx::query_scalar(SELECT).fetch_all(&mut connection).await
            }
            Self::MySql => {
                let mut connection = MySqlConnection::connect(url).await.unwrap();
                sqlx::query_scalar(SELECT).fetch_all(&mut connection).await
            }
        };
        let keys = keys.unwrap().into_iter();
        keys.filter(|key| key.starts_with(prefix)).collect()
    }
}

/// Says whether the row went in. If not, the handler answers 500.
pub async fn insert_postgres(tx: &mut PgConnection, key: &[u8]) -> bool {
    let insert = sqlx::query("INSERT INTO ledger (request_key) VALUES ($1)");
    let insert = insert.bind(String::from_utf8_lossy(key).into_owned());
    match POSTGRES_OUTSIDE.get() {
        None => insert.execute(tx).await.is_ok(),
        Some(pool) => insert.execute(pool).await.is_ok(),
    }
}

pub async fn insert_mysql(tx: &mut MySqlConnection, key: &[u8]) -> bool {
    let insert = sqlx::query("INSERT INTO ledger (request_key) VALUES (?)");
    let insert = insert.bind(String::from_utf8_lossy(key).into_owned());
    match MYSQL_OUTSIDE.get() {
        None => insert.execute(tx).await.is_ok(),
        Some(pool) => insert.execute(pool).await.is_ok(),
    }
}
