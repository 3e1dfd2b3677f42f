//! For writing the integration of a web framework. Apps do not need this module.
//!
//! An integration translates types and decides nothing. For each request it
//!
//! 1. makes a [`Call`] from the [`Route`] and the [`RequestHead`], before any extractor runs;
//! 2. puts a [`Tee`] on the body, runs the handler's extractors, and finishes the tee;
//! 3. gives the call the values of the route's expressions;
//! 4. hands the handler to [`Call::run`], with its response type as a [`Reply`].

mod admit;
mod call;
mod chunks;
mod detach;
pub(crate) mod middleware;
mod nesting;
mod request_body;
mod response_body;
mod route;
mod running;

pub use bytes::Bytes;

pub use self::call::{Call, OptionalKey, RequestHead};
pub use self::detach::Detached;
pub use self::middleware::Middleware;
pub(crate) use self::nesting::Nesting;
pub(crate) use self::request_body::note_max_body;
pub use self::request_body::{RequestBody, Tee};
pub use self::response_body::ResponseBody;
pub use self::route::{Route, RouteBuilder};
pub use self::running::{Answer, Context, Finishing, Reply, Running};
pub use crate::fingerprint::FormField;
