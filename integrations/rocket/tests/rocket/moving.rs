//! A form has the fingerprint of its bytes, which is what other frameworks give the runtime. So an
//! app can move between them while retries are under way.

use idempot_rocket::{Compared, IdempotFairing, idempotent};
use idempot_test_support::Call;
use rocket::data::{Limits, ToByteUnit};
use rocket::form::Form;
use rocket::fs::TempFile;
use rocket::{FromForm, post, routes};

use crate::server::{Server, bare, idempot};
use crate::uploads::{ending_in, file, multipart};

#[derive(FromForm)]
struct Claim<'r> {
    note: Compared<String>,
    files: Vec<Compared<TempFile<'r>>>,
}

#[idempotent]
#[post("/claims/<_>", data = "<claim>")]
async fn as_form(claim: Option<Form<Claim<'_>>>) -> String {
    let seen = claim.map(|claim| (claim.note.len(), claim.files.len()));
    format!("{seen:?}")
}

#[idempotent]
#[post("/claims/<_>", data = "<bytes>")]
async fn as_bytes(bytes: Vec<u8>) -> String {
    bytes.len().to_string()
}

/// Asserts that the bytes of `body(b'a')` replay its form, and that those of `body(b'b')` do not.
async fn moves(seen: &str, body: impl Fn(Call, u8) -> Call) {
    let idempot = idempot();
    let start = |routes| {
        let rocket = bare(routes).attach(IdempotFairing::new(idempot.clone()));
        let limits = ["bytes", "file", "data-form"]
            .into_iter()
            .fold(Limits::new(), |all, name| all.limit(name, 4.mebibytes()));
        let figment = rocket.figment().clone().merge(("limits", limits));
        Server::start(rocket.configure(figment))
    };
    let (before, after) = (
        start(routes![as_form]).await,
        start(routes![as_bytes]).await,
    );

    let call = before.post("/claims/ann%40example.com");
    let first = body(call.clone(), b'a').send().await.ran(200);
    assert_eq!(first.text(), seen);
    let call = call.to(after.address);
    body(call.clone(), b'a').send().await.replays(&first);
    body(call, b'b').send().await.refused(422, "key-reused");
}

#[tokio::test]
async fn a_urlencoded_form() {
    let body = |call: Call, last| call.form(format!("unknown=%E9+x&note={}", char::from(last)));
    moves("Some((1, 0))", body).await;
}

#[tokio::test]
async fn a_multipart_form_with_parts_of_any_length() {
    let typed = b"name=\"note\"\r\nContent-Type: text/plain; charset=utf-8\r\n\r\n";
    for len in [1, 511, 512, 5000, (1 << 20) + 1] {
        moves("Some((600, 1))", |call, last| {
            let note = [&typed[..], &[b'n'; 600]].concat();
            let upload = file("a.png", "image/png", &ending_in(last, len));
            multipart(&call, "B", &[b"name=\"plain\"\r\n\r\n1", &note, &upload])
        })
        .await;
    }
}

#[tokio::test]
async fn an_invalid_form_whose_files_have_been_removed() {
    moves("None", |call, last| {
        let upload = file("a.png", "image/png", &ending_in(last, (1 << 20) + 1));
        multipart(&call, "B", &[&upload])
    })
    .await;
}
