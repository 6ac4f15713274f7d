//! The Abide runtime: LLM agent sessions that survive crashes.
//!
//! A [`Runtime`] drives sessions through the adapters that you give it: a store, a provider and
//! tools. A prompt is admitted once, a tool starts only after its call is on disk, and work that a
//! crash left is carried on by the next runtime that starts.
//!
//! ```
//! use abide_runner::{BoxError, Context, EventStore, Provider, Runtime, ToolError, tool_fn};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Refund {
//!     order: u32,
//! }
//!
//! async fn refund(call: Context, input: Refund) -> Result<String, ToolError> {
//!     Ok(format!("Refunded order {} under the key {}", input.order, call.idempotency_key()))
//! }
//!
//! async fn support(store: impl EventStore, model: impl Provider) -> Result<String, BoxError> {
//!     let runtime = Runtime::builder(store)
//!         .provider(model)
//!         .tool(tool_fn("refund", "Refund an order", refund))
//!         .start()
//!         .await?;
//!     let session = runtime.session("ticket-42").await?;
//!     let outcome = session.prompt("Refund order 7").id("mail-913").await?.outcome().await?;
//!     Ok(outcome.answer()?.to_owned())
//! }
//! ```

mod agent;
mod builder;
mod channel;
mod clock;
mod compact;
mod copy;
mod delete;
mod driver;
mod error;
mod export;
mod fork;
mod hub;
mod log;
mod open;
mod prompt;
mod requests;
mod runtime;
mod scanner;
mod session;
mod setbacks;
mod shared;
mod store;
mod subscription;
mod tool_fn;
mod verify;
mod waiter;

pub use abide_domain::{
    Block, CodecError, Continuation, Event, EventBody, Item, Policy, ProviderRequest, Record,
    Rejection, SourceValue, Trust, check_profile, check_prompt,
    ports::{
        Blobs, BoxError, CallHost, Clock, CommitHook, Context, ContextSource, EventStore,
        MessageQuery, Presence, Provider, ResponseStream, SessionQuery, StoreError, Tool,
        ToolError,
    },
};
pub use abide_schema::*;
pub use agent::{Agent, Resolver};
pub use async_trait::async_trait;
pub use builder::{RuntimeBuilder, Scope};
pub use clock::SystemClock;
pub use compact::Compacted;
pub use copy::Copied;
pub use delete::{Prune, Pruned};
pub use error::{Error, ErrorKind};
pub use fork::Fork;
pub use open::OpenSession;
pub use prompt::{PromptBuilder, Receipt};
pub use requests::RequestQuery;
pub use runtime::Runtime;
pub use session::Session;
pub use subscription::{Subscription, Update};
pub use tool_fn::{FnTool, tool_fn};
pub use verify::{Audit, Finding};
