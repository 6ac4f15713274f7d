//! Holds each crate to its layer. Tests may use anything, so only normal dependencies count.

use std::process::Command;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;

/// Each package, and the packages of this workspace that it may use. `None` allows all.
const LAYERS: &[(&str, Option<&[&str]>)] = &[
    ("abide-schema", Some(&[])),
    ("abide-domain", Some(&["abide-schema"])),
    ("abide-store-sql", Some(CORE)),
    ("abide-store-sqlite", Some(STORE)),
    ("abide-store-postgres", Some(STORE)),
    ("abide-provider", Some(CORE)),
    ("abide-tools", Some(CORE)),
    ("abide-runner", Some(CORE)),
    ("abide-opencode", Some(CORE)),
    ("abide-testkit", Some(RUNTIME)),
    ("abide-server", Some(RUNTIME)),
    ("abide", None),
    ("support-agent", Some(APPLICATION)),
    ("abide-benchmarks", None),
    ("xtask", None),
];
const CORE: &[&str] = &["abide-schema", "abide-domain"];
const STORE: &[&str] = &["abide-schema", "abide-domain", "abide-store-sql"];
const RUNTIME: &[&str] = &["abide-schema", "abide-domain", "abide-runner"];
/// What a user of the library depends on.
const APPLICATION: &[&str] = &["abide-runner", "abide-provider", "abide-store-sqlite"];

/// Each package, and what it must not compile even indirectly.
const FORBIDDEN: &[(&str, &[&str])] = &[
    ("abide-domain", &["tokio", "mio", "rusqlite", "reqwest", "rand", "fastrand", "uuid", "jiff"]),
    ("abide-runner", &["hyper", "reqwest", "rmcp", "tokio-postgres", "rusqlite"]),
    ("abide-store-sqlite", &["hyper", "reqwest", "rmcp", "tokio-postgres"]),
];

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    /// Absent for a normal dependency.
    kind: Option<String>,
    /// Present for a member of the workspace.
    path: Option<String>,
}

pub(crate) fn check() -> anyhow::Result<()> {
    let metadata: Metadata =
        serde_json::from_str(&cargo(&["metadata", "--no-deps", "--format-version=1"])?)?;
    let mut faults: Vec<String> = metadata.packages.iter().flat_map(layer_faults).collect();
    for (package, forbidden) in FORBIDDEN {
        let tree = cargo(&["tree", "--edges=normal", "--prefix=none", "--package", package])?;
        let compiled: Vec<&str> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
        let found = forbidden.iter().filter(|name| compiled.contains(name));
        faults.extend(found.map(|name| format!("{package} must not compile {name}")));
    }
    if !faults.is_empty() {
        bail!("the crate layering is broken:\n  {}", faults.join("\n  "));
    }
    println!("layering: {} packages hold to their layers", metadata.packages.len());
    Ok(())
}

fn layer_faults(package: &Package) -> Vec<String> {
    let name = &package.name;
    match LAYERS.iter().find(|(layer, _)| layer == name) {
        None => vec![format!("{name} has no layer: add it to xtask/src/layering.rs")],
        Some((_, None)) => Vec::new(),
        Some((_, Some(allowed))) => package
            .dependencies
            .iter()
            .filter(|dependency| dependency.kind.is_none() && dependency.path.is_some())
            .filter(|dependency| !allowed.contains(&dependency.name.as_str()))
            .map(|dependency| format!("{name} must not use {}", dependency.name))
            .collect(),
    }
}

fn cargo(arguments: &[&str]) -> anyhow::Result<String> {
    let output = Command::new(env!("CARGO"))
        .args(arguments)
        .current_dir(crate::root())
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runner_using_sqlite(kind: Option<&str>) -> Package {
        let dependency = Dependency {
            name: "abide-store-sqlite".into(),
            kind: kind.map(Into::into),
            path: Some("crates/store-sqlite".into()),
        };
        Package { name: "abide-runner".into(), dependencies: vec![dependency] }
    }

    #[test]
    fn an_adapter_may_enter_the_runner_only_in_its_tests() {
        let faults = layer_faults(&runner_using_sqlite(None));
        assert_eq!(faults, ["abide-runner must not use abide-store-sqlite"]);
        assert!(layer_faults(&runner_using_sqlite(Some("dev"))).is_empty());
    }
}
