use idempot::store::memcached::async_memcached::{AsciiProtocol, Client};
use idempot_test_support::server_url;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use url::Url;

use super::{Raw, text};

/// A line is a key, and its value in hexadecimal.
pub struct Memcached(Url);

impl Memcached {
    async fn client(&self) -> Client {
        Client::new(format!("tcp://{}", self.0.authority()))
            .await
            .unwrap()
    }

    async fn keys(&self) -> Vec<String> {
        let mut stream = TcpStream::connect(self.0.authority()).await.unwrap();
        stream
            .write_all(b"lru_crawler metadump hash\r\n")
            .await
            .unwrap();
        let (mut lines, mut keys) = (BufReader::new(stream).lines(), Vec::new());
        while let Some((field, _)) = lines.next_line().await.unwrap().unwrap().split_once(' ') {
            let (_, key) = url::form_urlencoded::parse(field.as_bytes())
                .next()
                .unwrap();
            keys.push(key.into_owned());
        }
        keys
    }
}

impl Raw for Memcached {
    const FILE: &str = "memcached.txt";
    const HAS_DATES: bool = false;

    async fn open(server: &str) -> Self {
        Self(server_url(server).parse().unwrap())
    }

    fn url(&self) -> String {
        self.0.to_string()
    }

    async fn load(&self, file: &[u8]) {
        let mut client = self.client().await;
        for (key, value) in text::pairs(file) {
            let value = hex::decode(value).unwrap();
            client.set(key, &value[..], None, None).await.unwrap();
        }
    }

    async fn dump(&self) -> Vec<u8> {
        let (mut client, mut lines) = (self.client().await, Vec::new());
        for key in self.keys().await {
            let item = client.get(&key).await.unwrap().unwrap();
            lines.push(format!("{key} {}", hex::encode(item.data.unwrap())));
        }
        text::file("", lines)
    }
}
