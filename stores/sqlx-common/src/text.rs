//! Names and statements as text.

use idempot_store::{Result, StoreError};
use sqlx::{AssertSqlSafe, SqlSafeStr, SqlStr};

use crate::Dialect;

/// PostgreSQL cuts names at 63 bytes, and the index adds `_expires_at` to the table's.
const LONGEST_TABLE: usize = 52;
const LONGEST_SCHEMA: usize = 63;

/// Refuses a name that the server would cut short, or that could be more than a name.
pub(crate) fn check_names(schema: Option<&str>, table: &str) -> Result<()> {
    let check = |what: &str, name: &str, longest: usize| {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if (1..=longest).contains(&name.len()) && name.bytes().all(plain) {
            return Ok(());
        }
        Err(StoreError::misconfigured(format!(
            "the {what} name must be 1 to {longest} ASCII letters, digits, `_` or `-`"
        )))
    };
    check("table", table, LONGEST_TABLE)?;
    schema.map_or(Ok(()), |schema| check("schema", schema, LONGEST_SCHEMA))
}

/// [`Dialect::ddl`] for names that come from the app.
pub fn checked_ddl<D: Dialect>(schema: Option<&str>, table: &str) -> Result<String> {
    check_names(schema, table)?;
    Ok(D::ddl(schema, table))
}

/// A name in quotes, after that of its schema.
pub fn full_name<D: Dialect>(schema: Option<&str>, name: &str) -> String {
    let mark = D::QUOTE;
    let quote = |name: &str| format!("{mark}{}{mark}", name.replace(mark, &mark.repeat(2)));
    match schema {
        Some(schema) => format!("{}.{}", quote(schema), quote(name)),
        None => quote(name),
    }
}

/// For text that holds nothing but our own SQL, quoted names and numbers. Cheap to clone.
pub fn sql(text: String) -> SqlStr {
    AssertSqlSafe(text.as_str()).into_sql_str()
}
