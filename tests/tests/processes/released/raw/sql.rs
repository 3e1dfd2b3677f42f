//! PostgreSQL and MySQL, each in a schema of its own.

use idempot::store::mysql::MySqlStore;
use idempot::store::postgres::PostgresStore;
use idempot::store::postgres::sqlx::{
    AssertSqlSafe, Connection, Executor, MySqlConnection, PgConnection, query_scalar,
};
use idempot_test_support::server_url;

use super::{Raw, text};

macro_rules! sql_store {
    ($name:ident, $store:ty, $connection:ty, $file:literal, $enter:literal, $inserts:literal) => {
        pub struct $name {
            url: String,
            schema: String,
        }

        impl $name {
            async fn enter(&self) -> $connection {
                let mut db = <$connection>::connect(&self.url).await.unwrap();
                let enter = format!(
                    "CREATE SCHEMA IF NOT EXISTS {0}; {1} {0}",
                    self.schema, $enter
                );
                db.execute(AssertSqlSafe(enter)).await.unwrap();
                db
            }
        }

        impl Raw for $name {
            const FILE: &str = $file;
            const HAS_DATES: bool = true;

            async fn open(server: &str) -> Self {
                let (url, schema) = (server_url(server), text::new_name());
                let raw = Self { url, schema };
                raw.enter().await;
                raw
            }

            fn url(&self) -> String {
                text::with_option(&self.url, "schema", &self.schema)
            }

            async fn load(&self, file: &[u8]) {
                let script = AssertSqlSafe(str::from_utf8(file).unwrap());
                self.enter().await.execute(script).await.unwrap();
            }

            async fn dump(&self) -> Vec<u8> {
                let mut db = self.enter().await;
                let lines: Vec<String> = query_scalar($inserts).fetch_all(&mut db).await.unwrap();
                text::file(&<$store>::ddl("idempot_records").unwrap(), lines)
            }
        }
    };
}

sql_store!(
    Postgres,
    PostgresStore,
    PgConnection,
    "postgres.sql",
    "SET search_path TO",
    "SELECT format('INSERT INTO idempot_records VALUES (%L, %L, %s, %L, %L, %L);', \
     id, token, state, fingerprint, payload, expires_at) FROM idempot_records"
);

sql_store!(
    MySql,
    MySqlStore,
    MySqlConnection,
    "mysql.sql",
    "USE",
    "SELECT CONCAT('INSERT INTO idempot_records VALUES (X''', HEX(id), ''', X''', HEX(token), \
     ''', ', state, ', X''', HEX(fingerprint), ''', X''', HEX(payload), ''', ''', expires_at, ''');') \
     FROM idempot_records"
);
