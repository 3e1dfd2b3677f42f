//! For writing the middleware of a web framework. Apps do not need this module.
//!
//! An integration translates types and decides nothing. For each request it
//!
//! 1. gets a [`Call`] from its [`Middleware`] for the [`RequestHead`];
//! 2. puts a [`Tee`] on the body, and finishes it;
//! 3. lets the middleware [evaluate](Middleware::evaluate) its closures;
//! 4. hands what it wraps to [`Call::run`], with its response type as a [`Reply`].

mod admit;
mod call;
mod chunks;
mod detach;
pub(crate) mod middleware;
mod nesting;
mod optional_key;
mod pace;
mod request_body;
mod response_body;
mod route;
mod running;

pub use bytes::Bytes;

pub use self::call::Call;
pub use self::detach::Detached;
pub use self::middleware::Middleware;
pub(crate) use self::nesting::Nesting;
pub(crate) use self::request_body::note_max_body;
pub use self::request_body::{RequestBody, Tee};
pub use self::response_body::ResponseBody;
pub use self::running::{Answer, Context, Finishing, Reply, Running};
// The attribute's side, which only our own macro can reach. It is not API.
#[doc(hidden)]
pub use self::{
    optional_key::OptionalKey,
    route::{Route, RouteBuilder},
};
pub use crate::fingerprint::FormField;
pub use crate::http::request::RequestHead;
