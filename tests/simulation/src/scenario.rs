//! What a seed decides before its history begins.

use std::ops::Range;

use idempot_store::Ttl;

use crate::{Millis, NEVER};

/// No fault begins or lasts past this time, but for calls that are still on their way.
pub(crate) const CALM: Millis = 20_000;

/// The longest that a call or its reply is held up.
pub(crate) const LONGEST_DELAY: Millis = 4000;

pub(crate) fn one_in(count: u32) -> bool {
    fastrand::u32(..count) == 0
}

pub(crate) fn pick<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}

#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    /// Requests, or else calls of the runner.
    pub(crate) http: bool,
    /// Callers have a key space each, or else share one and differ in their credentials.
    pub(crate) scoped: bool,
    pub(crate) lease: Millis,
    pub(crate) ttl: Ttl,
    pub(crate) timeout: Millis,
    pub(crate) wait: Millis,
    pub(crate) takeover: bool,
    pub(crate) sliding: bool,
    pub(crate) unique_body: bool,
    pub(crate) steps: u8,
    pub(crate) tiered: bool,
    pub(crate) breaker_min_calls: usize,
    /// The share of store calls that meet a fault, in percent.
    pub(crate) fault_rate: u32,
    /// When the store refuses large writes, and some claims.
    pub(crate) full: Option<Range<Millis>>,
    pub(crate) nodes: Vec<NodePlan>,
    pub(crate) clients: Vec<(Millis, Request)>,
}

#[derive(Clone, Debug)]
pub(crate) struct NodePlan {
    /// It ends in a crash, unless it ends at `NEVER`.
    pub(crate) life: Range<Millis>,
    pub(crate) stall: Option<Range<Millis>>,
    /// When it cannot reach the store.
    pub(crate) cut: Option<Range<Millis>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Request {
    pub(crate) caller: u8,
    pub(crate) key: u8,
    pub(crate) body: u8,
}

impl Scenario {
    pub(crate) fn draw() -> Self {
        let (http, lease) = (!one_in(3), pick(&[2000, 2000, 5000]));
        let brief = [3000, 8000, 3_600_000].map(Ttl::from_millis);
        let outage = spell(8);
        let mut nodes = Vec::new();
        for _ in 0..fastrand::u8(1..=3) {
            let crash = one_in(4).then(moment);
            let lives = match crash {
                Some(crash) => [0..crash, crash..NEVER],
                None => [0..NEVER, NEVER..NEVER],
            };
            let lives = lives.into_iter().filter(|life| !life.is_empty());
            nodes.extend(lives.map(|life| NodePlan {
                life,
                stall: spell(5),
                cut: outage.clone().or_else(|| spell(6)),
            }));
        }
        let client = |_| {
            let [caller, key, body] = [5, 4, 6].map(|odds| u8::from(one_in(odds)));
            (moment(), Request { caller, key, body })
        };
        Self {
            http,
            scoped: !http || one_in(2),
            lease,
            ttl: pick(&[brief[0], brief[1], brief[2], Ttl::FOREVER]),
            timeout: if one_in(6) { lease * 5 / 4 } else { 600_000 },
            wait: pick(&[0, 0, 300, 2000]),
            takeover: !one_in(4),
            sliding: one_in(3),
            unique_body: http && one_in(3),
            steps: pick(&[0, 0, 1, 2]),
            tiered: one_in(4),
            breaker_min_calls: pick(&[2, 10]),
            fault_rate: pick(&[0, 5, 15, 40]),
            full: spell(8),
            nodes,
            clients: (0..fastrand::u8(2..=5)).map(client).collect(),
        }
    }

    /// How long a claim must outlive its owner.
    pub(crate) fn claim_life(&self) -> Ttl {
        let lease = Ttl::from_millis(self.lease);
        if self.takeover {
            lease
        } else {
            lease.max(self.ttl)
        }
    }

    pub(crate) fn same_key(&self, one: Request, other: Request) -> bool {
        one.key == other.key && (one.caller == other.caller || !self.scoped)
    }
}

/// Often in the first instants, where calls race each other.
fn moment() -> Millis {
    fastrand::u64(..pick(&[10, 100, 2000, 8000]))
}

fn spell(odds: u32) -> Option<Range<Millis>> {
    one_in(odds).then(|| {
        let start = moment();
        start..start + fastrand::u64(1..8000)
    })
}
