//! The routes twice: with the attribute, and with the middleware in its place.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::net::TcpListener;
use std::panic::AssertUnwindSafe;

use actix_web::body::BoxBody;
use actix_web::dev::{Payload, ServiceRequest, ServiceResponse};
use actix_web::error::{ErrorInternalServerError, ErrorUnauthorized};
use actix_web::http::StatusCode;
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{self, Bytes, Data, PayloadConfig, ReqData, ServiceConfig};
use actix_web::{
    App, Error, FromRequest, HttpMessage, HttpRequest, HttpResponse, HttpServer, Responder, Result,
};
use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use idempot_actix::{Attempt, IdempotMiddleware, idempotent};

use super::generation::Generation;
use super::probe::{Answer, Probe, Seen};
use super::{FRAMEWORK_LIMIT, Stop, bearer_user};

impl FromRequest for Seen {
    type Error = Error;
    type Future = LocalBoxFuture<'static, Result<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (body, request) = (Bytes::from_request(request, payload), request.clone());
        Box::pin(body.map_ok(move |body| {
            let key = request.headers().get("idempotency-key");
            Self {
                key: key.map(|key| key.as_bytes().to_vec()).unwrap_or_default(),
                path: request.path().to_owned(),
                query: request.query_string().to_owned(),
                body,
            }
        }))
    }
}

impl Responder for Answer {
    type Body = BoxBody;

    fn respond_to(self, _: &HttpRequest) -> HttpResponse {
        let mut response = HttpResponse::build(StatusCode::from_u16(self.status).unwrap());
        for (name, value) in &self.headers {
            response.append_header((*name, value.as_str()));
        }
        if self.streamed {
            let chunks = self.chunks().map(Ok::<_, Infallible>);
            response.streaming(futures_util::stream::iter(chunks))
        } else {
            response.body(self.body)
        }
    }
}

struct User {
    name: String,
}

impl FromRequest for User {
    type Error = Error;
    type Future = Ready<Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let authorization = request.headers().get("authorization");
        let name = bearer_user(authorization.map(|value| value.as_bytes()));
        ready(name.map(|name| Self { name }).ok_or(ErrorUnauthorized("")))
    }
}

fn header(request: &HttpRequest, name: &str) -> Option<String> {
    Some(request.headers().get(name)?.to_str().ok()?.to_owned())
}

macro_rules! routes {
    ($($name:ident $path:literal [$($options:tt)*] $calls:tt;)*) => {
        $(
            #[idempotent($($options)*)]
            async fn $name(probe: Data<Probe>, seen: Seen) -> Answer {
                probe.handle(seen).await
            }
        )*

        fn routes(app: &mut ServiceConfig) {
            $(app.route($path, web::to($name));)*
        }
    };
}

for_each_route!(routes);

impl Responder for Generation {
    type Body = BoxBody;

    fn respond_to(self, _: &HttpRequest) -> HttpResponse {
        let mut response = HttpResponse::build(StatusCode::from_u16(self.status).unwrap());
        response
            .content_type(self.content_type)
            .streaming(self.chunks)
    }
}

macro_rules! streams {
    ($($name:ident $path:literal [$($options:tt)*] $calls:tt;)*) => {
        $(
            #[idempotent($($options)*)]
            async fn $name(probe: Data<Probe>, seen: Seen) -> Generation {
                probe.generate(seen).await
            }
        )*

        fn streams(app: &mut ServiceConfig) {
            $(app.route($path, web::post().to($name));)*
        }
    };
}

for_each_stream!(streams);

#[idempotent(scope = user.name, with = probe.idempot)]
async fn private(user: User, probe: Data<Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

#[idempotent(key = header(request, "x-event"), scope = global)]
async fn webhook(request: HttpRequest, probe: Data<Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

#[idempotent(fingerprint = header(request, "x-summary"))]
async fn summary(request: HttpRequest, probe: Data<Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

#[idempotent]
async fn steps(probe: Data<Probe>, attempt: Attempt, seen: Seen) -> Answer {
    probe.steps(attempt, seen).await
}

async fn bare(probe: Data<Probe>, seen: Seen) -> Answer {
    probe.handle(seen).await
}

/// Middleware has no `transaction`, so this route has the attribute in both apps.
#[cfg(feature = "sql")]
fn ledger(app: &mut ServiceConfig, probe: &Probe) {
    use idempot::store::postgres::sqlx::{MySqlConnection, PgConnection};

    use super::ledger::{Database, insert_mysql, insert_postgres};

    #[idempotent(transaction = tx, with = probe.idempot)]
    async fn postgres(probe: Data<Probe>, tx: &mut PgConnection, seen: Seen) -> impl Responder {
        if !insert_postgres(tx, &seen.key).await {
            return Err(ErrorInternalServerError(""));
        }
        Ok(probe.handle(seen).await)
    }

    #[idempotent(transaction = tx, with = probe.idempot)]
    async fn mysql(probe: Data<Probe>, tx: &mut MySqlConnection, seen: Seen) -> impl Responder {
        if !insert_mysql(tx, &seen.key).await {
            return Err(ErrorInternalServerError(""));
        }
        Ok(probe.handle(seen).await)
    }

    // On any other store the handler is refused, with a message that says why.
    let handler = if probe.ledger == Some(Database::MySql) {
        web::post().to(mysql)
    } else {
        web::post().to(postgres)
    };
    app.route("/ledger", handler);
}

fn with_attribute(app: &mut ServiceConfig, probe: &Probe) {
    let nested = |prefix| web::scope(prefix).route("/orders", web::post().to(orders));
    app.app_data(probe.idempot.clone())
        .configure(routes)
        .configure(streams)
        .route("/private", web::post().to(private))
        .route("/webhook", web::post().to(webhook))
        .route("/webhook-audit", web::post().to(webhook))
        .route("/summary", web::post().to(summary))
        .route("/steps", web::post().to(steps))
        .service((nested("/a"), nested("/b")));
}

async fn authenticate(
    user: User,
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> Result<ServiceResponse> {
    request.extensions_mut().insert(user);
    next.call(request).await
}

fn with_middleware(app: &mut ServiceConfig, probe: &Probe) {
    let builder = || IdempotMiddleware::builder(probe.idempot.clone());
    let plain = || IdempotMiddleware::new(probe.idempot.clone());
    let wrapped =
        |path, middleware: IdempotMiddleware| web::resource(path).to(bare).wrap(middleware);
    macro_rules! routes {
        ($($name:ident $path:literal $options:tt [$($calls:tt)*];)*) => {
            $(app.service(wrapped($path, builder()$($calls)*.build().unwrap()));)*
        };
    }
    for_each_route!(routes);
    let generate = async |probe: Data<Probe>, seen: Seen| probe.generate(seen).await;
    macro_rules! streams {
        ($($name:ident $path:literal $options:tt [$($calls:tt)*];)*) => {
            $(app.service(web::resource($path).post(generate).wrap(builder()$($calls)*.build().unwrap()));)*
        };
    }
    for_each_stream!(streams);

    let private = builder().scope(|request| Some(request.extensions().get::<User>()?.name.clone()));
    let webhook = builder()
        .global_scope()
        .key(|request, _| header(request, "x-event"))
        .build()
        .unwrap();
    let summary = builder().fingerprint(|request, _| header(request, "x-summary"));
    let steps = async |probe: Data<Probe>, attempt: ReqData<Attempt>, seen: Seen| {
        probe.steps(attempt.into_inner(), seen).await
    };
    let nested = |prefix| {
        web::scope(prefix)
            .route("/orders", web::post().to(bare))
            .wrap(plain())
    };
    app.service((
        wrapped("/private", private.build().unwrap()).wrap(from_fn(authenticate)),
        wrapped("/webhook", webhook.clone()),
        wrapped("/webhook-audit", webhook),
        wrapped("/summary", summary.build().unwrap()),
        web::resource("/steps").post(steps).wrap(plain()),
        nested("/a"),
        nested("/b"),
    ));
}

/// By itself, actix drops the connection.
async fn catch_panic(request: ServiceRequest, next: Next<BoxBody>) -> Result<ServiceResponse> {
    let response = AssertUnwindSafe(async { next.call(request).await }).catch_unwind();
    response.await.map_err(|_| ErrorInternalServerError(""))?
}

async fn serve(
    routes: fn(&mut ServiceConfig, &Probe),
    probe: Probe,
    listener: TcpListener,
    stop: Stop,
) {
    let idempot = probe.idempot.clone();
    let app = move || {
        let app = App::new()
            .app_data(PayloadConfig::new(FRAMEWORK_LIMIT))
            .app_data(Data::new(probe.clone()))
            .route("/bare", web::post().to(bare))
            .configure(|app| routes(app, &probe));
        #[cfg(feature = "sql")]
        let app = app.configure(|app| ledger(app, &probe));
        app.wrap(from_fn(catch_panic))
    };
    let server = HttpServer::new(app)
        .workers(2)
        .tcp_nodelay(true)
        .disable_signals()
        .listen(listener)
        .unwrap()
        .run();
    let handle = server.handle();
    let shut_down = async {
        stop.await;
        // Handlers whose clients have gone run on the workers, and would end with them.
        handle.pause().await;
        idempot.drain().await;
        handle.stop(true).await;
    };
    tokio::join!(server, shut_down).0.unwrap();
}

pub(super) async fn serve_attribute(probe: Probe, listener: TcpListener, stop: Stop) {
    serve(with_attribute, probe, listener, stop).await;
}

pub(super) async fn serve_middleware(probe: Probe, listener: TcpListener, stop: Stop) {
    serve(with_middleware, probe, listener, stop).await;
}
