use std::convert::Infallible;
use std::io::{self, Cursor};
use std::net::TcpListener;

use idempot_rocket::{Attempt, BodyRecord, IdempotFairing, IdempotentBody, idempotent};
use rocket::config::{LogLevel, Shutdown};
use rocket::data::{self, FromData, Limits};
use rocket::http::{HeaderMap, Status};
use rocket::outcome::IntoOutcome;
use rocket::request::{self, FromRequest};
use rocket::response::stream::ReaderStream;
use rocket::response::{self, Responder};
use rocket::{Config, Data, Request, Response, Route, State, patch, post, routes};
use tokio_util::io::StreamReader;

use super::generation::Generation;
use super::probe::{Answer, Probe, Seen};
use super::{FRAMEWORK_LIMIT, Stop, bearer_user};

#[rocket::async_trait]
impl<'r> IdempotentBody<'r> for Seen {
    type Error = io::Error;

    async fn read(
        request: &'r Request<'_>,
        data: Data<'r>,
        record: &mut BodyRecord,
    ) -> data::Outcome<'r, Self> {
        let (uri, key) = (request.uri(), request.headers().get_one("idempotency-key"));
        Vec::read(request, data, record).await.map(|body| Self {
            key: key.unwrap_or_default().into(),
            path: uri.path().to_string(),
            query: uri
                .query()
                .map(|query| query.to_string())
                .unwrap_or_default(),
            body: body.into(),
        })
    }
}

#[rocket::async_trait]
impl<'r> FromData<'r> for Seen {
    type Error = io::Error;

    async fn from_data(request: &'r Request<'_>, data: Data<'r>) -> data::Outcome<'r, Self> {
        Self::read(request, data, &mut BodyRecord::default()).await
    }
}

impl<'r> Responder<'r, 'static> for Answer {
    fn respond_to(self, _: &'r Request<'_>) -> response::Result<'static> {
        let mut response = Response::build();
        if self.streamed {
            let chunks = futures_util::stream::iter(self.chunks().map(Cursor::new));
            response.streamed_body(ReaderStream::from(chunks));
        } else {
            response.sized_body(self.body.len(), Cursor::new(self.body));
        }
        for (name, value) in self.headers {
            response.raw_header_adjoin(name, value);
        }
        response.status(Status::new(self.status)).ok()
    }
}

struct User {
    name: String,
}

#[rocket::async_trait]
impl<'r> FromRequest<'r> for User {
    type Error = ();

    async fn from_request(request: &'r Request<'_>) -> request::Outcome<Self, ()> {
        let authorization = request.headers().get_one("authorization");
        let user = bearer_user(authorization.map(str::as_bytes)).map(|name| Self { name });
        user.or_error((Status::Unauthorized, ()))
    }
}

struct Headers<'r>(&'r HeaderMap<'r>);

#[rocket::async_trait]
impl<'r> FromRequest<'r> for Headers<'r> {
    type Error = Infallible;

    async fn from_request(request: &'r Request<'_>) -> request::Outcome<Self, Infallible> {
        request::Outcome::Success(Self(request.headers()))
    }
}

macro_rules! listed {
    ($($name:ident $path:tt [$($options:tt)*] $calls:tt;)*) => {
        $(
            #[idempotent($($options)*)]
            #[post($path, data = "<seen>")]
            async fn $name(probe: &State<Probe>, seen: Seen) -> Answer {
                probe.handle(seen).await
            }
        )*

        fn listed() -> Vec<Route> {
            routes![$($name),*]
        }
    };
}

for_each_route!(listed);

impl<'r> Responder<'r, 'static> for Generation {
    fn respond_to(self, _: &'r Request<'_>) -> response::Result<'static> {
        Response::build()
            .status(Status::new(self.status))
            .raw_header("content-type", self.content_type)
            .streamed_body(StreamReader::new(self.chunks))
            .ok()
    }
}

macro_rules! streams {
    ($($name:ident $path:tt [$($options:tt)*] $calls:tt;)*) => {
        $(
            #[idempotent($($options)*)]
            #[post($path, data = "<seen>")]
            async fn $name(probe: &State<Probe>, seen: Seen) -> Generation {
                probe.generate(seen).await
            }
        )*

        fn streams() -> Vec<Route> {
            routes![$($name),*]
        }
    };
}

for_each_stream!(streams);

#[idempotent]
#[patch("/orders", data = "<seen>")]
async fn amend(probe: &State<Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

#[idempotent(scope = user.name, with = probe.idempot)]
#[post("/private", data = "<seen>")]
async fn private(user: User, probe: &State<Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

#[idempotent(key = headers.0.get_one("x-event"), scope = global)]
#[post("/", data = "<seen>")]
async fn webhook(headers: Headers<'_>, probe: &State<Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

#[idempotent(fingerprint = headers.0.get_one("x-summary"))]
#[post("/summary", data = "<seen>")]
async fn summary(headers: Headers<'_>, probe: &State<Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

#[idempotent]
#[post("/steps", data = "<seen>")]
async fn steps(probe: &State<Probe>, attempt: Attempt, seen: Seen) -> Answer {
    probe.steps(attempt, seen).await
}

#[post("/bare", data = "<seen>")]
async fn bare(probe: &State<Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

#[cfg(feature = "sql")]
mod ledger {
    use idempot::store::postgres::sqlx::{MySqlConnection, PgConnection};

    use super::*;
    use crate::apps::ledger::{Database, insert_mysql, insert_postgres};

    #[idempotent(transaction = tx, with = probe.idempot)]
    #[post("/ledger", data = "<seen>")]
    async fn postgres<'r>(
        probe: &State<Probe>,
        tx: &mut PgConnection,
        seen: Seen,
    ) -> impl Responder<'r, 'static> {
        if !insert_postgres(tx, &seen.key).await {
            return Err(Status::InternalServerError);
        }
        Ok(probe.handle(seen).await)
    }

    #[idempotent(transaction = tx, commit = kept, with = probe.idempot)]
    #[post("/ledger", data = "<seen>")]
    async fn mysql(
        probe: &State<Probe>,
        tx: &mut MySqlConnection,
        seen: Seen,
    ) -> Result<Answer, Status> {
        if !insert_mysql(tx, &seen.key).await {
            return Err(Status::InternalServerError);
        }
        Ok(probe.handle(seen).await)
    }

    /// On any other store the handler is refused, with a message that says why.
    pub(super) fn route(probe: &Probe) -> Vec<Route> {
        if probe.ledger == Some(Database::MySql) {
            routes![mysql]
        } else {
            routes![postgres]
        }
    }
}

pub(super) async fn serve(probe: Probe, listener: TcpListener, stop: Stop) {
    let address = listener.local_addr().unwrap();
    let config = Config {
        address: address.ip(),
        port: address.port(),
        limits: Limits::default().limit("bytes", FRAMEWORK_LIMIT.into()),
        log_level: LogLevel::Off,
        shutdown: Shutdown {
            ctrlc: false,
            #[cfg(unix)]
            signals: Default::default(),
            grace: 30,
            ..Shutdown::default()
        },
        ..Config::debug_default()
    };
    let rocket = rocket::custom(config)
        .attach(IdempotFairing::new(probe.idempot.clone()))
        .mount("/", listed())
        .mount("/", streams())
        .mount("/", routes![amend, private, summary, steps, bare])
        .mount("/webhook", routes![webhook])
        .mount("/webhook-audit", routes![webhook])
        .mount("/a", routes![orders])
        .mount("/b", routes![orders]);
    #[cfg(feature = "sql")]
    let rocket = rocket.mount("/", ledger::route(&probe));
    let rocket = rocket.manage(probe).ignite().await.unwrap();

    let shutdown = rocket.shutdown();
    tokio::spawn(async move {
        stop.await;
        shutdown.notify();
    });
    // Rocket cannot take a listener, so its port is freed at the last moment.
    drop(listener);
    rocket.launch().await.unwrap();
}
