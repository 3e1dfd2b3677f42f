use axum::Extension;
use idempot_axum::idempotent;

#[derive(Clone)]
struct User {
    id: u64,
}

#[idempotent(scope = user)]
async fn scope(Extension(user): Extension<User>) {}

#[idempotent(key = user, scope = global)]
async fn key(Extension(user): Extension<User>) {}

#[idempotent(with = user.id)]
async fn with(Extension(user): Extension<User>) {}

#[idempotent(scope = usr.id)]
async fn misspelt(Extension(user): Extension<User>) -> String {
    user.id.to_string()
}

fn main() {}
