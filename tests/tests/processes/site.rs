//! One store, and the probe servers on it.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use idempot_test_support::{Reply, private_url, server_url};
use idempot_tests::rig::{App, Node};
use tempfile::TempDir;

pub const PROGRAM: &[&str] = &[env!("CARGO_BIN_EXE_probe-server")];

const STORES: [&str; 14] = [
    "sqlite",
    "redis",
    "redis_cluster",
    "valkey",
    "tiered_redis",
    "postgres",
    "mariadb",
    "mysql",
    "memcached",
    "mongodb",
    "dynamodb",
    "upstash",
    "d1",
    "pgbouncer",
];

const EMULATED: [&str; 3] = ["dynamodb", "upstash", "d1"];

/// One test at a time has an emulator, on which a race would hold up another test's renewals.
/// The lock is a file's, since each test may be a process of its own.
async fn take_turn(store: &str) -> File {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{store}.turn"));
    let file = File::create(path).unwrap();
    let locked = tokio::task::spawn_blocking(|| file.lock().map(|()| file));
    locked.await.unwrap().unwrap()
}

pub struct Site {
    pub url: String,
    nth: usize,
    _folder: TempDir,
    _turn: Option<File>,
}

impl Site {
    pub async fn open(store: &str) -> Self {
        let nth = STORES.iter().position(|&name| name == store).unwrap();
        let folder = TempDir::new().unwrap();
        let url = match store {
            "sqlite" => format!("sqlite://{}/keys.db", folder.path().display()),
            "tiered_redis" => format!("tiered+{}", server_url("redis")),
            "d1" => server_url("d1_proxy"),
            _ => server_url(store),
        };
        Self {
            url,
            nth,
            _folder: folder,
            _turn: match EMULATED.contains(&store) {
                true => Some(take_turn(store).await),
                false => None,
            },
        }
    }

    /// The URL of a part of the store that holds no other test's records.
    pub fn private_url(&self) -> String {
        match self.name() {
            "sqlite" => self.url.clone(),
            "tiered_redis" => private_url("redis"),
            "d1" => private_url("d1_proxy"),
            store => private_url(store),
        }
    }

    pub fn name(&self) -> &'static str {
        STORES[self.nth]
    }

    /// Its time-out is long, so that a busy machine does not pass for an outage.
    pub fn app(&self) -> App {
        App::new(PROGRAM, &self.url)
            .with("TTL", "10m")
            .with("STORE_TIMEOUT", "20s")
            .with("BREAKER_COOLDOWN", "500ms")
    }

    /// Each store has its own pair of frameworks, so that all of them meet some store.
    pub async fn first(&self, app: &App) -> Node {
        app.start(self.nth).await
    }

    pub async fn second(&self, app: &App) -> Node {
        app.start(self.nth + 1).await
    }

    pub async fn pair(&self, app: &App) -> [Node; 2] {
        tokio::join!(self.first(app), self.second(app)).into()
    }

    /// How much longer than its lease the store keeps a claim.
    pub fn grace(&self) -> Duration {
        Duration::from_secs(match self.name() {
            "memcached" => 3,
            "dynamodb" => 1,
            _ => 0,
        })
    }

    /// Whether a crowd may get 503s from it.
    pub fn is_emulated(&self) -> bool {
        EMULATED.contains(&self.name())
    }
}

/// Compares what the handler gave. Each framework adds headers of its own.
#[track_caller]
pub fn assert_replays(replay: &Reply, first: &Reply) {
    assert!(
        replay.is_replay() && replay.status == first.status && replay.body == first.body,
        "{replay:?} should replay {first:?}"
    );
    for name in ["content-type", "location", "set-cookie", "link"] {
        let [replayed, given] = [replay, first].map(|reply| reply.headers.get_all(name));
        assert_eq!(replayed, given, "{name}");
    }
}
