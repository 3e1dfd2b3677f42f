//! Queries and forms, where the order between names does not count.

use std::borrow::Cow;

use bytes::Bytes;

use super::Filter;
use crate::framing::Sink;

/// One field of a form that a framework has already parsed.
#[derive(Clone)]
pub struct FormField {
    name: Bytes,
    /// The file name, the media type and the content, framed.
    framed: Vec<u8>,
}

impl FormField {
    /// A field, or a part of a multipart body.
    pub fn new(
        name: &[u8],
        file_name: Option<&[u8]>,
        media_type: Option<&[u8]>,
        content: &[u8],
    ) -> Self {
        let mut framed = Vec::with_capacity(content.len() + 16);
        for optional in [file_name, media_type] {
            framed.push(optional.is_some().into());
            framed.put_field(optional.unwrap_or_default());
        }
        framed.put(content);
        Self {
            name: Bytes::copy_from_slice(name),
            framed,
        }
    }
}

impl std::fmt::Debug for FormField {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FormField")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

pub(super) fn put_form(fields: &[FormField], filter: Filter<'_>, out: &mut Vec<u8>) {
    let pairs = fields
        .iter()
        .map(|field| (&field.name[..], &field.framed[..]));
    put_sorted(pairs.collect(), filter, out, |value, out| {
        out.put_field(value)
    });
}

/// Decodes to bytes, not text, so that two names in a legacy charset stay two names.
pub(super) fn put_urlencoded(text: &[u8], filter: Filter<'_>, out: &mut Vec<u8>) {
    let pairs = text
        .split(|&byte| byte == b'&')
        .filter(|pair| !pair.is_empty())
        .map(|pair| {
            let mut halves = pair.splitn(2, |&byte| byte == b'=');
            (
                decode(halves.next().unwrap_or_default()),
                halves.next().unwrap_or_default(),
            )
        });
    put_sorted(pairs.collect(), filter, out, |value, out| {
        out.put_field(&decode(value))
    });
}

fn decode(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'+') {
        return percent_encoding::percent_decode(text).into();
    }
    let spaced: Vec<u8> = text
        .iter()
        .map(|&byte| if byte == b'+' { b' ' } else { byte })
        .collect();
    percent_encoding::percent_decode(&spaced).collect()
}

fn put_sorted<Name: AsRef<[u8]> + Ord>(
    mut fields: Vec<(Name, &[u8])>,
    filter: Filter<'_>,
    out: &mut Vec<u8>,
    put_value: impl Fn(&[u8], &mut Vec<u8>),
) {
    // An `include` that matches nothing leaves the whole form to compare.
    let narrowed = fields
        .iter()
        .any(|(name, _)| filter.includes_field(name.as_ref()));
    fields.retain(|(name, _)| {
        !filter.excludes_field(name.as_ref()) && (!narrowed || filter.includes_field(name.as_ref()))
    });
    // Stable, since the order within a repeated name counts.
    fields.sort_by(|(a, _), (b, _)| a.cmp(b));
    out.put_len(fields.len());
    for (name, value) in fields {
        out.put_field(name.as_ref());
        put_value(value, out);
    }
}
