//! The short form of `trial steps`, on each driver.

use idempot_probe::apps::payment::Driver;
use idempot_tests::exactly_once::{self, Row};

use crate::site::{PROGRAM, Site};

async fn each_step_leaves_one_row(store: &str, driver: Driver) {
    let (site, row) = (Site::open(store).await, Row::Steps(driver));
    let report = exactly_once::run(PROGRAM, &site.url, None, row, 100, fastrand::u64(..)).await;
    let wrong: Vec<_> = report.wrong().collect();
    assert!(report.passes(row), "{report}: {wrong:?}");
}

#[tokio::test]
async fn sqlite() {
    each_step_leaves_one_row("sqlite", Driver::Own).await;
}

macro_rules! on_drivers {
    ($($test:ident: $store:literal $driver:ident,)*) => {$(
        #[tokio::test]
        #[ignore = "needs a server: use tests/run"]
        async fn $test() {
            each_step_leaves_one_row($store, Driver::$driver).await;
        }
    )*};
}

on_drivers! {
    mariadb: "mariadb" Own,
    postgres: "postgres" Own,
    postgres_sea_orm: "postgres" SeaOrm,
    postgres_tokio: "postgres" TokioPostgres,
    postgres_diesel: "postgres" Diesel,
    postgres_sqlx_08: "postgres" Sqlx08,
}
