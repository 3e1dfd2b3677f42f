use std::fmt;
use std::sync::Arc;

use futures_util::future::try_join_all;
use idempot_store::{
    Claim, Fence, Owner, Record, RecordId, Result, Store, Ttl, Write, async_trait, packed,
};
use redis::{Cmd, Value};

use crate::commands::{self, COMPLETE, Commands, MAX_PAYLOAD, READ, REMOVE, SET_LIFE, Script};
use crate::error::translate;
use crate::link::Link;
use crate::{RedisClient, RedisStoreBuilder};

/// How many calls of a batch are on the wire at once. The connection pipelines them; a `Pipeline`
/// could not span a cluster's slots.
const BATCH: usize = 256;

/// Records as Redis strings, one key each. Clones share one connection, which is replaced when it
/// closes, goes silent or leads to a replica.
///
/// A record that Redis evicts, or loses in a restart or a failover, lets its operation run again.
#[derive(Clone)]
pub struct RedisStore {
    pub(crate) link: Arc<Link>,
    pub(crate) commands: Arc<Commands>,
}

impl RedisStore {
    /// Connects to `redis://[user:password@]host[:port][/database]` and checks the server.
    ///
    /// `rediss://` uses TLS, and `valkey://` and `valkeys://` are aliases. With `+cluster` after the
    /// scheme, the URL names one or more nodes of a cluster, separated by commas. The options are
    /// `prefix`, and for TLS `ca_file`, `cert_file` and `key_file`.
    pub async fn connect(url: &str) -> Result<Self> {
        crate::url::parse(url)?.build().await
    }

    /// Starts from the app's `Client`, `ConnectionManager` or `ClusterClient`.
    pub fn builder(client: impl Into<RedisClient>) -> RedisStoreBuilder {
        RedisStoreBuilder::new(client.into())
    }

    async fn run(&self, script: &Script, by_hash: Cmd) -> Result<Value> {
        match self.link.send(&by_hash).await {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                // Boxed to keep this rare path out of the size of every call's future.
                Box::pin(self.link.send(&script.with_source(&by_hash))).await
            }
            reply => reply,
        }
        .map_err(translate)
    }

    async fn set_life(&self, id: RecordId, fence: &[u8], ttl: Ttl) -> Result<Fence> {
        let command = self.commands.set_life(id, fence, ttl);
        commands::fence(self.run(&SET_LIFE, command).await?)
    }

    async fn remove(&self, id: RecordId, fence: &[u8]) -> Result<Fence> {
        commands::fence(self.run(&REMOVE, self.commands.remove(id, fence)).await?)
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore")
            .field("client", &self.link.client)
            .field("prefix", &self.commands.prefix)
            .finish()
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn claim(&self, write: &Write) -> Result<Claim> {
        let standing = match self.link.send(&self.commands.claim(write)?).await {
            Ok(reply) => commands::earlier_record(write.id, reply)?,
            // A full server refuses every `SET`, also one that would only have read a record.
            Err(error) if error.code() == Some("OOM") => {
                Some(self.get(write.id).await?.ok_or_else(|| translate(error))?)
            }
            Err(error) => return Err(translate(error)),
        };
        Ok(standing.map_or(Claim::Owned, |record| Claim::judge(write, record)))
    }

    async fn renew(&self, owner: Owner, lease: Ttl) -> Result<Fence> {
        self.set_life(owner.id, &packed::pending_prefix(owner.token), lease)
            .await
    }

    async fn complete(&self, write: &Write) -> Result<Fence> {
        commands::fence(self.run(&COMPLETE, self.commands.complete(write)?).await?)
    }

    async fn release(&self, owner: Owner) -> Result<()> {
        let fence = packed::pending_prefix(owner.token);
        self.remove(owner.id, &fence).await.map(drop)
    }

    async fn get(&self, id: RecordId) -> Result<Option<Record>> {
        commands::dated_record(id, self.run(&READ, self.commands.read(id)).await?)
    }

    async fn set_ttl(&self, owner: Owner, ttl: Ttl) -> Result<Fence> {
        self.set_life(owner.id, &packed::owner_prefix(owner.token), ttl)
            .await
    }

    async fn delete(&self, owner: Owner) -> Result<Fence> {
        self.remove(owner.id, &packed::owner_prefix(owner.token))
            .await
    }

    async fn claim_many(&self, writes: &[Write]) -> Result<Vec<Claim>> {
        let mut claims = Vec::with_capacity(writes.len());
        for batch in writes.chunks(BATCH) {
            claims.extend(try_join_all(batch.iter().map(|write| self.claim(write))).await?);
        }
        Ok(claims)
    }

    async fn get_many(&self, ids: &[RecordId]) -> Result<Vec<Option<Record>>> {
        let mut records = Vec::with_capacity(ids.len());
        for batch in ids.chunks(BATCH) {
            records.extend(try_join_all(batch.iter().map(|id| self.get(*id))).await?);
        }
        Ok(records)
    }

    async fn close(&self) -> Result<()> {
        self.link.close();
        Ok(())
    }

    fn max_payload(&self) -> Option<usize> {
        Some(MAX_PAYLOAD)
    }
}
