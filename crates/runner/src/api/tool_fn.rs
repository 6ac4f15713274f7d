//! A tool from an async function with typed input.

use std::{fmt, time::Duration};

use abide_domain::ports::{Context, Tool, ToolError};
use abide_schema::{EffectClass, Subject, ToolOutput, ToolSpec};
use async_trait::async_trait;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

type Handler =
    dyn Fn(Context, Value) -> BoxFuture<'static, Result<ToolOutput, ToolError>> + Send + Sync;

/// Makes a tool of `function`. The model is given the schema of `Input`, doc comments included,
/// and is told when its arguments do not fit.
///
/// The tool runs unasked, and is never run again after a crash, unless you say otherwise.
///
/// ```
/// use abide_runner::{Context, ToolError, tool_fn};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Lookup {
///     /// The order's number.
///     order: u32,
/// }
///
/// async fn status(_: Context, input: Lookup) -> Result<String, ToolError> {
///     Ok(format!("Order {} has shipped", input.order))
/// }
///
/// let tool = tool_fn("status", "Look up an order", status).repeatable();
/// ```
pub fn tool_fn<Input, Output, Fut>(
    name: impl Into<String>,
    description: impl Into<String>,
    function: impl Fn(Context, Input) -> Fut + Send + Sync + 'static,
) -> FnTool
where
    Input: DeserializeOwned + JsonSchema,
    Output: Into<ToolOutput>,
    Fut: Future<Output = Result<Output, ToolError>> + Send + 'static,
{
    let handler = move |context, input| -> BoxFuture<'static, _> {
        let call = serde_json::from_value(input)
            .map(|input| function(context, input))
            .map_err(|error| ToolError::InvalidInput(error.to_string()));
        Box::pin(async { call?.await.map(Into::into) })
    };
    FnTool { spec: ToolSpec::of::<Input>(name, description), handler: Box::new(handler) }
}

/// The tool that [`tool_fn`] makes.
#[must_use]
pub struct FnTool {
    spec: ToolSpec,
    handler: Box<Handler>,
}

impl FnTool {
    /// Lets recovery run a call again that a crash cut off, with the same idempotency key.
    pub fn repeatable(mut self) -> Self {
        self.spec.effect = EffectClass::Repeatable;
        self
    }

    /// Has a person approve each call that no rule covers.
    pub fn needs_approval(mut self) -> Self {
        self.spec.needs_approval = true;
        self
    }

    /// As [`needs_approval`](Self::needs_approval), and nobody can allow it for a whole session.
    pub fn approve_each_call(mut self) -> Self {
        self.spec.approve_each_call = true;
        self.needs_approval()
    }

    /// Has its approvals and questions expire after this long, in place of the runtime's default.
    pub fn approval_timeout(mut self, limit: Duration) -> Self {
        self.spec.approval_timeout = Some(limit);
        self
    }

    /// Lets a call start something and then [`defer`](Context::defer) to a callback, which has this
    /// long to come. A result is accepted from the moment that the call starts.
    pub fn defers(mut self, limit: Duration) -> Self {
        self.spec.defers = Some(limit);
        self
    }

    /// Lets a call [`delegate`](Context::delegate) to a child session.
    pub fn delegates(mut self) -> Self {
        self.spec.delegates = true;
        self
    }

    /// Names the argument that rules match their patterns against.
    pub fn subject(mut self, subject: Subject) -> Self {
        self.spec.subject = Some(subject);
        self
    }

    /// Cancels a call that runs for longer.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.spec.timeout = Some(limit);
        self
    }

    /// How many calls of it one session runs at once.
    pub fn concurrency(mut self, calls: usize) -> Self {
        self.spec.concurrency = Some(calls);
        self
    }
}

#[async_trait]
impl Tool for FnTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        (self.handler)(context, input).await
    }
}

impl fmt::Debug for FnTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FnTool").field("spec", &self.spec).finish_non_exhaustive()
    }
}
