use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use idempot_store::{
    Bytes, Claim, Fence, Owner, Purger, Record, RecordId, Result, State, Store, StoreError, Token,
    Transaction, Transactions, Ttl, Write, async_trait,
};
use sqlx::ConnectOptions;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::failure::at_start;
use crate::own_pool::{CONNECT_TIMEOUT, OwnPool};
use crate::pool::Pool;
use crate::settings::Address;
use crate::transaction::SqlTransaction;
use crate::{Dialect, Failure, Settings};

/// A store on one table.
pub struct SqlStore<D: Dialect> {
    pool: Pool<D>,
    dialect: Arc<D>,
    /// One permit for each transaction that may be open.
    turns: Arc<Semaphore>,
    purger: Purger,
}

impl<D: Dialect> SqlStore<D> {
    /// Opens the store on a pool of its own.
    pub async fn connect(url: &str) -> Result<Self> {
        let address = Address::parse::<D>(url)?;
        let options = ConnectOptions::from_url(&address.driver_url)
            .map_err(|error| Failure::from(error).into_error::<D>())?;
        let pool = Pool::Own(Arc::new(OwnPool::new(options, address.max_connections)));
        Self::open(pool, address.max_connections, address.settings).await
    }

    /// Opens the store on the app's pool.
    pub async fn with_pool(pool: sqlx::Pool<D::Database>, settings: Settings) -> Result<Self> {
        let size = pool.options().get_max_connections();
        Self::open(Pool::App(pool), size, settings).await
    }

    async fn open(pool: Pool<D>, size: u32, settings: Settings) -> Result<Self> {
        settings.check()?;
        if size < 2 {
            return Err(StoreError::misconfigured(
                "`max_connections` must be at least 2: \
                 a lease is renewed on one connection while a transaction holds another",
            ));
        }
        let purge_interval = settings.purge_interval;
        let opening = pool.call(settings, |db, settings| D::open(db, settings));
        let dialect = Arc::new(bounded::<D, _>(opening).await.map_err(at_start)?);

        let purger = Purger::spawn(purge_interval, {
            let (pool, dialect) = (pool.clone(), dialect.clone());
            move |limit| bounded::<D, _>(purge(pool.clone(), dialect.clone(), limit))
        });
        let kept_for_calls = size.div_ceil(5);
        let store = Self {
            pool,
            dialect,
            turns: Arc::new(Semaphore::new((size - kept_for_calls) as usize)),
            purger,
        };
        bounded::<D, _>(store.probe()).await.map_err(at_start)?;
        Ok(store)
    }

    /// Takes a record through its life, so that a missing grant, column or primary key shows now.
    async fn probe(&self) -> Result<()> {
        let id = RecordId::random();
        let bytes = Bytes::from_static(b"\0\xff probe ");
        let [first, second] = [Token::random(), Token::random()].map(|token| {
            let (owner, ttl) = (Owner::new(id, token), Ttl::from_millis(60_000));
            Write::new(owner, State::Pending, bytes.clone(), bytes.clone(), ttl)
        });
        let won = self.claim(&first).await? == Claim::Owned;
        let seen = self.claim(&second).await?.taken();
        self.release(first.owner()).await?;
        self.release(second.owner()).await?;
        if won && seen.is_some_and(|seen| seen.with_remaining(first.ttl) == first.to_record()) {
            return Ok(());
        }
        Err(StoreError::misconfigured(format!(
            "the table {} does not keep one record for each id: compare it with the store's DDL",
            self.dialect.table()
        )))
    }

    async fn change_life(&self, owner: Owner, ttl: Ttl, only_pending: bool) -> Result<Fence> {
        let arguments = (self.dialect.clone(), owner, ttl, only_pending);
        let call = self.pool.call(arguments, |db, (sql, owner, ttl, pending)| {
            sql.set_ttl(db, *owner, *ttl, *pending)
        });
        call.await
    }

    async fn remove(&self, owner: Owner, only_pending: bool) -> Result<Fence> {
        let arguments = (self.dialect.clone(), owner, only_pending);
        let call = self.pool.call(arguments, |db, (sql, owner, pending)| {
            sql.delete(db, *owner, *pending)
        });
        call.await
    }
}

/// A time-out for the calls that the engine does not make, and so does not limit.
async fn bounded<D: Dialect, T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    let silence = |_| Err(Failure::silence::<D>().into_error::<D>());
    timeout(CONNECT_TIMEOUT, call).await.unwrap_or_else(silence)
}

async fn purge<D: Dialect>(pool: Pool<D>, dialect: Arc<D>, limit: usize) -> Result<usize> {
    let call = pool.call((dialect, limit), |db, (sql, limit)| sql.purge(db, *limit));
    call.await
}

/// A server would cut a long value short or hang up, depending on its settings.
pub(crate) fn check_size(dialect: &impl Dialect, write: &Write) -> Result<()> {
    if write.fingerprint.len() > u8::MAX.into() {
        return Err(StoreError::too_large("a fingerprint has at most 255 bytes"));
    }
    match dialect.max_payload() {
        limit if write.payload.len() > limit => Err(StoreError::too_large(format!(
            "the server takes a payload of at most {limit} bytes"
        ))),
        _ => Ok(()),
    }
}

#[async_trait]
impl<D: Dialect> Store for SqlStore<D> {
    async fn claim(&self, write: &Write) -> Result<Claim> {
        check_size(&*self.dialect, write)?;
        let arguments = (self.dialect.clone(), write.clone());
        let call = self
            .pool
            .call(arguments, |db, (sql, write)| sql.claim(db, write));
        call.await
    }

    async fn renew(&self, owner: Owner, lease: Ttl) -> Result<Fence> {
        self.change_life(owner, lease, true).await
    }

    async fn complete(&self, write: &Write) -> Result<Fence> {
        check_size(&*self.dialect, write)?;
        let arguments = (self.dialect.clone(), write.clone());
        let call = self
            .pool
            .call(arguments, |db, (sql, write)| sql.complete(db, write));
        call.await
    }

    async fn release(&self, owner: Owner) -> Result<()> {
        self.remove(owner, true).await.map(drop)
    }

    async fn get(&self, id: RecordId) -> Result<Option<Record>> {
        let arguments = (self.dialect.clone(), id);
        let call = self.pool.call(arguments, |db, (sql, id)| sql.get(db, *id));
        call.await
    }

    async fn set_ttl(&self, owner: Owner, ttl: Ttl) -> Result<Fence> {
        self.change_life(owner, ttl, false).await
    }

    async fn delete(&self, owner: Owner) -> Result<Fence> {
        self.remove(owner, false).await
    }

    async fn purge_expired(&self, limit: usize) -> Result<usize> {
        purge(self.pool.clone(), self.dialect.clone(), limit).await
    }

    async fn close(&self) -> Result<()> {
        self.purger.stop();
        if let Pool::Own(pool) = &self.pool {
            pool.close().await;
        }
        Ok(())
    }

    fn max_payload(&self) -> Option<usize> {
        Some(self.dialect.max_payload())
    }

    fn transactions(&self) -> Option<&dyn Transactions> {
        Some(self)
    }
}

#[async_trait]
impl<D: Dialect> Transactions for SqlStore<D> {
    fn connection_type(&self) -> TypeId {
        TypeId::of::<D::Connection>()
    }

    async fn begin(&self) -> Result<Box<dyn Transaction>> {
        let turn = self.turns.clone().acquire_owned().await;
        let turn = turn.expect("the semaphore is never closed");
        let transaction = SqlTransaction::begin(self.pool.clone(), self.dialect.clone(), turn);
        Ok(Box::new(transaction.await?))
    }
}

impl<D: Dialect> fmt::Debug for SqlStore<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.dialect.table())
    }
}
