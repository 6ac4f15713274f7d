//! An account of every write, which triggers keep, so that it rests on no node's word.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::postgres::Cluster;

/// What a node may write without the claim.
const OPEN_TO_ALL: &[&str] = &["created", "prompt.admitted"];

/// A write. Those of one session are in the order of their commits.
#[derive(Debug)]
pub(super) struct Entry {
    pub(super) session: String,
    /// An event's name, or what was done to the claim: see `ledger.sql`.
    pub(super) deed: String,
    pub(super) node: String,
    /// Milliseconds since 1970.
    pub(super) time: u64,
}

pub(super) fn install(database: &Cluster) -> Result<()> {
    database.query(include_str!("ledger.sql")).map(drop)
}

pub(super) fn read(database: &Cluster) -> Result<Vec<Entry>> {
    let sql = "SELECT name, deed, node, time
        FROM public.ledger JOIN abide.aggregate ON id = session_id ORDER BY place";
    database.query(sql)?.lines().map(parse).collect()
}

fn parse(line: &str) -> Result<Entry> {
    let mut fields = line.split('|').map(str::to_owned);
    let mut field = || fields.next().context("a row of the ledger is too short");
    Ok(Entry { session: field()?, deed: field()?, node: field()?, time: field()?.parse()? })
}

/// No live claim was taken, and only a claim's last taker wrote under it. Returns how many such
/// writes there were.
pub(super) fn check(entries: &[Entry]) -> Result<usize> {
    let mut holders = BTreeMap::new();
    let mut fenced = 0;
    for entry @ Entry { session, deed, node, .. } in entries {
        ensure!(deed != "theft", "a live claim was taken: {entry:?}");
        if deed == "take" || deed == "takeover" {
            holders.insert(session, node);
        } else if !OPEN_TO_ALL.contains(&deed.as_str()) {
            let holder = holders.get(session);
            ensure!(holder == Some(&node), "a stale write, after {holder:?} took over: {entry:?}");
            fenced += 1;
        }
    }
    Ok(fenced)
}

/// How often `deed` was done in all, and by each node.
pub(super) fn shares(entries: &[Entry], deed: &str) -> (usize, String) {
    let mut counts = BTreeMap::<_, usize>::new();
    for entry in entries.iter().filter(|entry| entry.deed == deed) {
        *counts.entry(&entry.node).or_default() += 1;
    }
    let shares = counts.iter().map(|(node, count)| format!("{node} {count}"));
    (counts.values().sum(), Vec::from_iter(shares).join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(deeds: &[&str]) -> Result<usize> {
        check(&Vec::from_iter(deeds.iter().map(|deed| parse(&format!("s|{deed}|0")).unwrap())))
    }

    #[test]
    fn only_the_last_taker_may_write_and_only_a_lapsed_claim_may_be_taken() {
        let sound = ["take|a", "step.started|a", "takeover|b", "prompt.admitted|a", "renewal|b"];
        assert_eq!(judge(&sound).unwrap(), 2);
        for last in ["tool.success|a", "renewal|a", "release|a", "theft|a"] {
            assert!(judge(&[&sound[..], &[last]].concat()).is_err(), "{last}");
        }
        assert!(judge(&["step.started|a"]).is_err());
    }
}
