//! The SQL on one table. A record's parameters come in the order of its columns.

use idempot_sqlx_common::{full_name, sql};
use sqlx::SqlStr;

use crate::dialect::Postgres;

/// Unlike `now()`, it moves on inside a transaction.
const NOW: &str = "statement_timestamp()";
const COLUMNS: &str = "id, token, state, fingerprint, payload, expires_at";

pub(crate) struct Statements {
    pub(crate) claim: SqlStr,
    pub(crate) complete: SqlStr,
    pub(crate) get: SqlStr,
    pub(crate) set_ttl: SqlStr,
    pub(crate) delete: SqlStr,
    pub(crate) purge: SqlStr,
}

impl Statements {
    /// `table` is a [`full_name`].
    pub(crate) fn new(table: &str) -> Self {
        let expiry = |millis: &str| {
            format!("coalesce({NOW} + {millis} * interval '1 millisecond', 'infinity')")
        };
        let values = format!("$1, $2, $3, $4, $5, {}", expiry("$6"));
        let row = format!(
            "token, state, fingerprint, payload, CASE WHEN isfinite(expires_at) \
             THEN floor(extract(epoch FROM expires_at - {NOW}) * 1000)::bigint END"
        );
        let get = format!("SELECT {row} FROM {table} WHERE id = $1 AND expires_at > {NOW}");
        let fence =
            format!("id = $1 AND token = $2 AND (state = 0 OR NOT $3) AND expires_at > {NOW}");
        let assign = |value: &dyn Fn(&str) -> String| {
            let columns = COLUMNS.split(", ").skip(1);
            let assignments = columns.map(|column| format!("{column} = {}", value(column)));
            assignments.collect::<Vec<_>>().join(", ")
        };
        let overwrite = assign(&|column| format!("excluded.{column}"));
        let overwrite_expired = assign(&|column| {
            format!(
                "CASE WHEN standing.expires_at > {NOW} \
                 THEN standing.{column} ELSE excluded.{column} END"
            )
        });

        Self {
            // A live row is only read. A rival's row that is newer than the snapshot is rewritten
            // as it is, since with `DO UPDATE … WHERE` neither half would return it.
            claim: sql(format!(
                "WITH live AS ({get}), written AS (\
                   INSERT INTO {table} AS standing ({COLUMNS}) \
                   SELECT {values} WHERE NOT EXISTS (SELECT FROM live) \
                   ON CONFLICT (id) DO UPDATE SET {overwrite_expired} RETURNING {row}) \
                 SELECT * FROM live UNION ALL SELECT * FROM written"
            )),
            complete: sql(format!(
                "INSERT INTO {table} AS standing ({COLUMNS}) VALUES ({values}) \
                 ON CONFLICT (id) DO UPDATE SET {overwrite} \
                 WHERE standing.token = excluded.token OR standing.expires_at <= {NOW}"
            )),
            get: sql(get),
            set_ttl: sql(format!(
                "UPDATE {table} SET expires_at = {} WHERE {fence}",
                expiry("$4")
            )),
            delete: sql(format!("DELETE FROM {table} WHERE {fence}")),
            purge: sql(format!(
                "DELETE FROM {table} WHERE id = ANY (ARRAY (\
                   SELECT id FROM {table} WHERE expires_at <= {NOW} \
                   ORDER BY expires_at LIMIT $1 FOR UPDATE SKIP LOCKED))"
            )),
        }
    }
}

pub(crate) fn ddl(schema: Option<&str>, table: &str) -> String {
    let index = full_name::<Postgres>(None, &format!("{table}_expires_at"));
    let table = full_name::<Postgres>(schema, table);
    format!(
        "CREATE TABLE IF NOT EXISTS {table} (
    id          bytea       PRIMARY KEY,
    token       bytea       NOT NULL,
    state       smallint    NOT NULL,
    fingerprint bytea       NOT NULL,
    payload     bytea       NOT NULL,
    expires_at  timestamptz NOT NULL
);
CREATE INDEX IF NOT EXISTS {index} ON {table} (expires_at);
"
    )
}
