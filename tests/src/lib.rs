//! What the suites and the trials do with the probe app: run it, break its stores, and count.
#![allow(missing_docs, missing_debug_implementations, reason = "not published")]

#[cfg(feature = "sql")]
pub mod exactly_once;
#[cfg(all(feature = "redis", feature = "sql"))]
pub mod overload;
pub mod rig;
