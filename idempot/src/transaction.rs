//! Lending an operation the transaction that its record commits in.

use std::any::{Any, TypeId, type_name};
use std::ops::DerefMut;
use std::sync::Arc;

use idempot_store::{StoreError, Transaction};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::engine::Policy;
use crate::{Error, Idempot, Result};

/// A connection through which an operation writes in its record's transaction.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the connection of `transaction`",
    label = "not a connection that a store lends",
    note = "write `&mut PgConnection` or `&mut MySqlConnection`, from sqlx 0.9, and turn on idempot's `postgres` or `mysql` feature"
)]
pub trait Connection: Any + Send {}

#[cfg(feature = "postgres")]
#[diagnostic::do_not_recommend]
impl Connection for idempot_postgres::sqlx::PgConnection {}

#[cfg(feature = "mysql")]
#[diagnostic::do_not_recommend]
impl Connection for idempot_mysql::sqlx::MySqlConnection {}

/// The kind of connection that an operation asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wanted {
    id: TypeId,
    name: &'static str,
}

impl Wanted {
    pub(crate) fn of<C: Connection>() -> Self {
        Self {
            id: TypeId::of::<C>(),
            name: type_name::<C>(),
        }
    }

    /// Refuses, before anything is claimed, what could not be run exactly once.
    pub(crate) fn check(self, idempot: &Idempot, policy: &Policy) -> Result<()> {
        if policy.fail_open {
            return Err(Error::misconfigured(
                "`transaction` cannot run without its store; set `fail_open` to `false` here",
            ));
        }
        if idempot
            .store()
            .transactions()
            .map(|store| store.connection_type())
            != Some(self.id)
        {
            let name = self.name.rsplit("::").next().unwrap_or_default();
            return Err(Error::misconfigured(format!(
                "`transaction` needs a store that lends a `{name}`; keep the records in the database that the operation writes to"
            )));
        }
        Ok(())
    }
}

type Place = Option<Box<dyn Transaction>>;

/// Where the engine finds the transaction again, however the operation has ended.
#[derive(Clone, Default)]
pub(crate) struct Slot(Arc<Mutex<Place>>);

impl Slot {
    pub(crate) async fn open(self, idempot: &Idempot) -> Result<Lent> {
        let transactions = idempot.store().transactions().ok_or_else(missing)?;
        let mut place = self.0.lock_owned().await;
        let begun = transactions.begin().await;
        *place = Some(begun.map_err(|error| idempot.0.store.report(None, Error::store(error)))?);
        Ok(Lent(place))
    }

    pub(crate) fn take(self) -> Result<Box<dyn Transaction>, StoreError> {
        self.0
            .try_lock()
            .ok()
            .and_then(|mut place| place.take())
            .ok_or_else(missing)
    }
}

fn missing() -> StoreError {
    StoreError::misconfigured("the operation's transaction is gone")
}

pub(crate) struct Lent(OwnedMutexGuard<Place>);

impl Lent {
    /// Panics unless `C` is what [`Wanted::check`] has passed.
    pub(crate) fn connection<C: Any + Send>(
        lent: Option<Self>,
    ) -> impl DerefMut<Target = C> + Send {
        lent.and_then(|lent| {
            OwnedMutexGuard::try_map(lent.0, |place| place.as_mut()?.connection().downcast_mut())
                .ok()
        })
        .expect("the connection's type was checked against the store's")
    }
}
