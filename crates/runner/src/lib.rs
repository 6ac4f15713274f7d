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

// A call comes in through `api`. `dispatch` hands it to the session's `driver`, which asks the
// domain what to do, commits that through `storage`, and then acts.
mod api;
mod cron;
mod dispatch;
mod driver;
mod error;
mod feed;
mod metrics;
mod shared;
mod storage;

pub use abide_domain::{
    Block, ChildRequest, CodecError, Continuation, Event, EventBody, GuardVerdict, Item, Policy,
    ProviderRequest, Record, Rejection, SourceValue, TenantLimits, Trust, WorkerClaim,
    check_profile, check_prompt,
    ports::{
        Blobs, BoxError, CallHost, CallResult, CancelReason, Clock, CommitHook, Context,
        ContextSource, EventStore, Files, Guard, GuardedCall, MessageQuery, PendingBody, Presence,
        Provider, ResponseStream, SessionCount, SessionOrder, SessionQuery, StoreError, Suspension,
        Task, Tool, ToolError,
    },
};
#[doc(hidden)]
pub use abide_domain::{check_pdf, count_json_values};
pub use abide_schema::*;
pub use async_trait::async_trait;

#[doc(hidden)]
pub use self::api::schedule::check_schedule;
pub use self::{
    api::{
        agent::Agent,
        builder::{RuntimeBuilder, Scope},
        call_claim::CallClaim,
        claim_calls::ClaimCalls,
        clock::SystemClock,
        compact::Compacted,
        copy::Copied,
        delete::{Prune, Pruned},
        fork::Fork,
        next_request::SentRequest,
        open::OpenSession,
        prompt::{PromptBuilder, Receipt},
        requests::RequestQuery,
        resolver::Resolver,
        restore::Restored,
        retry::Retry,
        runtime::Runtime,
        session::Session,
        subscription::{Subscription, Update},
        tool_fn::{FnTool, tool_fn},
        trace::TraceContext,
        usage::UsageQuery,
        verify::{Audit, Finding},
    },
    error::{Error, ErrorKind},
    feed::{
        consume::NoticeHandler,
        read::{Feed, FeedQuery},
    },
    metrics::{Histogram, Metrics, ModelMetrics},
};
