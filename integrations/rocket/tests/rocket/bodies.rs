//! Each data guard acts as rocket's own does, and each body counts.

use std::io;
use std::time::Duration;

use idempot_rocket::{BodyRecord, IdempotentBody, idempotent};
use idempot_test_support::{Call, new_key};
use rocket::data::{Capped, Outcome, ToByteUnit};
use rocket::form::{self, Contextual, Form, Strict};
use rocket::serde::json::{self, Json};
use rocket::{Data, FromForm, Request, State, post, routes};
use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::server::{Runs, Server, Twins, app, bare, spied};

/// Not `Serialize`.
#[derive(Debug, Deserialize, FromForm)]
struct Order<'r> {
    item: &'r str,
    #[field(validate = range(1..))]
    count: u8,
}

impl Order<'_> {
    fn text(&self) -> String {
        format!("{} of {}", self.count, self.item)
    }
}

twins! {
    [parsed, unspaced, maybe_json, tried_json, string, text, vec, slice, capped, maybe_text, fields, strict, contextual, maybe_form, tried_form, unread]

    #[post("/json", format = "json", data = "<order>")]
    async fn parsed(order: Json<Order<'_>>) -> String {
        order.text()
    }

    #[post("/unspaced",data="<type>",)]
    async fn unspaced(mut r#type: String) -> String {
        r#type.push('!');
        r#type
    }

    #[post("/maybe-json", data = "<order>")]
    async fn maybe_json(order: Option<Json<Order<'_>>>) -> String {
        format!("{order:?}")
    }

    #[post("/tried-json", data = "<order>")]
    async fn tried_json(order: Result<Json<Order<'_>>, json::Error<'_>>) -> String {
        order.map_or_else(|error| error.to_string(), |order| order.text())
    }

    #[post("/string", data = "<string>")]
    async fn string(string: String) -> String {
        string
    }

    #[post("/text", data = "<body>")]
    async fn text(body: &str) -> &str {
        body
    }

    #[post("/vec", data = "<body>")]
    async fn vec(body: Vec<u8>) -> Vec<u8> {
        body
    }

    #[post("/slice", data = "<body>")]
    async fn slice(body: &[u8]) -> &[u8] {
        body
    }

    #[post("/capped", data = "<body>")]
    async fn capped(body: Capped<String>) -> String {
        format!("{:?}", body.n)
    }

    #[post("/maybe-text", data = "<body>")]
    async fn maybe_text(body: io::Result<String>) -> String {
        body.unwrap_or_else(|error| format!("{:?}: {error}", error.kind()))
    }

    #[post("/form", data = "<order>")]
    async fn fields(order: Form<Order<'_>>) -> String {
        order.text()
    }

    #[post("/strict", data = "<order>")]
    async fn strict(order: Form<Strict<Order<'_>>>) -> String {
        order.text()
    }

    #[post("/contextual", data = "<order>")]
    async fn contextual<'r>(order: Form<Contextual<'r, Order<'r>>>) -> String {
        format!("{} errors", order.context.errors().count())
    }

    #[post("/maybe-form", data = "<order>")]
    async fn maybe_form(order: Option<Form<Order<'_>>>) -> String {
        format!("{order:?}")
    }

    #[post("/tried-form", data = "<order>")]
    async fn tried_form(order: form::Result<'_, Form<Order<'_>>>) -> String {
        order.map_or_else(|errors| errors.to_string(), |order| order.text())
    }

    #[post("/unread")]
    async fn unread() -> &'static str {
        "done"
    }
}

async fn twins() -> Twins {
    Twins::start(bare(plain::routes()), app(protected::routes())).await
}

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const TEXT: &str = "text/plain";

#[tokio::test]
async fn every_guard_tells_a_retry_from_another_body() {
    let twins = twins().await;
    let order = r#"{"item":"pen","count":1}"#;
    let (reordered, longer) = (
        r#"{"count":1, "item":"pen"}"#,
        r#"{"item":"pen","count":1,"unknown":1}"#,
    );
    let cases = [
        ("/json", JSON, order, reordered, longer),
        ("/maybe-json", JSON, order, reordered, longer),
        ("/maybe-json", JSON, "[1]", "[ 1 ]", "[2]"),
        ("/tried-json", JSON, "{oops", "{oops", "{oops!"),
        ("/unspaced", TEXT, "a", "a", "b"),
        ("/string", TEXT, "a", "a", "b"),
        ("/text", JSON, order, reordered, longer),
        ("/vec", TEXT, "a", "a", ""),
        ("/slice", TEXT, "a", "a", "b"),
        ("/capped", TEXT, "a", "a", "b"),
        (
            "/form",
            FORM,
            "item=a+b&count=1",
            "count=1&item=a%20b",
            "item=a+b&count=1&unknown=",
        ),
        (
            "/contextual",
            FORM,
            "item=a&count=0",
            "count=0&item=a",
            "item=b&count=0",
        ),
        ("/maybe-form", FORM, "item=a", "item=%61", "item=b"),
        (
            "/form",
            FORM,
            "&%69tem=%E9=+%2B%&count=1",
            "count=1&item=%e9%3D%20%2b%25",
            "item=%E8=+%2B%&count=1",
        ),
        ("/maybe-form", TEXT, "no form", "no form", "nor this"),
        ("/tried-form", FORM, "item=a", "item=a", "item=b"),
        ("/unread", JSON, order, reordered, longer),
    ];
    for (target, content_type, body, same, other) in cases {
        let call = twins.post(target);
        let with = |body| call.clone().body(content_type, body);
        let first = twins.agree(&with(body), 200).await;
        with(other).send().await.refused(422, "key-reused");
        with(same).chunked().send().await.replays(&first);
    }
}

#[tokio::test]
async fn a_rejection_is_rockets_own_and_touches_no_key() {
    let (rocket, store) = spied(protected::routes());
    let twins = Twins::start(bare(plain::routes()), rocket).await;
    let (long, huge) = (vec![b'a'; 40_000], vec![b' '; (1 << 20) + 1]);
    let cases: [(_, _, &[u8], _); 15] = [
        ("/json", JSON, b"{oops", 400),
        ("/json", JSON, b"\"\xff\"", 400),
        ("/json", JSON, br#"{"item":1}"#, 422),
        ("/json", JSON, &huge, 413),
        ("/json", TEXT, b"{}", 404),
        ("/string", TEXT, b"\xff", 400),
        ("/string", TEXT, &long, 400),
        ("/text", TEXT, &long, 400),
        ("/vec", TEXT, &long, 400),
        ("/slice", TEXT, &long, 400),
        ("/form", FORM, b"item=a&count=0", 422),
        ("/form", FORM, &long, 413),
        ("/form", FORM, b"item=\xff&count=1", 400),
        ("/form", TEXT, b"item=a&count=1", 415),
        ("/strict", FORM, b"item=a&count=1&unknown=1", 422),
    ];
    for (target, content_type, body, status) in cases {
        twins
            .agree(&twins.post(target).body(content_type, body), status)
            .await;
    }
    assert!(store.take_calls().is_empty());
}

#[tokio::test]
async fn a_handler_that_takes_errors_gets_rockets_own() {
    let twins = twins().await;
    for body in [vec![0xff], vec![b' '; (1 << 20) + 1]] {
        for target in ["/tried-json", "/maybe-text"] {
            twins
                .agree_and_replay(&twins.post(target).json(&body), 200)
                .await;
        }
    }
}

#[tokio::test]
async fn a_body_that_was_cut_is_not_one_that_ends_there() {
    let twins = twins().await;
    let call = twins.post("/capped");
    twins
        .agree_and_replay(&call.clone().body(TEXT, [b'a'; 9000]), 200)
        .await;
    call.body(TEXT, [b'a'; 8192])
        .send()
        .await
        .refused(422, "key-reused");
}

#[tokio::test]
async fn a_body_that_breaks_off_does_not_burn_its_key() {
    let server = Server::start(app(protected::routes())).await;
    for target in ["/maybe-json", "/maybe-form", "/unread"] {
        let key = new_key();
        let mut stream = TcpStream::connect(server.address).await.unwrap();
        let request = format!(
            "POST {target} HTTP/1.1\r\nhost: test\r\nconnection: close\r\nidempotency-key: {key}\r\n\
             content-type: {FORM}\r\ntransfer-encoding: chunked\r\n\r\n10\r\nitem=a&count=111\r\nno size\r\n"
        );
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        assert!(
            reply.starts_with("HTTP/1.1 400") && reply.contains("body-invalid"),
            "{reply}"
        );
        Call::new(server.address, target)
            .key(key)
            .form("item=a&count=1")
            .send()
            .await
            .ran(200);
    }
}

#[idempotent(exclude = "nonce", max_body = "1KiB")]
#[post("/filtered", data = "<order>")]
async fn filtered(order: Form<Order<'_>>) -> String {
    order.text()
}

#[idempotent(max_body = "1KiB")]
#[post("/small")]
async fn small() {}

#[tokio::test]
async fn options_apply_to_forms_and_to_unread_bodies() {
    let server = Server::start(app(routes![filtered, small])).await;
    let call = server.post("/filtered");
    let first = call
        .clone()
        .form("item=a&count=1&nonce=1")
        .send()
        .await
        .ran(200);
    call.form("item=a&count=1&nonce=2")
        .send()
        .await
        .replays(&first);
    for target in ["/filtered", "/small"] {
        let long = format!("count=1&item={}", "a".repeat(2000));
        server
            .post(target)
            .form(long)
            .send()
            .await
            .refused(413, "body-too-large");
    }
}

/// Records the body only if it is asked to.
struct Own(usize);

#[rocket::async_trait]
impl<'r> IdempotentBody<'r> for Own {
    type Error = io::Error;

    async fn read(
        request: &'r Request<'_>,
        data: Data<'r>,
        record: &mut BodyRecord,
    ) -> Outcome<'r, Self, io::Error> {
        let bytes = data.open(1.kibibytes()).into_bytes().await.unwrap().value;
        let own = Self(bytes.len());
        if request.headers().contains("x-record") {
            record.set_body(bytes);
        }
        Outcome::Success(own)
    }
}

#[idempotent]
#[post("/own", data = "<body>")]
async fn own(body: Own, runs: &State<Runs>) -> String {
    format!("{} bytes in {}", body.0, runs.next())
}

#[idempotent(fingerprint = name)]
#[post("/raw/<name>", data = "<body>")]
async fn raw(name: &str, body: Data<'_>) -> io::Result<Vec<u8>> {
    Ok(body.open(1.kibibytes()).into_bytes().await?.value)
}

#[tokio::test]
async fn an_own_guard_counts_by_what_it_records_and_must_record() {
    let server = Server::start(app(routes![own])).await;
    let call = server.post("/own").body(TEXT, "a");
    assert_eq!((call.send().await.status, server.runs.count()), (500, 0));
    let call = call.header("x-record", "yes");
    let first = call.send().await.ran(200);
    call.send().await.replays(&first);
    call.body(TEXT, "b").send().await.refused(422, "key-reused");
}

#[tokio::test]
async fn any_guard_will_do_beside_a_fingerprint() {
    let server = Server::start(app(routes![raw])).await;
    let call = server.post("/raw/a");
    let first = call.clone().body(TEXT, "one").send().await.ran(200);
    assert_eq!(first.text(), "one");
    call.body(TEXT, "two").send().await.replays(&first);
}

#[cfg(feature = "msgpack")]
mod msgpack {
    use rocket::serde::msgpack::{MsgPack, to_vec};

    use super::*;

    twins! {
        [packed]

        #[post("/", data = "<order>")]
        async fn packed(order: MsgPack<Order<'_>>) -> String {
            order.text()
        }
    }

    #[tokio::test]
    async fn counts_by_its_bytes_and_is_rejected_as_rocket_does() {
        let twins = Twins::start(bare(plain::routes()), app(protected::routes())).await;
        let call = twins.post("/");
        let with = |body: Vec<u8>| call.clone().body("application/msgpack", body);
        twins.agree(&with(vec![]), 400).await;
        twins
            .agree(&with(to_vec(&("pen", 1, 2)).unwrap()), 422)
            .await;
        twins.agree(&with(vec![0; (1 << 20) + 1]), 413).await;
        twins
            .agree_and_replay(&with(to_vec(&("pen", 1)).unwrap()), 200)
            .await;
        with(to_vec(&("pen", 2)).unwrap())
            .send()
            .await
            .refused(422, "key-reused");
    }
}

#[tokio::test]
async fn a_body_that_no_guard_reads_cannot_stall_for_ever() {
    let server = Server::start(app(protected::routes())).await;
    let mut stream = TcpStream::connect(server.address).await.unwrap();
    let request = format!(
        "POST /unread HTTP/1.1\r\nhost: test\r\nidempotency-key: {}\r\ncontent-length: 100\r\n\r\n{}",
        new_key(),
        "a".repeat(50),
    );
    stream.write_all(request.as_bytes()).await.unwrap();

    tokio::time::pause();
    let mut status = [0; 12];
    // In short steps, since a paused clock leaps to the next timer while sockets are being read.
    for _ in 0..600 {
        if let Ok(read) = timeout(Duration::from_secs(1), stream.peek(&mut status)).await {
            read.unwrap();
            break;
        }
    }
    assert_eq!(&status, b"HTTP/1.1 400");
}
