use actix_web::{get, put, route, routes};
use idempot_actix::idempotent;

#[idempotent]
#[get("/orders")]
async fn list() -> &'static str {
    "listed"
}

#[idempotent(methods = [POST])]
#[put("/orders")]
async fn replace() -> &'static str {
    "replaced"
}

#[idempotent(methods = [POST])]
#[route("/orders", method = "POST", method = "PATCH")]
async fn change() -> &'static str {
    "changed"
}

#[idempotent]
#[routes]
#[post("/refunds")]
#[get("/refunds")]
async fn refund() -> &'static str {
    "refunded"
}

fn main() {
    let _ = actix_web::App::new().service((list, replace, change, refund));
}
