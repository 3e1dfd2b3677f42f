//! To aide, a protected handler looks as it was written.
#![allow(missing_docs, reason = "reached only by generated code")]

use std::marker::PhantomData;

use aide::generate::GenContext;
use aide::openapi::{Operation, Response};
use aide::{OperationInput, OperationOutput};
use axum::response::IntoResponse;

use crate::extract::Incoming;

type Responses = Vec<(Option<u16>, Response)>;

impl<V, A: OperationInput> OperationInput for Incoming<V, A> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        A::operation_input(context, operation);
    }

    fn inferred_early_responses(context: &mut GenContext, operation: &mut Operation) -> Responses {
        A::inferred_early_responses(context, operation)
    }
}

/// What the attribute's wrapper returns. `R` only names what the handler does.
#[derive(Debug)]
pub struct Outgoing<R>(axum::response::Response, PhantomData<fn() -> R>);

pub fn outgoing<R>(response: axum::response::Response) -> Outgoing<R> {
    Outgoing(response, PhantomData)
}

impl<R> IntoResponse for Outgoing<R> {
    fn into_response(self) -> axum::response::Response {
        self.0
    }
}

impl<R: OperationOutput> OperationOutput for Outgoing<R> {
    type Inner = R::Inner;

    fn operation_response(context: &mut GenContext, operation: &mut Operation) -> Option<Response> {
        R::operation_response(context, operation)
    }

    fn inferred_responses(context: &mut GenContext, operation: &mut Operation) -> Responses {
        R::inferred_responses(context, operation)
    }
}
