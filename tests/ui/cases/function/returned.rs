use idempot::{Idempot, idempotent};

struct Mail;
struct MailError;

#[idempotent(with = idempot, namespace = "n", key = 1)]
async fn nothing(idempot: &Idempot) {}

#[idempotent(with = idempot, namespace = "n", key = 1)]
async fn not_a_result(idempot: &Idempot) -> u64 {
    1
}

#[idempotent(with = idempot, namespace = "n", key = 1)]
async fn no_conversion(idempot: &Idempot) -> Result<u64, MailError> {
    Ok(1)
}

#[idempotent(with = idempot, namespace = "n", key = 1)]
async fn no_serde(idempot: &Idempot) -> idempot::Result<Mail> {
    Ok(Mail)
}

#[idempotent(with = idempot, namespace = "n", key = 1, keep = all)]
async fn an_error_without_serde(idempot: &Idempot) -> idempot::Result<u64> {
    Ok(1)
}

fn main() {}
