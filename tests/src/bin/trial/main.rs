//! The trials that are too long for `.ci/run`. See `docs/trials/`.

/// Runs those of the named trials whose names hold the filter. One that panics does not stop the rest.
macro_rules! run_trials {
    ($filter:expr, $arguments:tt: $($trial:ident)*) => {{
        let mut verdicts = Vec::new();
        $(
            if stringify!($trial).contains($filter) {
                println!("{}", stringify!($trial));
                verdicts.push(tokio::task::spawn_local($trial $arguments).await.is_ok());
            }
        )*
        let passed = verdicts.iter().filter(|&&passed| passed).count();
        println!("{passed} of {} passed", verdicts.len());
        passed > 0 && passed == verdicts.len()
    }};
}

mod deploy;
mod faults;
mod soak;

use std::env;
use std::error::Error;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use idempot_probe::apps::payment::Driver;
use idempot_tests::exactly_once::{self, Row};
use idempot_tests::rig::{App, Pooler};
use tokio::task::LocalSet;

const USAGE: &str = "usage: trial soak [MINUTES] | faults [FILTER] | overload [FILTER] | ledger [SEED] | steps [SEED] | pooler [SEED] | deploy OLD_PROBE";

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let passed = match arguments[..] {
        ["serve"] => return idempot_probe::server::run().await,
        ["soak"] => soak::run(30).await,
        ["soak", minutes] => soak::run(minutes.parse()?).await,
        ["ledger"] => ledger(fastrand::u64(..)).await?,
        ["ledger", seed] => ledger(seed.parse()?).await?,
        ["steps"] => steps(fastrand::u64(..)).await?,
        ["steps", seed] => steps(seed.parse()?).await?,
        ["pooler"] => pooler(fastrand::u64(..)).await?,
        ["pooler", seed] => pooler(seed.parse()?).await?,
        ["deploy", old_probe] => deploy::run(old_probe).await,
        ["faults"] => return Err(with_private_mounts("")),
        ["faults", filter] => return Err(with_private_mounts(filter)),
        ["faults-here", filter] => LocalSet::new().run_until(faults::run(filter)).await,
        ["overload"] => LocalSet::new().run_until(overload("")).await,
        ["overload", filter] => LocalSet::new().run_until(overload(filter)).await,
        _ => return Err(USAGE.into()),
    };
    Ok(passed.then_some(()).ok_or("the trial has failed")?)
}

/// The probe servers are this program too, so that `cargo run` builds all that a trial needs.
fn probe_server() -> [PathBuf; 2] {
    [env::current_exe().unwrap(), "serve".into()]
}

fn app(store: &str) -> App {
    App::new(&probe_server(), store)
}

/// Starts over in a mount namespace, so that no small disk outlives the trial.
fn with_private_mounts(filter: &str) -> Box<dyn Error> {
    let mut unshare = Command::new("unshare");
    unshare.arg("--mount").arg(env::current_exe().unwrap());
    format!("unshare: {}", unshare.args(["faults-here", filter]).exec()).into()
}

async fn overload(filter: &str) -> bool {
    use idempot_tests::overload::{Size, postgres::*, redis::*};
    run_trials! {
        filter, (Size::Full, app):
        redis_blip postgres_blip burst crowd_ends refused_rivals large_responses large_forms
        twice_the_capacity
    }
}

async fn ledger(seed: u64) -> Result<bool, String> {
    let mut passed = true;
    for server in ["POSTGRES", "MARIADB"] {
        for row in [Row::Inside, Row::Outside] {
            passed &= thousand_keys(server, None, row, seed).await?;
        }
    }
    Ok(passed)
}

async fn steps(seed: u64) -> Result<bool, String> {
    let row = Row::Steps(Driver::Own);
    Ok(thousand_keys("POSTGRES", None, row, seed).await?
        & thousand_keys("MARIADB", None, row, seed).await?)
}

async fn pooler(seed: u64) -> Result<bool, String> {
    let pooler = Pooler::before(&server_url("POSTGRES")?).await;
    thousand_keys("POSTGRES", Some(pooler), Row::Inside, seed).await
}

async fn thousand_keys(
    server: &str,
    pooler: Option<Pooler>,
    row: Row,
    seed: u64,
) -> Result<bool, String> {
    let url = server_url(server)?;
    let report = exactly_once::run(&probe_server(), &url, pooler, row, 1000, seed).await;
    println!("{server}, {row:?}, {report}");
    if row != Row::Outside {
        report.wrong().for_each(|key| println!("  {key:?}"));
    }
    Ok(report.passes(row))
}

fn server_url(server: &str) -> Result<String, String> {
    env::var(format!("IDEMPOT_TEST_{server}_URL"))
        .map_err(|_| format!("run this under `tests/run {} --`", server.to_lowercase()))
}
