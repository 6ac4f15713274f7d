//! Holds `docs/guarantees.md` to the tests that exist.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result, ensure};

use crate::cargo;

const PAGE: &str = "docs/guarantees.md";

/// It asks the test programs, since macros make many tests, and a function of the right name may
/// not be one.
pub(crate) fn check() -> Result<()> {
    let page = fs::read_to_string(crate::root().join(PAGE)).context(PAGE)?;
    let list = cargo::output(&["test", "--quiet", "--workspace", "--tests", "--", "--list"])?;
    println!("guarantees: all {} named tests exist", find_all(&page, &list)?);
    Ok(())
}

/// Returns how many tests the last column of the tables in `page` names, if `list` has them all.
fn find_all(page: &str, list: &str) -> Result<usize> {
    let cells = page.lines().filter_map(|line| line.trim_end().strip_suffix('|')?.rsplit_once('|'));
    let quoted = cells.flat_map(|(_, cell)| cell.split('`').skip(1).step_by(2));
    let named: BTreeSet<_> = quoted.filter(|text| !text.starts_with("cargo ")).collect();
    ensure!(!named.is_empty(), "{PAGE} names no test");

    let paths = list.lines().filter_map(|line| line.strip_suffix(": test"));
    let tests = paths.filter_map(|path| path.rsplit("::").next()).collect();
    let missing: Vec<_> = named.difference(&tests).collect();
    ensure!(missing.is_empty(), "{PAGE} names tests that do not exist: {missing:?}");
    Ok(named.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_named_test_must_be_listed_by_its_whole_name() {
        let page = "See `prose`.\r\n| It is `whole` | `one`, `two`, `cargo xtask crash` |\r\n";
        assert_eq!(find_all(page, "a::b::one: test\ntwo: test\n").unwrap(), 2);
        let error = find_all(page, "a::one: test\ntwo::not_two: test\n").unwrap_err();
        assert!(error.to_string().ends_with(r#"do not exist: ["two"]"#), "{error}");
        assert!(find_all("No table", "one: test\n").is_err());
    }
}
