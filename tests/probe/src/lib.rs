//! One app, written once for each framework.
//!
//! `tests/run` optimises this crate, and not the suites. The crate that polls an `async fn` compiles
//! it, so the futures that serve requests leave here in a box.
#![allow(missing_docs, missing_debug_implementations, reason = "not published")]

pub mod apps;
pub mod server;
