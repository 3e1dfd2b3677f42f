use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::pin::Pin;
use std::time::Duration;

use idempot::store::Store;
use idempot::store::memory::{Clock, MemoryStore};
use idempot::{Builder, Idempot};
use idempot_probe::apps::{self, MAX_BODY, Probe};
use idempot_test_support::{Call, Reply, Spy, eventually, new_key};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

pub fn block_on(case: Pin<Box<dyn Future<Output = ()>>>) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(async {
        tokio::time::timeout(Duration::from_secs(120), case)
            .await
            .expect("the case hangs")
    });
}

/// The probe app on a memory store whose clock stands still.
pub struct Server {
    pub address: SocketAddr,
    pub probe: Probe,
    pub store: Spy,
    pub clock: Clock,
    _stop: oneshot::Sender<()>,
}

impl Server {
    pub async fn start(framework: &'static str) -> Self {
        Self::with(framework, |builder| builder).await
    }

    pub async fn with(framework: &'static str, configure: impl FnOnce(Builder) -> Builder) -> Self {
        let clock = Clock::manual();
        Self::on(
            framework,
            MemoryStore::builder().clock(clock.clone()).build(),
            clock,
            configure,
        )
        .await
    }

    pub async fn on(
        framework: &'static str,
        store: impl Store,
        clock: Clock,
        configure: impl FnOnce(Builder) -> Builder,
    ) -> Self {
        let store = Spy::new(store);
        let builder = Idempot::builder(store.clone())
            .max_body(MAX_BODY)
            .store_backoff("1ms")
            .store_timeout("20s");
        let probe = Probe::new(configure(builder).build().unwrap(), None);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        let (stop, stopped) = oneshot::channel();
        tokio::spawn(apps::serve(
            framework,
            probe.clone(),
            listener,
            Box::pin(async { drop(stopped.await) }),
        ));
        eventually("the server answers", async || {
            framework == "tonic" || Call::new(address, "/nowhere").try_send().await.is_ok()
        })
        .await;
        Self {
            address,
            probe,
            store,
            clock,
            _stop: stop,
        }
    }

    /// A JSON request with a new key.
    pub fn post(&self, target: &str) -> Call {
        Call::new(self.address, target)
            .key(new_key())
            .json(r#"{"item":"book"}"#)
    }

    pub fn runs(&self) -> usize {
        self.probe.effects().borrow().len()
    }

    /// Sends a request with `hold=1`, and returns once its handler has begun.
    pub async fn begin(&self, call: &Call) -> JoinHandle<Reply> {
        let (before, call) = (self.runs(), call.clone());
        let reply = tokio::spawn(async move { call.send().await });
        self.until_runs(before + 1).await;
        reply
    }

    pub async fn until_runs(&self, runs: usize) {
        self.probe
            .effects()
            .wait_for(|effects| effects.len() >= runs)
            .await
            .unwrap();
    }

    /// Waits for one more store call of this name.
    pub async fn until_call(&self, name: &str) {
        self.store.take_calls();
        eventually(name, async || self.store.take_calls().contains(&name)).await;
    }
}

pub const HOUR: Duration = Duration::from_secs(3600);
