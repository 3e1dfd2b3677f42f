//! axum's routes again, with the layer in place of the attribute.

use axum::extract::State;
use axum::middleware::map_request;
use axum::routing::{any, post};
use axum::{Extension, Router};
use idempot_tower::{Attempt, IdempotLayer};

use super::axum::{User, bare, header};
use super::probe::{Answer, Probe, Seen};

async fn steps(
    State(probe): State<Probe>,
    Extension(attempt): Extension<Attempt>,
    seen: Seen,
) -> Answer {
    probe.steps(attempt, seen).await
}

async fn authenticate(user: User, mut request: axum::extract::Request) -> axum::extract::Request {
    request.extensions_mut().insert(user);
    request
}

pub(super) fn app(probe: Probe) -> Router {
    let layer = || IdempotLayer::builder(probe.idempot.clone());
    let plain = IdempotLayer::new(probe.idempot.clone());
    macro_rules! routes {
        ($($name:ident $path:literal $options:tt [$($calls:tt)*];)*) => {
            Router::new()$(.route($path, any(bare).layer(layer()$($calls)*.build().unwrap())))*
        };
    }

    let generate = async |State(probe): State<Probe>, seen: Seen| probe.generate(seen).await;
    macro_rules! streams {
        ($($name:ident $path:literal $options:tt [$($calls:tt)*];)*) => {
            Router::new()$(.route($path, post(generate).layer(layer()$($calls)*.build().unwrap())))*
        };
    }

    let private = layer().scope(|request| {
        request
            .extensions
            .get::<User>()
            .map(|user| user.name.clone())
    });
    let private = Router::new()
        .route("/private", post(bare))
        .layer(private.build().unwrap())
        .layer(map_request(authenticate));
    let webhook = layer()
        .global_scope()
        .key(|request, _| header(&request.headers, "x-event"));
    let webhook = post(bare).layer(webhook.build().unwrap());
    let summary = layer().fingerprint(|request, _| header(&request.headers, "x-summary"));
    let nested = || {
        Router::new()
            .route("/orders", post(bare))
            .layer(plain.clone())
    };
    let app = for_each_route!(routes)
        .merge(for_each_stream!(streams))
        .merge(private)
        .route("/webhook", webhook.clone())
        .route("/webhook-audit", webhook)
        .route("/summary", post(bare).layer(summary.build().unwrap()))
        .route("/steps", post(steps).layer(plain.clone()))
        .route("/bare", post(bare))
        .nest("/a", nested())
        .nest("/b", nested());
    // Middleware has no `transaction`, so this one route has the attribute.
    #[cfg(feature = "sql")]
    let app = app.merge(super::axum::ledger(&probe));
    app.with_state(probe)
}
