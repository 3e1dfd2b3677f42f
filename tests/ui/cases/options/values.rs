use idempot_axum::idempotent;

#[idempotent(ttl = "24")]
async fn duration(body: String) -> String {
    body
}

#[idempotent(ttl = 3600)]
async fn unquoted(body: String) -> String {
    body
}

#[idempotent(timeout = "0s")]
async fn zero(body: String) -> String {
    body
}

#[idempotent(lease = "1ms")]
async fn short_lease(body: String) -> String {
    body
}

#[idempotent(max_body = "big")]
async fn size(body: String) -> String {
    body
}

#[idempotent(header = "Idempotency Key")]
async fn header(body: String) -> String {
    body
}

#[idempotent(omit_headers = ["Set-Cookie", "a:b"])]
async fn omitted(body: String) -> String {
    body
}

#[idempotent(exclude = ["$.a", "$.meta["])]
async fn path(body: String) -> String {
    body
}

#[idempotent(include = "/meta/ts")]
async fn pointer(body: String) -> String {
    body
}

#[idempotent(methods = [POST, PSOT])]
async fn method(body: String) -> String {
    body
}

#[idempotent(methods = [])]
async fn no_method(body: String) -> String {
    body
}

#[idempotent(key_length = 0..=40)]
async fn lengths(body: String) -> String {
    body
}

#[idempotent(required = "no")]
async fn flag(body: String) -> String {
    body
}

#[idempotent(scope = "user.id")]
async fn quoted_expression(body: String) -> String {
    body
}

fn main() {}
