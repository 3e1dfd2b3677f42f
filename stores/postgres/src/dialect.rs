use std::time::Duration;

use idempot_sqlx_common::{Dialect, Mark, Outcome, Row, Settings, full_name, record, sql};
use idempot_store::{
    Claim, Fence, Owner, Record, RecordId, StoreError, StoreErrorKind, Ttl, Write, async_trait,
};
use sqlx::error::DatabaseError;
use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::{Executor, FromRow, PgConnection, SqlStr, query, query_as, query_scalar};

use crate::statements::{self, Statements};

const OLDEST_VERSION: u32 = 12_00_00;
/// Half of the gigabyte that a value and a message may have.
const MAX_PAYLOAD: usize = 512 << 20;
/// The advisory lock under which tables are created.
const DDL_LOCK: i64 = i64::from_be_bytes(*b"\0idempot");

pub(crate) struct Postgres {
    table: String,
    statements: Statements,
}

#[async_trait]
impl Dialect for Postgres {
    type Database = sqlx::Postgres;
    type Connection = PgConnection;

    const NAME: &str = "PostgreSQL";
    const SCHEMES: &[&str] = &["postgres", "postgresql"];
    const QUOTE: &str = "\"";

    fn ddl(schema: Option<&str>, table: &str) -> String {
        statements::ddl(schema, table)
    }

    fn is_driver_option(name: &str) -> bool {
        const OPTIONS: &str = "application_name dbname host hostaddr options password port user \
            sslmode sslrootcert sslcert sslkey ssl-mode ssl-root-cert ssl-ca ssl-cert ssl-key \
            statement-cache-capacity";
        OPTIONS.split(' ').any(|option| option == name)
            || name.starts_with("options[") && name.ends_with(']')
    }

    fn kind(error: &dyn DatabaseError) -> StoreErrorKind {
        kind_of(&error.code().unwrap_or_default())
    }

    fn is_conflict(error: &dyn DatabaseError) -> bool {
        // A serialization failure, where the default isolation is above READ COMMITTED; a deadlock.
        matches!(error.code().as_deref(), Some("40001" | "40P01"))
    }

    /// Sets nothing: behind a pooler, a session's settings would reach other clients.
    async fn set_up_session(_: &mut PgConnection) -> Outcome<()> {
        Ok(())
    }

    async fn open(db: &mut PgConnection, settings: &Settings) -> Outcome<Self> {
        if db
            .server_version_num()
            .is_some_and(|version| version < OLDEST_VERSION)
        {
            return Err(StoreError::misconfigured("the store needs PostgreSQL 12 or later").into());
        }
        let (schema, table) = (settings.schema.as_deref(), settings.table.as_str());
        let name = full_name::<Self>(schema, table);
        let mut found = schema_of(db, &name).await?;
        if found.is_none() && settings.create_table {
            // One message is one transaction. Without the lock, IF NOT EXISTS fails in a race.
            let ddl = Self::ddl(schema, table);
            let create = format!("SELECT pg_advisory_xact_lock({DDL_LOCK}); {ddl}");
            db.execute(sql(create)).await?;
            found = schema_of(db, &name).await?;
        }
        let missing = || StoreError::misconfigured(format!("the table {name} does not exist"));
        // With the schema spelt out, a handler's `SET search_path` cannot redirect a statement.
        let table = full_name::<Self>(Some(&found.ok_or_else(missing)?), table);
        let statements = Statements::new(&table);
        Ok(Self { table, statements })
    }

    fn table(&self) -> &str {
        &self.table
    }

    fn max_payload(&self) -> usize {
        MAX_PAYLOAD
    }

    async fn claim(&self, db: &mut PgConnection, write: &Write) -> Outcome<Claim> {
        let row = writing(&self.statements.claim, write).fetch_one(db).await?;
        Ok(Claim::judge(write, record(write.id, Row::from_row(&row)?)?))
    }

    async fn complete(&self, db: &mut PgConnection, write: &Write) -> Outcome<Fence> {
        let done = writing(&self.statements.complete, write)
            .execute(db)
            .await?;
        Ok(Fence::held_if(done.rows_affected() > 0))
    }

    async fn get(&self, db: &mut PgConnection, id: RecordId) -> Outcome<Option<Record>> {
        let get = query_as(self.statements.get.clone()).bind(id.as_bytes());
        let row = get.fetch_optional(db).await?;
        Ok(row.map(|row| record(id, row)).transpose()?)
    }

    async fn set_ttl(
        &self,
        db: &mut PgConnection,
        owner: Owner,
        ttl: Ttl,
        only_pending: bool,
    ) -> Outcome<Fence> {
        let update = owned(&self.statements.set_ttl, owner).bind(only_pending);
        let done = update.bind(millis(ttl)).execute(db).await?;
        Ok(Fence::held_if(done.rows_affected() > 0))
    }

    async fn delete(
        &self,
        db: &mut PgConnection,
        owner: Owner,
        only_pending: bool,
    ) -> Outcome<Fence> {
        let delete = owned(&self.statements.delete, owner).bind(only_pending);
        let done = delete.execute(db).await?;
        Ok(Fence::held_if(done.rows_affected() > 0))
    }

    async fn purge(&self, db: &mut PgConnection, limit: usize) -> Outcome<usize> {
        let purge = query(self.statements.purge.clone()).bind(limit.try_into().unwrap_or(i64::MAX));
        let done = purge.execute(db).await?;
        Ok(done.rows_affected().try_into().unwrap_or(limit))
    }

    /// The setting and the lock both last exactly as long as the transaction. The setting is cheap
    /// to read from within; the lock can be seen from other sessions.
    fn begin(mark: Mark) -> SqlStr {
        let [high, low] = lock_keys(mark);
        sql(format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idempot.transaction = '{mark}'; \
             SELECT pg_try_advisory_xact_lock({high}, {low})"
        ))
    }

    /// The driver does this by itself before each statement.
    async fn settle(_: &mut PgConnection) -> Outcome<()> {
        Ok(())
    }

    async fn confirm(db: &mut PgConnection, mark: Mark, patience: Duration) -> Outcome<bool> {
        let confirm = query(
            "SELECT set_config('idle_in_transaction_session_timeout', $1, true) \
             WHERE current_setting('idempot.transaction', true) = $2",
        )
        .bind(patience.as_millis().clamp(1, i32::MAX as u128).to_string())
        .bind(mark.to_string());
        match confirm.fetch_optional(db).await {
            // The transaction is aborted.
            Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some("25P02") => {
                Ok(false)
            }
            answer => Ok(answer?.is_some()),
        }
    }

    async fn restore_session(_: &mut PgConnection, _: Mark) -> Outcome<()> {
        Ok(())
    }

    async fn kill(db: &mut PgConnection, mark: Mark) -> Outcome<()> {
        let [high, low] = lock_keys(mark);
        let kill = query(
            "SELECT pg_terminate_backend(pid) FROM pg_locks \
             WHERE locktype = 'advisory' AND classid = $1::oid AND objid = $2::oid AND objsubid = 2",
        );
        kill.bind(high).bind(low).execute(db).await?;
        Ok(())
    }
}

/// By the SQLSTATE code, of which the first two characters are the class.
fn kind_of(code: &str) -> StoreErrorKind {
    match (code, code.get(..2).unwrap_or_default()) {
        // The disk is full; memory has run out.
        ("53100" | "53200", _) => StoreErrorKind::Full,
        // A standby, or a primary that has become one; the session's transaction timed out.
        ("25006" | "25P03" | "25P04", _) => StoreErrorKind::Unavailable,
        // Damaged data or a damaged index.
        ("XX001" | "XX002", _) => StoreErrorKind::Unreadable,
        (_, "54") => StoreErrorKind::TooLarge,
        // Connections, rollbacks, resources, locks, shutdowns, system and internal errors.
        (_, "08" | "40" | "53" | "55" | "57" | "58" | "XX") => StoreErrorKind::Unavailable,
        _ => StoreErrorKind::Misconfigured,
    }
}

async fn schema_of(db: &mut PgConnection, table: &str) -> Outcome<Option<String>> {
    let find = query_scalar(
        "SELECT nspname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace \
         WHERE pg_class.oid = to_regclass($1)",
    );
    Ok(find.bind(table).fetch_optional(db).await?)
}

type Bound<'a> = Query<'a, sqlx::Postgres, PgArguments>;

fn owned(statement: &SqlStr, owner: Owner) -> Bound<'_> {
    query(statement.clone())
        .bind(owner.id.as_bytes())
        .bind(owner.token.as_bytes())
}

fn writing<'a>(statement: &'a SqlStr, write: &Write) -> Bound<'a> {
    owned(statement, write.owner())
        .bind(i16::from(write.state.code()))
        .bind(&*write.fingerprint)
        .bind(&*write.payload)
        .bind(millis(write.ttl))
}

fn millis(ttl: Ttl) -> Option<i64> {
    ttl.millis().map(u64::cast_signed)
}

/// 62 bits of the mark, as the two non-negative keys of an advisory lock.
fn lock_keys(mark: Mark) -> [i32; 2] {
    let bits = u128::from_be_bytes(*mark.as_bytes());
    [bits >> 32, bits].map(|part| part as i32 & i32::MAX)
}
