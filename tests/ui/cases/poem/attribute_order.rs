use idempot_poem::idempotent;
use poem::{Route, handler, post};

#[handler]
#[idempotent(ttl = "1h")]
async fn create(body: String) -> String {
    body
}

fn main() {
    let _ = Route::new().at("/orders", post(create));
}
