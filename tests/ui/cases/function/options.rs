use idempot::{Attempt, Idempot, Result, idempotent};

#[idempotent(key = _id)]
async fn incomplete(_id: u64) -> Result<()> {
    Ok(())
}

#[idempotent(with = _app, namespace = "n", key = 1, methods = [POST])]
async fn an_option_of_handlers(_app: &Idempot) -> Result<()> {
    Ok(())
}

#[idempotent(with = _app, namespace = "n", key = 1, keep = is_final)]
async fn a_rule_of_statuses(_app: &Idempot) -> Result<()> {
    Ok(())
}

#[idempotent(with = _app, namespace = "n", key = 1, exclude = "meta.ts")]
async fn nothing_to_filter(_app: &Idempot) -> Result<()> {
    Ok(())
}

#[idempotent(with = _app, namespace = "n", key = "_id")]
async fn a_quoted_key(_app: &Idempot, _id: u64) -> Result<()> {
    Ok(())
}

#[idempotent(with = _app, namespace = "n", key = _attempt.key())]
async fn a_key_from_the_attempt(_app: &Idempot, _attempt: Attempt) -> Result<()> {
    Ok(())
}

#[idempotent(with = _app, namespace = "n", key = 1)]
fn not_async(_app: &Idempot) -> Result<()> {
    Ok(())
}

fn main() {}
