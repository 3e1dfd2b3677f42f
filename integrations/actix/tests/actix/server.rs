use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use actix_web::dev::ServerHandle;
use actix_web::web::{Data, ServiceConfig};
use actix_web::{App, HttpServer};
use idempot::store::memory::MemoryStore;
use idempot_actix::Idempot;
use idempot_test_support::{Call, Reply, Spy, eventually, new_key};
use tokio::sync::Semaphore;

#[derive(Debug)]
pub struct State {
    pub idempot: Idempot,
    runs: AtomicUsize,
    gate: Semaphore,
}

impl State {
    pub fn new(idempot: Idempot) -> Data<Self> {
        Data::new(Self {
            idempot,
            runs: AtomicUsize::new(0),
            gate: Semaphore::new(0),
        })
    }

    /// Counts a run, and says which it is.
    pub fn run(&self) -> String {
        format!("run {}", self.runs.fetch_add(1, SeqCst) + 1)
    }

    /// The same, and then waits for [`Server::release`].
    pub async fn hold(&self) -> String {
        let run = self.run();
        drop(self.gate.acquire().await);
        run
    }
}

pub struct Server {
    pub address: SocketAddr,
    pub state: Data<State>,
    pub store: Spy,
    pub handle: ServerHandle,
}

impl Server {
    /// An app that has the handle.
    pub fn start(routes: fn(&mut ServiceConfig)) -> Self {
        Self::bare(move |app, idempot| routes(app.app_data(idempot.clone())))
    }

    pub fn bare(routes: impl Fn(&mut ServiceConfig, &Idempot) + Clone + Send + 'static) -> Self {
        let store = Spy::new(MemoryStore::builder().build());
        let builder = Idempot::builder(store.clone()).store_timeout("20s");
        let state = State::new(builder.build().unwrap());
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        let shared = state.clone();
        let app = move || {
            App::new()
                .app_data(shared.clone())
                .configure(|app| routes(app, &shared.idempot))
        };
        let server = HttpServer::new(app).workers(1).disable_signals();
        let server = server.listen(listener).unwrap().run();
        let handle = server.handle();
        actix_web::rt::spawn(server);
        Self {
            address,
            state,
            store,
            handle,
        }
    }

    /// A request with a new key.
    pub fn post(&self, target: &str) -> Call {
        Call::new(self.address, target).key(new_key())
    }

    pub fn runs(&self) -> usize {
        self.state.runs.load(SeqCst)
    }

    pub async fn until_runs(&self, runs: usize) {
        eventually("the handler has begun", async || self.runs() >= runs).await;
    }

    pub fn release(&self) {
        self.state.gate.close();
    }

    /// Asserts that the routes of [`twins!`] give the request the same answer, and gives that.
    pub async fn same_as_without(&self, call: &Call, target: &str) -> Reply {
        let under = |prefix| call.clone().target(&format!("{prefix}{target}"));
        let without = under("/without").send().await;
        let wrapped = under("/middleware").key(new_key()).send().await;
        let first = under("/attribute").send().await;
        // actix closes a connection if it happens to answer before the body has come.
        let seen = |reply: &Reply| {
            (
                reply.status,
                reply.body.clone(),
                reply.headers_but(&["connection", "date"]),
            )
        };
        assert_eq!(seen(&wrapped), seen(&without), "middleware on {target}");
        assert_eq!(seen(&first), seen(&without), "attribute on {target}");
        first
    }

    /// The same, and that the attribute then replays it.
    pub async fn unchanged(&self, call: &Call, target: &str) -> Reply {
        let first = self.same_as_without(call, target).await;
        let retry = call.clone().target(&format!("/attribute{target}"));
        retry.send().await.replays(&first);
        first
    }
}

/// A server with each handler under `/attribute`, `/middleware` and `/without`.
macro_rules! twins {
    ($($path:literal => $protected:expr, $unprotected:expr;)*) => {
        crate::server::Server::bare(|app, idempot| {
            use actix_web::web::{post, scope};
            let middleware = idempot_actix::IdempotMiddleware::new(idempot.clone());
            app.app_data(idempot.clone()).service((
                scope("/attribute")$(.route($path, post().to($protected)))*,
                scope("/middleware")$(.route($path, post().to($unprotected)))*.wrap(middleware),
                scope("/without")$(.route($path, post().to($unprotected)))*,
            ));
        })
    };
}
pub(crate) use twins;

/// All that the tests of this binary have logged since the first call.
pub fn log() -> String {
    struct Writer;
    static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

    impl std::io::Write for &Writer {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            LOG.lock().unwrap().write(bytes)
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let subscriber = tracing_subscriber::fmt().with_ansi(false);
    drop(subscriber.with_writer(Arc::new(Writer)).try_init());
    String::from_utf8_lossy(&LOG.lock().unwrap()).into_owned()
}
