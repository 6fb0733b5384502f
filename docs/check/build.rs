//! Makes each page that has Rust in it the documentation of a module, so that none is forgotten.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=..");
    let mut pages = vec![fs::canonicalize("../../README.md")?];
    for entry in fs::read_dir(fs::canonicalize("..")?)? {
        pages.extend(Some(entry?.path()).filter(|path| path.extension() == Some("md".as_ref())));
    }
    let mut modules = String::new();
    for page in pages {
        if fs::read_to_string(&page)?.contains("```rust") {
            let name = page.file_stem().unwrap_or_default().to_string_lossy().replace('-', "_");
            modules += &format!("#[doc = include_str!({page:?})] mod {name} {{}}\n");
        }
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("pages.rs"), modules)
}
