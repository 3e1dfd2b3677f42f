use idempot::{Idempot, Result, idempotent};

struct App;
struct User;

#[idempotent(with = app, namespace = "n", key = 1)]
async fn not_a_handle(app: &App) -> Result<()> {
    Ok(())
}

#[idempotent(with = idempot, namespace = "n", key = user)]
async fn not_a_key(idempot: &Idempot, user: &User) -> Result<()> {
    Ok(())
}

#[idempotent(with = idempot, namespace = "n", key = 1, scope = user)]
async fn not_a_scope(idempot: &Idempot, user: &User) -> Result<()> {
    Ok(())
}

#[idempotent(with = idempot, namespace = "n", key = 1, transaction = _tx)]
async fn not_a_connection(idempot: &Idempot, _tx: &mut User) -> Result<()> {
    Ok(())
}

#[idempotent(with = idempot, namespace = "n", key = 1)]
async fn a_mistake_of_its_own(idempot: &Idempot) -> Result<u8> {
    Ok("one")
}

fn main() {}
