use idempot_options::{Path, Selector, Step};

/// The `exclude` and `include` that are in force.
#[derive(Clone, Copy, Default)]
pub(crate) struct Filter<'a> {
    pub(crate) exclude: &'a [Path],
    pub(crate) include: &'a [Path],
}

impl Filter<'_> {
    pub(super) fn is_empty(&self) -> bool {
        self.exclude.is_empty() && self.include.is_empty()
    }

    pub(super) fn excludes_field(&self, name: &[u8]) -> bool {
        selects_field(self.exclude, name)
    }

    pub(super) fn includes_field(&self, name: &[u8]) -> bool {
        selects_field(self.include, name)
    }
}

/// A form is flat, so only a path of one step can select from it.
fn selects_field(paths: &[Path], field: &[u8]) -> bool {
    paths.iter().any(|path| match path.steps.as_deref() {
        Some(
            [
                Step {
                    selector: Selector::Name(name),
                    ..
                },
            ],
        ) => name.as_bytes() == field,
        Some(
            [
                Step {
                    selector: Selector::Any,
                    ..
                },
            ]
            | [],
        ) => true,
        Some(_) => false,
        // A filter would judge the placeholder, not the field's value.
        None if path.shape.filters => false,
        None => str::from_utf8(field).is_ok_and(|name| {
            let placeholder = serde_json::json!({ name: null });
            !path.query.query(&placeholder).is_empty()
        }),
    })
}
