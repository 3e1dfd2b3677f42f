use std::fmt::Debug;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use idempot::runner::Run;
use idempot::store::memory::MemoryStore;
use idempot::{Error, ErrorKind, Idempot, Receipt, RunError};
use idempot_test_support::Spy;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::sleep;

pub type Outcome<T> = Result<Receipt<T>, RunError<Failure>>;

/// An app's error type.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Failure {
    Declined(u32),
    Database(String),
    #[serde(skip)]
    Refused(ErrorKind),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error.kind())
    }
}

/// Counts the runs of an operation, whose value is the number of its run.
#[derive(Clone, Default)]
pub struct Runs(Arc<AtomicUsize>);

impl Runs {
    pub fn count(&self) -> usize {
        self.0.load(SeqCst)
    }

    pub async fn next(&self) -> Result<usize, Failure> {
        Ok(self.0.fetch_add(1, SeqCst) + 1)
    }

    pub async fn lasting(&self, time: Duration) -> Result<usize, Failure> {
        let number = self.next().await;
        sleep(time).await;
        number
    }

    pub async fn declined(&self) -> Result<usize, Failure> {
        Err(Failure::Declined(self.next().await? as u32))
    }

    /// Executes the run, and gives its value and whether it was replayed.
    pub async fn through(&self, run: Run) -> (usize, bool) {
        let receipt = run.execute(|| self.next()).await.unwrap();
        (receipt.value, receipt.replayed)
    }

    /// Spawns a run that lasts this long, and returns once it owns its key.
    pub async fn start(&self, run: Run, time: Duration) -> JoinHandle<Outcome<usize>> {
        let (runs, (begun, has_begun)) = (self.clone(), oneshot::channel());
        let owner = tokio::spawn(run.execute(move || async move {
            begun.send(()).unwrap();
            runs.lasting(time).await
        }));
        has_begun.await.unwrap();
        owner
    }
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn memory() -> Idempot {
    Idempot::new(MemoryStore::new())
}

pub fn spied() -> (Idempot, Spy) {
    let spy = Spy::new(MemoryStore::new());
    (Idempot::new(spy.clone()), spy)
}

/// An operation that must not run.
pub async fn forbidden<T>() -> Result<T, Failure> {
    panic!("the operation has run")
}

#[track_caller]
pub fn refusal<T: Debug, E: Debug>(result: Result<T, RunError<E>>) -> Error {
    result.unwrap_err().into_operation_error().unwrap_err()
}

const ROLE: &str = "IDEMPOT_TEST_CHILD";

/// What the parent has passed, if this process is a [`Child`].
pub fn childs_argument() -> Option<String> {
    std::env::var(ROLE).ok()
}

/// This binary again, running one test.
pub struct Child(std::process::Child);

impl Child {
    pub fn spawn(test: &str, argument: &str) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([test, "--exact", "--include-ignored"]);
        command.env(ROLE, argument).stdout(Stdio::piped());
        Self(command.spawn().unwrap())
    }

    pub fn assert_passes(self) {
        let output = self.0.wait_with_output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(report.contains("ok. 1 passed"), "{report}");
    }
}
