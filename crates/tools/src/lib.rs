//! Abide's built-in tools, its MCP client and its context sources, for Unix.
//!
//! ```
//! use abide_tools::Builtins;
//!
//! let tools = Builtins::new().secret("GITHUB_TOKEN").read_only("/usr/share/doc").tools();
//! assert_eq!(tools[0].spec().name, "bash");
//! ```

mod bash;
mod builtins;
mod capture;
mod files;
mod guard;
mod input;
#[cfg(feature = "mcp")]
mod mcp;
mod name;
mod picture;
mod process;
mod question;
mod references;
mod sandbox;
mod sleep;
mod sources;
mod task;
mod todo;

pub use bash::Bash;
pub use builtins::Builtins;
pub use files::{Edit, Glob, Grep, Read, Roots, Write};
pub use guard::GuardProgram;
#[cfg(feature = "mcp")]
pub use mcp::{Mcp, McpError, McpServer};
pub use picture::{InvalidImage, fit_image};
pub use process::Secrets;
pub use question::Question;
pub use references::{Reference, ReferenceError, References};
pub use sandbox::{Sandbox, SandboxError};
pub use sleep::Sleep;
pub use sources::{AgentsMd, Date, Environment, Skills};
pub use task::Delegate;
pub use todo::Todo;
