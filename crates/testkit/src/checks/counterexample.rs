//! A failed run, told in full.

use std::{collections::BTreeMap, fmt};

use abide_domain::Record;
use abide_schema::SessionId;

use super::Violation;

/// The most of an event's data that is shown, in characters.
const SHOWN: usize = 200;

/// A run in which a promise broke. It prints as its circumstance, its violation and its logs, with
/// `Debug` too, so `unwrap` reads well.
#[derive(Clone)]
#[non_exhaustive]
pub struct Counterexample {
    /// What led to it, such as where each process crashed.
    pub circumstance: String,
    /// What broke.
    pub violation: Violation,
    /// Each session's log at that point.
    pub logs: BTreeMap<SessionId, Vec<Record>>,
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "broken promise: {}\nwith {}", self.violation, self.circumstance)?;
        for (session, log) in &self.logs {
            writeln!(f, "the log of {session}:")?;
            for record @ Record { seq, time, data, .. } in log {
                writeln!(f, "{seq:5} {:9} ms  {:26} {data:.SHOWN$}", time.0, record.name())?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Counterexample {}
