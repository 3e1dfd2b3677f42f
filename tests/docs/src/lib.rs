//! Compiles the Rust snippets of the README and the manual, as doctests.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
