//! What callers may be told.

use idempot::ErrorKind;

use super::{Findings, Guarded, Invariant};
use crate::history::{Answer, Outcome, Run, Seen};
use crate::scenario::Request;
use crate::table::{Tenure, after};
use crate::{History, Millis};

/// A waiter shares the reply to another's call, which may have been on its way for this long.
const REPLY_AGE: Millis = 500;

impl History {
    pub(super) fn check_answers(&self, findings: &mut Findings) {
        for answer in &self.log.answers {
            let broken = match &answer.seen {
                Seen::Fresh(text) | Seen::Replay(text) => self.judge_result(answer, text),
                Seen::Refused(kind) if answer.seen.is_final() => {
                    (!self.has_reason(answer.request, *kind)).then_some(Invariant::FinalAnswer)
                }
                _ => (answer.is_probe && !self.stays_refused(answer))
                    .then_some(Invariant::FinalAnswer),
            };
            if let Some(broken) = broken {
                let Answer { request, time, .. } = answer;
                findings.add(broken, format!("the answer to {request:?} at {}", time.end));
            }
        }
    }

    fn judge_result(&self, answer: &Answer, text: &str) -> Option<Invariant> {
        let made_it = |run: &&Run| matches!(&run.outcome, Outcome::Result(own) if own == text);
        let Some(run) = self.log.runs.iter().find(made_it) else {
            return Some(Invariant::TrueReplay);
        };
        if run.request.caller != answer.request.caller {
            Some(Invariant::OwnResultsOnly)
        } else if (run.request, run.step) != (answer.request, answer.step) {
            Some(Invariant::TrueReplay)
        } else if matches!(answer.seen, Seen::Fresh(_)) {
            (run.began < answer.time.start).then_some(Invariant::TrueReplay)
        } else if !self.was_stored(run, answer) {
            Some(Invariant::TrueReplay)
        } else {
            self.failed_to_slide(run, answer)
                .then_some(Invariant::FullTtl)
        }
    }

    fn was_stored(&self, run: &Run, answer: &Answer) -> bool {
        // A stall holds up a reply too.
        let stalls = self.scenario.nodes.iter().flat_map(|node| &node.stall);
        let asked = stalls
            .filter(|stall| (stall.start..=stall.end).contains(&answer.time.start))
            .fold(answer.time.start, |asked, stall| asked.min(stall.start));
        self.tenures_of(run, Guarded::Key).any(|tenure| {
            tenure.finished.is_some()
                && tenure.began <= answer.time.end
                && asked <= tenure.ends.saturating_add(REPLY_AGE)
        })
    }

    /// Only a probe is judged, since a fault may keep a replay from restarting the ttl.
    fn failed_to_slide(&self, run: &Run, answer: &Answer) -> bool {
        let promised = after(answer.time.start, self.scenario.ttl);
        let mut tenures = [Guarded::Key, Guarded::Body]
            .into_iter()
            .flat_map(|guarded| self.tenures_of(run, guarded));
        self.scenario.sliding
            && answer.is_probe
            && tenures.any(|tenure| {
                tenure.finished.is_some()
                    && tenure.is_live(answer.time.end)
                    && tenure.ends < promised
            })
    }

    fn has_reason(&self, request: Request, kind: ErrorKind) -> bool {
        let scenario = &self.scenario;
        let mut others = scenario.clients.iter().map(|client| client.1);
        let same_key = |other| scenario.same_key(request, other);
        match kind {
            ErrorKind::KeyReused => {
                others.any(|other| same_key(other) && other.body != request.body)
            }
            ErrorKind::CredentialsChanged => {
                others.any(|other| same_key(other) && other.caller != request.caller)
            }
            ErrorKind::DuplicateRequest => {
                let mut runs = self.log.runs.iter().map(|run| run.request);
                let rekeyed = |ran: Request| {
                    Request {
                        key: request.key,
                        ..ran
                    } == request
                };
                scenario.unique_body && runs.any(|ran| ran.key != request.key && rekeyed(ran))
            }
            ErrorKind::NotReplayable => scenario.unique_body || scenario.full.is_some(),
            ErrorKind::TimedOut => {
                let mut runs = self.log.runs.iter();
                runs.any(|run| run.ended - run.began >= scenario.timeout)
            }
            _ => false,
        }
    }

    /// With `takeover = false`, a dead owner's claim stands until its ttl ends.
    fn stays_refused(&self, answer: &Answer) -> bool {
        let (tenures, now) = (&self.log.table.tenures, answer.time.start);
        // A dead owner's body record, which a later replay of its finished key has completed.
        let adopted = |tenure: &Tenure| {
            let key_has_finished = |key: &Tenure| {
                key.record.token == tenure.record.token && key.finished.is_some_and(|at| at < now)
            };
            self.scenario.sliding
                && tenure.finished.is_some_and(|at| at >= now)
                && tenures.iter().any(key_has_finished)
        };
        let stands = |tenure: &Tenure| tenure.lapse().is_some() || adopted(tenure);
        !self.scenario.takeover
            && answer.seen == Seen::Refused(ErrorKind::InFlight)
            && tenures
                .iter()
                .any(|tenure| stands(tenure) && tenure.is_live(now))
    }
}
