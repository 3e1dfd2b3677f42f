use idempot_rocket::idempotent;
use rocket::{post, routes};

#[post("/orders", data = "<order>")]
#[idempotent]
async fn create(order: String) -> String {
    order
}

fn main() {
    let _ = routes![create];
}
