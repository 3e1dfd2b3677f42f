use idempot_axum::idempotent;

#[idempotent]
fn not_async() {}

#[idempotent]
struct NotAFunction;

struct Shop;

impl Shop {
    #[idempotent]
    async fn method(&self) {}
}

#[idempotent]
async fn unnamed_type(_: impl Send) {}

#[idempotent(ttl = "1h")]
#[idempotent(lease = "1s")]
async fn twice() {}

#[idempotent(scope = attempt.key())]
async fn too_early(attempt: idempot_axum::Attempt) {
    drop(attempt);
}

fn main() {}
