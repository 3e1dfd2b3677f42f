//! Names for the key's header and for refusals in an OpenAPI document, under the `utoipa` feature.
//!
//! ```
//! use idempot::http::Problem;
//! use idempot::http::openapi::{IdempotencyKey, Refusals};
//!
//! #[utoipa::path(post, path = "/orders", params(IdempotencyKey), responses((status = 201), Refusals))]
//! async fn create() {}
//!
//! #[derive(utoipa::OpenApi)]
//! #[openapi(paths(create), components(schemas(Problem)))]
//! struct Api;
//! ```

use std::collections::BTreeMap;

use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::schema::SchemaType;
use utoipa::openapi::{
    Content, ObjectBuilder, RefOr, Required, Response, ResponseBuilder, Schema, Type,
};
use utoipa::{IntoParams, IntoResponses, PartialSchema, ToSchema};

use super::Problem;
use super::problem::{REFUSALS, describe};
use crate::config::DEFAULT_KEY_LENGTH;

/// The required `Idempotency-Key` header, for `params(…)`.
#[derive(Clone, Copy, Debug)]
pub struct IdempotencyKey;

impl IntoParams for IdempotencyKey {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let text = ObjectBuilder::new()
            .schema_type(Type::String)
            .min_length(Some(*DEFAULT_KEY_LENGTH.start()))
            .max_length(Some(*DEFAULT_KEY_LENGTH.end()));
        let parameter = ParameterBuilder::new()
            .name("Idempotency-Key")
            .parameter_in(ParameterIn::Header)
            .required(Required::True)
            .description(Some(
                "A unique key, such as a UUID. Retries with it get the first response.",
            ))
            .schema(Some(text));
        vec![parameter.build()]
    }
}

/// Every refusal, by status, for `responses(…)`.
#[derive(Clone, Copy, Debug)]
pub struct Refusals;

impl IntoResponses for Refusals {
    fn responses() -> BTreeMap<String, RefOr<Response>> {
        let mut reasons = BTreeMap::<_, Vec<_>>::new();
        for &kind in REFUSALS {
            let (status, (code, title, _)) = (kind.status().as_u16(), describe(kind));
            reasons
                .entry(status.to_string())
                .or_default()
                .push(format!("`{code}`: {title}."));
        }
        // Inline, so that the document is whole whether or not it lists `Problem` as a component.
        let response = |reasons: Vec<_>| {
            let content = Content::new(Some(Problem::schema()));
            ResponseBuilder::new()
                .description(reasons.join(" "))
                .content("application/problem+json", content)
                .into()
        };
        reasons
            .into_iter()
            .map(|(status, reasons)| (status, response(reasons)))
            .collect()
    }
}

impl PartialSchema for Problem {
    fn schema() -> RefOr<Schema> {
        let of = |kind: SchemaType| ObjectBuilder::new().schema_type(kind);
        let always = [
            ("type", Type::String.into()),
            ("title", Type::String.into()),
            ("detail", Type::String.into()),
            ("status", Type::Integer.into()),
            ("code", Type::String.into()),
            ("instance", Type::String.into()),
            ("retryable", Type::Boolean.into()),
            (
                "idempotency_key",
                [Type::String, Type::Null].into_iter().collect(),
            ),
        ];
        let members = always
            .into_iter()
            .fold(ObjectBuilder::new(), |object, (name, kind)| {
                object.property(name, of(kind)).required(name)
            });
        let error =
            ["type", "code", "message"]
                .into_iter()
                .fold(ObjectBuilder::new(), |object, name| {
                    object
                        .property(name, of(Type::String.into()))
                        .required(name)
                });
        members
            .property("original_status", of(Type::Integer.into()))
            .property("error", error)
            .required("error")
            .into()
    }
}

impl ToSchema for Problem {}
