use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::task::coop::unconstrained;

/// `None` if the time runs out first. Unlike tokio's time-out, it does not so much as read the
/// clock for work that is ready at once.
pub(crate) async fn within<F: Future + Unpin>(limit: Duration, work: F) -> Option<F::Output> {
    tokio::select! {
        biased;
        output = work => Some(output),
        // Busy work uses up the task's budget, without which a timer never fires.
        () = unconstrained(async { tokio::time::sleep(limit).await }) => None,
    }
}

/// Endless pauses that double up to `longest`, each with as much again in jitter.
pub(super) fn pauses(first: Duration, longest: Duration) -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(first.min(longest))
        .with_max_delay(longest)
        .with_jitter()
        .without_max_times()
        .build()
}
