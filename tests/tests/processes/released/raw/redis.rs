use idempot::store::redis::redis::{Client, Connection, cmd};
use idempot_test_support::server_url;

use super::{Raw, text};

/// A line is a key, and its value in hexadecimal.
pub struct Redis(String);

impl Redis {
    fn connection(&self) -> Connection {
        Client::open(&*self.0).unwrap().get_connection().unwrap()
    }
}

impl Raw for Redis {
    const FILE: &str = "redis.txt";
    const HAS_DATES: bool = false;

    async fn open(server: &str) -> Self {
        Self(server_url(server))
    }

    fn url(&self) -> String {
        self.0.clone()
    }

    async fn load(&self, file: &[u8]) {
        let mut redis = self.connection();
        for (key, value) in text::pairs(file) {
            let value = hex::decode(value).unwrap();
            cmd("SET").arg(key).arg(value).exec(&mut redis).unwrap();
        }
    }

    async fn dump(&self) -> Vec<u8> {
        let mut redis = self.connection();
        let keys: Vec<String> = cmd("KEYS").arg("*").query(&mut redis).unwrap();
        let line = |key: String| {
            let value: Vec<u8> = cmd("GET").arg(&key).query(&mut redis).unwrap();
            format!("{key} {}", hex::encode(value))
        };
        text::file("", keys.into_iter().map(line))
    }
}
