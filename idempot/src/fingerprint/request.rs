//! The digest of an HTTP request.

use bytes::Bytes;
use http::Method;

use super::fields::Fields;
use super::{ComparedHeaders, Filter, FormField, Hasher, LARGE, Serialized, json, multipart};
use crate::Result;
use crate::format::Sink;
use crate::spare::Buffer;

const IGNORED: u8 = 0;
const BYTES: u8 = 1;
const JSON: u8 = 2;
const URLENCODED: u8 = 3;
const PARTS: u8 = 4;
/// Stands where a form would, and so is none of them.
const HEADERS: u8 = 5;

/// What stands for the body.
pub(crate) enum Content {
    Ignored,
    Body(Bytes),
    Form(Vec<FormField>),
    Value(Serialized),
    /// A large one, whose request's digest has been computed ahead.
    Digested(Result<Box<[u8; 32]>>),
}

impl Content {
    pub(crate) fn is_large(&self) -> bool {
        match self {
            Self::Body(body) => body.len() >= LARGE,
            Self::Form(fields) => fields.iter().map(FormField::len).sum::<usize>() >= LARGE,
            Self::Value(value) => value.is_large(),
            Self::Ignored | Self::Digested(_) => false,
        }
    }
}

/// What counts of a request's head.
pub(crate) struct Request<'a> {
    pub(crate) method: &'a Method,
    pub(crate) path: &'a str,
    pub(crate) query: &'a [u8],
    pub(crate) content_type: Option<&'a [u8]>,
    pub(crate) headers: ComparedHeaders,
}

pub(crate) fn request_digest(
    head: &Request<'_>,
    content: &Content,
    filter: Filter<'_>,
    hasher: &dyn Hasher,
) -> Result<[u8; 32]> {
    let mut out = Buffer::with_capacity(512);
    out.put_field(head.method.as_str().as_bytes());
    out.put_field(head.path.as_bytes());
    match head.query {
        [] => out.put_len(0),
        query => Fields::urlencoded(query).put_sorted(Filter::default(), &mut out),
    }
    if !head.headers.0.is_empty() {
        out.push(HEADERS);
        out.put(&head.headers.0);
    }

    let mut raw: &[u8] = &[];
    match content {
        Content::Digested(digest) => return digest.clone().map(|digest| *digest),
        Content::Ignored => out.push(IGNORED),
        Content::Form(parts) => {
            out.push(PARTS);
            Fields::parsed(parts).put_sorted(filter, &mut out);
        }
        Content::Value(value) => {
            out.push(JSON);
            value.put_canonical(filter, &mut out)?;
        }
        Content::Body(body) => {
            let content_type = head
                .content_type
                .and_then(|value| str::from_utf8(value).ok());
            if !put_by_value(body, content_type.unwrap_or(""), filter, &mut out)? {
                out.push(BYTES);
                raw = body;
            }
        }
    }
    Ok(hasher.digest(&[&out, raw]))
}

/// Adds nothing and returns `false` for a body that can only be compared as bytes.
fn put_by_value(
    body: &Bytes,
    content_type: &str,
    filter: Filter<'_>,
    out: &mut Vec<u8>,
) -> Result<bool> {
    let essence = content_type.split(';').next().unwrap_or_default().trim();
    let suffix = essence
        .get(essence.len().saturating_sub(5)..)
        .unwrap_or_default();
    if body.is_empty() {
        return Ok(false);
    } else if essence.eq_ignore_ascii_case("application/json")
        || suffix.eq_ignore_ascii_case("+json")
    {
        let Some(document) = json::Document::parse(body)? else {
            return Ok(false);
        };
        out.push(JSON);
        document.put_canonical(filter, out)?;
    } else if essence.eq_ignore_ascii_case("application/x-www-form-urlencoded") {
        out.push(URLENCODED);
        Fields::urlencoded(body).put_sorted(filter, out);
    } else if essence.eq_ignore_ascii_case("multipart/form-data") {
        let Some(parts) = multipart::parts(body, content_type) else {
            return Ok(false);
        };
        out.push(PARTS);
        parts.put_sorted(filter, out);
    } else {
        return Ok(false);
    }
    Ok(true)
}
