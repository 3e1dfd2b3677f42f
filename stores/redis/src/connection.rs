//! The kinds of client, and one connection made from any of them.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;
use std::{fmt, io};

use redis::aio::{ConnectionLike, ConnectionManager, MultiplexedConnection};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::socket2::{SockRef, TcpKeepalive};
use redis::{AsyncConnectionConfig, Client, Cmd, ConnectionAddr, RedisResult, Value};
use rustls::crypto::{CryptoProvider, ring};
use tokio::net::TcpStream;
use tokio::task::AbortHandle;

/// Covers the name lookup, TLS and logging in.
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);

/// How many commands, and how many bytes of them, may wait for one write to the socket.
const QUEUED_COMMANDS: usize = 1024;
const QUEUED_BYTES: usize = 64 << 10;

/// What a [`RedisStore`](crate::RedisStore) can be built from: a [`Client`], a
/// [`ConnectionManager`] or a [`ClusterClient`], each through `From`.
#[derive(Clone)]
pub struct RedisClient(Kind);

#[derive(Clone)]
enum Kind {
    Single(Box<Client>),
    Manager(ConnectionManager),
    Cluster(Box<ClusterClient>),
}

impl From<Client> for RedisClient {
    fn from(client: Client) -> Self {
        Self(Kind::Single(Box::new(client)))
    }
}

impl From<ConnectionManager> for RedisClient {
    fn from(manager: ConnectionManager) -> Self {
        Self(Kind::Manager(manager))
    }
}

impl From<ClusterClient> for RedisClient {
    fn from(client: ClusterClient) -> Self {
        Self(Kind::Cluster(Box::new(client)))
    }
}

impl fmt::Debug for RedisClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Single(client) => write!(f, "Client({})", client.get_connection_info().addr()),
            Kind::Manager(_) => f.write_str("ConnectionManager"),
            Kind::Cluster(_) => f.write_str("ClusterClient"),
        }
    }
}

impl RedisClient {
    pub(crate) fn is_cluster(&self) -> bool {
        matches!(self.0, Kind::Cluster(_))
    }

    pub(crate) async fn open(&self) -> RedisResult<Connection> {
        let opening = async {
            match &self.0 {
                Kind::Single(client) => open_single(client).await,
                Kind::Manager(manager) => Ok(Connection::Manager(manager.clone())),
                Kind::Cluster(client) => {
                    client.get_async_connection().await.map(Connection::Cluster)
                }
            }
        };
        let silent = |_| io::Error::new(io::ErrorKind::TimedOut, "the server did not answer");
        tokio::time::timeout(OPEN_TIMEOUT, opening)
            .await
            .map_err(silent)?
    }
}

pub(crate) enum Connection {
    /// With the task that moves its bytes, unless the driver owns that.
    Single(MultiplexedConnection, Option<AbortHandle>),
    Manager(ConnectionManager),
    Cluster(ClusterConnection),
}

impl Connection {
    pub(crate) async fn send(&self, command: &Cmd) -> RedisResult<Value> {
        let reply = match self {
            Self::Single(single, _) => single.clone().send_packed_command(command).await,
            Self::Manager(manager) => manager.clone().req_packed_command(command).await,
            Self::Cluster(cluster) => cluster.clone().req_packed_command(command).await,
        };
        match reply? {
            Value::ServerError(refusal) => Err(refusal.into()),
            value => Ok(value),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Self::Single(_, Some(task)) = self {
            task.abort();
        }
    }
}

async fn open_single(client: &Client) -> RedisResult<Connection> {
    // The engine times each call, so the driver needs no timer of its own.
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(None)
        .set_response_timeout(None)
        .set_pipeline_buffer_size(QUEUED_COMMANDS)
        .set_write_backpressure_boundary(QUEUED_BYTES);
    let info = client.get_connection_info();
    let ConnectionAddr::Tcp(host, port) = info.addr() else {
        if matches!(info.addr(), ConnectionAddr::TcpTls { .. }) {
            choose_tls_provider();
        }
        let connection = client.get_multiplexed_async_connection_with_config(&config);
        return Ok(Connection::Single(connection.await?, None));
    };

    // Only over a stream that it is handed does the driver let us run its task.
    let stream = TcpStream::connect((host.as_str(), *port)).await?;
    stream.set_nodelay(true)?;
    let chosen = info.tcp_settings().keepalive().cloned();
    SockRef::from(&stream).set_tcp_keepalive(&chosen.unwrap_or_else(keepalive))?;
    let (connection, driver) =
        MultiplexedConnection::new_with_config(info.redis_settings(), stream, config).await?;
    let task = tokio::spawn(after_other_tasks(driver)).abort_handle();
    Ok(Connection::Single(connection, Some(task)))
}

/// Sends the task to the back of the queue each time it is woken.
///
/// Tokio runs a woken task right after the one that woke it, which would cost a system call for
/// every command. This way, all callers that are ready queue their commands for one write.
async fn after_other_tasks(task: impl Future<Output = ()>) {
    let mut task = pin!(task);
    let mut waited = false;
    poll_fn(|context| {
        waited = !waited;
        if waited {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        task.as_mut().poll(context)
    })
    .await;
}

/// Keeps address translators from forgetting an idle connection.
pub(crate) fn keepalive() -> TcpKeepalive {
    TcpKeepalive::new().with_time(Duration::from_secs(60))
}

/// The driver takes the process's provider, and panics if there is none and the build holds two.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but needs no aws-lc build"
)]
pub(crate) fn choose_tls_provider() {
    if CryptoProvider::get_default().is_none() {
        let _ = ring::default_provider().install_default();
    }
}
