//! Compares the commands, flags and configuration keys of two `abide` programs, by asking each.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use anyhow::{Result, ensure};

use super::ensure_unbroken;
use crate::cargo;

/// The tables of the released configuration.
const TABLES: &[&str] = &[
    "",
    "[providers.name]",
    "[models.name]",
    "[agents.name]",
    "[[rules]]",
    "[limits]",
    "[retry]",
    "[mcp.name]",
    "[references.name]",
];

pub(super) fn check(released: &Path, current: &Path) -> Result<()> {
    let old = surface(released)?;
    let new = surface(current)?;
    let gone = Vec::from_iter(old.difference(&new).map(|fact| format!("`{fact}` is gone")));
    ensure_unbroken("the command line", &gone)?;
    println!("compat: all {} commands, flags and configuration keys are there", old.len());
    Ok(())
}

fn surface(binary: &Path) -> Result<BTreeSet<String>> {
    let mut facts = BTreeSet::new();
    let help = cargo::output_of(Command::new(binary).arg("--help"))?;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for command in listed.map_while(|line| line.split_whitespace().next()) {
        facts.insert(format!("abide {command}"));
        let help = cargo::output_of(Command::new(binary).args(["help", command]))?;
        facts.extend(flags(&help).map(|flag| format!("abide {command} {flag}")));
    }
    ensure!(facts.contains("abide run --session"), "the help of {binary:?} cannot be read");
    for table in TABLES {
        facts.extend(keys(binary, table)?.into_iter().map(|key| format!("{table} {key}")));
    }
    Ok(facts)
}

/// The flags that begin lines of a help text, such as `-h, --help`.
fn flags(help: &str) -> impl Iterator<Item = &str> {
    let words =
        help.lines().flat_map(|line| line.split_whitespace().take_while(|it| it.starts_with('-')));
    words.filter_map(|word| word.split([',', '[', '=']).next()).filter(|flag| *flag != "-")
}

/// The error for an unknown key lists the known ones.
fn keys(binary: &Path, table: &str) -> Result<Vec<String>> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("config.toml"), format!("{table}\nno_such_key = 1\n"))?;
    let mut run = Command::new(binary);
    run.args(["run", "--no-resume", "--config=config.toml", "--db=abide.db", "Hi"]);
    let error = String::from_utf8(run.current_dir(folder.path()).output()?.stderr)?;
    let known = error.split_once("expected").map_or("", |(_, known)| known);
    let keys = Vec::from_iter(known.split('`').skip(1).step_by(2).map(str::to_owned));
    ensure!(!keys.is_empty(), "{binary:?} lists no keys of `{table}`: {error}");
    Ok(keys)
}
