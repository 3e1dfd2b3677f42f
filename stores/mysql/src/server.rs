//! What the store needs of the server and of the session.

use idempot_sqlx_common::Outcome;
use idempot_store::{Result, StoreError, StoreErrorKind};
use sqlx::{MySqlConnection, query_as, query_scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flavor {
    MySql,
    MariaDb,
}

pub(crate) struct Server {
    pub(crate) flavor: Flavor,
    pub(crate) database: Option<String>,
    pub(crate) max_packet: usize,
}

impl Server {
    pub(crate) async fn inspect(db: &mut MySqlConnection) -> Outcome<Self> {
        let inspect = query_as(
            "SELECT VERSION(), DATABASE(), CAST(@@max_allowed_packet AS SIGNED), \
             CAST(@@autocommit AS SIGNED)",
        );
        let (version, database, max_packet, autocommit): (String, _, i64, i64) =
            inspect.fetch_one(&mut *db).await?;
        let flavor = flavor_of(&version)?;
        if autocommit == 0 {
            let cause = "the pool's connections have `autocommit` off, so no claim would be kept";
            return Err(StoreError::misconfigured(cause).into());
        }

        let isolation = query_scalar(match flavor {
            Flavor::MySql => "SELECT @@transaction_isolation",
            Flavor::MariaDb => "SELECT @@tx_isolation",
        });
        let isolation: String = isolation.fetch_one(db).await?;
        if isolation == "READ-UNCOMMITTED" {
            let cause = "the pool's connections are READ UNCOMMITTED, \
                         so a result could be replayed and then rolled back";
            return Err(StoreError::misconfigured(cause).into());
        }
        Ok(Self {
            flavor,
            database,
            max_packet: max_packet.try_into().unwrap_or(usize::MAX),
        })
    }
}

/// MariaDB needs `RETURNING`, and MySQL an alias for the inserted row.
fn flavor_of(version: &str) -> Result<Flavor> {
    let (flavor, oldest) = if version.contains("MariaDB") {
        (Flavor::MariaDb, [10, 5, 0])
    } else {
        (Flavor::MySql, [8, 0, 19])
    };
    let numbers = version
        .split(['.', '-'])
        .map_while(|part| part.parse::<u32>().ok());
    if numbers.ge(oldest) {
        return Ok(flavor);
    }
    Err(StoreError::misconfigured(format!(
        "the store needs MySQL 8.0.19 or MariaDB 10.5 or later, and the server is {version:?}"
    )))
}

/// By the server's error number, since SQLSTATE is `HY000` for most of these.
pub(crate) fn kind_of(number: u16) -> StoreErrorKind {
    match number {
        // The disk or the table is full; memory has run out.
        1021 | 1037 | 1038 | 1041 | 1114 => StoreErrorKind::Full,
        // The packet or a value is too long.
        1153 | 1301 | 1406 => StoreErrorKind::TooLarge,
        // Too many connections, threads or prepared statements.
        1040 | 1135 | 1203 | 1226 | 1461
        // The server is shutting down or offline, or has ended the session or the statement.
        | 1053 | 1152 | 1158..=1161 | 1184 | 1317 | 1927 | 1969 | 3024 | 3032 | 3169 | 4031
        // A lock wait timed out; a deadlock; a write conflict; a failed commit or engine call.
        | 1205 | 1213 | 1020 | 1180 | 1030 | 3100 | 3101
        // A replica, a primary that has become one, or a cluster node that is not ready.
        | 1290 | 1792 | 1836 | 1047
        // A proxy that has lost its server.
        | 2002 | 2003 | 2006 | 2013 | 9001 => StoreErrorKind::Unavailable,
        _ => StoreErrorKind::Misconfigured,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_servers_are_refused() {
        for version in ["8.0.19", "8.0.36-28", "8.4.0-log", "26.7.0"] {
            assert_eq!(flavor_of(version).unwrap(), Flavor::MySql);
        }
        for version in [
            "10.5.0-MariaDB",
            "10.11.6-MariaDB-0+deb12u1",
            "11.4.2-MariaDB",
        ] {
            assert_eq!(flavor_of(version).unwrap(), Flavor::MariaDb);
        }
        for version in ["5.7.44-log", "8.0.18", "10.4.34-MariaDB", "", "unknown"] {
            let error = flavor_of(version).unwrap_err();
            assert_eq!(error.kind(), StoreErrorKind::Misconfigured);
            assert!(error.to_string().contains(version));
        }
    }
}
