//! Takes a request through its steps: as one future, or as three for a framework that needs that.

use std::fmt;
use std::pin::pin;

use bytes::Bytes;
use futures_util::FutureExt;
use http_body::Body;

use super::body::Tee;
use super::call::Call;
use super::detach::{Detached, Serving};
use super::digest::{digest_elsewhere, is_costly};
use super::pump::{Launch, launch, launch_local};
use super::reply::{Answer, Context, Reply};
use super::run::Run;
use crate::rt::yielding_once;

/// The one future of a request.
fn drive<R: Reply, F: Future<Output = R>>(
    call: Call,
    handler: impl FnOnce(Context) -> F,
    launch: Launch<R::Body>,
) -> impl Future<Output = Answer<R>> {
    // They stay here, since each future that they moved through would keep room for them.
    let (mut request, mut handler) = (Some(call), Some(handler));
    async move {
        let steps = pin!(async {
            let call = request.as_mut().expect("it is there until the end");
            let answer = async {
                if is_costly(call) {
                    Box::pin(digest_elsewhere(call)).await;
                }
                let mut run = Run::plan(call)?;
                run.claim(call).await?;
                let handler = |context| handler.take().expect("it is called once")(context);
                let mut reply = run.handle(call, handler).await?;
                run.settle(call, &mut reply, Some(launch)).await?;
                Ok(reply)
            };
            let answer = answer.await;
            // Before the yield, so that the next request gets their memory while it is in the cache.
            (request, handler) = (None, None);
            answer
        });
        yielding_once(steps).await
    }
}

impl Call {
    /// Runs the handler once for the request's key, and stores its response before returning it.
    ///
    /// If the future is dropped, a protected handler goes on in a task of its own.
    pub fn run<R, F>(
        self,
        handler: impl FnOnce(Context) -> F + Send + 'static,
    ) -> impl Future<Output = Answer<R>> + Send
    where
        R: Reply<Body: Send + http_body::Body<Error: Send>> + Send + 'static,
        F: Future<Output = R> + Send + 'static,
    {
        let protected = self.is_protected();
        Detached::new(drive(self, handler, launch)).only_if(protected)
    }

    /// [`run`](Self::run) for futures that are not `Send`, inside tokio's `LocalSet`.
    pub fn run_local<R, F>(
        self,
        handler: impl FnOnce(Context) -> F + 'static,
    ) -> impl Future<Output = Answer<R>>
    where
        R: Reply + 'static,
        F: Future<Output = R> + 'static,
    {
        let protected = self.is_protected();
        Detached::local(drive(self, handler, launch_local)).only_if(protected)
    }

    /// Finishes the tee, lets `prepare` see the call and give the handler, and [runs](Self::run) that.
    /// For a body that has arrived, all of it takes one allocation.
    #[doc(hidden)]
    pub fn serve<B, H, R, F, T>(
        mut self,
        tee: Tee<B>,
        prepare: impl FnOnce(&mut Self) -> H + Send + 'static,
        respond: impl FnOnce(Answer<R>) -> T + Send + 'static,
    ) -> Serving<T>
    where
        B: Body<Data = Bytes> + Send + Unpin + 'static,
        H: FnOnce(Context) -> F + Send + 'static,
        R: Reply<Body: Send + Body<Error: Send>> + Send + 'static,
        F: Future<Output = R> + Send + 'static,
        T: 'static,
    {
        let start = |mut call: Self| {
            let (handler, protected) = (prepare(&mut call), call.is_protected());
            Serving::new(
                Box::pin(drive(call, handler, launch).map(respond)),
                protected,
            )
        };
        let Err(tee) = tee.try_finish(&mut self) else {
            return start(self);
        };
        // Until its body is there, a request that is dropped ends.
        let reading = async move {
            tee.finish(&mut self).await;
            start(self).await
        };
        Serving::new(Box::pin(reading), false)
    }

    /// The first step of [`run`](Self::run), for a framework whose handlers borrow, or which builds
    /// its response elsewhere. If it can drop a handler, put all the steps of a call that
    /// [`is_protected`](Self::is_protected) in a [`Detached`].
    pub async fn admit(self) -> Answer<Running> {
        let mut call = self;
        if is_costly(&call) {
            Box::pin(digest_elsewhere(&mut call)).await;
        }
        let run = Run::plan(&mut call)?;
        let mut request = Box::new((call, run));
        request.1.claim(&request.0).await?;
        Ok(Running(request))
    }
}

/// A request whose handler is to run. Dropped, it leaves its claim to lapse.
pub struct Running(Box<(Call, Run)>);

/// A request whose handler has returned. Dropped, it leaves its claim to lapse.
pub struct Finishing(Box<(Call, Run)>);

impl Running {
    /// Runs the handler under its lease and its time-out. A panic settles the record and goes on.
    pub async fn run<F: Future>(
        self,
        handler: impl FnOnce(Context) -> F,
    ) -> Answer<(F::Output, Finishing)> {
        let mut request = self.0;
        let output = request.1.handle(&request.0, handler).await?;
        Ok((output, Finishing(request)))
    }
}

impl Finishing {
    /// Stores the response or frees the key, and commits or rolls back. Nothing may be sent before.
    pub async fn finish<R: Reply>(self, reply: &mut R) -> Answer<()> {
        let mut request = self.0;
        request.1.settle(&request.0, reply, None).await
    }

    /// The same for a body that another task can read, which `stream` needs.
    #[doc(hidden)]
    pub async fn finish_streaming<R>(self, reply: &mut R) -> Answer<()>
    where
        R: Reply<Body: Send + Body<Error: Send> + 'static>,
    {
        let mut request = self.0;
        request.1.settle(&request.0, reply, Some(launch)).await
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Running").field(&self.0.0).finish()
    }
}

impl fmt::Debug for Finishing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Finishing").field(&self.0.0).finish()
    }
}
