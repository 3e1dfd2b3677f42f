use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

/// A future that moves to a task of its own if it is dropped unfinished.
///
/// Spawning only then costs the usual request nothing, and keeps its task-locals.
/// [`Call::run`](super::Call::run) uses it; an integration that runs the steps itself wraps them in
/// one.
#[must_use]
pub struct Detached<F> {
    future: Option<Pin<Box<F>>>,
    spawn: Option<fn(Pin<Box<F>>)>,
}

impl<F: Future + 'static> Detached<F> {
    /// Wraps the future.
    pub fn new(future: F) -> Self
    where
        F: Send,
    {
        Self::spawning(future, |future| {
            tokio::spawn(async { drop(future.await) });
        })
    }

    /// The same for a future that is not `Send`, inside tokio's `LocalSet`.
    pub fn local(future: F) -> Self {
        Self::spawning(future, |future| {
            tokio::task::spawn_local(async { drop(future.await) });
        })
    }

    fn spawning(future: F, spawn: fn(Pin<Box<F>>)) -> Self {
        Self {
            future: Some(Box::pin(future)),
            spawn: Some(spawn),
        }
    }

    /// Otherwise a drop cancels the future as usual.
    pub(super) fn only_if(mut self, goes_on: bool) -> Self {
        self.spawn = self.spawn.filter(|_| goes_on);
        self
    }
}

impl<F: Future> Future for Detached<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        // Out of its slot, so that a future that panics is not spawned.
        let mut future = self.future.take().expect("polled after its end");
        let poll = future.as_mut().poll(cx);
        if poll.is_pending() {
            self.future = Some(future);
        }
        poll
    }
}

impl<F> Drop for Detached<F> {
    fn drop(&mut self) {
        if let (Some(future), Some(spawn)) = (self.future.take(), self.spawn)
            && tokio::runtime::Handle::try_current().is_ok()
        {
            spawn(future);
        }
    }
}

impl<F> fmt::Debug for Detached<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Detached").finish_non_exhaustive()
    }
}
