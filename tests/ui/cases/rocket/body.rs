use idempot_rocket::idempotent;
use rocket::fs::TempFile;
use rocket::{Data, post, routes};

#[idempotent]
#[post("/raw", data = "<_body>")]
async fn raw(_body: Data<'_>) {}

#[idempotent]
#[post("/file", data="<_file>")]
async fn file(_file: Option<TempFile<'_>>) {}

fn main() {
    let _ = routes![raw, file];
}
