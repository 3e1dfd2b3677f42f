//! Makes an axum handler safe to retry: it runs once per `Idempotency-Key`, and retries get the
//! stored response.
//!
//! ```
//! use axum::{Extension, Json, Router, http::StatusCode, routing::post};
//! use idempot_axum::{Idempot, idempotent};
//!
//! #[idempotent(ttl = "24h", exclude = "$.meta.ts", methods = [POST, PATCH])]
//! async fn create(Json(items): Json<Vec<String>>) -> (StatusCode, Json<usize>) {
//!     (StatusCode::CREATED, Json(items.len()))
//! }
//!
//! # async fn start() -> Result<(), idempot_axum::Error> {
//! let idempot = Idempot::connect("memory://").await?;
//! let app: Router = Router::new().route("/orders", post(create)).layer(Extension(idempot));
//! # Ok(()) }
//! ```
//!
//! [`IdempotLayer`] protects a whole router instead. This crate has the features of [`idempot`],
//! which holds the stores and everything that is not about axum. Its own feature `aide` lets
//! aide's `api_route` take a protected handler.

#[cfg(feature = "aide")]
mod aide;
mod extract;
#[cfg(not(feature = "aide"))]
mod outgoing;
mod respond;

pub use idempot::http::Keep;
pub use idempot::{self, Attempt, Error, Idempot, Identifier, RunError};
/// Runs the handler once per key, and replays its response to retries.
///
/// The handler finds its [`Idempot`] in an `Extension`, or through `with = state.idempot`.
pub use idempot_macros::axum as idempotent;
pub use idempot_tower::IdempotLayer;

/// What the attribute's code calls. None of it is API.
#[doc(hidden)]
pub mod __private {
    pub use std::boxed::Box;

    pub use axum::response::{IntoResponse, Response};
    pub use idempot::__private::{Commit, Isolation, Keep, LazyRoute};

    #[cfg(feature = "aide")]
    pub use crate::aide::{Outgoing, outgoing};
    pub use crate::extract::{Argument, Incoming, LastArgument, argument, last_argument};
    #[cfg(not(feature = "aide"))]
    pub use crate::outgoing::{Outgoing, outgoing};
    pub use crate::respond::{Handler, Returnable, respond};
}
