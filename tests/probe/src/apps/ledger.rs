//! The table that `/ledger` writes to. It has no constraint, so a second run shows as a second row.

use std::error::Error;
use std::sync::OnceLock;

use idempot::store::Store;
use idempot::store::postgres::sqlx::postgres::PgConnectOptions;
use idempot::store::postgres::sqlx::{
    self, ConnectOptions, Connection, Executor, MySqlConnection, MySqlPool, PgConnection, PgPool,
    Row,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Database {
    Postgres,
    MySql,
    #[cfg(feature = "sqlite")]
    Sqlite,
}

const CREATE: &str = "CREATE TABLE IF NOT EXISTS ledger (request_key TEXT)";

static POSTGRES_OUTSIDE: OnceLock<PgPool> = OnceLock::new();
static MYSQL_OUTSIDE: OnceLock<MySqlPool> = OnceLock::new();

impl Database {
    /// `None` unless the store's URL is one of these databases'.
    pub fn of(store: &str) -> Option<Self> {
        let url = store.trim_start_matches("tiered+");
        #[cfg(feature = "sqlite")]
        if url.starts_with("sqlite") {
            return Some(Self::Sqlite);
        }
        if url.starts_with("postgres") {
            Some(Self::Postgres)
        } else {
            (url.starts_with("mysql") || url.starts_with("mariadb")).then_some(Self::MySql)
        }
    }

    /// Makes the table on a connection of the store's, which knows its way past a pooler.
    pub async fn create_table(store: &dyn Store) -> Result<(), Box<dyn Error>> {
        let mut transaction = store.transactions().unwrap().begin().await?;
        let connection = transaction.connection();
        #[cfg(feature = "sqlite")]
        if let Some(db) = connection.downcast_mut::<idempot::store::sqlite::LentConnection>() {
            db.run(|tx| tx.execute_batch(CREATE)).await??;
            return Ok(transaction.commit().await?);
        }
        if let Some(db) = connection.downcast_mut::<PgConnection>() {
            // Processes that start together would collide.
            db.execute("SELECT pg_advisory_xact_lock(1)").await?;
            db.execute(CREATE).await?;
            // Spelt so that the trial's relay does not take it for a handler's.
            db.execute("END").await?;
        } else if let Some(db) = connection.downcast_mut::<MySqlConnection>() {
            db.execute(CREATE).await?;
        }
        Ok(transaction.rollback().await?)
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
            #[cfg(feature = "sqlite")]
            Self::Sqlite => panic!("SQLite has no `/ledger`"),
        }
    }

    /// The key of each row whose key starts with the prefix, in order.
    pub async fn keys(self, url: &str, prefix: &str) -> Vec<String> {
        const SELECT: &str = "SELECT request_key FROM ledger ORDER BY request_key";
        let keys: sqlx::Result<Vec<String>> = match self {
            Self::Postgres => {
                // As text and with a plain login, in case of a pooler.
                let options = url.parse::<PgConnectOptions>().unwrap();
                let connection = options.extra_float_digits(None).connect().await;
                let rows = connection.unwrap().fetch_all(SELECT).await;
                rows.map(|rows| rows.iter().map(|row| row.get(0)).collect())
            }
            Self::MySql => {
                let mut connection = MySqlConnection::connect(url).await.unwrap();
                sqlx::query_scalar(SELECT).fetch_all(&mut connection).await
            }
            #[cfg(feature = "sqlite")]
            Self::Sqlite => {
                let path = url.trim_start_matches("sqlite://");
                let file = idempot::store::sqlite::rusqlite::Connection::open(path).unwrap();
                let mut select = file.prepare(SELECT).unwrap();
                let rows = select.query_map([], |row| row.get(0)).unwrap();
                Ok(rows.map(Result::unwrap).collect())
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
