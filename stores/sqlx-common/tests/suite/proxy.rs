//! A TCP relay on loopback, which counts round trips and breaks connections on request.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::Url;

pub struct Proxy {
    pub url: Url,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    links: Mutex<JoinSet<io::Result<()>>>,
    states: Mutex<Vec<Arc<LinkState>>>,
    round_trips: AtomicUsize,
    down: AtomicBool,
    delay: Mutex<Duration>,
}

#[derive(Default)]
struct LinkState {
    /// It passes nothing on, not even its end.
    frozen: AtomicBool,
    client_spoke_last: AtomicBool,
}

impl Proxy {
    pub async fn start(server: &Url, default_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut url = server.clone();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port()))
            .unwrap();
        let host = server.host_str().unwrap();
        let target = format!("{host}:{}", server.port().unwrap_or(default_port));

        let shared = Arc::new(Shared::default());
        let proxy = Self {
            url,
            shared: shared.clone(),
        };
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let state = Arc::<LinkState>::default();
                shared.states.lock().unwrap().push(state.clone());
                if !shared.down.load(SeqCst) {
                    let link = relay(client, target.clone(), state, shared.clone());
                    shared.links.lock().unwrap().spawn(link);
                }
            }
        });
        proxy
    }

    /// Closes every connection.
    pub async fn cut(&self) {
        let mut links = std::mem::take(&mut *self.shared.links.lock().unwrap());
        links.shutdown().await;
    }

    /// Silences the connections so far. New ones work.
    pub fn freeze(&self) {
        for link in self.shared.states.lock().unwrap().iter() {
            link.frozen.store(true, SeqCst);
        }
    }

    /// Silences the connections that are waiting for a reply just now.
    pub fn freeze_busy(&self) {
        for link in self.shared.states.lock().unwrap().iter() {
            link.frozen
                .store(link.client_spoke_last.load(SeqCst), SeqCst);
        }
    }

    /// While down, it hangs up on new connections.
    pub fn set_down(&self, down: bool) {
        self.shared.down.store(down, SeqCst);
    }

    /// Holds back each of the server's messages.
    pub fn set_delay(&self, delay: Duration) {
        *self.shared.delay.lock().unwrap() = delay;
    }

    pub fn connections(&self) -> usize {
        self.shared.states.lock().unwrap().len()
    }

    /// How often a client has spoken after its server did, since the last call.
    pub fn take_round_trips(&self) -> usize {
        self.shared.round_trips.swap(0, SeqCst)
    }
}

async fn relay(
    mut client: TcpStream,
    target: String,
    state: Arc<LinkState>,
    shared: Arc<Shared>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut up, mut down) = (vec![0; 16_384], vec![0; 16_384]);
    loop {
        let (from_client, read) = tokio::select! {
            read = client.read(&mut up) => (true, read),
            read = server.read(&mut down) => (false, read),
        };
        if state.frozen.load(SeqCst) {
            std::future::pending::<()>().await;
        }
        let len = match read? {
            0 => return Ok(()),
            len => len,
        };
        let client_spoke_last = state.client_spoke_last.swap(from_client, SeqCst);
        if from_client {
            shared
                .round_trips
                .fetch_add((!client_spoke_last).into(), SeqCst);
            server.write_all(&up[..len]).await?;
        } else {
            let delay = *shared.delay.lock().unwrap();
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            client.write_all(&down[..len]).await?;
        }
    }
}
