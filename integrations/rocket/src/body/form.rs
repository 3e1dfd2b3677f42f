//! Records a form's fields on their way from rocket's parser to the handler's type.

use idempot::integration::FormField;
use rocket::data::{FromData, Outcome};
use rocket::form::{self, DataField, Errors, Form, FromForm, Options, ValueField};
use rocket::{Data, Request};

use super::compared::Digested;
use super::record::Seen;
use super::{BodyRecord, IdempotentBody};
use crate::slot;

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
        match Form::<Recording<form::Result<'r, T>>>::from_data(request, data).await {
            Outcome::Success(form) => {
                let Recording { inner, seen } = form.into_inner();
                record.0 = seen;
                match inner {
                    Ok(value) => Outcome::Success(value.into()),
                    Err(errors) => Outcome::Error((errors.status(), errors)),
                }
            }
            Outcome::Error(error) => {
                record.0 = Seen::Broken;
                Outcome::Error(error)
            }
            Outcome::Forward(forward) => Outcome::Forward(forward),
        }
    }
}

/// It holds a `Result`, since a handler may take an invalid form, whose fields count too.
struct Recording<T> {
    inner: T,
    seen: Seen,
}

impl<T> Recording<T> {
    fn add(&mut self, field: FormField, len: usize) {
        if let Seen::Fields(fields, total) = &mut self.seen {
            fields.push(field);
            *total = total.saturating_add(len);
        }
    }
}

#[rocket::async_trait]
impl<'r, T: FromForm<'r>> FromForm<'r> for Recording<form::Result<'r, T>> {
    type Context = Recording<T::Context>;

    fn init(options: Options) -> Self::Context {
        Recording {
            inner: T::init(options),
            seen: Seen::Fields(Vec::new(), 0),
        }
    }

    fn push_value(context: &mut Self::Context, field: ValueField<'r>) {
        let (name, value) = (field.name.source().as_str(), field.value);
        let recorded = FormField::new(name.as_bytes(), None, None, value.as_bytes());
        context.add(recorded, name.len() + value.len());
        T::push_value(&mut context.inner, field);
    }

    async fn push_data(context: &mut Self::Context, mut field: DataField<'r, '_>) {
        let (request, name) = (field.request, field.name.source().as_str());
        let file_name = field
            .file_name
            .map(|name| name.dangerous_unsafe_unsanitized_raw().as_bytes());
        let media_type = field.content_type.to_string();
        let mut content = field.data.peek(PEEK).await.to_vec();
        let is_whole = content.len() < PEEK && field.data.peek_complete();

        T::push_data(&mut context.inner, field).await;
        let len = match slot::take(request) {
            _ if is_whole => content.len(),
            Some(Digested { digest, len }) => {
                content.extend(digest);
                len
            }
            None => {
                if matches!(context.seen, Seen::Fields(..)) {
                    context.seen = Seen::MissedPart(name.to_owned());
                }
                return;
            }
        };
        let media_type = Some(media_type.as_bytes());
        let recorded = FormField::new(name.as_bytes(), file_name, media_type, &content);
        context.add(recorded, name.len().saturating_add(len));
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
