//! What the shared suite needs to know of PostgreSQL.

pub use idempot_postgres::PostgresStore as TestStore;
pub use sqlx::{PgConnection as Connection, Postgres as Db};

use crate::suite::site::Site;

pub const PORT: u16 = 5432;
pub const DROP_SCHEMA: &str = "DROP SCHEMA $s CASCADE";
pub const CREATE_USER: &str =
    "CREATE USER $s PASSWORD 'user-password'; GRANT USAGE ON SCHEMA $s TO $s";
pub const DROP_USER: &str = "DROP OWNED BY $s; DROP USER $s";
pub const NO_PRIMARY_KEY: &str = "no unique or exclusion constraint";
pub const LEAVE_SCHEMA: &str = "SET LOCAL search_path = pg_catalog";
/// A failed statement aborts the transaction.
pub const ENDING: &str = "SELECT 1 / 0";
pub const SLEEP: &str = "SELECT pg_sleep(40)";
pub const SESSION_SETTINGS: &str = "SHOW idle_in_transaction_session_timeout";
/// URL options after which a plain BEGIN is REPEATABLE READ.
pub const REPEATABLE_READ: &[(&str, &str)] = &[(
    "options",
    r"-c default_transaction_isolation=repeatable\ read",
)];

/// A database that the user of `CREATE_USER` may connect to.
pub fn user_database(site: &Site) -> &str {
    site.server.path()
}

/// The statements that a replay takes.
pub async fn replay_cost(_: &Site) -> usize {
    1
}
