use std::time::Duration;

use tokio::task::AbortHandle;

use crate::Result;

/// Purges a store's expired records in the background, until it is stopped or dropped.
#[derive(Debug)]
pub struct Purger(AbortHandle);

impl Purger {
    /// The most records that one call is asked to free. A later release may tune it.
    pub const BATCH: usize = 1000;

    /// Calls `purge` with [`Purger::BATCH`] about once every `interval`, and again at once while
    /// the batches come back full, so that purging keeps up with any rate of writes.
    ///
    /// `purge` must not own the purger, or neither is ever dropped.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn spawn<F>(interval: Duration, mut purge: impl FnMut(usize) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<usize>> + Send,
    {
        let task = tokio::spawn(async move {
            loop {
                // Jitter keeps servers that started together from purging together.
                tokio::time::sleep(interval.mul_f64(rand::random_range(0.5..1.0))).await;
                loop {
                    match purge(Self::BATCH).await {
                        Ok(freed) if freed >= Self::BATCH => {}
                        Ok(_) => break,
                        Err(error) => {
                            tracing::warn!(%error, "could not purge expired records");
                            break;
                        }
                    }
                    tokio::task::yield_now().await;
                }
            }
        });
        Self(task.abort_handle())
    }

    /// Ends the purging.
    pub fn stop(&self) {
        self.0.abort();
    }
}

impl Drop for Purger {
    fn drop(&mut self) {
        self.stop();
    }
}
