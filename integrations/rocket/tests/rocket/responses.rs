//! A first response is the one that the route gives without the attribute, and a replay equals it.

use std::io::Cursor;
use std::path::PathBuf;

use rocket::fs::NamedFile;
use rocket::http::{CookieJar, Header, Status};
use rocket::response::status::{Created, NoContent};
use rocket::response::stream::{Event, EventStream, TextStream};
use rocket::response::{self, Flash, Redirect, Responder};
use rocket::{Build, Request, Response, Rocket, State, catch, catchers, post, uri};

use crate::server::{Runs, Server, Twins, app, bare};

#[derive(rocket::Responder)]
#[response(status = 402, content_type = "json")]
struct Declined(&'static str, Header<'static>);

/// Announces more than it has.
struct Short;

impl<'r> Responder<'r, 'static> for Short {
    fn respond_to(self, _: &'r Request<'_>) -> response::Result<'static> {
        Response::build().sized_body(10, Cursor::new("abc")).ok()
    }
}

struct Panics;

impl<'r> Responder<'r, 'static> for Panics {
    fn respond_to(self, _: &'r Request<'_>) -> response::Result<'static> {
        panic!("the responder fails")
    }
}

twins! {
    [nothing, no_content, created, declined, redirect, jar, caught, missing, borrowed, opaque, stream, events, file, short, panics]

    #[post("/nothing")]
    async fn nothing() {}

    #[post("/no-content")]
    async fn no_content() -> NoContent {
        NoContent
    }

    #[post("/created")]
    async fn created() -> Created<&'static str> {
        Created::new("/orders/1").tagged_body("made")
    }

    #[post("/declined")]
    async fn declined() -> Result<(), Declined> {
        Err(Declined(r#"{"why":"funds"}"#, Header::new("X-Reason", "zu wenig Geld, überzogen")))
    }

    #[post("/redirect")]
    async fn redirect() -> Flash<Redirect> {
        Flash::success(Redirect::to(uri!(caught(410))), "done")
    }

    #[post("/jar")]
    async fn jar(cookies: &CookieJar<'_>) -> &'static str {
        cookies.add(("session", "new"));
        cookies.remove("cart");
        "in"
    }

    #[post("/caught/<code>")]
    async fn caught(code: u16) -> Status {
        Status::new(code)
    }

    #[post("/missing")]
    async fn missing() -> Option<String> {
        None
    }

    #[post("/borrowed/<word>")]
    async fn borrowed(word: &str) -> &str {
        word
    }

    #[post("/opaque/<word>")]
    async fn opaque<'r>(word: &'r str) -> impl Responder<'r, 'r> {
        (Status::Accepted, word)
    }

    #[post("/stream/<word>/<times>")]
    async fn stream(word: &str, times: usize) -> TextStream![String + '_] {
        TextStream! {
            for _ in 0..times {
                tokio::task::yield_now().await;
                yield word.repeat(1000);
            }
        }
    }

    #[post("/events")]
    async fn events() -> EventStream![] {
        EventStream! { yield Event::data("one"); }.heartbeat(None)
    }

    #[post("/file")]
    async fn file(path: &State<PathBuf>) -> Option<NamedFile> {
        NamedFile::open(path.inner()).await.ok()
    }

    #[post("/short")]
    async fn short(runs: &State<Runs>) -> Short {
        runs.next();
        Short
    }

    #[post("/panics")]
    async fn panics(runs: &State<Runs>) -> Panics {
        runs.next();
        Panics
    }
}

#[catch(409)]
fn conflict(request: &Request<'_>) -> String {
    request.cookies().add(("caught", "yes"));
    format!(
        "caught in {}",
        request.rocket().state::<Runs>().unwrap().next()
    )
}

async fn twins_with(file: PathBuf) -> Twins {
    let finish = |rocket: Rocket<Build>| {
        rocket
            .register("/", catchers![conflict])
            .manage(file.clone())
    };
    Twins::start(
        finish(bare(plain::routes())),
        finish(app(protected::routes())),
    )
    .await
}

async fn twins() -> Twins {
    twins_with(PathBuf::new()).await
}

#[tokio::test]
async fn responders_of_every_kind_are_unchanged_and_replayed() {
    let twins = twins().await;
    let cases = [
        ("/nothing", 200),
        ("/no-content", 204),
        ("/created", 201),
        ("/declined", 402),
        ("/redirect", 303),
        ("/missing", 404),
        ("/borrowed/word", 200),
        ("/opaque/word", 202),
        ("/stream/word/30", 200),
        ("/stream/word/0", 200),
    ];
    for (target, status) in cases {
        twins.agree_and_replay(&twins.post(target), status).await;
    }
}

#[tokio::test]
async fn the_jars_cookies_are_replayed() {
    let server = Server::start(app(protected::routes()).manage(PathBuf::new())).await;
    let call = server.post("/jar").header("cookie", "cart=3");
    let first = call.send().await.ran(200);
    let lines = first.headers.get_all("set-cookie").iter();
    let mut set: Vec<_> = lines
        .map(|line| line.to_str().unwrap().split(';').next().unwrap())
        .collect();
    set.sort_unstable();
    assert_eq!(set, ["cart=", "session=new"]);
    call.send().await.replays(&first);
}

#[tokio::test]
async fn a_catchers_response_is_stored_and_not_made_again() {
    let twins = twins().await;
    let first = twins
        .agree_and_replay(&twins.post("/caught/409"), 409)
        .await;
    assert_eq!(first.text(), "caught in run 1");
    assert!(
        first
            .header("set-cookie")
            .unwrap()
            .starts_with("caught=yes")
    );
    assert_eq!(twins.protected.runs.count(), 1);
}

#[tokio::test]
async fn a_caught_status_that_is_not_kept_frees_the_key() {
    let twins = twins().await;
    let call = twins.post("/caught/503");
    twins.agree(&call, 503).await;
    twins.agree(&call, 503).await;
}

#[tokio::test]
async fn what_cannot_be_kept_is_unchanged_and_not_run_again() {
    let twins = twins().await;
    for target in ["/events", "/stream/word/300"] {
        let call = twins.post(target);
        twins.agree(&call, 200).await;
        call.send().await.refused(410, "not-replayable");
    }
}

#[tokio::test]
async fn a_file_keeps_its_length_whether_or_not_it_fits() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let twins = twins_with(file.path().to_owned()).await;
    std::fs::write(&file, vec![7; 200_000]).unwrap();
    twins.agree_and_replay(&twins.post("/file"), 200).await;

    std::fs::write(&file, vec![7; 2_000_000]).unwrap();
    let call = twins.post("/file");
    assert_eq!(
        twins.agree(&call, 200).await.header("content-length"),
        Some("2000000")
    );
    call.send().await.refused(410, "not-replayable");
}

#[tokio::test]
async fn a_body_that_breaks_off_is_not_replayed_as_whole() {
    let twins = twins().await;
    let call = twins.post("/short");
    assert!(call.try_send().await.is_err());
    call.send().await.refused(410, "not-replayable");
    assert_eq!(twins.protected.runs.count(), 1);
}

#[tokio::test]
async fn a_responder_that_panics_frees_the_key() {
    let twins = twins().await;
    let call = twins.post("/panics");
    twins.agree(&call, 500).await;
    twins.agree(&call, 500).await;
    assert_eq!(twins.protected.runs.count(), 2);
}
