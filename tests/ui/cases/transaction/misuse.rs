use idempot::store::postgres::sqlx::{PgConnection, PgPool};
use idempot_axum::idempotent;

#[idempotent(transaction = tx)]
async fn no_such_argument(_db: &mut PgConnection) {}

#[idempotent(transaction = _tx)]
async fn owned(_tx: PgConnection) {}

#[idempotent(transaction = _tx)]
async fn a_pool(_tx: &mut PgPool) {}

#[idempotent(transaction = _tx, fail_open)]
async fn failing_open(_tx: &mut PgConnection) {}

fn main() {}
