//! Fakes, fault injection and conformance suites for testing Abide agents and stores.

mod clock;
pub mod conformance;
mod fault;
mod gate;
mod memory;
mod provider;
mod reply;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use clock::ManualClock;
pub use fault::{Fault, FaultStore, Trigger};
pub use gate::Gate;
pub use memory::MemoryStore;
pub use provider::ScriptedProvider;
pub use reply::Reply;

/// A test that panics under a lock has failed already, and should not fail twice.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
