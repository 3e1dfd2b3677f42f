use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use idempot_store::RecordId;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::engine::{Job, Policy};
use crate::framing::Sink;
use crate::identity::{Kind, Parts, record_id};
use crate::integration::Nesting;
use crate::payload::Head;
use crate::runner::{self, KeepValue, ReleaseFailure};
use crate::{Error, Idempot, RunError};

/// The running attempt, for operations that call other services.
///
/// A handler or a function asks for it by taking an argument of this type. Under middleware it is
/// in the request's extensions.
///
/// ```
/// # use idempot::{Attempt, RunError};
/// # async fn charge(key: String) -> std::io::Result<u64> { Ok(1) }
/// async fn pay(attempt: Attempt) -> Result<u64, RunError<std::io::Error>> {
///     attempt.step("charge", || charge(attempt.derive("provider"))).await
/// }
/// ```
#[derive(Clone)]
pub struct Attempt(Arc<Inner>);

struct Inner {
    key: String,
    id: RecordId,
    /// `None` where there is no key, and so no retry to record steps for.
    parent: Option<(Idempot, Job)>,
    steps: Mutex<HashSet<String>>,
    refusal: Mutex<Option<Error>>,
    nesting: Nesting,
}

impl Attempt {
    pub(crate) fn new(idempot: &Idempot, job: &Job, key: String) -> Self {
        Self::with(key, job.id, Some((idempot.clone(), job.clone())))
    }

    /// An attempt with a random key, whose steps run and are not recorded.
    ///
    /// A request that passes through gets one, and so can a unit test that calls a handler.
    pub fn unrecorded() -> Self {
        let id = RecordId::random();
        Self::with(uuid_from(id, "").to_string(), id, None)
    }

    fn with(key: String, id: RecordId, parent: Option<(Idempot, Job)>) -> Self {
        Self(Arc::new(Inner {
            key,
            id,
            parent,
            steps: Mutex::default(),
            refusal: Mutex::default(),
            nesting: Nesting::default(),
        }))
    }

    /// The caller's key; the members of a tuple are joined with `:`.
    ///
    /// Two scopes may use one key, so pass [`derive`](Self::derive) downstream instead.
    pub fn key(&self) -> &str {
        &self.0.key
    }

    /// The id of the attempt's record.
    pub fn id(&self) -> RecordId {
        self.0.id
    }

    /// An idempotency key for another service, spelled as a UUID.
    ///
    /// Every retry gets the same one, and every other key, scope or label another.
    pub fn derive(&self, label: &str) -> String {
        uuid_from(self.0.id, label).to_string()
    }

    /// Runs the operation unless an earlier attempt with this key has finished it.
    ///
    /// An `Ok` value is recorded, and outlives a failure, a rollback or a crash of the attempt. An
    /// `Err` is not. Each name can be used once in an attempt. A retry gets the value as
    /// [JSON gives it back](crate::runner#what-a-replay-gives).
    ///
    /// If idempot refuses the step and the handler then answers with an error, the client gets that
    /// refusal instead: a 422 for a retry with another body, for one.
    pub async fn step<T, E, F>(
        &self,
        name: &str,
        operation: impl FnOnce() -> F,
    ) -> Result<T, RunError<E>>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, E>>,
    {
        let result = match (self.first_use(name), &self.0.parent) {
            (Err(error), _) => Err(error.into()),
            (Ok(()), None) => operation().await.map_err(RunError::Operation),
            (Ok(()), Some((idempot, parent))) => {
                let mut job = step_job(parent, name);
                // Under a middleware's claim, the handler may keep its results for another time.
                job.policy.ttl = self.nesting().inner().ttl.unwrap_or(job.policy.ttl);
                runner::drive::<KeepValue, ReleaseFailure, _, _, _>(
                    idempot,
                    job,
                    None,
                    None,
                    |_| operation(),
                )
                .await
                .map(|receipt| receipt.value)
            }
        };
        if let Err(RunError::Idempot(error)) = &result {
            self.refuse(error);
        }
        result
    }

    fn first_use(&self, name: &str) -> crate::Result<()> {
        if self.0.steps.lock().insert(name.to_owned()) {
            return Ok(());
        }
        Err(Error::misconfigured(
            "a step's name is used twice in one attempt; give each its own",
        ))
    }

    /// Notes that a failure of this attempt is idempot's doing, and so must not be stored.
    pub(crate) fn refuse(&self, error: &Error) {
        self.0.refusal.lock().get_or_insert_with(|| error.clone());
    }

    pub(crate) fn nesting(&self) -> &Nesting {
        &self.0.nesting
    }

    pub(crate) fn refusal(&self) -> Option<Error> {
        self.0.refusal.lock().clone()
    }
}

pub(crate) fn step_job(parent: &Job, name: &str) -> Job {
    let operation = parent.head.operation() + " step";
    let key = [parent.id.as_bytes(), name.as_bytes()];
    Job {
        id: record_id(Kind::Step, None, &Parts::default(), &key),
        fingerprint: parent.fingerprint.clone(),
        head: Head::new(&[operation.trim_start()], None, &[]),
        twin: None,
        // A dead attempt's step lapses a little after the attempt itself, and is worth waiting for.
        policy: Policy {
            wait: parent.policy.lease,
            sliding: false,
            ..parent.policy
        },
    }
}

fn uuid_from(id: RecordId, label: &str) -> uuid::Uuid {
    let mut hash = Sha256::new();
    hash.put(&[0]);
    hash.put(id.as_bytes());
    hash.put(label.as_bytes());
    let digest = hash.finalize();
    uuid::Builder::from_random_bytes(std::array::from_fn(|index| digest[index])).into_uuid()
}

impl fmt::Debug for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempt")
            .field("id", &self.0.id)
            .finish_non_exhaustive()
    }
}
