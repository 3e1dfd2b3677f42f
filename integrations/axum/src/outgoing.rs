//! What the attribute's wrapper returns: axum's `Response`, which an app may name in a bound.
#![allow(missing_docs, reason = "reached only by generated code")]

use axum::response::Response;

/// `R` is what the handler returns, which only aide needs to know.
pub type Outgoing<R> = <R as Answered>::With;

pub trait Answered {
    type With;
}

impl<R> Answered for R {
    type With = Response;
}

pub fn outgoing(response: Response) -> Response {
    response
}
