//! Compares the libraries' public API with the released one.
//!
//! cargo-semver-checks would build each crate's dependencies apart. It is given rustdoc's output
//! for the two workspaces instead, which shares them.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Release, ensure_unbroken};
use crate::cargo;

/// `abide-store-sql` is not among them: its API is internal.
const LIBRARIES: &[&str] = &[
    "abide-schema",
    "abide-domain",
    "abide-runner",
    "abide-provider",
    "abide-tools",
    "abide-store-sqlite",
    "abide-store-postgres",
    "abide-server",
    "abide-opencode",
    "abide-testkit",
];

const AS_JSON: &str = "-Z unstable-options --output-format=json --document-private-items \
                       --document-hidden-items --cap-lints=allow";

pub(super) fn check(release: &Release) -> Result<()> {
    let old = document(release, &release.source(), "released")?;
    let new = document(release, &crate::root(), "current")?;
    for library in LIBRARIES {
        let [old, new] = [&old, &new].map(|folder| folder.join(json_name(library)));
        let mut semver = Command::new("cargo-semver-checks");
        semver.args(["semver-checks", "--release-type=minor", "--baseline-rustdoc"]).arg(&old);
        cargo::output_of(semver.arg("--current-rustdoc").arg(&new))
            .with_context(|| format!("cargo-semver-checks does not pass {library}"))?;
        let gone = &re_exports(&old)? - &re_exports(&new)?;
        let gone = Vec::from_iter(gone.iter().map(|name| format!("`{name}` is not re-exported")));
        ensure_unbroken(library, &gone)?;
    }
    println!("compat: {} libraries keep their released API", LIBRARIES.len());
    Ok(())
}

/// Returns the folder that holds the JSON of each library.
fn document(release: &Release, workspace: &Path, name: &str) -> Result<PathBuf> {
    let mut doc = release.cargo(workspace);
    // Stable rustdoc writes JSON only with this variable. Build scripts watch it, so this build has
    // a folder of its own.
    let target = release.folder.join("rustdoc");
    doc.env("RUSTC_BOOTSTRAP", "1").env("RUSTDOCFLAGS", AS_JSON).env("CARGO_TARGET_DIR", &target);
    doc.args(["doc", "--quiet", "--locked", "--no-deps", "--lib"]);
    let folder = release.folder.join(name);
    fs::create_dir_all(&folder)?;
    cargo::output_of(doc.args(LIBRARIES.iter().flat_map(|library| ["--package", library])))?;
    // Both workspaces write the same files. Moving them makes cargo write them anew each time.
    for file in LIBRARIES.iter().map(|library| json_name(library)) {
        fs::rename(target.join("doc").join(&file), folder.join(file))?;
    }
    Ok(folder)
}

fn json_name(library: &str) -> String {
    format!("{}.json", library.replace('-', "_"))
}

/// cargo-semver-checks does not follow a `pub use` into another crate, so it would miss the loss of
/// one.
fn re_exports(json: &Path) -> Result<BTreeSet<String>> {
    let documented: Value = serde_json::from_str(&fs::read_to_string(json)?)?;
    let items = documented["index"].as_object().context("rustdoc has listed no items")?.values();
    let is_hidden = |item: &Value| item["attrs"].to_string().contains("doc(hidden)");
    let public = items.filter(|item| item["visibility"] == "public" && !is_hidden(item));
    let uses = public.map(|item| &item["inner"]["use"]);
    let foreign = uses.filter(|it| documented["index"].get(it["id"].to_string()).is_none());
    Ok(foreign.filter_map(|it| it["name"].as_str()).map(str::to_owned).collect())
}
