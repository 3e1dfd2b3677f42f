//! Choosing a store by URL. No message here quotes more of a URL than its scheme.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use idempot_store::Store;

use crate::{Error, Result};

const SCHEMES: &str = "memory://, sqlite://, postgres://, mysql://, redis://, rediss://, \
    redis+cluster://, memcached://, mongodb://, dynamodb://, upstash:// or d1://";

/// Connects to the store that the URL names, for [`Idempot::builder`](crate::Idempot::builder).
///
/// | scheme | feature |
/// |---|---|
/// | `memory://`, with `?max_bytes=256MiB` | `memory`, on by default |
/// | `sqlite://`, `sqlite3://` | `sqlite` |
/// | `postgres://`, `postgresql://` | `postgres` |
/// | `mysql://`, `mariadb://` | `mysql` |
/// | `redis://`, `rediss://`, `valkey://`, `valkeys://`, each also with `+cluster` or `+sentinel` | `redis` |
/// | `memcached://`, `memcache://` | `memcached` |
/// | `mongodb://`, `mongodb+srv://` | `mongodb` |
/// | `dynamodb://`, `dynamo://` | `dynamodb` |
/// | `upstash://` | `upstash` |
/// | `d1://` | `d1` |
/// | `tiered+` before any of them, for a memory cache in front | `tiered` |
pub async fn connect(url: impl AsRef<str>) -> Result<Arc<dyn Store>> {
    // A line of an env file keeps its quotes under some loaders, and a secret file its newline.
    let url = url.as_ref().trim();
    let url = ['"', '\'']
        .iter()
        .find_map(|&quote| url.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(url);
    let is_scheme = |scheme: &str| {
        scheme
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '+')
    };
    let Some((scheme, rest)) = url.split_once(':').filter(|(scheme, _)| is_scheme(scheme)) else {
        return Err(Error::misconfigured(format!(
            "the store's URL has no scheme; begin it with {SCHEMES}"
        )));
    };
    let scheme = scheme.to_ascii_lowercase();
    match scheme.strip_prefix("tiered+") {
        None => open(&scheme, rest).await,
        #[cfg(feature = "tiered")]
        Some(scheme) => {
            let cache = idempot_memory::MemoryStore::builder()
                .max_bytes(64 << 20)
                .build();
            Ok(Arc::new(idempot_tiered::TieredStore::new(
                cache,
                open(scheme, rest).await?,
            )))
        }
        #[cfg(not(feature = "tiered"))]
        Some(_) => Err(feature_off("tiered")),
    }
}

/// Boxed, or each build of the app would compile the connecting of every store that it has on.
fn open<'a>(scheme: &'a str, rest: &'a str) -> BoxFuture<'a, Result<Arc<dyn Store>>> {
    Box::pin(open_by_scheme(scheme, rest))
}

async fn open_by_scheme(scheme: &str, rest: &str) -> Result<Arc<dyn Store>> {
    macro_rules! with_feature {
        ($feature:literal, $connect:path) => {{
            #[cfg(feature = $feature)]
            let store = Box::pin($connect(&format!("{scheme}:{rest}")))
                .await
                .map(shared)
                .map_err(Error::from);
            #[cfg(not(feature = $feature))]
            let store = Err(feature_off($feature));
            store
        }};
    }
    match scheme {
        "memory" => with_feature!("memory", memory),
        "sqlite" | "sqlite3" => with_feature!("sqlite", idempot_sqlite::SqliteStore::connect),
        "postgres" | "postgresql" => {
            with_feature!("postgres", idempot_postgres::PostgresStore::connect)
        }
        "mysql" | "mariadb" => with_feature!("mysql", idempot_mysql::MySqlStore::connect),
        _ if scheme.starts_with("redis") || scheme.starts_with("valkey") => {
            with_feature!("redis", idempot_redis::RedisStore::connect)
        }
        "memcached" | "memcache" => {
            with_feature!("memcached", idempot_memcached::MemcachedStore::connect)
        }
        "mongodb" | "mongodb+srv" => {
            with_feature!("mongodb", idempot_mongodb::MongoDbStore::connect)
        }
        "dynamodb" | "dynamo" => {
            with_feature!("dynamodb", idempot_dynamodb::DynamoDbStore::connect)
        }
        "upstash" => with_feature!("upstash", idempot_upstash::UpstashStore::connect),
        "d1" => with_feature!("d1", idempot_d1::D1Store::connect),
        "kv" => Err(Error::misconfigured(
            "Workers KV has no atomic claim, so it can only be the cache of a `KvTieredStore`",
        )),
        // Without slashes, what looks like a scheme may be a user's name or a token.
        _ if rest.starts_with("//") => Err(Error::misconfigured(format!(
            "no store has the scheme {scheme}://; use {SCHEMES}"
        ))),
        _ => Err(Error::misconfigured(format!(
            "the store's URL has no known scheme; begin it with {SCHEMES}"
        ))),
    }
}

#[cfg(feature = "memory")]
async fn memory(url: &str) -> idempot_store::Result<idempot_memory::MemoryStore> {
    use idempot_store::StoreError;

    let (place, options) = url.split_once('?').unwrap_or((url, ""));
    if place.trim_end_matches('/') != "memory:" {
        return Err(StoreError::misconfigured(
            "the memory store has no host or path; write `memory://`",
        ));
    }
    let builder = idempot_memory::MemoryStore::builder();
    if options.is_empty() {
        return Ok(builder.build());
    }
    let size = options
        .strip_prefix("max_bytes=")
        .ok_or("the memory store's one option is `max_bytes`".to_owned());
    let size = size
        .and_then(idempot_options::size)
        .map_err(StoreError::misconfigured)?;
    Ok(builder.max_bytes(size).build())
}

#[allow(dead_code, reason = "unused where no store's feature is on")]
fn shared(store: impl Store) -> Arc<dyn Store> {
    Arc::new(store)
}

#[allow(dead_code, reason = "unused where every store's feature is on")]
fn feature_off(feature: &str) -> Error {
    Error::misconfigured(format!(
        "this build has no {feature} store; turn on the feature `{feature}` of the idempot crate in your Cargo.toml"
    ))
}
