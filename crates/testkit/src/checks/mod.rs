//! Judges of Abide's promises. They know no workload and share no rule with the domain, so that a
//! fault in one does not hide itself in the other.

mod audit;
mod counterexample;
mod export;
mod log;
mod request;
mod step;
mod tree;
mod watched;
mod witness;

pub use counterexample::Counterexample;
pub use log::LogChecker;
pub use request::check_request;
pub(crate) use watched::{WatchedProvider, WatchedTool};
pub(crate) use witness::{ProcessId, Witness};

/// A broken promise.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{promise}: {detail}")]
#[non_exhaustive]
pub struct Violation {
    /// Which.
    pub promise: Promise,
    /// What was seen.
    pub detail: String,
}

impl Violation {
    pub(crate) fn within(self, session: &abide_schema::SessionId) -> Self {
        self.promise.broken(format_args!("in {session}, {}", self.detail))
    }
}

/// What a run is held to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Promise {
    /// An acknowledged prompt is never lost, never delivered twice, and has one outcome.
    #[error("a prompt is delivered once")]
    Delivery,
    /// A tool starts only after its call is on disk and is allowed, and again only if that is safe.
    #[error("a tool starts only behind its event")]
    Effects,
    /// A step ends once, after its calls have settled and cleaned up.
    #[error("a step ends after its calls")]
    Settlement,
    /// Requested work gets done, or is parked with a reason.
    #[error("requested work gets done")]
    Progress,
    /// One owner drives a session, and a stale one cannot write.
    #[error("only the owner writes")]
    Ownership,
    /// The log alone gives the same state.
    #[error("replay gives the same state")]
    Replay,
    /// Every request to a provider is valid.
    #[error("every request is valid")]
    Requests,
    /// The set-up, actions and assertions of your own [`Scenario`](crate::Scenario) succeed.
    #[error("the scenario succeeds")]
    Scenario,
    /// A wait holds no claim, survives restarts, and ends exactly once and not before its time.
    #[error("a wait holds nothing and ends once")]
    Waits,
    /// A child works only while its parent's call is open, and within its parent's budget.
    #[error("a child stays within its parent's call")]
    Children,
}

impl Promise {
    pub(crate) fn broken(self, detail: impl ToString) -> Violation {
        Violation { promise: self, detail: detail.to_string() }
    }

    /// Breaks the promise, with the fault `otherwise`, unless `holds`.
    pub(crate) fn demand(self, holds: bool, otherwise: impl ToString) -> Result<(), Violation> {
        if holds { Ok(()) } else { Err(self.broken(otherwise)) }
    }
}
