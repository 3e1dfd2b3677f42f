//! The trial of transactions: retrying clients, while servers are killed or frozen past their
//! lease, connections to the database are cut around COMMIT, and a pooler is killed.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fmt;
use std::time::Duration;

use idempot_test_support::new_key;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::rig::{App, Counts, Cuts, History, Pooler, Relay};
use idempot_probe::apps::ledger::Database;
#[cfg(feature = "drivers")]
use idempot_probe::apps::payment::{Driver, STEPS};

const LEASE: Duration = Duration::from_secs(1);

/// Each round has one kill or one freeze, at some moment while its keys begin.
const KEYS_A_ROUND: usize = 25;
const ROUND_MILLIS: u64 = 500;

/// Where the handler writes its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Row {
    Inside,
    /// On a connection of its own, which must lead to doubles.
    Outside,
    /// One in each of two steps that are transactions.
    #[cfg(feature = "drivers")]
    Steps(Driver),
}

impl Row {
    /// The app for it, its route, and what follows the key in each of a request's rows.
    fn set_up(self, app: App) -> (App, &'static str, Vec<String>) {
        match self {
            Self::Inside => (app, "/ledger", vec![String::new()]),
            Self::Outside => (
                app.with("LEDGER_OUTSIDE", "1"),
                "/ledger",
                vec![String::new()],
            ),
            #[cfg(feature = "drivers")]
            Self::Steps(driver) => {
                let endings = STEPS.map(|step| format!(" {step}")).into();
                (app.with("DRIVER", format!("{driver:?}")), "/steps", endings)
            }
        }
    }
}

pub struct Report {
    pub seed: u64,
    pub kills: usize,
    pub freezes: usize,
    pub pooler_kills: usize,
    /// `None` for a database that has no connections.
    pub cuts: Option<Counts>,
    /// Of the handler, those that were rolled back included.
    pub runs: usize,
    /// Each key's answers, and how often it has each of its rows.
    pub keys: Vec<(History, Vec<usize>)>,
}

pub async fn run(
    program: &[impl AsRef<OsStr>],
    database: &str,
    mut pooler: Option<Pooler>,
    row: Row,
    keys: usize,
    seed: u64,
) -> Report {
    let kind = Database::of(database).expect("an SQL database");
    let mut random = fastrand::Rng::with_seed(seed);
    let entrance = pooler.as_ref().map_or(database, |pooler| &pooler.url);
    // The relay has to read the statements.
    let unencrypted = match kind {
        Database::Postgres => Some("sslmode=disable"),
        Database::MySql => Some("ssl-mode=disabled"),
        #[cfg(feature = "sqlite")]
        Database::Sqlite => None,
    };
    let (mut relay, mut store) = (None, database.to_owned());
    if let Some(query) = unencrypted {
        let (started, mut url) = Relay::before(entrance, random.u64(..)).await;
        url.set_query(Some(query));
        (relay, store) = (Some(started), url.into());
    }
    let app = App::new(program, &store)
        .with("LEASE", format!("{LEASE:?}"))
        .with("BREAKER_COOLDOWN", "500ms");
    let (app, route, endings) = row.set_up(app);
    let first = random.usize(..100);
    let mut nodes = Vec::new();
    for nth in first..first + 3 {
        nodes.push(app.start(nth).await);
    }
    let addresses: Vec<_> = nodes.iter().map(|node| node.address()).collect();
    let late = LEASE * 2;
    if let Some(relay) = &relay {
        relay.cut(Cuts::Commits { one_in: 5, late });
    }

    let prefix = new_key();
    let (mut clients, mut histories) = (JoinSet::new(), Vec::new());
    let (mut kills, mut freezes, mut pooler_kills) = (0, 0, 0);
    for round in (0..keys).step_by(KEYS_A_ROUND) {
        // On a slow machine, the retries of many rounds would leave no time for renewals.
        while clients.len() > KEYS_A_ROUND {
            histories.extend(clients.join_next().await.map(Result::unwrap));
        }
        for nth in round..keys.min(round + KEYS_A_ROUND) {
            let delay = Duration::from_millis(random.u64(..ROUND_MILLIS));
            let (key, addresses) = (format!("{prefix}-{nth}"), addresses.clone());
            let target = format!("{route}?sleep_ms={}", random.u64(..300));
            let seed = random.u64(..);
            clients.spawn(async move {
                sleep(delay).await;
                History::pursue(key, target, addresses, seed).await
            });
        }
        sleep(Duration::from_millis(random.u64(50..ROUND_MILLIS))).await;
        if let Some(pooler) = &mut pooler {
            pooler_kills += 1;
            pooler.restart().await;
        }
        let node = &mut nodes[random.usize(..addresses.len())];
        node.assert_alive();
        if kills < freezes {
            kills += 1;
            node.restart().await;
        } else {
            freezes += 1;
            node.process.freeze();
            sleep(LEASE.mul_f64(1.5 + random.f64())).await;
            node.process.thaw();
        }
    }
    histories.extend(clients.join_all().await);

    // No handler and no COMMIT may still be on its way when the rows are counted.
    for node in &mut nodes {
        let status = node.process.terminate().await;
        assert!(status.success(), "seed {seed}, {status}: {}", node.log());
    }
    sleep(late).await;
    let mut rows = HashMap::<_, usize>::new();
    for key in kind.keys(database, &prefix).await {
        *rows.entry(key).or_default() += 1;
    }
    let with_rows = histories.into_iter().map(|history| {
        let count = |ending| {
            rows.remove(&format!("{}{ending}", history.key))
                .unwrap_or(0)
        };
        let rows = endings.iter().map(count).collect();
        (history, rows)
    });
    Report {
        seed,
        kills,
        freezes,
        pooler_kills,
        cuts: relay.as_ref().map(Relay::counts),
        runs: app.effects().values().sum(),
        keys: with_rows.collect(),
    }
}

impl Report {
    pub fn doubles(&self) -> usize {
        let has_doubles = |rows: &[usize]| rows.iter().any(|&count| count > 1);
        self.keys.iter().filter(|key| has_doubles(&key.1)).count()
    }

    /// The keys that lack one of each row and one body. A 500 is a handler's whose session was ended.
    pub fn wrong(&self) -> impl Iterator<Item = &(History, Vec<usize>)> {
        self.keys.iter().filter(|(history, rows)| {
            let answered = history.is_settled() && history.has_only(&[201, 409, 500, 503]);
            !(answered && history.bodies() == 1 && rows.iter().all(|&count| count == 1))
        })
    }

    /// Whether the trial has met every kind of fault, and ended as it should for this row.
    pub fn passes(&self, row: Row) -> bool {
        let has_cut = self.cuts.is_none_or(|cuts| cuts.commits_late > 0);
        let tried = self.kills > 0 && has_cut && self.runs > self.keys.len();
        tried
            && match row {
                Row::Outside => self.doubles() > 0,
                _ => self.wrong().next().is_none(),
            }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            seed,
            kills,
            freezes,
            pooler_kills,
            cuts,
            runs,
            keys,
        } = self;
        let rows: usize = keys.iter().flat_map(|(_, rows)| rows).sum();
        let cuts = cuts.unwrap_or_default();
        let split = keys.iter().filter(|(history, _)| history.bodies() > 1);
        write!(
            f,
            "seed {seed}: {kills} kills, {freezes} freezes, {pooler_kills} kills of a pooler; \
             commits {} lost, {} unanswered, {} late; \
             {} keys, {runs} runs, {rows} rows; {} keys with several rows, {} with several bodies",
            cuts.commits_lost,
            cuts.commits_unanswered,
            cuts.commits_late,
            keys.len(),
            self.doubles(),
            split.count(),
        )
    }
}
