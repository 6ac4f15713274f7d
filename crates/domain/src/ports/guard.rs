use std::{fmt, sync::Arc, time::Duration};

use abide_schema::{Permission, Profile};
use futures_util::{FutureExt, future::BoxFuture};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::BoxError;
use crate::GuardVerdict;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

type Pending<T> = BoxFuture<'static, Result<T, BoxError>>;

/// The application's own check of tool calls: before they run, or before their result is stored.
///
/// It is for the tools whose name matches a pattern, in which `*` stands for any text. A guard that
/// returns an error, panics or runs out of time refuses the call, or withholds its result.
#[derive(Clone)]
#[must_use]
pub struct Guard {
    #[doc(hidden)]
    pub tools: String,
    #[doc(hidden)]
    pub time_limit: Duration,
    #[doc(hidden)]
    pub code: GuardCode,
}

#[doc(hidden)]
#[derive(Clone)]
pub enum GuardCode {
    Before(Arc<dyn Fn(GuardedCall) -> Pending<GuardVerdict> + Send + Sync>),
    After(Arc<dyn Fn(GuardedCall, CallResult) -> Pending<CallResult> + Send + Sync>),
}

impl Guard {
    /// Gives a verdict on each call that no rule denies, before any person is asked. It cannot lift
    /// what a rule or the tool demands. After a crash it may be asked about the same call again.
    pub fn before<Fut>(
        tools: impl Into<String>,
        check: impl Fn(GuardedCall) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<GuardVerdict, BoxError>> + Send + 'static,
    {
        Self::new(tools.into(), GuardCode::Before(Arc::new(move |call| check(call).boxed())))
    }

    /// Has a person approve each call whose arguments, read as an `Input`, satisfy `predicate`.
    pub fn ask_if<Input: DeserializeOwned>(
        tools: impl Into<String>,
        predicate: impl Fn(Input) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self::before(tools, move |call| {
            let asks = serde_json::from_value(call.input).map(&predicate);
            async move {
                let permission = if asks? { Permission::Ask } else { Permission::Allow };
                Ok(GuardVerdict::new(permission, None))
            }
        })
    }

    /// Rewrites each call's output, error or panic message, before any of it is stored.
    pub fn after<Fut>(
        tools: impl Into<String>,
        rewrite: impl Fn(GuardedCall, CallResult) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<CallResult, BoxError>> + Send + 'static,
    {
        let code = GuardCode::After(Arc::new(move |call, result| rewrite(call, result).boxed()));
        Self::new(tools.into(), code)
    }

    /// How long it may take for one call. Default: 30 s.
    pub fn timeout(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    fn new(tools: String, code: GuardCode) -> Self {
        Self { tools, time_limit: DEFAULT_TIMEOUT, code }
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard").field("tools", &self.tools).finish_non_exhaustive()
    }
}

/// The call that a [`Guard`] is asked about.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct GuardedCall {
    /// The session that makes it, with its attributes.
    pub session: Arc<Profile>,
    /// The tool.
    pub tool: String,
    /// The arguments. Before a call, they are known to match the tool's schema.
    pub input: Value,
    /// Its idempotency key.
    pub key: String,
}

impl GuardedCall {
    /// A call, as a test of a guard might make one.
    pub fn new(session: Arc<Profile>, tool: String, input: Value, key: String) -> Self {
        Self { session, tool, input, key }
    }
}

/// What a call has given, as the model is to read it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallResult {
    /// All of the output, or of the error.
    pub text: String,
    /// Whether the call has failed.
    pub is_error: bool,
}

impl CallResult {
    /// A call's output.
    pub fn output(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_error: false }
    }

    /// A call's error.
    pub fn error(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_error: true }
    }
}
