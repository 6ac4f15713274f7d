//! Tests programs that were written against the release on today's crates: its example, the code in
//! its manual, and its in-memory store, which stands for a store of someone else's.

use std::{fs, process::Command};

use anyhow::Result;

use super::Release;
use crate::cargo;

const STORE_MANIFEST: &str = r#"
[package]
name = "released-store"
edition = "2024"

[lib]
doctest = false

[dependencies]
abide-domain.workspace = true
abide-schema.workspace = true
abide-testkit.workspace = true
async-trait.workspace = true
"#;

const STORE_LIBRARY: &str = "
mod memory;
pub use memory::MemoryStore;

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

#[cfg(test)]
mod behaviours {
    abide_testkit::store_conformance!(async { (crate::MemoryStore::new(), ()) });
}

#[cfg(test)]
mod crashes {
    abide_testkit::crash_conformance!(async { (crate::MemoryStore::new(), ()) });
}
";

pub(super) fn check(release: &Release) -> Result<()> {
    let source = release.source();
    let workspace = release.folder.join("programs");
    let store = workspace.join("examples/released-store");
    fs::create_dir_all(store.join("src"))?;
    let mut copy = Command::new("cp");
    cargo::output_of(copy.args(["-Rp", "examples", "docs"]).arg(&workspace).current_dir(&source))?;
    fs::copy(source.join("crates/testkit/src/memory.rs"), store.join("src/memory.rs"))?;
    fs::write(store.join("Cargo.toml"), STORE_MANIFEST)?;
    fs::write(store.join("src/lib.rs"), STORE_LIBRARY)?;
    fs::copy(crate::root().join("Cargo.lock"), workspace.join("Cargo.lock"))?;
    let manifest = fs::read_to_string(source.join("Cargo.toml"))?;
    fs::write(workspace.join("Cargo.toml"), on_todays_crates(&manifest)?)?;

    cargo::output_of(release.cargo(&workspace).args(["test", "--quiet", "--workspace"]))?;
    println!("compat: the released example, manual and store pass their tests on today's crates");
    Ok(())
}

/// The released workspace's manifest, with only the examples as members.
fn on_todays_crates(manifest: &str) -> Result<String> {
    let crates = crate::root().canonicalize()?.join("crates");
    let lines = manifest.lines().map(|line| match line.split_once(" = { path = \"crates/") {
        Some((name, rest)) => {
            let folder = rest.split('"').next().unwrap_or_default();
            format!("{name} = {{ path = {:?} }}\n", crates.join(folder))
        }
        None if line.starts_with("members") => "members = [\"examples/*\"]\n".into(),
        None if line.starts_with("default-members") => String::new(),
        None => format!("{line}\n"),
    });
    Ok(lines.collect())
}
