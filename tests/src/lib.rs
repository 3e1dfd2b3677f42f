//! One app, written once for each framework.
#![allow(missing_docs, missing_debug_implementations, reason = "not published")]

pub mod apps;
