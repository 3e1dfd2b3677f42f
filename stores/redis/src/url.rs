//! Reads a store URL. No message quotes it: in a malformed URL, any part may be the password.

use std::time::Duration;

use idempot_store::{Result, StoreError};
use redis::cluster::ClusterClient;
use redis::io::tcp::TcpSettings;
use redis::{Client, ClientTlsConfig, ConnectionInfo, IntoConnectionInfo, TlsCertificates};

use crate::connection::{choose_tls_provider, keepalive};
use crate::{RedisClient, RedisStore, RedisStoreBuilder};

/// The driver's own 16 retries, over a second apart, would outlast every caller.
const CLUSTER_RETRIES: u32 = 3;
const CLUSTER_RETRY_WAIT_MILLIS: (u64, u64) = (10, 100);
const CLUSTER_NODE_TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Default)]
struct Options {
    prefix: Option<String>,
    ca: Option<Vec<u8>>,
    cert: Option<Vec<u8>>,
    key: Option<Vec<u8>>,
}

pub(crate) fn parse(url: &str) -> Result<RedisStoreBuilder> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    let cluster = scheme.ends_with("+cluster");
    let tls = match scheme.strip_suffix("+cluster").unwrap_or(&scheme) {
        "redis" | "valkey" => false,
        "rediss" | "valkeys" => true,
        _ => {
            return Err(wrong(
                "must start with redis://, rediss://, redis+cluster:// or rediss+cluster://",
            ));
        }
    };
    if rest.contains('#') {
        return Err(wrong("has a `#`; write it as %23"));
    }
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut options = Options::parse(query)?;
    let certificates = options.certificates(tls)?;
    let mut nodes = nodes(location, tls)?;
    if tls {
        choose_tls_provider();
    }

    let client = if cluster {
        cluster_client(nodes, certificates).map(RedisClient::from)
    } else {
        let (Some(node), None) = (nodes.pop(), nodes.pop()) else {
            return Err(wrong("names several hosts, which needs redis+cluster://"));
        };
        match certificates {
            Some(certificates) => Client::build_with_tls(node, certificates),
            None => Client::open(node),
        }
        .map(RedisClient::from)
    };
    let builder = RedisStore::builder(client.map_err(|error| wrong(&format!("fails: {error}")))?);
    Ok(match options.prefix {
        Some(prefix) => builder.prefix(prefix),
        None => builder,
    })
}

fn wrong(fault: &str) -> StoreError {
    StoreError::misconfigured(format!("the Redis URL {fault}"))
}

/// Splits `user:password@a,b/database` into one address for each host.
fn nodes(location: &str, tls: bool) -> Result<Vec<ConnectionInfo>> {
    let (authority, database) = location.split_once('/').unwrap_or((location, ""));
    let (credentials, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let scheme = if tls { "rediss" } else { "redis" };
    let node = |host| {
        let node = format!("{scheme}://{credentials}{host}/{database}").into_connection_info();
        let node = node.map_err(|_| {
            wrong("has a bad host, port or database number, or a password that needs %-encoding")
        })?;
        Ok(node.set_tcp_settings(tcp_settings()))
    };
    hosts.split(',').map(node).collect()
}

fn tcp_settings() -> TcpSettings {
    TcpSettings::default()
        .set_nodelay(true)
        .set_keepalive(keepalive())
}

fn cluster_client(
    nodes: Vec<ConnectionInfo>,
    certificates: Option<TlsCertificates>,
) -> redis::RedisResult<ClusterClient> {
    let builder = ClusterClient::builder(nodes)
        .tcp_settings(tcp_settings())
        .connection_timeout(CLUSTER_NODE_TIMEOUT)
        .retries(CLUSTER_RETRIES)
        .min_retry_wait(CLUSTER_RETRY_WAIT_MILLIS.0)
        .max_retry_wait(CLUSTER_RETRY_WAIT_MILLIS.1);
    match certificates {
        Some(certificates) => builder.certs(certificates).build(),
        None => builder.build(),
    }
}

impl Options {
    fn parse(query: &str) -> Result<Self> {
        let mut options = Self::default();
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
            let file = || match std::fs::read(&*value) {
                Ok(pem) if pem.windows(10).any(|bytes| bytes == b"-----BEGIN") => Ok(Some(pem)),
                Ok(_) => Err(wrong(&format!("has a `{name}` that is not in PEM form"))),
                Err(error) => Err(wrong(&format!("has an unreadable `{name}`: {error}"))),
            };
            match &*name {
                "prefix" => options.prefix = Some(value.into_owned()),
                "ca_file" => options.ca = file()?,
                "cert_file" => options.cert = file()?,
                "key_file" => options.key = file()?,
                _ => {
                    return Err(wrong(
                        "has an unknown option; it takes prefix, ca_file, cert_file and key_file",
                    ));
                }
            }
        }
        Ok(options)
    }

    fn certificates(&mut self, tls: bool) -> Result<Option<TlsCertificates>> {
        let client_tls = match (self.cert.take(), self.key.take()) {
            (Some(client_cert), Some(client_key)) => Some(ClientTlsConfig {
                client_cert,
                client_key,
            }),
            (None, None) if self.ca.is_none() => return Ok(None),
            (None, None) => None,
            _ => return Err(wrong("needs both `cert_file` and `key_file`, or neither")),
        };
        if !tls {
            return Err(wrong("names a certificate, which needs rediss://"));
        }
        Ok(Some(TlsCertificates {
            client_tls,
            root_cert: self.ca.take(),
        }))
    }
}
