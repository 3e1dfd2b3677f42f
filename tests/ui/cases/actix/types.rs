use actix_web::web::{self, Json};
use idempot_actix::idempotent;

struct Order;

#[idempotent]
async fn not_an_extractor(_path: web::Path<u32>, _order: Order) -> &'static str {
    "made"
}

#[idempotent]
async fn not_deserialize(_order: Json<Order>) -> &'static str {
    "made"
}

#[idempotent]
async fn not_a_responder() -> Order {
    Order
}

#[idempotent(with = name)]
async fn not_a_handle(name: String) -> &'static str {
    "made"
}

fn main() {
    let _ = web::resource("/")
        .post(not_an_extractor)
        .put(not_deserialize)
        .patch(not_a_responder)
        .delete(not_a_handle);
}
