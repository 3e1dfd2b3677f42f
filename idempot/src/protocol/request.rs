use std::fmt;

use http::{HeaderName, Method, Uri};

use crate::format::{Sink, split_field};
use crate::spare::Buffer;

/// A request without its body, as the client sent it.
#[derive(Clone)]
pub struct RequestHead {
    pub(crate) method: Method,
    /// The path, the query, and each line's name and value, framed. One buffer is far cheaper to make
    /// than a `HeaderMap`, and unlike a `Uri` it does not keep the server's read buffer alive.
    framed: Buffer<u8>,
    first_line: usize,
}

impl RequestHead {
    /// The URI has the full path, with the prefixes that nested routers strip. `headers` gives the
    /// name, in any case, and the value of each line, as a `&HeaderMap` does.
    pub fn new(
        method: Method,
        uri: Uri,
        headers: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>,
    ) -> Self {
        let mut framed = Buffer::with_capacity(512);
        framed.put_field(uri.path().as_bytes());
        framed.put_field(uri.query().unwrap_or_default().as_bytes());
        let first_line = framed.len();
        for (name, value) in headers {
            framed.put_field(name.as_ref());
            framed.put_field(value.as_ref());
        }
        Self {
            method,
            framed,
            first_line,
        }
    }

    pub(crate) fn path(&self) -> &str {
        str::from_utf8(split_field(&self.framed).0).expect("it was copied from a `str`")
    }

    /// Empty if there is none.
    pub(crate) fn query(&self) -> &[u8] {
        split_field(split_field(&self.framed).1).0
    }

    /// The values of the lines with this name, in their order.
    pub(crate) fn headers(&self, name: &HeaderName) -> impl Iterator<Item = &[u8]> {
        let (wanted, mut rest) = (name.as_str().as_bytes(), &self.framed[self.first_line..]);
        std::iter::from_fn(move || {
            while !rest.is_empty() {
                let (name, value);
                (name, rest) = split_field(rest);
                (value, rest) = split_field(rest);
                if name == wanted || name.eq_ignore_ascii_case(wanted) {
                    return Some(value);
                }
            }
            None
        })
    }

    pub(crate) fn header(&self, name: &HeaderName) -> Option<&[u8]> {
        self.headers(name).next()
    }
}

// Without the headers and the query, which hold credentials.
impl fmt::Debug for RequestHead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestHead")
            .field("method", &self.method)
            .field("path", &self.path())
            .finish_non_exhaustive()
    }
}
