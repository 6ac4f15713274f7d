//! Crashes an agent at every commit boundary.

mod hold;
mod scenario;
mod trial;

use std::time::Duration;

pub use self::scenario::Scenario;
use self::trial::{Boundary, Trial};
use crate::Counterexample;

/// Plays a [`Scenario`] again and again, with its crashes in a new place each time.
///
/// It crashes the runtime before and after each commit in turn, starts another, and crashes that
/// one too at each commit of its recovery. Every run is held to each [`Promise`](crate::Promise).
///
/// ```
/// use std::sync::{Arc, Mutex};
///
/// use abide_runner::tool_fn;
/// use abide_testkit::{CrashExplorer, Reply, Scenario, ScriptedProvider, last_result};
/// use serde_json::{Value, json};
///
/// async fn scenario() -> Scenario {
///     // This model gives up on a call that has failed, or whose outcome is unknown.
///     let model = ScriptedProvider::responding(|request| match last_result(request, "refund") {
///         None => Reply::new().call("refund", json!({ "order": 7 })),
///         Some(_) => Reply::new().text("Done"),
///     });
///     let paid = Arc::new(Mutex::new(0));
///     let ledger = paid.clone();
///     let refund = tool_fn("refund", "Refund an order", move |_, _: Value| {
///         *ledger.lock().unwrap() += 1;
///         async { Ok("Refunded") }
///     });
///     Scenario::new(model).tool(refund).prompt("Refund order 7").act(async move |_, _| {
///         assert!(*paid.lock().unwrap() <= 1);
///         Ok(())
///     })
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let explored = CrashExplorer::new().explore(scenario).await.unwrap();
/// assert!(explored.runs > 2 * explored.commits);
/// # }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct CrashExplorer {
    crashes: usize,
    patience: Duration,
}

/// What a [`CrashExplorer`] has been through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explored {
    /// How many commits the script has when nothing crashes.
    pub commits: usize,
    /// How many runs had all the crashes that were planned for them.
    pub runs: usize,
}

impl Default for CrashExplorer {
    fn default() -> Self {
        Self { crashes: 2, patience: Duration::from_secs(60) }
    }
}

impl CrashExplorer {
    /// An explorer with the default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many crashes a run has at most. Each after the first falls in the recovery from the one
    /// before, and multiplies the number of runs. Default: 2.
    pub fn crashes(self, crashes: usize) -> Self {
        Self { crashes, ..self }
    }

    /// After how much real time a run counts as stuck. Default: 60 s.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Plays every run, and stops at the first that breaks a promise. It needs Tokio's timers.
    ///
    /// `set_up` is called once for each run, and must give the same scenario each time. What it
    /// makes, such as a fake service, is new in each run and outlives that run's crashes.
    pub async fn explore(
        &self,
        set_up: impl AsyncFn() -> Scenario,
    ) -> Result<Explored, Box<Counterexample>> {
        let play =
            async |crashes: &[Boundary]| Trial::play(&set_up().await, crashes, self.patience).await;
        let commits = play(&[]).await?.unwrap_or_default();
        let mut explored = Explored { commits, runs: 1 };
        // Depth first: a run that had all its crashes gains one more, and one that ended before
        // its last crash has no later boundary either.
        let mut crashes = vec![Boundary::FIRST; self.crashes.min(1)];
        while !crashes.is_empty() {
            if play(&crashes).await?.is_some() {
                explored.runs += 1;
                if crashes.len() < self.crashes {
                    crashes.push(Boundary::FIRST);
                    continue;
                }
            } else {
                crashes.pop();
            }
            if let Some(last) = crashes.last_mut() {
                *last = last.next();
            }
        }
        Ok(explored)
    }
}
