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

#[idempotent(scope = global)]
async fn shadowed_word(global: String) {
    drop(global);
}

#[idempot::store::async_trait]
trait Routes {
    #[idempotent]
    async fn in_a_trait() {}
}

struct PgConnection;

#[idempotent]
async fn forgotten_transaction(ledger: &mut PgConnection) {
    let _ = ledger;
}

#[idempotent]
async fn borrowed_attempt(attempt: &idempot_axum::Attempt) {
    let _ = attempt;
}

#[idempotent(with = handle, namespace = "mail", key = id)]
async fn plain_function(handle: &idempot::Idempot, id: u64) {
    let _ = (handle, id);
}

fn main() {}
