//! Proves cheaply that a program has left no process behind, as most do.
//!
//! The watchdog's search reads all of `/proc`. This looks only at the process ids that Linux has
//! given out since the program began. A descendant has one of those, and is in the program's session
//! or in one that was made since.

use std::{
    collections::BTreeSet,
    fs,
    sync::{Mutex, MutexGuard, PoisonError},
};

use nix::{
    errno::Errno,
    unistd::{Pid, getsid},
};

/// Past this many new processes, the search is the cheaper one.
const MAX_FORKS: u64 = 1 << 16;
/// How often it looks at the ids that were given out while it looked.
const MAX_ROUNDS: usize = 8;

/// The sessions of the programs that this process is running.
static SESSIONS: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());

/// The descendants of a program that leads a session, and has not started any yet.
#[derive(Debug)]
pub(super) struct Descendants {
    leader: i32,
    forks_at_start: Option<u64>,
}

impl Descendants {
    pub(super) fn of(leader: u32) -> Self {
        let leader = leader.cast_signed();
        sessions().insert(leader);
        Self { leader, forks_at_start: forks() }
    }

    /// Whether the program and all its descendants are certainly gone.
    pub(super) fn are_gone(&self) -> bool {
        self.prove_gone().is_some()
    }

    /// `None` at any doubt, as on a system without these files.
    fn prove_gone(&self) -> Option<()> {
        // Ids are used again after `pid_max`, and then they say nothing of a process's age.
        let safe_forks = MAX_FORKS.min(kernel_number::<u64>("pid_max")? / 2);
        forks()?.checked_sub(self.forks_at_start?).filter(|forks| *forks < safe_forks)?;
        let mut checked = self.leader - 1;
        for _ in 0..MAX_ROUNDS {
            // One that was found gone may have left a child, whose id is newer.
            let newest = kernel_number::<i32>("ns_last_pid").filter(|id| *id >= self.leader)?;
            if newest == checked {
                return Some(());
            }
            if newest < checked || (checked + 1..=newest).any(|id| self.may_include(id)) {
                return None;
            }
            checked = newest;
        }
        None
    }

    fn may_include(&self, id: i32) -> bool {
        match getsid(Some(Pid::from_raw(id))).map(Pid::as_raw) {
            Ok(session) if session == self.leader => true,
            Ok(session) => (self.leader..=id).contains(&session) && !sessions().contains(&session),
            Err(error) => error != Errno::ESRCH,
        }
    }
}

impl Drop for Descendants {
    fn drop(&mut self) {
        sessions().remove(&self.leader);
    }
}

fn sessions() -> MutexGuard<'static, BTreeSet<i32>> {
    SESSIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How many processes and threads the system has started since it booted.
fn forks() -> Option<u64> {
    let statistics = fs::read_to_string("/proc/stat").ok()?;
    statistics.lines().find_map(|line| line.strip_prefix("processes "))?.parse().ok()
}

fn kernel_number<T: std::str::FromStr>(name: &str) -> Option<T> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}
