//! What only the app's source files can tell. It serves diagnostics, and never changes what a program
//! does. Where a file cannot be read, as in some editors, nothing is found.

use std::fs;
use std::path::{Path, PathBuf};

use syn::parse::Parser;
use syn::visit_mut::VisitMut;
use syn::{Attribute, ItemStruct};

/// No handler has more lines of attributes and comments that matter here.
const LINES_ABOVE: usize = 40;

fn call_site() -> Option<(PathBuf, proc_macro::Span)> {
    let span = proc_macro::is_available().then(proc_macro::Span::call_site)?;
    Some((span.local_file()?, span))
}

/// Whether an attribute of this name stands above ours. It has run by now, and left no trace in our input.
pub(crate) fn is_below(name: &str) -> bool {
    let text_before = || {
        let (file, span) = call_site()?;
        let text = (fs::read_to_string(file).ok()).filter(|text| text.contains(name))?;
        let mut lines = Vec::from_iter(text.lines().take(span.line()).map(str::to_owned));
        let own = lines.last_mut()?;
        *own = own.chars().take(span.column().saturating_sub(1)).collect();
        Some(lines)
    };
    let lines = text_before().unwrap_or_default();
    let mut endings = (lines.len().saturating_sub(LINES_ABOVE)..lines.len())
        .map(|start| lines[start..].join("\n"));
    endings.any(|text| {
        text.trim_start().starts_with("#[")
            && text.contains(name)
            && (Attribute::parse_outer.parse_str(&text))
                .is_ok_and(|found| found.iter().any(|each| crate::item::is_named(each, name)))
    })
}

/// The one struct of this name in the handler's own file or else in its crate's `src`.
pub(crate) fn find_struct(name: &syn::Ident) -> Option<ItemStruct> {
    let mut found = Named(name, Vec::new());
    found.search(&call_site()?.0);
    if found.1.is_empty() {
        found.search(&Path::new(&std::env::var_os("CARGO_MANIFEST_DIR")?).join("src"));
    }
    found.1.pop().filter(|_| found.1.is_empty())
}

struct Named<'a>(&'a syn::Ident, Vec<ItemStruct>);

impl Named<'_> {
    fn search(&mut self, path: &Path) {
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
        {
            self.search(&entry.path());
        }
        if path.extension().is_some_and(|extension| extension == "rs")
            && let Ok(text) = fs::read_to_string(path)
            && text.contains(&format!("struct {}", self.0))
            && let Ok(mut file) = syn::parse_file(&text)
        {
            self.visit_file_mut(&mut file);
        }
    }
}

impl VisitMut for Named<'_> {
    fn visit_item_struct_mut(&mut self, item: &mut ItemStruct) {
        self.1.extend((item.ident == *self.0).then(|| item.clone()));
    }
}
