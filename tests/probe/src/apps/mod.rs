//! The probe app. It uses the public API only, as a user would.
//!
//! Every handler takes any body up to [`MAX_BODY`], and then does what [`probe`] says. Beside the
//! routes of `for_each_route!`, each framework has these:
//!
//! | POST | |
//! |---|---|
//! | `/private` | an extractor wants `Authorization: Bearer <user>.<anything>`; `scope` is the user |
//! | `/webhook`, `/webhook-audit` | `key` is the optional header `X-Event`, with `scope = global` |
//! | `/summary` | `fingerprint` is the header `X-Summary` |
//! | `/steps` | calls [`Probe::steps`] with the `Attempt`, or pays, if the probe has a driver |
//! | `/ledger` | on PostgreSQL and MySQL: `transaction = tx`, with a row in `ledger` |
//! | `/stream`, and the others of `for_each_stream!` | the option `stream`; sends a [`generation`] |
//! | `/a/orders`, `/b/orders` | `/orders` under nested routers |
//! | `/bare` | not protected |

pub mod generation;
#[cfg(feature = "lambda")]
pub mod lambda;
#[cfg(feature = "sql")]
pub mod ledger;
#[cfg(feature = "drivers")]
pub mod payment;
pub mod probe;
#[macro_use]
mod routes;

#[cfg(feature = "actix")]
mod actix;
#[cfg(feature = "axum")]
mod axum;
#[cfg(feature = "poem")]
mod poem;
#[cfg(feature = "rocket")]
mod rocket;
#[cfg(feature = "tonic")]
pub mod tonic;
#[cfg(feature = "axum")]
mod tower;

use std::net::TcpListener;

use futures_util::future::BoxFuture;

pub use self::probe::Probe;

pub const MAX_BODY: usize = 4 << 20;

/// The frameworks' own limit, above ours so that ours is the one that answers.
pub const FRAMEWORK_LIMIT: usize = 2 * MAX_BODY;

/// Ends a server gracefully.
pub type Stop = BoxFuture<'static, ()>;

/// Serves until `stop` and the requests under way have ended.
pub fn serve(
    framework: &str,
    probe: Probe,
    listener: TcpListener,
    stop: Stop,
) -> BoxFuture<'_, ()> {
    Box::pin(serve_on(framework, probe, listener, stop))
}

#[allow(unused_variables, reason = "where no framework's feature is on")]
async fn serve_on(framework: &str, probe: Probe, listener: TcpListener, stop: Stop) {
    listener.set_nonblocking(true).unwrap();
    match framework {
        #[cfg(feature = "axum")]
        "axum" => axum::serve(axum::app(probe), listener, stop).await,
        #[cfg(feature = "axum")]
        "tower" => axum::serve(tower::app(probe), listener, stop).await,
        #[cfg(feature = "actix")]
        "actix" => actix::serve_attribute(probe, listener, stop).await,
        #[cfg(feature = "actix")]
        "actix-middleware" => actix::serve_middleware(probe, listener, stop).await,
        #[cfg(feature = "poem")]
        "poem" => poem::serve_attribute(probe, listener, stop).await,
        #[cfg(feature = "poem")]
        "poem-middleware" => poem::serve_middleware(probe, listener, stop).await,
        #[cfg(feature = "rocket")]
        "rocket" => rocket::serve(probe, listener, stop).await,
        #[cfg(feature = "tonic")]
        "tonic" => {
            let layer = idempot_tower::IdempotLayer::new(probe.idempot.clone());
            tonic::serve(probe, layer, listener, stop).await;
        }
        other => panic!("this build serves no framework named {other:?}"),
    }
}

/// The user in `Bearer <user>.<anything>`.
pub fn bearer_user(authorization: Option<&[u8]>) -> Option<String> {
    let token = str::from_utf8(authorization?)
        .ok()?
        .strip_prefix("Bearer ")?;
    token
        .split_once('.')
        .map(|(user, _)| user.to_owned())
        .filter(|user| !user.is_empty())
}
