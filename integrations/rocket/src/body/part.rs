//! The parts of a multipart form, from their fields to the fingerprint.

use std::io;
use std::pin::pin;

use idempot::integration::{Call, FormField};
use rocket::fs::TempFile;
use rocket::tokio::fs::File;
use rocket::tokio::io::AsyncReadExt;

/// A longer upload waits on disk. A shorter one does not, or a form could use up the descriptors.
const LONGEST_IN_MEMORY: u64 = 1 << 20;

pub(super) struct Part {
    pub(super) name: String,
    pub(super) file_name: Option<String>,
    pub(super) media_type: Option<String>,
    pub(super) content: Content,
}

pub(super) enum Content {
    InMemory(Vec<u8>),
    /// Short enough to be seen on its way to a field that is not `Compared`.
    Glimpsed(Vec<u8>),
    /// Read only if the request is to be claimed. It is held open, since an invalid form has
    /// removed its files by then.
    OnDisk(File, usize),
}

impl Content {
    pub(super) async fn of_upload(upload: &TempFile<'_>) -> io::Result<Self> {
        if let Some(path) = upload.path().filter(|_| upload.len() > LONGEST_IN_MEMORY) {
            let len = upload.len().try_into().unwrap_or(usize::MAX);
            return Ok(Self::OnDisk(File::open(path).await?, len));
        }
        let mut content = Vec::new();
        pin!(upload.open().await?).read_to_end(&mut content).await?;
        Ok(Self::InMemory(content))
    }

    fn len(&self) -> usize {
        match self {
            Self::InMemory(content) | Self::Glimpsed(content) => content.len(),
            Self::OnDisk(_, len) => *len,
        }
    }
}

impl Part {
    async fn into_field(self) -> io::Result<FormField> {
        let content = match self.content {
            Content::InMemory(content) => content,
            Content::Glimpsed(content) => {
                if self.file_name.as_ref().is_some_and(|name| !name.is_empty()) {
                    tracing::warn!(
                        target: "idempot",
                        "a longer file in the form's part {:?} would be refused; wrap its field's type in `idempot_rocket::Compared`",
                        self.name,
                    );
                }
                content
            }
            Content::OnDisk(mut file, len) => {
                let mut content = Vec::with_capacity(len);
                file.read_to_end(&mut content).await?;
                content
            }
        };
        Ok(FormField::new(
            self.name.as_bytes(),
            self.file_name.as_deref().map(str::as_bytes),
            self.media_type.as_deref().map(str::as_bytes),
            &content,
        ))
    }
}

pub(super) async fn hand_to(call: &mut Call, parts: Vec<Part>) {
    let len = parts
        .iter()
        .flat_map(|part| [part.name.len(), part.content.len()])
        .fold(0, usize::saturating_add);
    if call.max_body().is_some_and(|most| len > most) {
        return call.set_body_too_large();
    }
    let mut fields = Vec::with_capacity(parts.len());
    for part in parts {
        match part.into_field().await {
            Ok(field) => fields.push(field),
            Err(error) => {
                tracing::error!(target: "idempot", "an upload cannot be read back to compare it: {error}");
                return;
            }
        }
    }
    call.set_form(fields, len);
}
