//! After a change to a message, `TRYBUILD=overwrite` rewrites the snapshots.

mod accepted;

const FOLDERS: &[&str] = &[
    "function",
    #[cfg(feature = "axum")]
    "options",
    #[cfg(feature = "axum")]
    "axum",
    #[cfg(feature = "transaction")]
    "transaction",
    #[cfg(feature = "actix")]
    "actix",
    #[cfg(feature = "poem")]
    "poem",
    #[cfg(feature = "rocket")]
    "rocket",
];

/// One test, since trybuild runs cargo several times for each.
#[test]
fn each_mistake_gets_its_message() {
    let cases = trybuild::TestCases::new();
    for folder in FOLDERS {
        cases.compile_fail(format!("cases/{folder}/*.rs"));
    }
}
