//! What the runner needs from the world. Adapters implement these traits, and all are object-safe.

mod clock;
mod files;
mod guard;
mod provider;
mod source;
mod store;
mod suspension;
mod tool;

pub use clock::Clock;
pub use files::Files;
#[doc(hidden)]
pub use guard::GuardCode;
pub use guard::{CallResult, Guard, GuardedCall};
pub use provider::{PendingBody, Provider, ResponseStream};
pub use source::ContextSource;
pub use store::*;
pub use suspension::{Suspension, Task};
pub use tool::{Blobs, CallHost, CancelReason, Context, Tool, ToolError};

/// Any error of an adapter or of the application.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
