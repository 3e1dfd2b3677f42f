//! Makes a documented module of each page, so that no new page can be left out.

use std::path::Path;
use std::{env, fs, io};

fn modules(path: &Path, out: &mut Vec<String>) -> io::Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| modules(&entry?.path(), out));
    }
    let name = path
        .to_string_lossy()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let name = name.trim_start_matches('_').to_lowercase();
    out.push(format!(
        "#[doc = include_str!({:?})] mod {name} {{}}\n",
        path.canonicalize()?
    ));
    Ok(())
}

fn main() -> io::Result<()> {
    let mut out = Vec::new();
    for root in ["../../README.md", "../../docs"] {
        println!("cargo::rerun-if-changed={root}");
        modules(Path::new(root), &mut out)?;
    }
    fs::write(
        Path::new(&env::var_os("OUT_DIR").unwrap()).join("pages.rs"),
        out.concat(),
    )
}
