//! Sessions that this runtime has failed to run, so that its scanner does not spin on them.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use abide_schema::{Reason, Seq, SessionId, Timestamp};

use crate::{Error, ErrorKind, shared::lock};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const MAX_REMEMBERED: usize = 10_000;

struct FailedRun {
    until: Timestamp,
    pause: Duration,
    /// The length of the log at the time.
    length: Seq,
    error: Error,
}

/// The last failure of each such session, and how long the scanner leaves it alone.
#[derive(Default)]
pub(crate) struct Backoff(Mutex<BTreeMap<SessionId, FailedRun>>);

impl Backoff {
    pub(crate) fn record(&self, session: &SessionId, length: Seq, error: Error, now: Timestamp) {
        let mut all = lock(&self.0);
        let pause =
            all.remove(session).map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last.pause * 2));
        if all.len() >= MAX_REMEMBERED {
            all.pop_first();
        }
        all.insert(session.clone(), FailedRun { until: now + pause, pause, length, error });
    }

    pub(crate) fn clear(&self, session: &SessionId) {
        lock(&self.0).remove(session);
    }

    pub(crate) fn has_failed(&self, session: &SessionId) -> bool {
        lock(&self.0).contains_key(session)
    }

    pub(crate) fn holds_back(&self, session: &SessionId, now: Timestamp) -> bool {
        lock(&self.0).get(session).is_some_and(|failed| {
            // A longer wait than the pause means that the clock has been set back.
            now < failed.until && failed.until.since(now) <= failed.pause
        })
    }

    /// What this runtime lacks, unless the session has moved on since.
    pub(crate) fn reason(&self, session: &SessionId, head: Seq) -> Option<Reason> {
        let all = lock(&self.0);
        let FailedRun { length, error, .. } = all.get(session)?;
        let current = *length > head || matches!(error, Error::Unreadable { .. });
        (current && error.kind() == ErrorKind::Unrunnable)
            .then(|| Reason::Unrunnable { message: error.to_string() })
    }
}
