//! What the model is told about its surroundings.
//!
//! Sources are read before every step, so each is ready on its first poll.

mod agents_md;
mod date;
mod environment;
mod project;
mod skills;

pub use agents_md::AgentsMd;
pub use date::Date;
pub use environment::Environment;
pub use skills::Skills;
