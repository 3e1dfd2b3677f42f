//! A client that retries, as the users of an idempotent API are told to.

use std::collections::HashSet;
use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use idempot_test_support::{Call, Reply};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// After this a request is sent again. The earlier one stays open, and its answer counts too.
const PATIENCE: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
const GIVE_UP: Duration = Duration::from_mins(4);

/// All that one key was answered.
pub struct History {
    pub key: String,
    pub began: Instant,
    pub replies: Vec<Reply>,
    /// Requests whose connection was refused or broke.
    pub broken: usize,
}

impl History {
    /// Asks servers at random until it has a final answer, and then until it has that again.
    pub async fn pursue(key: String, target: String, servers: Vec<SocketAddr>, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let call = Call::new(servers[0], &target).key(&key).json("{}");
        let mut history = Self {
            key,
            began: Instant::now(),
            replies: Vec::new(),
            broken: 0,
        };
        let deadline = history.began + GIVE_UP;
        let mut open = JoinSet::new();
        while !history.is_settled() && Instant::now() < deadline {
            // Without backing off, retries alone can keep a slow machine from ever catching up.
            let backoff = history.began.elapsed().min(LONGEST_BACKOFF * 4) / 4;
            let call = call.clone().to(servers[random.usize(..servers.len())]);
            open.spawn(async move { call.try_send().await.ok() });
            if let Ok(Some(reply)) = timeout(PATIENCE + backoff, open.join_next()).await {
                history.note(reply.unwrap());
                if !history.is_settled() {
                    sleep(Duration::from_millis(random.u64(100..600)) + backoff).await;
                }
            }
        }
        while let Ok(Some(reply)) = timeout_at(deadline, open.join_next()).await {
            history.note(reply.unwrap());
        }
        history
    }

    fn note(&mut self, reply: Option<Reply>) {
        self.broken += usize::from(reply.is_none());
        self.replies.extend(reply);
    }

    pub fn is_settled(&self) -> bool {
        self.count(201) + self.count(410) >= 2
    }

    pub fn count(&self, status: u16) -> usize {
        self.replies.iter().filter(|r| r.status == status).count()
    }

    /// How many different bodies came with a 201.
    pub fn bodies(&self) -> usize {
        let successes = self.replies.iter().filter(|reply| reply.status == 201);
        let bodies: HashSet<_> = successes.map(|reply| &reply.body[..]).collect();
        bodies.len()
    }

    pub fn has_only(&self, statuses: &[u16]) -> bool {
        self.replies.iter().all(|r| statuses.contains(&r.status))
    }
}

impl fmt::Debug for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let statuses: Vec<_> = self.replies.iter().map(|reply| reply.status).collect();
        let (key, bodies, broken) = (&self.key, self.bodies(), self.broken);
        write!(f, "{key}: {statuses:?}, {bodies} bodies, {broken} broken")
    }
}
