//! A tool whose result comes days later, from another process.

use std::{future::ready, time::Duration};

use abide_runner::{Context, Tool, tool_fn};

const TWO_WEEKS: Duration = Duration::from_hours(14 * 24);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Return {
    /// The order's number.
    order: u32,
}

/// Has the warehouse inspect a returned order. `notify` gives it the order and a key, with which its
/// report comes back through `Runtime::resolve`.
pub fn inspect_tool(notify: impl Fn(u32, &str) + Send + Sync + 'static) -> impl Tool {
    let run = move |call: Context, input: Return| {
        notify(input.order, call.idempotency_key());
        ready(call.defer())
    };
    tool_fn("inspect", "Have the warehouse inspect a returned order", run).defers(TWO_WEEKS)
}
