//! Where a round keeps its database, and what a kill does to it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Tally, disk::Disk};

/// What happens to the disk when a process is killed.
#[derive(Clone, Copy)]
pub(super) enum Fault {
    /// Nothing.
    Kill,
    /// It loses power, three times in four.
    PowerLoss,
    /// The same, on a disk that ignores flushes. The checks must fail.
    PowerLossWithoutSync,
}

pub(super) enum Database {
    /// A file in the round's working directory.
    File,
    OnDisk(Disk),
}

impl Database {
    pub(super) fn new(fault: Fault) -> Result<Self> {
        if matches!(fault, Fault::Kill) {
            return Ok(Self::File);
        }
        let disk = Disk::mount()?;
        disk.ignore_flushes(matches!(fault, Fault::PowerLossWithoutSync));
        Ok(Self::OnDisk(disk))
    }

    /// Relative to the working directory.
    pub(super) fn path(&self) -> PathBuf {
        match self {
            Self::File => "abide.db".into(),
            Self::OnDisk(disk) => disk.database(),
        }
    }

    /// After a kill, recovery must not wait for the lease. After a power cut it may, because the
    /// lock file that would prove the owner dead can be lost.
    pub(super) fn lease_option(&self) -> &'static str {
        match self {
            Self::File => "--lease=1h",
            Self::OnDisk(_) => "--lease=300ms",
        }
    }

    /// Call it as soon as the signal is sent, so that a flush that is under way does not finish.
    pub(super) fn after_kill(&self, random: &mut fastrand::Rng, tally: &mut Tally) {
        let Self::OnDisk(disk) = self else { return };
        // Some kills leave the power on, so that the next process builds on unflushed writes.
        let Some(survival) = [None, Some(0.0), Some(0.5), Some(0.95)][random.usize(..4)] else {
            return;
        };
        let damage = disk.cut_power(survival, random);
        let what = match damage.lost {
            0 => "power cuts that lost no write",
            lost if lost == damage.unflushed => "power cuts that dropped all unflushed writes",
            _ => "power cuts that tore unflushed writes",
        };
        tally.add(what, 1);
    }

    /// Adds to a failed check where its files can be found.
    pub(super) fn keep(&self, folder: &Path, failure: anyhow::Error) -> anyhow::Error {
        let failure = failure.context(format!("a check failed; see {}", folder.display()));
        match self {
            Self::File => failure,
            Self::OnDisk(disk) => match disk.copy_to(folder) {
                Ok(()) => failure,
                Err(error) => failure.context(format!("cannot keep the database: {error}")),
            },
        }
    }
}
