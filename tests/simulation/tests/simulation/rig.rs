//! A store whose answers a test scripts, and an operation that counts its runs.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use idempot::runner::Run;
use idempot::{Builder, ErrorKind, Idempot, Receipt};
use idempot_simulation::endpoint::{AsStore, Effect, Endpoint, Op};
use idempot_simulation::{Millis, Table};
use idempot_store::{Result, StoreError, StoreErrorKind};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::Instant;

#[derive(Clone, Copy)]
pub enum Fate {
    Answer,
    /// Acts at once, and answers after this long.
    AnswerAfter(Millis),
    Fail(StoreErrorKind),
    /// Never acts or answers.
    Hang,
    /// Acts, and never answers.
    LoseReply,
}

pub const DOWN: Fate = Fate::Fail(StoreErrorKind::Unavailable);
pub const FULL: Fate = Fate::Fail(StoreErrorKind::Full);

struct Inner {
    start: Instant,
    table: Table,
    script: Box<dyn FnMut(&Op) -> Fate + Send>,
    calls: Vec<(Millis, &'static str)>,
}

#[derive(Clone)]
pub struct Scripted(Arc<Mutex<Inner>>);

impl Scripted {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Inner {
            start: Instant::now(),
            table: Table::default(),
            script: Box::new(|_| Fate::Answer),
            calls: Vec::new(),
        })))
    }

    /// A process on this store.
    pub fn node(&self) -> Idempot {
        self.builder().build().unwrap()
    }

    pub fn builder(&self) -> Builder {
        Idempot::builder(AsStore(self.clone())).wait(Duration::ZERO)
    }

    pub fn script(&self, script: impl FnMut(&Op) -> Fate + Send + 'static) {
        self.0.lock().script = Box::new(script);
    }

    pub fn always(&self, fate: Fate) {
        self.script(move |_| fate);
    }

    /// The fates of the next calls of one method. All others are answered.
    pub fn next<const N: usize>(&self, name: &'static str, fates: [Fate; N]) {
        let mut fates = fates.into_iter();
        self.script(move |op| {
            let fate = (op.name() == name).then(|| fates.next());
            fate.flatten().unwrap_or(Fate::Answer)
        });
    }

    pub fn only(&self, name: &'static str, fate: Fate) {
        self.script(move |op| {
            if op.name() == name {
                fate
            } else {
                Fate::Answer
            }
        });
    }

    pub fn now(&self) -> Millis {
        self.0.lock().start.elapsed().as_millis() as Millis
    }

    pub fn calls(&self) -> Vec<&'static str> {
        self.0.lock().calls.iter().map(|call| call.1).collect()
    }

    pub fn times_of(&self, name: &str) -> Vec<Millis> {
        let calls = &self.0.lock().calls;
        let named = calls.iter().filter(|call| call.1 == name);
        named.map(|call| call.0).collect()
    }
}

impl Endpoint for Scripted {
    async fn send(&self, op: Op) -> Result<Effect> {
        let fate = {
            let (now, inner) = (self.now(), &mut *self.0.lock());
            inner.calls.push((now, op.name()));
            (inner.script)(&op)
        };
        let act = || {
            let inner = &mut *self.0.lock();
            inner
                .table
                .apply(&op, inner.start.elapsed().as_millis() as Millis)
        };
        match fate {
            Fate::Answer => return Ok(act()),
            Fate::AnswerAfter(time) => {
                let effect = act();
                sleep(time).await;
                return Ok(effect);
            }
            Fate::Fail(kind) => return Err(StoreError::new(kind, "scripted")),
            Fate::LoseReply => drop(act()),
            Fate::Hang => {}
        }
        std::future::pending().await
    }
}

impl fmt::Debug for Scripted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scripted")
    }
}

pub async fn sleep(time: Millis) {
    tokio::time::sleep(Duration::from_millis(time)).await;
}

/// Drops the work if it has not ended by then.
pub async fn drop_after(time: Millis, work: impl Future) {
    let ended = tokio::time::timeout(Duration::from_millis(time), work).await;
    assert!(ended.is_err(), "it ended before it could be dropped");
}

pub fn tasks() -> usize {
    Handle::current().metrics().num_alive_tasks()
}

pub fn job(node: &Idempot, key: usize) -> Run {
    node.run(&key).namespace("rig")
}

/// An operation whose value is the number of its run, from 1.
#[derive(Default)]
pub struct Counter(AtomicUsize);

impl Counter {
    pub fn runs(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub async fn run(&self, job: Run) -> Result<usize, ErrorKind> {
        self.run_for(0, job).await
    }

    pub async fn run_for(&self, time: Millis, job: Run) -> Result<usize, ErrorKind> {
        let operation = async || {
            let number = self.0.fetch_add(1, Relaxed) + 1;
            if time > 0 {
                sleep(time).await;
            }
            Ok(number)
        };
        value_of(job.execute(operation).await)
    }
}

pub fn value_of<T>(result: Result<Receipt<T>, idempot::RunError<()>>) -> Result<T, ErrorKind> {
    let kind = |error: idempot::RunError<()>| error.into_operation_error().unwrap_err().kind();
    result.map(|receipt| receipt.value).map_err(kind)
}
