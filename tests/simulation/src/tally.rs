//! Counts what histories have held, so that a pass is known to mean something.

use std::collections::BTreeMap;
use std::fmt;

use idempot::ErrorKind;

use crate::history::{Outcome, Seen};
use crate::{History, NEVER};

/// How often each kind of event has happened.
#[derive(Debug, Default)]
pub struct Tally(BTreeMap<&'static str, usize>);

impl Tally {
    /// Adds one history.
    pub fn add(&mut self, History { scenario, log }: &History) {
        let runs = |outcome| log.runs.iter().filter(|run| run.outcome == outcome).count();
        let answers = log.answers.iter().map(|answer| &answer.seen);
        let refusals = |kind| {
            answers
                .clone()
                .filter(|seen| **seen == Seen::Refused(kind))
                .count()
        };
        let replays = answers
            .clone()
            .filter(|seen| matches!(seen, Seen::Replay(_)));
        let (nodes, tenures) = (scenario.nodes.iter(), log.table.tenures.iter());
        let counts = [
            ("histories", 1),
            ("store calls", log.messages.len()),
            ("store faults", log.troubles.len()),
            (
                "crashes",
                nodes.clone().filter(|node| node.life.end != NEVER).count(),
            ),
            ("stalls", nodes.flat_map(|node| &node.stall).count()),
            (
                "lapsed leases",
                tenures.filter_map(|tenure| tenure.lapse()).count(),
            ),
            ("runs", log.runs.len()),
            (
                "runs of steps",
                log.runs.iter().flat_map(|run| run.step).count(),
            ),
            ("runs that failed", runs(Outcome::Failed)),
            ("runs that timed out", runs(Outcome::TimedOut)),
            ("runs that were abandoned", runs(Outcome::Abandoned)),
            ("replays", replays.count()),
            ("refusals: in-flight", refusals(ErrorKind::InFlight)),
            (
                "refusals: store-unavailable",
                refusals(ErrorKind::StoreUnavailable),
            ),
            ("refusals: key-reused", refusals(ErrorKind::KeyReused)),
            (
                "refusals: credentials-changed",
                refusals(ErrorKind::CredentialsChanged),
            ),
            (
                "refusals: duplicate-request",
                refusals(ErrorKind::DuplicateRequest),
            ),
            (
                "refusals: not-replayable",
                refusals(ErrorKind::NotReplayable),
            ),
        ];
        for (name, count) in counts {
            *self.0.entry(name).or_default() += count;
        }
    }

    /// The kinds of event that no history has had.
    pub fn missing(&self) -> Vec<&'static str> {
        let missing = self.0.iter().filter(|(_, count)| **count == 0);
        missing.map(|(name, _)| *name).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.0.iter()).try_for_each(|(name, count)| writeln!(f, "{count:>10} {name}"))
    }
}
