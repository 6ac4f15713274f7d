//! Kills today's program in the middle of its migration. The released one must then still read all.

use std::{fs, os::unix::process::ExitStatusExt};

use anyhow::{Result, bail, ensure};
use rustix::process::Signal;

use super::{Stored, program::Program, wait_until};
use crate::postgres::Cluster;

/// SQLite's index of its log takes this many blocks, so a lower limit ends a program before it starts.
const FIRST_LIMIT: u64 = 64;
/// It is no multiple of a page, so the kills tear pages at different places.
const LIMIT_STEP: usize = 13;

/// Raises the limit on a file's size until the migration commits. Returns the number of kills.
pub(super) fn on_sqlite(old: Program, new: Program, stored: &Stored) -> Result<usize> {
    let log = new.folder.join(format!("{}-wal", new.database));
    for (kills, blocks) in (FIRST_LIMIT..4096).step_by(LIMIT_STEP).enumerate() {
        let output = new.command_with_file_limit(blocks, &["sessions"]).output()?;
        let log_size = fs::metadata(&log).map_or(0, |file| file.len());
        if log_size != blocks * 512 {
            ensure!(kills > 0, "no kill has hit the migration: {output:?}");
            return Ok(kills);
        }
        ensure!(output.status.signal() == Some(Signal::XFSZ.as_raw()), "no kill: {output:?}");
        old.run(0, &["verify"])?;
        ensure!(old.json(&["sessions"])? == stored.list, "a kill has changed the sessions");
    }
    bail!("the migration never commits")
}

/// Holds a lock that the migration needs for its last write, and kills it while it waits.
pub(super) fn on_postgres(
    cluster: &Cluster,
    old: Program,
    new: Program,
    stored: &Stored,
) -> Result<usize> {
    let count = |condition: &str| -> Result<usize> {
        Ok(cluster
            .query(&format!("SELECT count(*) FROM pg_locks WHERE {condition}"))?
            .trim()
            .parse()?)
    };
    let journal = "relation = 'abide.abide_migration'::regclass";
    let mut holder = cluster.start_query("BEGIN; LOCK abide.abide_migration IN SHARE MODE;")?;
    wait_until("the lock is held", || {
        Ok(count(&format!("{journal} AND mode = 'ShareLock'"))? == 1)
    })?;
    let mut migration = new.command(&["sessions"]).spawn()?;
    wait_until("the migration waits", || Ok(count(&format!("{journal} AND NOT granted"))? == 1))?;
    let altered = count("relation = 'abide.session'::regclass AND mode = 'AccessExclusiveLock'")?;
    migration.kill().and_then(|()| migration.wait())?;
    holder.wait()?;
    ensure!(altered == 1, "the kill came before the migration had changed a table");

    old.run(0, &["verify"])?;
    ensure!(old.json(&["sessions"])? == stored.list, "the kill has changed the sessions");
    Ok(1)
}
