//! Lets a long part of a multipart form count, by handing it over once its field has read it.

use std::ops::{Deref, DerefMut};

use rocket::Request;
use rocket::form::{self, DataField, FromFormField, ValueField};
use rocket::fs::TempFile;

use super::part::Content;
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Compared<T>(pub T);

impl<T> Compared<T> {
    /// The field's value.
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> From<T> for Compared<T> {
    fn from(value: T) -> Self {
        Self(value)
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

/// How far a [`Compared`] field has got with the part that the form's recorder waits for.
pub(super) enum Reading {
    Awaited,
    /// The part is past rocket's limit for the field, or is not what the field takes.
    Failed,
    Done(Content),
}

/// Awaits `push`, which gives one part to its field.
pub(super) async fn watch(request: &Request<'_>, push: impl Future<Output = ()>) -> Reading {
    slot::put(request, Reading::Awaited);
    push.await;
    slot::take(request).unwrap_or(Reading::Awaited)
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
                // On a route that compares no body, nothing waits for a copy.
                if slot::take::<Reading>(request).is_none() {
                    return FromFormField::from_data(field).await.map(Self);
                }
                slot::put(request, Reading::Failed);
                let $value: $inner = FromFormField::from_data(field).await?;
                slot::put(request, Reading::Done($content));
                Ok(Self($value))
            }
        }
    )*};
}

fields! {
    TempFile<'r>, |file| Content::of_upload(&file).await?;
    String, |text| Content::InMemory(text.as_str().into());
    &'r str, |text| Content::InMemory(text.into());
    &'r [u8], |bytes| Content::InMemory(bytes.into());
}
