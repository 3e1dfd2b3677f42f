//! What `idempot-postgres` and `idempot-mysql` share: everything but the SQL.
//!
//! This crate is an implementation detail of those two and makes no promise of stability.

mod dialect;
mod failure;
mod forward;
mod own_pool;
mod pool;
mod settings;
mod store;
mod transaction;

pub use crate::dialect::{Dialect, Mark, Row, record};
pub use crate::failure::{Failure, Outcome};
pub use crate::settings::{Settings, check_names};
pub use crate::store::SqlStore;
