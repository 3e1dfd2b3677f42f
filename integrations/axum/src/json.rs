//! A quicker way to the value that axum's `Json` extracts.
//!
//! axum tracks the path of each member, for the message of a rejection, which more than doubles the
//! cost of parsing. Here only a body that fails is parsed that way, and so gets axum's own rejection.
#![allow(missing_docs, reason = "reached only by generated code")]

use std::marker::PhantomData;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use serde::de::DeserializeOwned;

pub type Parser<T> = fn(&[u8]) -> Result<T, JsonRejection>;

/// `Last::<T>::parser()` is the inherent function for a `Json`, and the trait's for any other type.
#[derive(Debug)]
pub struct Last<T>(PhantomData<T>);

impl<T: DeserializeOwned> Last<Json<T>> {
    pub fn parser() -> Option<Parser<Json<T>>> {
        Some(|body| {
            serde_json::from_slice(body)
                .map_or_else(|_| Json::from_bytes(body), |value| Ok(Json(value)))
        })
    }
}

pub trait NotJson<T> {
    fn parser() -> Option<Parser<T>> {
        None
    }
}

impl<T> NotJson<T> for Last<T> {}

/// The usual spellings; axum judges the others.
pub(crate) fn is_json(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|value| {
        value == "application/json" || value == "application/json; charset=utf-8"
    })
}
