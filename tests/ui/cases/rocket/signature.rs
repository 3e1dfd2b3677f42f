use idempot_rocket::idempotent;
use rocket::{post, routes};

#[idempotent]
#[post("/orders")]
fn create() {}

fn main() {
    let _ = routes![create];
}
