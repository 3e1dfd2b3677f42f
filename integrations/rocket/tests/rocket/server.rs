use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use idempot::store::memory::MemoryStore;
use idempot_rocket::{Idempot, IdempotFairing};
use idempot_test_support::{Call, Reply, Spy, new_key};
use rocket::config::{LogLevel, Shutdown};
use rocket::fairing::AdHoc;
use rocket::{Build, Config, Rocket, Route};
use tokio::sync::oneshot;

/// In every app's managed state.
#[derive(Clone, Debug, Default)]
pub struct Runs(Arc<AtomicUsize>);

impl Runs {
    pub fn next(&self) -> String {
        format!("run {}", self.0.fetch_add(1, SeqCst) + 1)
    }

    pub fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

pub fn idempot() -> Idempot {
    Idempot::new(MemoryStore::builder().build())
}

/// An app without the fairing.
pub fn bare(routes: Vec<Route>) -> Rocket<Build> {
    let config = Config {
        address: Ipv4Addr::LOCALHOST.into(),
        port: 0,
        log_level: LogLevel::Off,
        shutdown: Shutdown {
            ctrlc: false,
            #[cfg(unix)]
            signals: Default::default(),
            grace: 60,
            ..Shutdown::default()
        },
        ..Config::debug_default()
    };
    rocket::custom(config)
        .manage(Runs::default())
        .mount("/", routes)
}

pub fn app(routes: Vec<Route>) -> Rocket<Build> {
    bare(routes).attach(IdempotFairing::new(idempot()))
}

pub fn spied(routes: Vec<Route>) -> (Rocket<Build>, Spy) {
    let store = Spy::new(MemoryStore::builder().build());
    let idempot = Idempot::builder(store.clone()).store_backoff("1ms");
    let fairing = IdempotFairing::new(idempot.build().unwrap());
    (bare(routes).attach(fairing), store)
}

/// It ends with the test's runtime.
pub struct Server {
    pub address: SocketAddr,
    pub runs: Runs,
    pub shutdown: rocket::Shutdown,
    pub task: tokio::task::JoinHandle<()>,
}

impl Server {
    pub async fn start(rocket: Rocket<Build>) -> Self {
        let (sender, port) = oneshot::channel();
        let tell_port = AdHoc::on_liftoff("port", move |rocket| {
            sender.send(rocket.config().port).unwrap();
            Box::pin(async {})
        });
        let rocket = rocket.attach(tell_port).ignite().await.unwrap();
        Self {
            runs: rocket.state::<Runs>().unwrap().clone(),
            shutdown: rocket.shutdown(),
            task: tokio::spawn(async { drop(rocket.launch().await.unwrap()) }),
            address: (Ipv4Addr::LOCALHOST, port.await.unwrap()).into(),
        }
    }

    /// A request with a new key.
    pub fn post(&self, target: &str) -> Call {
        Call::new(self.address, target).key(new_key())
    }
}

/// The same routes without the attribute and with it.
pub struct Twins {
    plain: Server,
    pub protected: Server,
}

impl Twins {
    pub async fn start(plain: Rocket<Build>, protected: Rocket<Build>) -> Self {
        Self {
            plain: Server::start(plain).await,
            protected: Server::start(protected).await,
        }
    }

    pub fn post(&self, target: &str) -> Call {
        self.protected.post(target)
    }

    /// Asserts that both give the same response, with this status.
    pub async fn agree(&self, call: &Call, status: u16) -> Reply {
        let plain = call.clone().to(self.plain.address).send().await;
        let first = call.send().await;
        assert!(
            first.status == plain.status && first.body == plain.body,
            "{first:?} against {plain:?}"
        );
        assert_eq!(first.headers_but(&["date"]), plain.headers_but(&["date"]));
        first.ran(status)
    }

    /// And that a retry is a replay of it.
    pub async fn agree_and_replay(&self, call: &Call, status: u16) -> Reply {
        let first = self.agree(call, status).await;
        call.send().await.replays(&first);
        first
    }
}
