//! The rules for requests and responses, which every framework shares.

mod accept;
mod credentials;
mod keep;
mod key;
#[cfg(feature = "utoipa")]
pub mod openapi;
mod problem;
mod render;
mod replay;
pub(crate) mod request;
mod settings;

pub use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Uri};

pub(crate) use self::credentials::caller_digest;
pub use self::keep::Keep;
pub(crate) use self::key::{parse_key, read_key};
pub use self::problem::Problem;
pub(crate) use self::problem::Refused;
pub(crate) use self::replay::{can_be_replayed, replay, stored_headers};
pub(crate) use self::request::RequestHead;
pub(crate) use self::settings::Settings;
pub use crate::integration::middleware::MiddlewareBuilder;
