//! The records of HTTP requests.

use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::any;
use axum::{Extension, Router};
use idempot::store::Store;
use idempot_axum::idempotent;
use idempot_test_support::{Call, Reply, eventually};
use tokio::net::TcpListener;

use super::{Effects, app};

const ORDER: &str = r#"{"qty": 2.50, "item": "b\u00f6ok \"A\"\n", "n": 9007199254740993,
    "big": 1.5e30, "tags": [true, null, {"z": -0, "a": ""}], "meta": {"ts": 1}}"#;
const OTHER_ORDER: &str = r#"{"qty": 3, "item": "pen"}"#;
const UPLOAD: &[u8] = b"--cut\r\n\
    Content-Disposition: form-data; name=\"title\"\r\n\r\nA scan\r\n--cut\r\n\
    Content-Disposition: form-data; name=\"file\"; filename=\"scan.png\"\r\n\
    Content-Type: image/png\r\nContent-Language: en\r\n\r\n\x89PNG\0\xff\r\n--cut--\r\n";

const RESPONSE_HEADERS: [(&str, &str); 4] = [
    ("location", "/orders/17"),
    ("set-cookie", "b=2; Expires=Wed, 21 Oct 2026 07:28:00 GMT"),
    ("set-cookie", "a=1"),
    ("content-type", "application/octet-stream"),
];

/// Not UTF-8, and each case's own.
fn response_body(case: &str) -> Vec<u8> {
    [b"\0\xff\xfe ", case.as_bytes()].concat()
}

fn header(headers: &HeaderMap, name: &str) -> String {
    headers[name].to_str().unwrap().to_owned()
}

async fn respond(effects: Effects, headers: HeaderMap) -> Response {
    effects.add();
    let case = header(&headers, "x-case");
    let status = match &*case {
        "pending" | "timed-out" => pending().await,
        "declined" => StatusCode::PAYMENT_REQUIRED,
        _ => StatusCode::CREATED,
    };
    let mut response = (status, response_body(&case)).into_response();
    response.headers_mut().clear();
    (AppendHeaders(RESPONSE_HEADERS), response).into_response()
}

macro_rules! routes {
    ($headers:ident; $($name:ident($($options:tt)*);)*) => {
        $(
            #[idempotent($($options)*)]
            async fn $name(State(effects): State<Effects>, $headers: HeaderMap, _body: Bytes) -> Response {
                respond(effects, $headers).await
            }
        )*

        fn routes() -> Router<Effects> {
            Router::new()$(.route(concat!("/", stringify!($name)), any($name)))*
        }
    };
}

routes! {
    headers;
    orders();
    tolerant(exclude = "$.meta.ts");
    picky(include = ["item", "tags[2].a"]);
    summary(fingerprint = header(headers, "x-summary"));
    blind(fingerprint = none);
    private(scope = (header(headers, "x-user"), 42), namespace = "accounts");
    webhook(key = header(headers, "x-event"), scope = global);
    unique(unique_body);
    large(max_response = "4B");
    slow(timeout = "50ms");
}

/// Serves the routes, and again under `/shop` for an app that has a namespace and names its cookie.
async fn serve(store: &Arc<dyn Store>, effects: &Effects) -> SocketAddr {
    let shop = app(store).namespace("shop").credential_cookies("session");
    let shop = routes().layer(Extension(shop.build().unwrap()));
    let router = routes()
        .layer(Extension(app(store).build().unwrap()))
        .nest("/shop", shop)
        .with_state(effects.clone());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    address
}

struct Cases(SocketAddr);

impl Cases {
    /// Each case's request, with its name in its key.
    fn call(&self, case: &str) -> Call {
        let to = |target| {
            let call = Call::new(self.0, target).header("x-case", case);
            call.key(format!("released-version-1-{case}")).json(ORDER)
        };
        match case {
            "json" => to("/orders?b=2&a=x+y&a=%C3%B6"),
            "form" => to("/orders").form("qty=2&item=b%C3%B6ok&tag=b&tag=a+c&empty"),
            "multipart" => to("/orders").body("multipart/form-data; boundary=cut", UPLOAD),
            "bytes" => to("/orders")
                .method("PUT")
                .body("image/png", b"\x89PNG\0\xff"),
            "empty" => to("/orders").method("DELETE").json(""),
            "token" => to("/orders")
                .header("authorization", "Bearer ann")
                .header("x-api-key", "k1"),
            "cookies" => to("/orders").header("cookie", "theme=dark; session=ann"),
            "declined" | "pending" => to("/orders"),
            "excluded" => to("/tolerant"),
            "included" => to("/picky"),
            "summarised" => to("/summary").header("x-summary", "two books"),
            "uncompared" => to("/blind"),
            "scoped" => to("/private").header("x-user", "ann"),
            "event" => to("/webhook").header("x-event", "evt_1"),
            "shop" => to("/shop/orders")
                .header("x-api-key", "k1")
                .header("cookie", "theme=dark; session=ann"),
            "shop-event" => to("/shop/webhook").header("x-event", "evt_1"),
            "unique" => to("/unique").header("authorization", "Bearer ann"),
            "too-large" => to("/large"),
            "timed-out" => to("/slow"),
            _ => panic!("no case is named {case}"),
        }
    }

    async fn send(&self, case: &str) -> Reply {
        self.call(case).send().await
    }

    /// The same key with something changed that counts.
    fn changed(&self, case: &str) -> Call {
        let call = self.call(case);
        match case {
            "summarised" => call.header("x-summary", "three books"),
            "uncompared" => call.target("/blind?dry=1"),
            _ => call.json(OTHER_ORDER),
        }
    }
}

/// The cases whose response is kept.
const KEPT: [&str; 17] = [
    "json",
    "form",
    "multipart",
    "bytes",
    "empty",
    "token",
    "cookies",
    "declined",
    "excluded",
    "included",
    "summarised",
    "uncompared",
    "scoped",
    "event",
    "shop",
    "shop-event",
    "unique",
];

fn status(case: &str) -> u16 {
    if case == "declined" { 402 } else { 201 }
}

pub async fn write(store: &Arc<dyn Store>, effects: &Effects) {
    let cases = Cases(serve(store, effects).await);
    for case in KEPT.into_iter().chain(["too-large"]) {
        cases.send(case).await.ran(status(case));
    }
    cases.send("timed-out").await.refused(504, "timed-out");

    let before = effects.count();
    let _connection = cases.call("pending").send_and_hold().await;
    eventually("the handler runs", async || effects.count() > before).await;
}

#[track_caller]
fn assert_replay(reply: &Reply, case: &str) {
    assert!(reply.is_replay(), "{case}: {reply:?}");
    assert_eq!(
        (reply.status, &*reply.body),
        (status(case), &*response_body(case))
    );
    for (name, _) in RESPONSE_HEADERS {
        let given = RESPONSE_HEADERS.iter().filter(|line| line.0 == name);
        let replayed = reply.headers.get_all(name).iter();
        assert!(replayed.eq(given.map(|line| line.1)), "{case}: {reply:?}");
    }
}

pub async fn replay(store: &Arc<dyn Store>, effects: &Effects) {
    let cases = Cases(serve(store, effects).await);
    for case in KEPT {
        assert_replay(&cases.send(case).await, case);
    }
    let later = cases
        .call("excluded")
        .json(ORDER.replace(r#""ts": 1"#, r#""ts": 2"#));
    assert_replay(&later.send().await, "excluded");

    let marker = cases.send("too-large").await.refused(410, "not-replayable");
    assert_eq!(marker.json()["original_status"], 201);
    assert!(
        cases
            .send("timed-out")
            .await
            .refused(504, "timed-out")
            .is_replay()
    );
    cases.send("pending").await.refused(409, "in-flight");

    let twin = cases.call("unique").key("released-version-1-another-key");
    twin.send().await.refused(409, "duplicate-request");
    for (case, name) in [
        ("token", "authorization"),
        ("cookies", "cookie"),
        ("shop", "cookie"),
    ] {
        let stranger = cases.call(case).header(name, "session=bob");
        stranger.send().await.refused(422, "credentials-changed");
    }
    for case in KEPT
        .into_iter()
        .chain(["too-large", "timed-out", "pending"])
    {
        cases.changed(case).send().await.refused(422, "key-reused");
    }
}
