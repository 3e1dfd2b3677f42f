//! First requests a second: the store under 32 callers, against the same statements with one commit
//! each. Both sync to a file in the temporary directory, which should be on the disk in question.

use std::time::{Duration, Instant};

use idempot_sqlite::SqliteStore;
use idempot_sqlite::rusqlite::Connection;
use idempot_sqlite_statements::{DEFAULT_TABLE, Encoding, Statements, ttl_parameter};
use idempot_store::{Claim, Owner, RecordId, State, Store, Token, Ttl, Write};
use tokio::task::JoinSet;

const CALLERS: usize = 32;
const ROUNDS: usize = 15;
const TURN: Duration = Duration::from_secs(1);

/// A new request's claim and completion.
fn request() -> [Write; 2] {
    let owner = Owner::new(RecordId::random(), Token::random());
    [(State::Pending, 40), (State::Completed, 200)].map(|(state, len)| {
        let (fingerprint, payload) = (vec![1; 32].into(), vec![2; len].into());
        Write::new(
            owner,
            state,
            fingerprint,
            payload,
            Ttl::from_millis(600_000),
        )
    })
}

fn one_commit_each(connection: &Connection, sql: &Statements) -> f64 {
    let mut statements = [&sql.claim, &sql.complete].map(|sql| connection.prepare(sql).unwrap());
    let (start, mut requests) = (Instant::now(), 0.0);
    while start.elapsed() < TURN {
        for (statement, write) in statements.iter_mut().zip(request()) {
            let changed = statement.execute((
                write.id.as_bytes(),
                write.token.as_bytes(),
                ttl_parameter(write.ttl),
                write.state.code(),
                &*write.fingerprint,
                &*write.payload,
            ));
            assert_eq!(changed.unwrap(), 1);
        }
        requests += 1.0;
    }
    requests / start.elapsed().as_secs_f64()
}

async fn shared_commits(store: &SqliteStore) -> f64 {
    let start = Instant::now();
    let caller = |store: SqliteStore| async move {
        let mut requests = 0.0;
        while start.elapsed() < TURN {
            let [claim, result] = request();
            assert_eq!(store.claim(&claim).await.unwrap(), Claim::Owned);
            assert!(store.complete(&result).await.unwrap().is_held());
            requests += 1.0;
        }
        requests
    };
    let callers: JoinSet<f64> = (0..CALLERS).map(|_| caller(store.clone())).collect();
    callers.join_all().await.iter().sum::<f64>() / start.elapsed().as_secs_f64()
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let folder = tempfile::tempdir().unwrap();
    let open = |name| Connection::open(folder.path().join(name)).unwrap();
    let store = SqliteStore::builder(open("store")).build().await.unwrap();
    let (plain, sql) = (
        open("plain"),
        Statements::new(DEFAULT_TABLE, Encoding::Blob).unwrap(),
    );
    plain.pragma_update(None, "journal_mode", "WAL").unwrap();
    plain.pragma_update(None, "synchronous", "FULL").unwrap();
    plain.execute_batch(&sql.ddl()).unwrap();

    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let (each, shared) = (one_commit_each(&plain, &sql), shared_commits(&store).await);
        rounds.push((shared / each, shared, each));
    }
    rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (ratio, shared, each) = rounds[ROUNDS / 2];
    println!("median round: {shared:.0} against {each:.0} requests a second, {ratio:.1} times");
}
