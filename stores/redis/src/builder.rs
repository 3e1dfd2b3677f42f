//! Makes a store, and checks that the server can be one.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use idempot_redis_scripts::{DEFAULT_PREFIX, check_prefix};
use idempot_store::{Bytes, Owner, RecordId, Result, State, Store, StoreError, Token, Ttl, Write};
use redis::{RedisError, Value};

use crate::commands::{COMPLETE, Commands, READ, REMOVE, SET_LIFE};
use crate::error::translate;
use crate::link::Link;
use crate::{RedisClient, RedisStore};

/// Redis 7 brought `SET` with both `NX` and `GET`, and flags on scripts.
const OLDEST_MAJOR_VERSION: u32 = 7;

/// So many that some are sure to belong to another node, if there is one.
const TRIAL_CLAIMS: usize = 16;

const CHECK_TIMEOUT: Duration = Duration::from_secs(8);

/// The settings of a [`RedisStore`].
#[derive(Clone, Debug)]
#[must_use]
pub struct RedisStoreBuilder {
    client: RedisClient,
    prefix: String,
}

impl RedisStoreBuilder {
    pub(crate) fn new(client: RedisClient) -> Self {
        Self {
            client,
            prefix: DEFAULT_PREFIX.to_owned(),
        }
    }

    /// What each key starts with. The default is `idempot:`.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// Connects, and checks the server's version and that it takes the store's commands.
    pub async fn build(self) -> Result<RedisStore> {
        let Self { client, prefix } = self;
        check_prefix(&prefix)?;
        let store = RedisStore {
            link: Link::new(client),
            commands: Arc::new(Commands { prefix }),
        };
        tokio::time::timeout(CHECK_TIMEOUT, check(&store))
            .await
            .map_err(|_| StoreError::unavailable("Redis: the server did not answer"))??;
        Ok(store)
    }
}

async fn check(store: &RedisStore) -> Result<()> {
    match store.link.send(&redis::cmd("INFO")).await {
        Ok(info) => check_info(&info)?,
        // An ACL or a proxy may withhold `INFO`. The trials below still catch an old server.
        Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) && is_about_info(&error) => {}
        Err(error) => return Err(translate(error)),
    }

    let trials = (0..TRIAL_CLAIMS).map(|_| store.commands.claim(&trial()));
    let trials = trials.collect::<Result<Vec<_>>>()?;
    for reply in join_all(trials.iter().map(|trial| store.link.send(trial))).await {
        reply.map(drop).or_else(|error| judge_trial(store, error))?;
    }
    // A script that fails to load here is sent along with its first call.
    let loads = [&COMPLETE, &READ, &SET_LIFE, &REMOVE].map(|script| script.load());
    join_all(loads.iter().map(|load| store.link.send(load))).await;
    store.complete(&trial()).await.map(drop)
}

fn is_about_info(error: &RedisError) -> bool {
    let detail = error.detail().unwrap_or_default().to_ascii_lowercase();
    detail.contains("info") || detail.contains("unknown command")
}

/// A record that is gone in a millisecond.
fn trial() -> Write {
    let owner = Owner::new(RecordId::random(), Token::random());
    let life = Ttl::from_millis(1);
    Write::new(owner, State::Pending, Bytes::new(), Bytes::new(), life)
}

fn judge_trial(store: &RedisStore, error: RedisError) -> Result<()> {
    let fault = match (error.code(), error.detail()) {
        // A full server still replays.
        (Some("OOM"), _) => return Ok(()),
        (Some("MOVED"), _) if !store.link.client.is_cluster() => {
            "the server is a node of a cluster; use redis+cluster://"
        }
        (Some("READONLY"), _) => "the server is a read-only replica; name the primary",
        (Some("ERR"), Some("syntax error")) => "the server is too old; version 7.0 is needed",
        _ => return Err(translate(error)),
    };
    Err(StoreError::misconfigured(format!("Redis: {fault}")))
}

fn check_info(info: &Value) -> Result<()> {
    // A cluster answers with one text for each node.
    if let Value::Map(nodes) = info {
        return nodes.iter().try_for_each(|(_, info)| check_info(info));
    }
    let text: String = redis::from_redis_value_ref(info).unwrap_or_default();
    let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name));

    let version = field("redis_version:").unwrap_or_default();
    let major = version.split('.').next().map(str::parse::<u32>);
    if matches!(major, Some(Ok(major)) if major < OLDEST_MAJOR_VERSION) {
        return Err(StoreError::misconfigured(format!(
            "Redis: the server's version is {version}; {OLDEST_MAJOR_VERSION}.0 or later is needed"
        )));
    }
    if let (Some(limit), Some(policy)) = (field("maxmemory:"), field("maxmemory_policy:"))
        && limit != "0"
        && policy != "noeviction"
    {
        tracing::warn!(
            policy,
            "Redis evicts keys when it is full, which lets operations run again; \
             set `maxmemory-policy noeviction`"
        );
    }
    Ok(())
}
