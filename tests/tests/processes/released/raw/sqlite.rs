use idempot::store::sqlite::SqliteStore;
use idempot::store::sqlite::rusqlite::{Connection, Error, Row};
use tempfile::TempDir;

use super::{Raw, text};

/// The id, the state, the fingerprint and the payload.
pub type SqliteRow = (String, u8, String, Vec<u8>);

pub struct Sqlite(TempDir);

impl Sqlite {
    fn connection(&self) -> Connection {
        Connection::open(self.0.path().join("keys.db")).unwrap()
    }

    fn select<T: for<'a> TryFrom<&'a Row<'a>, Error = Error>>(&self, sql: &str) -> Vec<T> {
        let connection = self.connection();
        let mut statement = connection.prepare(sql).unwrap();
        let rows = statement.query_map([], |row| T::try_from(row)).unwrap();
        rows.map(Result::unwrap).collect()
    }

    pub fn rows(&self) -> Vec<SqliteRow> {
        self.select(
            "SELECT hex(id), state, hex(fingerprint), payload FROM idempot_records ORDER BY id",
        )
    }
}

impl Raw for Sqlite {
    const FILE: &str = "sqlite.sql";
    const HAS_DATES: bool = true;

    async fn open(_: &str) -> Self {
        Self(TempDir::new().unwrap())
    }

    fn url(&self) -> String {
        format!("sqlite://{}/keys.db", self.0.path().display())
    }

    async fn load(&self, file: &[u8]) {
        self.connection()
            .execute_batch(str::from_utf8(file).unwrap())
            .unwrap();
    }

    async fn dump(&self) -> Vec<u8> {
        let lines = self.select(&text::sqlite_inserts("idempot_records"));
        let ddl = SqliteStore::ddl("idempot_records").unwrap();
        text::file(&ddl, lines.into_iter().map(|(line,)| line))
    }
}
