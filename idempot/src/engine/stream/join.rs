//! Asking for a key whose run may be streaming.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use idempot_store::{Claim, Write};

use super::follow::follow;
use crate::config::Policy;
use crate::engine::claim::{claim, judge};
use crate::engine::feed::{Content, Feed};
use crate::engine::records::Stored;
use crate::engine::shared::Engine;
use crate::engine::waiting::Found;
use crate::rt::{Instant, sleep, within};
use crate::store::Lane;
use crate::{Error, Result};

/// The first caller has its head before the store does, and may be back at once.
const HEAD_GRACE: Duration = Duration::from_millis(500);

const PAUSE: Duration = Duration::from_millis(10);

/// What a request is to do about a stream.
#[derive(Clone, Copy)]
pub(crate) struct Intent {
    /// It has part of a run, so it must never begin one.
    pub(crate) resumes: bool,
    /// If not, a running stream is in flight like any request.
    pub(crate) follows: bool,
}

pub(in crate::engine) enum Joined {
    Live(Arc<Feed>),
    Other(Box<Result<Found>>),
}

pub(in crate::engine) async fn join(
    engine: &Arc<Engine>,
    write: &Write,
    policy: &Policy,
    intent: Intent,
) -> Joined {
    let grace = if intent.follows {
        HEAD_GRACE
    } else {
        Duration::ZERO
    };
    let asked = Instant::now();
    let deadline = asked + policy.wait.max(grace);
    let (mut last_asked, mut may_run) = (None, !intent.resumes);
    let found = loop {
        let feed = match engine.feeds.find(write) {
            Some(feed) => feed,
            None => {
                // A delayed attempt at the last claim may have won the key, whose lease then runs.
                let mut since = last_asked.replace(Instant::now());
                let answer = match intent.resumes {
                    true => look_up(engine, write).await.map(Some),
                    false => claim(engine, Lane::New, write, &mut since, policy.claims_end()).await,
                };
                match answer {
                    Ok(Some(stored)) if stored.is_pending() => follow(engine, &stored, policy),
                    Ok(answer) => break Ok(Found::of(answer, since)),
                    Err(error) if may_run => break Err(error),
                    Err(error) => break Ok(Found::Contended(error)),
                }
            }
        };
        may_run = false;

        // A feed may lag, and a retry that has seen its run break must not join that run.
        let is_live = |content: &Content| match (content.end, &content.head) {
            (Some(_), _) => Some(false),
            (_, Some(_)) if intent.follows && feed.was_running(content, asked) => Some(true),
            _ => None,
        };
        let patience = deadline.saturating_duration_since(Instant::now());
        let mut verdict = within(patience, pin!(feed.until(is_live))).await;
        if verdict.is_none() && intent.follows {
            // The patience is for the handler. A slow store has yet to say what that has done.
            let told = |content: &Content| {
                let has_told = content.end.is_some() || feed.was_running(content, asked);
                has_told.then(|| is_live(content))
            };
            let told = within(engine.store.batch_timeout(), pin!(feed.until(told))).await;
            verdict = told.flatten();
        }
        match verdict {
            Some(true) => return Joined::Live(feed),
            Some(false) if patience.is_zero() => break Ok(Found::Busy),
            Some(false) => sleep(PAUSE).await,
            None => break Ok(Found::Busy),
        }
    };
    Joined::Other(Box::new(found))
}

async fn look_up(engine: &Engine, write: &Write) -> Result<Stored> {
    engine.store.check_breaker()?;
    let record = (engine.store).call("get", Lane::New, write, |store| store.get(write.id));
    let standing = record
        .await?
        .map(|record| judge(engine, write, Claim::Taken(record)));
    let standing = standing.transpose()?.flatten();
    standing.ok_or_else(|| Error::not_resumable("this key has no stream, or its run was cut short"))
}
