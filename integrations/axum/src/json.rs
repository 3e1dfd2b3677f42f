//! A quicker way to the value that axum's `Json` extracts.
//!
//! axum tracks the path of each member, for the message of a rejection, which more than doubles the
//! cost of parsing. In a release build only a body that fails is parsed that way, and so gets axum's
//! own rejection.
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
        // A second parser for each type would slow a debug build, where time to compile counts most.
        Some(if cfg!(debug_assertions) {
            Json::from_bytes
        } else {
            parse_quickly
        })
    }
}

fn parse_quickly<T: DeserializeOwned>(body: &[u8]) -> Result<Json<T>, JsonRejection> {
    serde_json::from_slice(body).map_or_else(|_| Json::from_bytes(body), |value| Ok(Json(value)))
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn the_quick_parser_gives_axums_values_and_rejections() {
        type Parsed = Result<Json<BTreeMap<String, Vec<u8>>>, JsonRejection>;
        let told = |parsed: Parsed| {
            let value = parsed.map(|Json(value)| value);
            value.map_err(|rejection| (rejection.status(), rejection.body_text()))
        };
        for (body, is_valid) in [
            (&br#" {"\u00e9":[1,2],"b":[]} "#[..], true),
            (br#"{"a":[1,256]}"#, false),
            (br#"{"a":[]} x"#, false),
            (b"{\"\xff\":[]}", false),
            (b"", false),
        ] {
            let ours = told(parse_quickly(body));
            assert_eq!(ours.is_ok(), is_valid);
            assert_eq!(ours, told(Json::from_bytes(body)));
        }
    }
}
