//! Fakes, fault injection and conformance suites for testing Abide agents and stores.

pub mod conformance;
mod memory;

pub use memory::MemoryStore;
