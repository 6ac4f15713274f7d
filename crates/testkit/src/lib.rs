//! Fakes, fault injection and conformance suites for testing Abide agents and stores.
//!
//! - To test an agent: [`ScriptedProvider`], [`ManualClock`], [`MemoryStore`] and [`FaultStore`].
//! - To crash it at every commit: [`CrashExplorer`] and [`Scenario`].
//! - To test a store: [`store_conformance!`] and [`crash_conformance!`].
//!
//! Items that this documentation hides serve Abide's own tests, and may change in any release.

mod checks;
mod clock;
pub mod conformance;
mod explorer;
mod fault;
mod gate;
mod memory;
mod provider;
mod reply;
mod simulation;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use checks::{Counterexample, Promise, Violation};
#[doc(hidden)]
pub use checks::{LogChecker, check_request};
pub use clock::ManualClock;
pub use explorer::{CrashExplorer, Explored, Scenario};
pub use fault::{Fault, FaultStore, Trigger};
pub use gate::Gate;
pub use memory::MemoryStore;
pub use provider::{ScriptedProvider, last_result};
pub use reply::Reply;
#[doc(hidden)]
pub use simulation::{Simulated, simulate};

/// A test that panics under a lock has failed already, and should not fail twice.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
