//! Lets a long part of a multipart form count, by hashing it once its field has read it.

use std::io;
use std::ops::{Deref, DerefMut};
use std::pin::pin;

use rocket::form::{self, DataField, FromFormField, ValueField};
use rocket::fs::TempFile;
use rocket::tokio::io::{AsyncBufRead, AsyncBufReadExt};
use sha2::{Digest, Sha256};

use crate::slot;

/// A form field whose whole content is compared: a `TempFile`, `String`, `&str` or `&[u8]`.
///
/// Rocket streams a part that has a file name or a `Content-Type` straight to its field, and shows
/// others only its beginning. So a keyed request with such a part of 512 bytes or more is refused,
/// unless the field has this type.
///
/// ```
/// use idempot_rocket::Compared;
/// use rocket::{FromForm, fs::TempFile};
///
/// #[derive(FromForm)]
/// struct Claim<'r> {
///     title: &'r str,
///     receipts: Vec<Compared<TempFile<'r>>>,
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Compared<T>(pub T);

impl<T> Compared<T> {
    /// The field's value.
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> Deref for Compared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Compared<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// What a field leaves for the form's recorder.
pub(super) struct Digested {
    pub(super) digest: [u8; 32],
    pub(super) len: usize,
}

async fn digest(content: impl AsyncBufRead) -> io::Result<Digested> {
    let (mut content, mut hash, mut len) = (pin!(content), Sha256::new(), 0_usize);
    loop {
        let chunk = content.fill_buf().await?;
        let read = chunk.len();
        if read == 0 {
            let digest = hash.finalize().into();
            return Ok(Digested { digest, len });
        }
        hash.update(chunk);
        len = len.saturating_add(read);
        content.as_mut().consume(read);
    }
}

macro_rules! fields {
    ($($inner:ty, |$value:ident| $content:expr;)*) => {$(
        #[rocket::async_trait]
        impl<'r> FromFormField<'r> for Compared<$inner> {
            fn from_value(field: ValueField<'r>) -> form::Result<'r, Self> {
                FromFormField::from_value(field).map(Self)
            }

            async fn from_data(field: DataField<'r, '_>) -> form::Result<'r, Self> {
                let request = field.request;
                let $value: $inner = FromFormField::from_data(field).await?;
                slot::put(request, digest($content).await?);
                Ok(Self($value))
            }
        }
    )*};
}

fields! {
    TempFile<'r>, |file| file.open().await?;
    String, |text| text.as_bytes();
    &'r str, |text| text.as_bytes();
    &'r [u8], |bytes| bytes;
}
