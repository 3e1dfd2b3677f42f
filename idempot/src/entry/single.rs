use std::fmt;

use bytes::Bytes;
use idempot_store::{Owner, RecordId, State, Token, Write};
use serde::Serialize;

use super::{Name, Registration, Snapshot, completed, registered, slid, stray};
use crate::attempt::step_job;
use crate::engine::{Job, Resilient, Stored, set_twin_ttl};
use crate::events::{Event, EventKind};
use crate::options::{IntoTtl, Options, record_setters};
use crate::payload::Head;
use crate::{Error, ErrorKind, Idempot, Result};

/// One record, from [`Idempot::entry`]. It need not exist.
#[derive(Clone)]
#[must_use]
pub struct Entry {
    idempot: Idempot,
    job: Job,
    options: Options,
}

impl Entry {
    pub(crate) fn new(idempot: &Idempot, name: Name) -> Result<Self> {
        Ok(Self {
            job: super::job(idempot, &name)?,
            idempot: idempot.clone(),
            options: Options::default(),
        })
    }

    record_setters!(options);

    /// The record's id.
    pub fn id(&self) -> RecordId {
        self.job.id
    }

    /// The record of this record's [step](crate::Attempt::step) of that name.
    pub fn step(&self, name: &str) -> Self {
        Self {
            job: step_job(&self.job, name),
            ..self.clone()
        }
    }

    /// Reads the record, and restarts its ttl if `sliding` is set on this entry.
    pub async fn get(&self) -> Result<Option<Snapshot>> {
        let job = self.job()?;
        Ok(match self.read().await? {
            Some(record) => Some(slid(&self.idempot, &job, record).await),
            None => None,
        })
    }

    /// Whether there is a record, in any state.
    pub async fn exists(&self) -> Result<bool> {
        Ok(self.fetch().await?.is_some())
    }

    /// Makes a pending record if there is none. Nothing renews its lease but [`renew`](Self::renew).
    pub async fn register(&self) -> Result<Registration> {
        let job = self.job()?;
        self.claim(&job, &job.claim(Token::random())).await
    }

    /// Makes a completed record with this value if there is none.
    ///
    /// If the store does not answer, or the future is dropped, the record may have been made all
    /// the same.
    pub async fn register_completed(
        &self,
        value: &(impl Serialize + ?Sized),
    ) -> Result<Registration> {
        let job = self.job()?;
        let payload = encode(&job, &job.head, value)?;
        self.claim(&job, &completed(&job, payload)).await
    }

    /// Gives the pending record with this token a new lease.
    pub async fn renew(&self, token: Token) -> Result<()> {
        let (owner, life) = (
            Owner::new(self.id(), token),
            self.job()?.policy.claim_life(),
        );
        let fence = self
            .store()
            .call("renew", self.job.subject(), |store| {
                store.renew(owner, life)
            })
            .await?;
        fence.is_held().then_some(()).ok_or_else(not_held)
    }

    /// Stores the value of the pending record with this token.
    pub async fn complete(&self, token: Token, value: &(impl Serialize + ?Sized)) -> Result<()> {
        self.finish(token, State::Completed, |job, head| {
            encode(job, head, value)
        })
        .await
    }

    /// Stores the error of the pending record with this token. Its operation does not run again.
    pub async fn fail(&self, token: Token, error: &(impl Serialize + ?Sized)) -> Result<()> {
        self.finish(token, State::Failed, |job, head| encode(job, head, error))
            .await
    }

    /// Frees the pending record with this token, so that its operation can run again.
    pub async fn release(&self, token: Token) -> Result<()> {
        let owner = Owner::new(self.id(), token);
        self.store()
            .call("release", self.job.subject(), |store| store.release(owner))
            .await?;
        self.idempot.0.gates.publish(&self.job, || None);
        Ok(())
    }

    /// Gives a finished record a new life from now, or `"forever"`. Says whether there was one.
    pub async fn change_ttl(&self, ttl: impl IntoTtl) -> Result<bool> {
        let ttl = self.clone().ttl(ttl).job()?.policy.ttl;
        let Some(Snapshot { stored, .. }) = self.read().await? else {
            return Ok(false);
        };
        if stored.is_pending() {
            return Err(Error::in_flight());
        }
        let subject = self.job.subject();
        if let Some(twin) = stored.payload.link {
            set_twin_ttl(&self.idempot, subject, twin, &stored, ttl).await?;
        }
        let changed = self
            .store()
            .call("set_ttl", subject, |store| store.set_ttl(stored.owner, ttl));
        Ok(changed.await?.is_held())
    }

    /// Removes a finished record, so that its operation can run again. Says whether there was one.
    ///
    /// A pending record is refused as in flight. The records of its [steps](Self::step) stay.
    pub async fn forget(&self) -> Result<bool> {
        self.delete(false).await
    }

    /// [`forget`](Self::forget), even of a pending or unreadable record.
    ///
    /// An owner that is still alive claims its record again, unless a retry gets there first and
    /// runs beside it.
    pub async fn force_forget(&self) -> Result<bool> {
        self.delete(true).await
    }

    fn store(&self) -> &Resilient {
        &self.idempot.0.store
    }

    fn job(&self) -> Result<Job> {
        Ok(Job {
            policy: super::policy(&self.idempot, &self.options)?,
            ..self.job.clone()
        })
    }

    async fn fetch(&self) -> Result<Option<idempot_store::Record>> {
        self.store().admit()?;
        self.store()
            .call("get", self.job.subject(), |store| store.get(self.id()))
            .await
    }

    async fn read(&self) -> Result<Option<Snapshot>> {
        self.fetch().await?.map(Snapshot::read).transpose()
    }

    async fn claim(&self, job: &Job, write: &Write) -> Result<Registration> {
        self.store().admit()?;
        let stray = stray(&self.idempot, job, write);
        let claim = self
            .store()
            .call("claim", job.subject(), |store| store.claim(write))
            .await?;
        if let Some(stray) = stray {
            stray.dismiss();
        }
        registered(&self.idempot, job, write, claim).await
    }

    async fn finish(
        &self,
        token: Token,
        state: State,
        encode: impl FnOnce(&Job, &Head) -> Result<Bytes>,
    ) -> Result<()> {
        let job = self.job()?;
        // Past an open breaker, as for any attempt that has run.
        let standing = self
            .store()
            .call("get", job.subject(), |store| store.get(job.id))
            .await?;
        let standing = standing.map(Snapshot::read).transpose()?;
        let (head, fingerprint) = match standing {
            Some(record) if record.token() != token => return Err(not_held()),
            // The call is being repeated, and a stored result never changes.
            Some(record) if record.state() == state => return Ok(()),
            Some(record) if !record.stored.is_pending() => return Err(not_held()),
            Some(record) => (record.stored.payload.head(), record.fingerprint),
            None => (job.head.clone(), job.fingerprint.to_bytes()),
        };
        let write = Write::new(
            Owner::new(job.id, token),
            state,
            fingerprint,
            encode(&job, &head)?,
            job.policy.ttl,
        );
        if !self
            .store()
            .call("complete", job.subject(), |store| store.complete(&write))
            .await?
            .is_held()
        {
            return Err(not_held());
        }
        for kind in [EventKind::ending_in(state), EventKind::Stored] {
            self.store()
                .emit(Event::new(kind, job.subject()).in_state(state));
        }
        self.idempot.0.gates.publish(&job, || None);
        Ok(())
    }

    /// The record as it stands now, after its `unique_body` twin if it has one.
    async fn owners(&self, force: bool) -> Result<Vec<Owner>> {
        let Some(record) = self.fetch().await? else {
            return Ok(Vec::new());
        };
        let twin = match Stored::read(&record) {
            Ok(stored) if stored.is_pending() && !force => return Err(Error::in_flight()),
            Ok(stored) => stored.payload.link,
            Err(_) if force => None,
            Err(error) => return Err(error),
        };
        Ok(twin
            .into_iter()
            .chain([record.id])
            .map(|id| Owner::new(id, record.token))
            .collect())
    }

    async fn delete(&self, force: bool) -> Result<bool> {
        let owners = self.owners(force).await?;
        for &owner in &owners {
            self.store()
                .call("delete", self.job.subject(), |store| store.delete(owner))
                .await?;
        }
        Ok(!owners.is_empty())
    }
}

fn encode(job: &Job, head: &Head, value: &(impl Serialize + ?Sized)) -> Result<Bytes> {
    let json = serde_json::to_vec(value)
        .map_err(|error| Error::body_invalid("the value fails to serialize").with_source(error))?;
    if json.len() > job.policy.max_response {
        return Err(Error::new(
            ErrorKind::BodyTooLarge,
            "the value is larger than `max_response`",
        ));
    }
    Ok(head.value(&json))
}

fn not_held() -> Error {
    Error::new(
        ErrorKind::LeaseLost,
        "the record is not pending under this token",
    )
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("id", &self.id())
            .finish_non_exhaustive()
    }
}
