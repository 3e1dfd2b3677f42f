use std::any::{Any, TypeId};
use std::fmt::Debug;
use std::time::Duration;

use async_trait::async_trait;

use crate::{Fence, Result, Write};

/// Opens transactions in which an operation's writes and its record commit together.
///
/// Methods added in later versions will have defaults.
#[async_trait]
pub trait Transactions: Debug + Send + Sync {
    /// The type behind [`Transaction::connection`], such as `sqlx::PgConnection`.
    fn connection_type(&self) -> TypeId;

    /// Begins a READ COMMITTED transaction.
    ///
    /// It waits for its turn for as long as other transactions hold the connections; the engine
    /// renews the lease meanwhile and drops the call at the operation's time-out. Open transactions
    /// must never leave the store's other methods without a connection.
    async fn begin(&self) -> Result<Box<dyn Transaction>>;
}

/// An open transaction. Dropped, even in mid-statement, it commits nothing and frees its locks.
///
/// Methods added in later versions will have defaults.
#[async_trait]
pub trait Transaction: Debug + Send {
    /// The connection that the operation writes through.
    fn connection(&mut self) -> &mut (dyn Any + Send);

    /// [`Store::complete`](crate::Store::complete), inside the transaction. It may be called for
    /// several records before the commit.
    ///
    /// From here on the transaction locks the record, so the server must end it if its client
    /// stays silent for `idle_limit`. The call fails if the transaction is no longer the one that
    /// began: a failed statement has aborted it, or the server has rolled it back.
    async fn complete(&mut self, write: &Write, idle_limit: Duration) -> Result<Fence>;

    /// Commits. After an error the outcome is unknown.
    async fn commit(self: Box<Self>) -> Result<()>;

    /// Rolls back.
    async fn rollback(self: Box<Self>) -> Result<()>;
}
