//! Holds each crate to its layer. Tests may use anything, so only normal dependencies count.

use anyhow::bail;
use serde::Deserialize;

use crate::cargo;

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
    ("abide-docs", None),
    ("abide-fuzz", None),
    ("xtask", None),
];
const CORE: &[&str] = &["abide-schema", "abide-domain"];
const STORE: &[&str] = &["abide-schema", "abide-domain", "abide-store-sql"];
const RUNTIME: &[&str] = &["abide-schema", "abide-domain", "abide-runner"];
/// What a user of the library depends on.
const APPLICATION: &[&str] = &["abide-runner", "abide-provider", "abide-store-sqlite"];

/// Packages that are used together, and what they must not compile even indirectly.
const FORBIDDEN: &[(&[&str], &[&str])] = &[
    (
        &["abide-domain"],
        &["tokio", "mio", "rusqlite", "reqwest", "rand", "fastrand", "uuid", "jiff"],
    ),
    (&["abide-runner"], &["rusqlite"]),
    (&["abide-runner", "abide-store-sqlite", "abide-testkit"], NETWORK),
];
/// What HTTP, TLS, MCP, PostgreSQL and telemetry code is built on.
const NETWORK: &[&str] =
    &["http", "hyper", "reqwest", "rustls", "rmcp", "postgres-protocol", "opentelemetry"];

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
        serde_json::from_str(&cargo::output(&["metadata", "--no-deps", "--format-version=1"])?)?;
    let mut faults: Vec<String> = metadata.packages.iter().flat_map(layer_faults).collect();
    for (packages, forbidden) in FORBIDDEN {
        let fault = |name| format!("{} must not compile {name}", packages.join(" with "));
        faults.extend(compiled(packages, forbidden)?.into_iter().map(fault));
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

/// Which of `forbidden` a user of these packages compiles, for a build script or for itself.
fn compiled<'a>(packages: &[&str], forbidden: &[&'a str]) -> anyhow::Result<Vec<&'a str>> {
    let mut arguments = vec!["tree", "--edges=normal,build", "--prefix=none"];
    arguments.extend(packages.iter().flat_map(|package| ["--package", package]));
    let tree = cargo::output(&arguments)?;
    let names: Vec<&str> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    Ok(forbidden.iter().copied().filter(|name| names.contains(name)).collect())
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

    #[test]
    fn each_forbidden_network_crate_is_found_where_it_is_compiled() {
        assert_eq!(compiled(&["abide"], NETWORK).unwrap(), NETWORK);
    }
}
