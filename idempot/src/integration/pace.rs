use std::future::poll_fn;
use std::pin::Pin;

/// Lets other tasks run before the output of work that has never waited, as on the memory store.
///
/// A busy server then handles the requests that it has read before it writes their responses. The
/// processor's caches stay warm, and a client on the same machine is woken once for many writes.
pub(super) async fn yielding_once<F: Future + Unpin>(mut work: F) -> F::Output {
    let mut waited = false;
    let output = poll_fn(|cx| {
        let poll = Pin::new(&mut work).poll(cx);
        waited |= poll.is_pending();
        poll
    })
    .await;
    if !waited {
        tokio::task::yield_now().await;
    }
    output
}
