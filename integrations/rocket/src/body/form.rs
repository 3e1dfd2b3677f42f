//! `Form`: a URL-encoded one is read whole, and a multipart one is watched part by part.

use std::borrow::Cow;

use rocket::data::{FromData, Limits, Outcome};
use rocket::form::{self, DataField, Errors, Form, FromForm, Options, ValueField};
use rocket::http::RawStr;
use rocket::request::local_cache;
use rocket::{Data, Request};

use super::bytes::{limit, text};
use super::compared::{self, Reading};
use super::part::{Content, Part};
use super::record::Seen;
use super::{BodyRecord, IdempotentBody};

/// The most of a part that rocket shows without consuming it.
const PEEK: usize = 512;

#[rocket::async_trait]
impl<'r, T: FromForm<'r>> IdempotentBody<'r> for Form<T> {
    type Error = Errors<'r>;

    async fn read(
        request: &'r Request<'_>,
        data: Data<'r>,
        record: &mut BodyRecord,
    ) -> Outcome<'r, Self, Errors<'r>> {
        let parsed = if request.content_type().is_some_and(|kind| kind.is_form()) {
            urlencoded::<T>(request, data, record).await
        } else {
            match Form::<Recording<form::Result<'r, T>>>::from_data(request, data).await {
                Outcome::Success(form) => {
                    let Recording { inner, seen } = form.into_inner();
                    record.0 = seen;
                    inner
                }
                Outcome::Error(error) => {
                    record.0 = Seen::Broken;
                    return Outcome::Error(error);
                }
                Outcome::Forward(forward) => return Outcome::Forward(forward),
            }
        };
        match parsed {
            Ok(value) => Outcome::Success(value.into()),
            Err(errors) => Outcome::Error((errors.status(), errors)),
        }
    }
}

/// The bytes count, as in other frameworks. Rocket's decoded fields have lost what is not UTF-8.
async fn urlencoded<'r, T: FromForm<'r>>(
    request: &'r Request<'_>,
    data: Data<'r>,
    record: &mut BodyRecord,
) -> form::Result<'r, T> {
    let limit = limit(request, "form", Limits::FORM);
    let read = record.read(data, limit).await.and_then(text);
    let source = read.map_err(form::Error::from)?;
    if !source.is_complete() {
        return Err(form::Error::from((None, Some(limit.as_u64()))).into());
    }
    let decoded = |text: &'r str| -> &'r str {
        match RawStr::new(text).url_decode_lossy() {
            Cow::Borrowed(text) => text,
            Cow::Owned(text) => local_cache!(request, text),
        }
    };
    let fields = Form::values(local_cache!(request, source.value)).map(|field| {
        ValueField::from((decoded(field.name.source().as_str()), decoded(field.value)))
    });
    Form::<T>::parse_iter(fields)
}

/// It holds a `Result`, since a handler may take an invalid form, whose parts count too.
struct Recording<T> {
    inner: T,
    seen: Seen,
}

impl<T> Recording<T> {
    /// `Err` is what becomes of the form, since this part cannot count.
    fn add(&mut self, part: Result<Part, Seen>) {
        if let Seen::Parts(parts) = &mut self.seen {
            match part {
                Ok(part) => parts.push(part),
                Err(seen) => self.seen = seen,
            }
        }
    }
}

#[rocket::async_trait]
impl<'r, T: FromForm<'r>> FromForm<'r> for Recording<form::Result<'r, T>> {
    type Context = Recording<T::Context>;

    fn init(options: Options) -> Self::Context {
        Recording {
            inner: T::init(options),
            seen: Seen::Parts(Vec::new()),
        }
    }

    fn push_value(context: &mut Self::Context, field: ValueField<'r>) {
        context.add(Ok(Part {
            name: field.name.source().as_str().to_owned(),
            file_name: None,
            media_type: None,
            content: Content::InMemory(field.value.into()),
        }));
        T::push_value(&mut context.inner, field);
    }

    async fn push_data(context: &mut Self::Context, mut field: DataField<'r, '_>) {
        let (request, name) = (field.request, field.name.source().as_str());
        let file_name = field
            .file_name
            .map(|name| name.dangerous_unsafe_unsanitized_raw().as_str().to_owned());
        let media_type = Some(field.content_type.to_string());
        let peeked = field.data.peek(PEEK).await.to_vec();
        let is_whole = peeked.len() < PEEK && field.data.peek_complete();

        let reading = compared::watch(request, T::push_data(&mut context.inner, field)).await;
        let content = match reading {
            Reading::Done(content) => Ok(content),
            Reading::Failed if is_whole => Ok(Content::InMemory(peeked)),
            Reading::Failed => Err(Seen::Broken),
            Reading::Awaited if is_whole => Ok(Content::Glimpsed(peeked)),
            Reading::Awaited => Err(Seen::MissedPart(name.to_owned())),
        };
        context.add(content.map(|content| Part {
            name: name.to_owned(),
            file_name,
            media_type,
            content,
        }));
    }

    fn push_error(context: &mut Self::Context, error: form::Error<'r>) {
        context.seen = Seen::Broken;
        T::push_error(&mut context.inner, error);
    }

    fn finalize(context: Self::Context) -> form::Result<'r, Self> {
        Ok(Recording {
            inner: T::finalize(context.inner),
            seen: context.seen,
        })
    }
}
