//! The rules of an Abide session, as pure functions, and the ports that adapters implement.

pub mod ports;
pub mod projection;
mod record;
mod request;

pub use record::{LOOKUP_TYPES, Record};
pub use request::{Block, Item, ProviderRequest};
