//! A deterministic simulation of the real engine. `docs/trials/simulation.md` gives the model.
//!
//! [`simulate`] plays the history of a seed, and [`History::violations`] judges it.

mod app;
mod bugs;
mod check;
mod cluster;
pub mod endpoint;
mod history;
mod node;
mod scenario;
mod table;
mod tally;
mod world;

pub use crate::app::Page;
pub use crate::bugs::Bug;
pub use crate::check::{Invariant, Violation};
pub use crate::cluster::simulate;
pub use crate::history::History;
pub use crate::table::Table;
pub use crate::tally::Tally;

/// Simulated time since a history began.
pub type Millis = u64;

const NEVER: Millis = Millis::MAX;
