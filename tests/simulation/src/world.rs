//! The clock, the store and the network between it and the nodes.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::ready;
use std::time::Duration;

use idempot_store::{Result, StoreError, Token};
use parking_lot::Mutex;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::endpoint::{Effect, Op};
use crate::history::{Fault, Log, Message, Trouble};
use crate::scenario::{CALM, LONGEST_DELAY, Scenario, one_in};
use crate::{Bug, Millis};

/// What the engine gives one attempt at a call.
const ATTEMPT: Millis = 500;

/// A full store still takes a payload of this size: a marker, and no result.
pub(crate) const SMALL_PAYLOAD: usize = 128;

#[derive(Debug)]
pub(crate) struct World {
    pub(crate) scenario: Scenario,
    bug: Option<Bug>,
    start: Instant,
    pub(crate) state: Mutex<State>,
}

#[derive(Debug, Default)]
pub(crate) struct State {
    pub(crate) log: Log,
    /// When each message arrives, and its number.
    in_transit: BTreeSet<(Millis, usize)>,
    /// The claim that a node has just been granted. A run begins in the same poll.
    pub(crate) granted: Option<Token>,
}

/// What the caller of the store is going to hear.
pub(crate) enum Echo {
    Effect { of: usize, at: Millis },
    Error { at: Millis },
    Silence,
}

impl World {
    pub(crate) fn new(scenario: Scenario, bug: Option<Bug>) -> Self {
        Self {
            scenario,
            bug,
            start: Instant::now(),
            state: Mutex::default(),
        }
    }

    pub(crate) fn now(&self) -> Millis {
        self.start.elapsed().as_millis() as Millis
    }

    fn timer(&self, time: Millis) -> Sleep {
        sleep_until(self.start + Duration::from_millis(time))
    }

    pub(crate) async fn sleep_until(&self, time: Millis) {
        if time > self.now() {
            self.timer(time).await;
        }
    }

    pub(crate) async fn sleep(&self, time: Millis) {
        self.sleep_until(self.now() + time).await;
    }

    pub(crate) fn is_up(&self, node: usize) -> bool {
        self.scenario.nodes[node].life.contains(&self.now())
    }

    /// Polls the work as the node would: not at all while it stalls.
    pub(crate) async fn host<F: Future>(&self, node: usize, mut work: Pin<&mut F>) -> F::Output {
        let Some(stall) = &self.scenario.nodes[node].stall else {
            return work.await;
        };
        let mut thaw = pin!(self.timer(stall.end));
        let polling = poll_fn(|cx| {
            if stall.contains(&self.now()) {
                ready!(thaw.as_mut().poll(cx));
            }
            work.as_mut().poll(cx)
        });
        polling.await
    }

    /// Draws a call's fate. Whatever then becomes of the caller, the call goes its way.
    pub(crate) fn dispatch(&self, node: usize, op: Op) -> Echo {
        let (now, scenario, state) = (self.now(), &self.scenario, &mut *self.state.lock());
        let mut send = |arrives| {
            let number = state.log.messages.len();
            state.in_transit.insert((arrives, number));
            state.log.messages.push(Message {
                node,
                op: op.clone(),
                sent: now,
                arrives,
                effect: None,
            });
            number
        };
        let arrives = now + fastrand::u64(..4);
        let (at, late) = (
            arrives + fastrand::u64(..4),
            now + fastrand::u64(8..LONGEST_DELAY),
        );
        let cut = scenario.nodes[node].cut.as_ref();
        let fate = if cut.is_some_and(|cut| cut.contains(&now)) {
            fastrand::u8(0..2)
        } else if now < CALM && fastrand::u32(..100) < scenario.fault_rate {
            fastrand::u8(0..7)
        } else {
            return Echo::Effect {
                of: send(arrives),
                at,
            };
        };
        let (what, until, echo) = match fate {
            0 => (Fault::CallLost, now + ATTEMPT, Echo::Silence),
            1 => (Fault::ConnectionRefused, at, Echo::Error { at }),
            2 => {
                send(arrives);
                (Fault::ReplyLost, now + ATTEMPT, Echo::Silence)
            }
            3 => {
                send(arrives);
                (Fault::ConnectionCut, at, Echo::Error { at })
            }
            4 => (
                Fault::CallDelayed,
                late,
                Echo::Effect {
                    of: send(late),
                    at: late,
                },
            ),
            5 => {
                let of = send(arrives);
                (
                    Fault::ReplyDelayed,
                    late.min(now + ATTEMPT),
                    Echo::Effect { of, at: late },
                )
            }
            _ => {
                let of = send(arrives);
                send(late);
                (Fault::CallRepeated, late, Echo::Effect { of, at })
            }
        };
        state.log.troubles.push(Trouble {
            what,
            node,
            token: op.target().1,
            time: now..until,
        });
        echo
    }

    /// The effect of a message that has arrived.
    pub(crate) fn effect_of(&self, number: usize) -> Result<Effect> {
        let state = &mut *self.state.lock();
        self.deliver(state, self.now());
        let message = &state.log.messages[number];
        let effect = message.effect.clone().expect("a reply follows its call");
        if let (Op::Claim(write), Ok(Effect::Done)) = (&message.op, &effect) {
            state.granted = Some(write.token);
        }
        effect
    }

    /// Lets the store catch up. Each message acts as of its own arrival, so none needs a task.
    pub(crate) fn deliver(&self, state: &mut State, until: Millis) {
        while let Some(&(now, number)) = state.in_transit.first()
            && now <= until
        {
            state.in_transit.pop_first();
            let (table, message) = (&mut state.log.table, &mut state.log.messages[number]);
            let full = self.scenario.full.as_ref();
            let refused = full.is_some_and(|full| full.contains(&now))
                && match &message.op {
                    Op::Claim(_) => one_in(4),
                    Op::Complete(write) => write.payload.len() > SMALL_PAYLOAD,
                    _ => false,
                };
            message.effect = Some(match self.bug {
                _ if refused => {
                    state.log.troubles.push(Trouble {
                        what: Fault::StoreFull,
                        node: message.node,
                        token: message.op.target().1,
                        time: now..now,
                    });
                    Err(StoreError::full("the store is full"))
                }
                Some(bug) => bug.apply(table, &message.op, now),
                None => Ok(table.apply(&message.op, now)),
            });
        }
    }
}
