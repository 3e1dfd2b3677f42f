use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};

use super::FormField;

/// The parts of a `multipart/form-data` body; `None` if it is malformed.
pub(super) fn parts(body: &Bytes, content_type: &str) -> Option<Vec<FormField>> {
    let boundary = multer::parse_boundary(content_type).ok()?;
    let source = stream::iter([Ok::<_, Infallible>(body.clone())]);
    let mut multipart = multer::Multipart::new(source, boundary);
    let mut parts = Vec::new();
    // The whole body is in memory, so no read has to wait.
    while let Some(part) = multipart.next_field().now_or_never()?.ok()? {
        let disposition = part.headers().get(CONTENT_DISPOSITION)?.clone();
        let media_type = part.headers().get(CONTENT_TYPE).cloned();
        let name = part.name()?.to_owned();
        let file_name = match str::from_utf8(disposition.as_bytes()) {
            Ok(text) if !text.contains("*=") => {
                part.file_name().map(|name| name.as_bytes().to_vec())
            }
            // The parser skips encoded and non-UTF-8 file names, which must count all the same.
            _ => Some(disposition.as_bytes().to_vec()),
        };
        let content = part.bytes().now_or_never()?.ok()?;
        let media_type = media_type.as_ref().map(|value| value.as_bytes());
        parts.push(FormField::new(
            name.as_bytes(),
            file_name.as_deref(),
            media_type,
            &content,
        ));
    }
    Some(parts)
}
