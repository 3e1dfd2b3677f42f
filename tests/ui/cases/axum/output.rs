//! Without the feature `aide`, a protected handler gives a `Response`. Only the second bound fails.

use axum::handler::Handler;
use axum::response::Response;
use idempot_axum::idempotent;

#[idempotent]
async fn create(body: String) -> String {
    body
}

fn gives<Output, T, A, F: Future<Output = Output>>(_: impl Handler<T, ()> + Fn(A) -> F) {}

fn main() {
    gives::<Response, _, _, _>(create);
    gives::<String, _, _, _>(create);
}
