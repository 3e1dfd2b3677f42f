use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use idempot::store::memory::MemoryStore;
use idempot_poem::{Idempot, IdempotMiddleware};
use idempot_test_support::{Call, Reply, Spy, new_key};
use poem::listener::TcpAcceptor;
use poem::{Endpoint, EndpointExt, Server};
use tokio::net::TcpListener;

/// How often the handlers have run.
#[derive(Clone, Debug, Default)]
pub struct Runs(Arc<AtomicUsize>);

impl Runs {
    pub fn next(&self) -> usize {
        self.0.fetch_add(1, SeqCst) + 1
    }

    pub fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

/// A loopback server, which ends with the test's runtime.
pub struct App {
    pub idempot: Idempot,
    pub store: Spy,
    pub runs: Runs,
    address: SocketAddr,
}

impl App {
    /// Gives the endpoint the handle and the [`Runs`].
    pub async fn start(endpoint: impl Endpoint + 'static) -> Self {
        Self::build(|idempot| endpoint.data(idempot)).await
    }

    pub async fn behind_middleware(endpoint: impl Endpoint + 'static) -> Self {
        Self::build(|idempot| endpoint.with(IdempotMiddleware::new(idempot))).await
    }

    /// Gives the endpoint only the [`Runs`].
    pub async fn build<E: Endpoint + 'static>(endpoint: impl FnOnce(Idempot) -> E) -> Self {
        let (store, runs) = (Spy::new(MemoryStore::builder().build()), Runs::default());
        let builder = Idempot::builder(store.clone()).store_timeout("20s");
        let idempot = builder.build().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let server = Server::new_with_acceptor(TcpAcceptor::from_tokio(listener).unwrap());
        tokio::spawn(server.run(endpoint(idempot.clone()).data(runs.clone()).boxed()));
        Self {
            idempot,
            store,
            runs,
            address,
        }
    }

    /// A request with a new key.
    pub fn post(&self, target: &str) -> Call {
        Call::new(self.address, target).key(new_key())
    }
}

/// The first response, once a retry has been seen to replay it.
pub async fn once(call: &Call, status: u16) -> Reply {
    let first = call.send().await.ran(status);
    call.send().await.replays(&first);
    first
}

/// What is logged on this thread.
#[derive(Clone, Default)]
pub struct Log(Arc<std::sync::Mutex<Vec<u8>>>);

impl Log {
    pub fn capture() -> (Self, impl Drop) {
        // With a single subscriber, tracing lets a thread that has none disable a call site for all.
        let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry());
        let log = Self::default();
        let writer = log.clone();
        let subscriber = tracing_subscriber::fmt()
            .with_ansi(false)
            .with_writer(move || writer.clone());
        (log, tracing::subscriber::set_default(subscriber.finish()))
    }

    pub fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }
}

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
