use std::fmt;

use idempot_store::{Owner, RecordId, State, StoreError, Token, Write};

use super::{Name, Registration, Snapshot, registered, slid};
use crate::engine::{Job, Stray};
use crate::options::{Options, record_setters};
use crate::{Error, Idempot, Result};

/// Bounds the time of one store call, whatever the length of the batch.
const CHUNK: usize = 100;

/// Many records, from [`Idempot::entries`].
///
/// A batch is not atomic, so each record has an answer of its own, in the order of the names.
#[derive(Clone)]
#[must_use]
pub struct Entries {
    idempot: Idempot,
    jobs: Vec<Job>,
    options: Options,
}

impl Entries {
    pub(crate) fn new(idempot: &Idempot, names: impl Iterator<Item = Name>) -> Result<Self> {
        let jobs = names
            .map(|name| super::job(idempot, &name))
            .collect::<Result<_>>()?;
        Ok(Self {
            idempot: idempot.clone(),
            jobs,
            options: Options::default(),
        })
    }

    record_setters!(options);

    /// The records' ids.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = RecordId> {
        self.jobs.iter().map(|job| job.id)
    }

    /// [`Entry::get`](super::Entry::get) for each record.
    pub async fn get(&self) -> Vec<Result<Option<Snapshot>>> {
        let mut answers = Vec::with_capacity(self.jobs.len());
        for chunk in self.jobs.chunks(CHUNK) {
            let fetched = async {
                let jobs = self.admit(chunk)?;
                let ids: Vec<_> = jobs.iter().map(|job| job.id).collect();
                let records = self
                    .idempot
                    .0
                    .store
                    .batch("get_many", |store| store.get_many(&ids))
                    .await?;
                paired(jobs, records)
            };
            match fetched.await {
                Ok(records) => {
                    for (job, record) in records {
                        answers.push(match record.map(Snapshot::read) {
                            Some(Ok(record)) => Ok(Some(slid(&self.idempot, &job, record).await)),
                            other => other.transpose(),
                        });
                    }
                }
                Err(error) => answers.extend(chunk.iter().map(|_| Err(error.clone()))),
            }
        }
        answers
    }

    /// [`Entry::register`](super::Entry::register) for each record. Of equal names, one is new.
    pub async fn register(&self) -> Vec<Result<Registration>> {
        self.claim(|job| job.claim(Token::random())).await
    }

    /// Registers each record as completed, with the value `()`: for marking messages as seen.
    pub async fn register_completed(&self) -> Vec<Result<Registration>> {
        self.claim(|job| {
            let owner = Owner::new(job.id, Token::random());
            Write::new(
                owner,
                State::Completed,
                job.fingerprint.to_bytes(),
                job.head.value(b"null"),
                job.policy.ttl,
            )
        })
        .await
    }

    fn admit(&self, chunk: &[Job]) -> Result<Vec<Job>> {
        let policy = super::policy(&self.idempot, &self.options)?;
        self.idempot.0.store.admit()?;
        Ok(chunk
            .iter()
            .map(|job| Job {
                policy,
                ..job.clone()
            })
            .collect())
    }

    async fn claim(&self, write: fn(&Job) -> Write) -> Vec<Result<Registration>> {
        let mut answers = Vec::with_capacity(self.jobs.len());
        for chunk in self.jobs.chunks(CHUNK) {
            let claimed = async {
                let jobs = self.admit(chunk)?;
                let writes: Vec<_> = jobs.iter().map(write).collect();
                // A batch that fails may have claimed some, whose tokens the caller never learns.
                let strays: Vec<_> = (chunk.iter().zip(&writes))
                    .map(|(job, write)| Stray::new(&self.idempot, &job.head, write))
                    .collect();
                let claims = self
                    .idempot
                    .0
                    .store
                    .batch("claim_many", |store| store.claim_many(&writes))
                    .await?;
                let claims = paired(jobs.into_iter().zip(writes).collect(), claims)?;
                strays.into_iter().for_each(Stray::dismiss);
                Ok::<_, Error>(claims)
            };
            match claimed.await {
                Ok(claims) => {
                    for ((job, write), claim) in claims {
                        answers.push(registered(&self.idempot, &job, &write, claim).await);
                    }
                }
                Err(error) => answers.extend(chunk.iter().map(|_| Err(error.clone()))),
            }
        }
        answers
    }
}

fn paired<Q, A>(questions: Vec<Q>, answers: Vec<A>) -> Result<Vec<(Q, A)>> {
    if questions.len() != answers.len() {
        return Err(Error::from(StoreError::unreadable(
            "the store answered only part of a batch",
        )));
    }
    Ok(questions.into_iter().zip(answers).collect())
}

impl fmt::Debug for Entries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entries")
            .field("len", &self.jobs.len())
            .finish_non_exhaustive()
    }
}
