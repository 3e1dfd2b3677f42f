use idempot_axum::idempotent;

#[idempotent(exlude = "$.ts")]
async fn misspelt(body: String) -> String {
    body
}

#[idempotent(store = redis)]
async fn unknown(body: String) -> String {
    body
}

#[idempotent(ttl = "1h", ttl = "2h")]
async fn repeated(body: String) -> String {
    body
}

#[idempotent(exclude = "a", exclude = "b")]
async fn repeated_list(body: String) -> String {
    body
}

#[idempotent("24h")]
async fn unnamed(body: String) -> String {
    body
}

#[idempotent(ttl)]
async fn without_value(body: String) -> String {
    body
}

#[idempotent(methods(POST))]
async fn called(body: String) -> String {
    body
}

fn main() {}
