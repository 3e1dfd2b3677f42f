use std::io;
use std::net::TcpListener;

use bytes::Bytes;
use idempot_poem::{Attempt, IdempotMiddleware, idempotent};
use poem::http::StatusCode;
use poem::listener::TcpAcceptor;
use poem::middleware::CatchPanic;
use poem::web::Data;
use poem::{
    Body, EndpointExt, FromRequest, IntoResponse, Request, RequestBody, Response, Result, Route,
    Server, handler, post,
};

use super::generation::Generation;
use super::probe::{Answer, Probe, Seen};
use super::{Stop, bearer_user};

impl FromRequest<'_> for Seen {
    async fn from_request(request: &Request, body: &mut RequestBody) -> Result<Self> {
        let (uri, key) = (
            request.original_uri(),
            request.headers().get("idempotency-key"),
        );
        Ok(Self {
            key: key.map(|key| key.as_bytes().to_vec()).unwrap_or_default(),
            path: uri.path().to_owned(),
            query: uri.query().unwrap_or_default().to_owned(),
            body: Bytes::from_request(request, body).await?,
        })
    }
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        let mut response = Response::builder().status(StatusCode::from_u16(self.status).unwrap());
        for (name, value) in &self.headers {
            response = response.header(*name, value);
        }
        let chunks = futures_util::stream::iter(self.chunks().map(Ok::<_, io::Error>));
        response.body(if self.streamed {
            Body::from_bytes_stream(chunks)
        } else {
            self.body.into()
        })
    }
}

#[derive(Clone)]
struct User {
    name: String,
}

impl FromRequest<'_> for User {
    async fn from_request(request: &Request, _: &mut RequestBody) -> Result<Self> {
        let authorization = request.headers().get("authorization");
        let name = bearer_user(authorization.map(|value| value.as_bytes()));
        Ok(Self {
            name: name.ok_or(StatusCode::UNAUTHORIZED)?,
        })
    }
}

macro_rules! routes {
    ($($name:ident $path:literal [$($options:tt)*] [$($calls:tt)*];)*) => {
        $(
            #[idempotent($($options)*)]
            #[handler]
            async fn $name(probe: Data<&Probe>, seen: Seen) -> Answer {
                probe.handle(seen).await
            }
        )*

        fn attribute_routes() -> Route {
            Route::new()$(.at($path, $name))*
        }

        fn middleware_routes(probe: &Probe) -> Route {
            let builder = || IdempotMiddleware::builder(probe.idempot.clone());
            Route::new()$(.at($path, bare.with(builder()$($calls)*.build().unwrap())))*
        }
    };
}

for_each_route!(routes);

impl IntoResponse for Generation {
    fn into_response(self) -> Response {
        let head = Response::builder().status(StatusCode::from_u16(self.status).unwrap());
        head.content_type(self.content_type)
            .body(Body::from_bytes_stream(self.chunks))
    }
}

#[handler]
async fn generate(probe: Data<&Probe>, seen: Seen) -> Generation {
    probe.generate(seen).await
}

macro_rules! streams {
    ($($name:ident $path:literal [$($options:tt)*] [$($calls:tt)*];)*) => {
        $(
            #[idempotent($($options)*)]
            #[handler]
            async fn $name(probe: Data<&Probe>, seen: Seen) -> Generation {
                probe.generate(seen).await
            }
        )*

        fn with_attribute_streams(app: Route) -> Route {
            app$(.at($path, post($name)))*
        }

        fn with_middleware_streams(app: Route, probe: &Probe) -> Route {
            let builder = || IdempotMiddleware::builder(probe.idempot.clone());
            app$(.at($path, post(generate).with(builder()$($calls)*.build().unwrap())))*
        }
    };
}

for_each_stream!(streams);

#[idempotent(scope = user.name, with = probe.idempot)]
#[handler]
async fn private(user: User, Data(probe): Data<&Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

#[idempotent(key = request.header("x-event"), scope = global)]
#[handler]
async fn webhook(request: &Request, probe: Data<&Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

#[idempotent(fingerprint = request.header("x-summary"))]
#[handler]
async fn summary(request: &Request, probe: Data<&Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

#[idempotent]
#[handler]
async fn steps(probe: Data<&Probe>, attempt: Attempt, seen: Seen) -> Answer {
    probe.steps(attempt, seen).await
}

#[handler]
async fn bare_steps(probe: Data<&Probe>, attempt: Data<&Attempt>, seen: Seen) -> Answer {
    probe.steps(attempt.clone(), seen).await
}

#[handler]
async fn bare(probe: Data<&Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

#[cfg(feature = "sql")]
fn ledger(probe: &Probe) -> poem::RouteMethod {
    use idempot::store::postgres::sqlx::{MySqlConnection, PgConnection};

    use super::ledger::{Database, insert_mysql, insert_postgres};

    #[idempotent(transaction = tx, commit = kept, with = probe.idempot)]
    #[handler]
    async fn postgres(
        probe: Data<&Probe>,
        tx: &mut PgConnection,
        seen: Seen,
    ) -> Result<impl IntoResponse> {
        if !insert_postgres(tx, &seen.key).await {
            return Err(StatusCode::INTERNAL_SERVER_ERROR.into());
        }
        Ok(probe.handle(seen).await)
    }

    #[idempotent(transaction = tx, commit = kept, with = probe.idempot)]
    #[handler]
    async fn mysql(
        probe: Data<&Probe>,
        tx: &mut MySqlConnection,
        seen: Seen,
    ) -> Result<impl IntoResponse> {
        if !insert_mysql(tx, &seen.key).await {
            return Err(StatusCode::INTERNAL_SERVER_ERROR.into());
        }
        Ok(probe.handle(seen).await)
    }

    // On any other store the handler is refused, with a message that says why.
    if probe.ledger == Some(Database::MySql) {
        post(mysql)
    } else {
        post(postgres)
    }
}

pub(super) async fn serve_attribute(probe: Probe, listener: TcpListener, stop: Stop) {
    let nested = || Route::new().at("/orders", post(orders));
    let app = with_attribute_streams(attribute_routes())
        .at("/private", post(private))
        .at("/webhook", post(webhook))
        .at("/webhook-audit", post(webhook))
        .at("/summary", post(summary))
        .at("/steps", post(steps))
        .nest("/a", nested())
        .nest("/b", nested());
    serve(app, probe, listener, stop).await;
}

async fn authenticate(mut request: Request) -> Result<Request> {
    let user = User::from_request_without_body(&request).await?;
    request.set_data(user);
    Ok(request)
}

pub(super) async fn serve_middleware(probe: Probe, listener: TcpListener, stop: Stop) {
    let builder = || IdempotMiddleware::builder(probe.idempot.clone());
    let plain = IdempotMiddleware::new(probe.idempot.clone());
    let by_user = builder().scope(|request| request.data::<User>().map(|user| user.name.clone()));
    let by_user = post(bare).with(by_user.build().unwrap());
    let by_event = builder()
        .global_scope()
        .key(|request, _| request.header("x-event").map(str::to_owned))
        .build()
        .unwrap();
    let by_summary =
        builder().fingerprint(|request, _| request.header("x-summary").map(str::to_owned));
    let nested = || Route::new().at("/orders", post(bare)).with(plain.clone());
    let app = with_middleware_streams(middleware_routes(&probe), &probe)
        .at("/private", by_user.before(authenticate))
        .at("/webhook", post(bare).with(by_event.clone()))
        .at("/webhook-audit", post(bare).with(by_event))
        .at("/summary", post(bare).with(by_summary.build().unwrap()))
        .at("/steps", post(bare_steps).with(plain.clone()))
        .nest("/a", nested())
        .nest("/b", nested());
    serve(app, probe, listener, stop).await;
}

async fn serve(app: Route, probe: Probe, listener: TcpListener, stop: Stop) {
    let app = app.at("/bare", post(bare));
    // Middleware has no `transaction`, so this route always has the attribute.
    #[cfg(feature = "sql")]
    let app = app.at("/ledger", ledger(&probe));
    let app = app
        .data(probe.idempot.clone())
        .data(probe)
        .with(CatchPanic::new());
    Server::new_with_acceptor(TcpAcceptor::from_std(listener).unwrap())
        .run_with_graceful_shutdown(app, stop, None)
        .await
        .unwrap();
}
