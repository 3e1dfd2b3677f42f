//! Records that a release wrote, in `tests/released/`, replayed by this build. Those files, and
//! what `v1` sends and expects, never change: `docs/format.md` says how a new version is added.

mod raw;
mod v1;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use self::raw::Raw;

fn fixture(version: &str, file: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("released");
    folder.join(version).join(file)
}

/// Makes a version's file, on a server that holds nothing else. It never replaces one.
async fn record(raw: &impl Raw, path: &Path) {
    let mut file = File::create_new(path).expect("a released file is never rewritten");
    v1::write(&raw.url()).await;
    file.write_all(&raw.dump().await).unwrap();
}

async fn replay_v1<R: Raw>(server: &str) {
    let path = fixture("v1", R::FILE);
    let raw = R::open(server).await;
    if std::env::var_os("IDEMPOT_TEST_RECORD").is_some() {
        return record(&raw, &path).await;
    }
    raw.load(&fs::read(path).unwrap()).await;
    v1::replay(&raw.url(), R::HAS_DATES).await;
}

macro_rules! replays {
    ($($feature:literal $server:ident $raw:ident,)*) => {$(
        #[cfg(feature = $feature)]
        #[tokio::test]
        #[ignore = "needs a server: use tests/run"]
        async fn $server() {
            super::replay_v1::<super::raw::$raw>(stringify!($server)).await;
        }
    )*};
}

mod version_1_is_replayed {
    #[cfg(feature = "sqlite")]
    #[tokio::test]
    async fn sqlite() {
        super::replay_v1::<super::raw::Sqlite>("sqlite").await;
    }

    replays! {
        "redis" redis Redis,
        "redis" valkey Redis,
        "sql" postgres Postgres,
        "sql" mariadb MySql,
        "sql" mysql MySql,
        "memcached" memcached Memcached,
        "hosted" mongodb MongoDb,
        "hosted" dynamodb DynamoDb,
        "hosted" upstash Upstash,
        "hosted" d1_proxy D1,
    }
}

/// During a deploy, the old build reads what the new one writes.
#[cfg(feature = "sqlite")]
#[tokio::test]
async fn this_build_writes_the_bytes_of_version_1() {
    use self::raw::Sqlite;

    /// Leaves out the time of the start, and the wording and the random id of a kept refusal.
    fn steady((id, state, fingerprint, mut payload): raw::SqliteRow) -> String {
        const REFUSAL: &[u8] = b"application/problem+json";
        payload[1..9].fill(0);
        if let Some(at) = payload
            .windows(REFUSAL.len())
            .position(|bytes| bytes == REFUSAL)
        {
            payload.truncate(at);
        }
        format!("{id} {state} {fingerprint} {}", payload.escape_ascii())
    }

    let (released, fresh) = (Sqlite::open("sqlite").await, Sqlite::open("sqlite").await);
    released
        .load(&fs::read(fixture("v1", Sqlite::FILE)).unwrap())
        .await;
    v1::write(&fresh.url()).await;

    let [released, fresh] = [released, fresh].map(|file| file.rows().into_iter().map(steady));
    assert_eq!((released.len(), fresh.len()), (v1::RECORDS, v1::RECORDS));
    for (released, fresh) in released.zip(fresh) {
        assert_eq!(fresh, released);
    }
}
