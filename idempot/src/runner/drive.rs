//! Takes a function through the engine.

use idempot_store::State;

use super::keeping::{Failures, Kept, Values};
use super::{Receipt, RunError};
use crate::engine::{self, Begun, Ending, Execution, Job, Stop};
use crate::payload::Head;
use crate::transaction::{Lent, Wanted};
use crate::{Attempt, Error, Idempot, Result};

pub(crate) async fn drive<V: Values<T>, F: Failures<E>, T, E, Fut>(
    idempot: &Idempot,
    job: Job,
    transaction: Option<Wanted>,
    attempt: Option<&Attempt>,
    operation: impl FnOnce(Option<Lent>) -> Fut,
) -> Result<Receipt<V::Output>, RunError<E>>
where
    Fut: Future<Output = Result<T, E>>,
{
    if let Some(wanted) = transaction {
        wanted.check(idempot, &job.policy)?;
    }
    // The engine's futures are boxed, so that they do not swell the caller's.
    let mut execution = match Box::pin(engine::begin(idempot, job)).await? {
        Begun::Run(execution) => execution,
        Begun::Finished(State::Completed, outcome) => {
            return Ok(Receipt {
                value: V::replay(Kept(outcome))?,
                replayed: true,
            });
        }
        Begun::Finished(_, outcome) => return Err(RunError::Replayed(F::replay(Kept(outcome))?)),
    };

    match execution.run(transaction.is_some(), operation).await {
        Ok(Ok(value)) => {
            let json = V::encode(&value);
            Box::pin(keep(execution, State::Completed, json)).await?;
            Ok(Receipt {
                value: V::fresh(value),
                replayed: false,
            })
        }
        Ok(Err(error)) => {
            if F::KEPT && attempt.and_then(Attempt::refusal).is_none() {
                let json = F::encode(&error);
                Box::pin(keep(execution, State::Failed, json)).await?;
            } else {
                Box::pin(execution.discard()).await;
            }
            Err(RunError::Operation(error))
        }
        Err(stop) => Err(Box::pin(stopped(execution, stop, F::KEPT)).await.into()),
    }
}

async fn keep(execution: Execution, state: State, json: Option<Vec<u8>>) -> Result<()> {
    let json = json.filter(|json| json.len() <= execution.policy().max_response);
    let payload = execution
        .head()
        .zip(json)
        .map(|(head, json)| head.value(&json));
    execution
        .keep(Ending {
            state,
            status: None,
            payload,
        })
        .await
}

async fn stopped(execution: Execution, stop: Stop, keeps_failures: bool) -> Error {
    let ending = |stop: &Stop, head: &Head| {
        let payload = matches!(stop, Stop::TimedOut).then(|| head.timed_out());
        (payload.is_some() || keeps_failures).then_some(Ending {
            state: State::Failed,
            status: None,
            payload,
        })
    };
    execution.stop(stop, ending).await
}
