//! A server of the test's own, for settings and failures that the shared one must not have.

use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use idempot_memcached::async_memcached::Client;
use tempfile::TempDir;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, UnixStream};

pub struct Server {
    process: Child,
    directory: TempDir,
    flags: Vec<String>,
}

impl Server {
    pub async fn start(flags: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let flags: Vec<_> = flags.iter().map(ToString::to_string).collect();
        let server = Self {
            process: spawn(&directory, &flags),
            directory,
            flags,
        };
        server.await_socket().await;
        server
    }

    pub fn url(&self) -> String {
        format!("memcached://{}", self.socket().display())
    }

    pub fn driver_address(&self) -> String {
        format!("unix://{}", self.socket().display())
    }

    pub async fn client(&self) -> Client {
        Client::new(self.driver_address()).await.unwrap()
    }

    pub async fn stat(&self, name: &str) -> u64 {
        let stats = self.client().await.stats().await.unwrap();
        stats[name].parse().unwrap()
    }

    /// A loopback address that leads to this server, for URLs with a user name.
    pub async fn tcp_address(&self) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, socket) = (listener.local_addr().unwrap(), self.socket());
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let mut far = UnixStream::connect(&socket).await.unwrap();
                tokio::spawn(async move { copy_bidirectional(&mut near, &mut far).await });
            }
        });
        address.to_string()
    }

    pub fn stop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub async fn start_again(&mut self) {
        self.process = spawn(&self.directory, &self.flags);
        self.await_socket().await;
    }

    pub fn socket(&self) -> PathBuf {
        self.directory.path().join("socket")
    }

    async fn await_socket(&self) {
        for _ in 0..3000 {
            if UnixStream::connect(self.socket()).await.is_ok() {
                return;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("memcached did not start");
    }
}

fn spawn(directory: &TempDir, flags: &[String]) -> Child {
    // Memcached ignores the user unless it is started as root, which it then has to be told.
    Command::new("memcached")
        .args(["--user=root", "--threads=1", "--unix-socket"])
        .arg(directory.path().join("socket"))
        .args(flags)
        .spawn()
        .expect("memcached is installed")
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}
