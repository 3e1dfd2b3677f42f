//! The table that `/ledger` writes to. It has no constraint, so a second run shows as a second row.

use idempot::store::postgres::sqlx::{self, Connection, MySqlConnection, PgConnection};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Database {
    Postgres,
    MySql,
}

const CREATE: &str = "CREATE TABLE IF NOT EXISTS ledger (request_key TEXT)";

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
}

/// Says whether the row went in. If not, the handler answers 500.
pub async fn insert_postgres(tx: &mut PgConnection, key: &[u8]) -> bool {
    let insert = sqlx::query("INSERT INTO ledger (request_key) VALUES ($1)");
    insert
        .bind(String::from_utf8_lossy(key).into_owned())
        .execute(tx)
        .await
        .is_ok()
}

pub async fn insert_mysql(tx: &mut MySqlConnection, key: &[u8]) -> bool {
    let insert = sqlx::query("INSERT INTO ledger (request_key) VALUES (?)");
    insert
        .bind(String::from_utf8_lossy(key).into_owned())
        .execute(tx)
        .await
        .is_ok()
}
