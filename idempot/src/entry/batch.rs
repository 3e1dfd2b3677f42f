use std::fmt;
use std::iter::repeat_n;

use idempot_store::{RecordId, StoreError, StoreErrorKind, Token, Write};

use super::{Name, Registration, Snapshot, completed, registered, slid, stray};
use crate::engine::Job;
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
            match self.admit(chunk) {
                Ok(jobs) => answers.extend(self.get_chunk(&jobs).await),
                Err(error) => answers.extend(repeat_n(Err(error), chunk.len())),
            }
        }
        answers
    }

    /// [`Entry::register`](super::Entry::register) for each record. Of equal names, one is new.
    pub async fn register(&self) -> Vec<Result<Registration>> {
        self.claim(|job| job.claim(Token::random())).await
    }

    /// Registers each record as completed, with the value `()`: for marking messages as seen.
    ///
    /// If the store does not answer, or the future is dropped, a record may have been made all the
    /// same, and its message then counts as seen.
    pub async fn register_completed(&self) -> Vec<Result<Registration>> {
        self.claim(|job| completed(job, job.head.value(b"null")))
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

    async fn get_chunk(&self, jobs: &[Job]) -> Vec<Result<Option<Snapshot>>> {
        let store = &self.idempot.0.store;
        let ids: Vec<_> = jobs.iter().map(|job| job.id).collect();
        let batch = store.batch("get_many", |store| store.get_many(&ids)).await;
        let alone = |at: usize| {
            let job = &jobs[at];
            store.call("get", job.subject(), |store| store.get(job.id))
        };
        let records = self.answers(batch, jobs.len(), alone).await;

        let mut answers = Vec::with_capacity(jobs.len());
        for (job, record) in jobs.iter().zip(records) {
            let record = record.and_then(|record| record.map(Snapshot::read).transpose());
            answers.push(match record {
                Ok(Some(record)) => Ok(Some(slid(&self.idempot, job, record).await)),
                other => other,
            });
        }
        answers
    }

    async fn claim(&self, write: fn(&Job) -> Write) -> Vec<Result<Registration>> {
        let mut answers = Vec::with_capacity(self.jobs.len());
        for chunk in self.jobs.chunks(CHUNK) {
            match self.admit(chunk) {
                Ok(jobs) => answers.extend(self.claim_chunk(&jobs, write).await),
                Err(error) => answers.extend(repeat_n(Err(error), chunk.len())),
            }
        }
        answers
    }

    async fn claim_chunk(
        &self,
        jobs: &[Job],
        write: fn(&Job) -> Write,
    ) -> Vec<Result<Registration>> {
        let (idempot, store) = (&self.idempot, &self.idempot.0.store);
        let writes: Vec<_> = jobs.iter().map(write).collect();
        let strays: Vec<_> = (jobs.iter().zip(&writes))
            .map(|(job, write)| stray(idempot, job, write))
            .collect();
        let batch = store
            .batch("claim_many", |store| store.claim_many(&writes))
            .await;
        // With the same token, so that what the batch has written is found to be ours.
        let alone = |at: usize| {
            let write = &writes[at];
            store.call("claim", jobs[at].subject(), |store| store.claim(write))
        };
        let claims = self.answers(batch, jobs.len(), alone).await;

        let mut answers = Vec::with_capacity(jobs.len());
        for (at, (claim, stray)) in claims.into_iter().zip(strays).enumerate() {
            answers.push(match claim {
                Ok(claim) => {
                    if let Some(stray) = stray {
                        stray.dismiss();
                    }
                    registered(idempot, &jobs[at], &writes[at], claim).await
                }
                Err(error) => Err(error),
            });
        }
        answers
    }

    /// One answer for each of `len` records. Where one of them may have stopped the batch, each is
    /// asked for `alone`, so that the others do not fail with it.
    async fn answers<T, F: Future<Output = Result<T>>>(
        &self,
        batch: Result<Vec<T>>,
        len: usize,
        alone: impl Fn(usize) -> F,
    ) -> Vec<Result<T>> {
        let error = match batch {
            Ok(answers) if answers.len() == len => return answers.into_iter().map(Ok).collect(),
            Ok(_) => Error::store(StoreError::unreadable(
                "the store answered only part of a batch",
            )),
            Err(error) if one_record_can_cause(&error) => {
                let mut answers = Vec::with_capacity(len);
                for at in 0..len {
                    answers.push(match self.idempot.0.store.admit() {
                        Ok(()) => alone(at).await,
                        Err(error) => Err(error),
                    });
                }
                return answers;
            }
            Err(error) => error,
        };
        (0..len).map(|_| Err(error.clone())).collect()
    }
}

fn one_record_can_cause(error: &Error) -> bool {
    use StoreErrorKind::{Full, TooLarge, Unreadable};

    matches!(
        error.store_error().map(StoreError::kind),
        Some(Full | TooLarge | Unreadable)
    )
}

impl fmt::Debug for Entries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entries")
            .field("len", &self.jobs.len())
            .finish_non_exhaustive()
    }
}
