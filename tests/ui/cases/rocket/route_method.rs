use idempot_rocket::idempotent;
use rocket::{get, put, route, routes};

#[idempotent]
#[get("/orders")]
async fn list() {}

#[idempotent(methods = [POST, PATCH])]
#[put("/orders")]
async fn replace() {}

#[idempotent(methods = [POST])]
#[route(DELETE, uri = "/orders")]
async fn remove() {}

fn main() {
    let _ = routes![list, replace, remove];
}
