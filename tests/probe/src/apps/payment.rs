//! A payment in three steps, of which two write a row to `ledger`, on each driver.

use std::error::Error;

use idempot::store::postgres::deadpool_postgres::{self, tokio_postgres::NoTls};
use idempot::store::postgres::diesel_async::pooled_connection::{
    AsyncDieselConnectionManager, deadpool,
};
use idempot::store::postgres::diesel_async::{AsyncPgConnection, SimpleAsyncConnection};
use idempot::store::postgres::sea_orm::{self, ConnectionTrait, DatabaseTransaction};
use idempot::store::postgres::sqlx::{AssertSqlSafe, Executor, MySqlConnection, PgConnection};
use idempot::store::postgres::{LentClient, PostgresStore};
use idempot::{Attempt, RunError};

use super::ledger::Database;

/// The steps that write a row, which is `<key> <step>`.
pub const STEPS: [&str; 2] = ["reserve", "settle"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// The store's: sqlx, or rusqlite.
    Own,
    SeaOrm,
    TokioPostgres,
    Diesel,
    Sqlx08,
}

impl Driver {
    pub fn named(name: &str) -> Option<Self> {
        use Driver::{Diesel, Own, SeaOrm, Sqlx08, TokioPostgres};
        let mut all = [Own, SeaOrm, TokioPostgres, Diesel, Sqlx08].into_iter();
        all.find(|driver| format!("{driver:?}") == name)
    }

    pub async fn open(self, url: &str) -> Result<PostgresStore, Box<dyn Error>> {
        let store = PostgresStore::connect(url).await?;
        Ok(match self {
            Self::Own => store,
            Self::SeaOrm => {
                let mut options = sea_orm::ConnectOptions::new(url);
                options.max_connections(10);
                let db = sea_orm::Database::connect(options).await?;
                store.with_driver(db).await?
            }
            Self::TokioPostgres => {
                let manager = deadpool_postgres::Manager::new(url.parse()?, NoTls);
                let pool = deadpool_postgres::Pool::builder(manager).build()?;
                store.with_driver(pool).await?
            }
            Self::Diesel => {
                let manager = AsyncDieselConnectionManager::<AsyncPgConnection>::new(url);
                let pool = deadpool::Pool::builder(manager).build()?;
                store.with_driver(pool).await?
            }
            Self::Sqlx08 => {
                let pool = sqlx_08::sqlx::PgPool::connect(url).await?;
                store.with_driver(sqlx_08::Pool(pool)).await?
            }
        })
    }

    /// Writes the step's row, and gives a number that no other run of it would.
    pub(super) async fn enter(
        self,
        database: Database,
        attempt: &Attempt,
        step: &str,
    ) -> Result<u32, RunError<()>> {
        let row = format!("{} {step}", attempt.key().replace(['\'', '\\'], ""));
        let sql = format!("INSERT INTO ledger (request_key) VALUES ('{row}')");
        macro_rules! step {
            (|$tx:ident: $connection:ty| $insert:expr) => {{
                let enter = async |$tx: &mut $connection| numbered($insert.await);
                Box::pin(attempt.step_in_transaction(step, enter)).await
            }};
        }
        match (self, database) {
            (Self::Own, Database::Postgres) => {
                step!(|tx: PgConnection| tx.execute(AssertSqlSafe(sql)))
            }
            (Self::Own, Database::MySql) => {
                step!(|tx: MySqlConnection| tx.execute(AssertSqlSafe(sql)))
            }
            (Self::Own, Database::Sqlite) => {
                let entering = attempt
                    .step_in_blocking_transaction(step, move |tx| numbered(tx.execute(&sql, [])));
                entering.await
            }
            (Self::SeaOrm, _) => step!(|tx: DatabaseTransaction| tx.execute_unprepared(&sql)),
            (Self::TokioPostgres, _) => step!(|tx: LentClient| tx.batch_execute(&sql)),
            (Self::Diesel, _) => step!(|tx: AsyncPgConnection| tx.batch_execute(&sql)),
            (Self::Sqlx08, _) => {
                step!(|tx: sqlx_08::Tx| sqlx_08::sqlx::Executor::execute(&mut *tx.0, &*sql))
            }
        }
    }
}

fn numbered<T, E>(inserted: Result<T, E>) -> Result<u32, ()> {
    inserted.map(|_| fastrand::u32(..)).map_err(drop)
}
