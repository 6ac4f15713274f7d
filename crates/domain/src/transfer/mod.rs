//! Logs that move: forks, imports, exports, and conversations from other programs.

pub(crate) mod builder;
pub(crate) mod export;
pub(crate) mod fork;
mod history;
pub(crate) mod import;
