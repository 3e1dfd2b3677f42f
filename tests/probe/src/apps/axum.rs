use std::convert::Infallible;
use std::net::TcpListener;

use axum::body::{Body, Bytes};
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, OriginalUri, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, post};
use axum::serve::ListenerExt;
use axum::{Extension, Router};
use idempot_axum::{Attempt, idempotent};
use tower_http::catch_panic::CatchPanicLayer;

use super::generation::Generation;
use super::probe::{Answer, Probe, Seen};
use super::{FRAMEWORK_LIMIT, Stop, bearer_user};

impl<S: Send + Sync> FromRequest<S> for Seen {
    type Rejection = BytesRejection;

    async fn from_request(request: Request, state: &S) -> Result<Self, BytesRejection> {
        let OriginalUri(uri) = request.extensions().get().cloned().unwrap();
        let key = request
            .headers()
            .get("idempotency-key")
            .map(|key| key.as_bytes().to_vec());
        Ok(Self {
            key: key.unwrap_or_default(),
            path: uri.path().to_owned(),
            query: uri.query().unwrap_or_default().to_owned(),
            body: Bytes::from_request(request, state).await?,
        })
    }
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        let mut response = Response::builder().status(self.status);
        for (name, value) in &self.headers {
            response = response.header(*name, value);
        }
        let chunks = futures_util::stream::iter(self.chunks().map(Ok::<_, Infallible>));
        response
            .body(if self.streamed {
                Body::from_stream(chunks)
            } else {
                self.body.into()
            })
            .unwrap()
    }
}

#[derive(Clone)]
pub(super) struct User {
    pub(super) name: String,
}

impl<S: Sync> FromRequestParts<S> for User {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        let name = bearer_user(
            parts
                .headers
                .get("authorization")
                .map(|value| value.as_bytes()),
        );
        name.map(|name| Self { name })
            .ok_or(StatusCode::UNAUTHORIZED)
    }
}

pub(super) fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    Some(headers.get(name)?.to_str().ok()?.to_owned())
}

macro_rules! routes {
    ($($name:ident $path:literal [$($options:tt)*] $calls:tt;)*) => {
        $(
            #[idempotent($($options)*)]
            async fn $name(State(probe): State<Probe>, seen: Seen) -> Answer {
                probe.handle(seen).await
            }
        )*

        fn routes() -> Router<Probe> {
            Router::new()$(.route($path, any($name)))*
        }
    };
}

for_each_route!(routes);

impl IntoResponse for Generation {
    fn into_response(self) -> Response {
        let head = Response::builder()
            .status(self.status)
            .header("content-type", self.content_type);
        head.body(Body::from_stream(self.chunks)).unwrap()
    }
}

macro_rules! streams {
    ($($name:ident $path:literal [$($options:tt)*] $calls:tt;)*) => {
        $(
            #[idempotent($($options)*)]
            async fn $name(State(probe): State<Probe>, seen: Seen) -> Generation {
                probe.generate(seen).await
            }
        )*

        fn streams() -> Router<Probe> {
            Router::new()$(.route($path, post($name)))*
        }
    };
}

for_each_stream!(streams);

#[idempotent(scope = user.name, with = probe.idempot)]
async fn private(user: User, State(probe): State<Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

#[idempotent(key = header(headers, "x-event"), scope = global)]
async fn webhook(headers: HeaderMap, State(probe): State<Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

#[idempotent(fingerprint = header(headers, "x-summary"))]
async fn summary(headers: HeaderMap, State(probe): State<Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

#[idempotent]
async fn steps(State(probe): State<Probe>, attempt: Attempt, seen: Seen) -> Answer {
    probe.steps(attempt, seen).await
}

pub(super) async fn bare(State(probe): State<Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

#[cfg(feature = "sql")]
pub(super) fn ledger(probe: &Probe) -> Router<Probe> {
    use idempot::store::postgres::sqlx::{MySqlConnection, PgConnection};

    use super::ledger::{Database, insert_mysql, insert_postgres};

    #[idempotent(transaction = tx, with = probe.idempot)]
    async fn postgres(
        State(probe): State<Probe>,
        tx: &mut PgConnection,
        seen: Seen,
    ) -> impl IntoResponse {
        if !insert_postgres(tx, &seen.key).await {
            return Err(StatusCode::INTERNAL_SERVER_ERROR);
        }
        Ok(probe.handle(seen).await)
    }

    #[idempotent(transaction = tx, with = probe.idempot)]
    async fn mysql(
        State(probe): State<Probe>,
        tx: &mut MySqlConnection,
        seen: Seen,
    ) -> impl IntoResponse {
        if !insert_mysql(tx, &seen.key).await {
            return Err(StatusCode::INTERNAL_SERVER_ERROR);
        }
        Ok(probe.handle(seen).await)
    }

    // On any other store the handler is refused, with a message that says why.
    let handler = if probe.ledger == Some(Database::MySql) {
        post(mysql)
    } else {
        post(postgres)
    };
    Router::new().route("/ledger", handler)
}

pub(super) fn app(probe: Probe) -> Router {
    let nested = || Router::new().route("/orders", post(orders));
    let app = routes()
        .merge(streams())
        .route("/private", post(private))
        .route("/webhook", post(webhook))
        .route("/webhook-audit", post(webhook))
        .route("/summary", post(summary))
        .route("/steps", post(steps))
        .route("/bare", post(bare))
        .nest("/a", nested())
        .nest("/b", nested());
    #[cfg(feature = "sql")]
    let app = app.merge(ledger(&probe));
    app.layer(Extension(probe.idempot.clone()))
        .with_state(probe)
}

pub(super) fn guarded(app: Router) -> Router {
    app.layer(DefaultBodyLimit::max(FRAMEWORK_LIMIT))
        .layer(CatchPanicLayer::new())
}

pub(super) async fn serve(app: Router, listener: TcpListener, stop: Stop) {
    let app = guarded(app);
    let listener = tokio::net::TcpListener::from_std(listener)
        .unwrap()
        .tap_io(|stream| drop(stream.set_nodelay(true)));
    // Given the router itself, axum would build its routes anew for each connection.
    axum::serve(listener, app.into_make_service())
        .with_graceful_shutdown(stop)
        .await
        .unwrap();
}
