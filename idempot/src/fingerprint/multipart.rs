use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};

use super::fields::{Fields, describe_part};

/// The parts of a `multipart/form-data` body; `None` if it is malformed.
pub(super) fn parts(body: &Bytes, content_type: &str) -> Option<Fields> {
    let boundary = multer::parse_boundary(content_type).ok()?;
    let source = stream::iter([Ok::<_, Infallible>(body.clone())]);
    let mut multipart = multer::Multipart::new(source, boundary);
    let mut parts = Fields::default();
    // The whole body is in memory, so no read has to wait, and a part is one chunk.
    while let Some(mut part) = multipart.next_field().now_or_never()?.ok()? {
        let content = part.chunk().now_or_never()?.ok()?.unwrap_or_default();
        if part.chunk().now_or_never()?.ok()?.is_some() {
            return None;
        }
        parts.push(part.name()?.as_bytes(), &[&describe(&part)?, &content]);
    }
    Some(parts)
}

fn describe(part: &multer::Field<'_>) -> Option<Vec<u8>> {
    // The parser misses file names that others read (`filename*`, `FILENAME`, legacy charsets), so
    // a disposition that says more than it has found counts as it is written.
    let disposition = part.headers().get(CONTENT_DISPOSITION)?.as_bytes();
    let plain = is_plain(disposition, part.name()?, part.file_name());
    let mut others: Vec<_> = part
        .headers()
        .iter()
        .filter(|(name, _)| ![CONTENT_TYPE, CONTENT_LENGTH].contains(name))
        .filter(|(name, _)| !(plain && *name == CONTENT_DISPOSITION))
        .map(|(name, value)| (name.as_str(), value.as_bytes()))
        .collect();
    others.sort_unstable();
    Some(describe_part(
        part.file_name().filter(|_| plain).map(str::as_bytes),
        part.headers()
            .get(CONTENT_TYPE)
            .map(|value| value.as_bytes()),
        &others,
    ))
}

fn is_plain(disposition: &[u8], name: &str, file_name: Option<&str>) -> bool {
    let rest = after_parameter(disposition, "form-data; name=", name);
    let rest = match file_name {
        Some(file_name) => rest.and_then(|rest| after_parameter(rest, "; filename=", file_name)),
        None => rest,
    };
    rest.is_some_and(<[u8]>::is_empty)
}

/// What follows `lead` and then `value`, quoted or not.
fn after_parameter<'a>(text: &'a [u8], lead: &str, value: &str) -> Option<&'a [u8]> {
    match text.strip_prefix(lead.as_bytes())? {
        [b'"', quoted @ ..] => quoted.strip_prefix(value.as_bytes())?.strip_prefix(b"\""),
        bare => bare.strip_prefix(value.as_bytes()),
    }
}
