//! Tools and providers that tell a witness what they are given.

use std::sync::Arc;

use abide_domain::{
    ProviderRequest,
    ports::{Blobs, Context, Provider, ResponseStream, Tool, ToolError},
};
use abide_schema::{Timestamp, ToolOutput, ToolSpec, Usage};
use async_trait::async_trait;
use serde_json::Value;

use super::{ProcessId, Witness, check_request};

pub(crate) struct WatchedTool<T> {
    pub(crate) tool: T,
    pub(crate) witness: Arc<Witness>,
    pub(crate) process: ProcessId,
}

/// Reports the end of a call, also of one that panics or is dropped.
struct Running<'a, T> {
    watched: &'a WatchedTool<T>,
    context: Context,
    asked: bool,
}

impl<T> Drop for Running<'_, T> {
    fn drop(&mut self) {
        let Self { watched: WatchedTool { witness, process, .. }, context, asked } = self;
        witness.end_call(*process, context.session_id(), context.idempotency_key(), *asked);
    }
}

#[async_trait]
impl<T: Tool> Tool for WatchedTool<T> {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        let session = context.session_id();
        let key = context.idempotency_key();
        self.witness.begin_call(self.process, session, key, self.spec().effect);
        let mut running = Running { watched: self, context: context.clone(), asked: false };
        let result = self.tool.call(context, input).await;
        running.asked = matches!(result, Err(ToolError::Ask(_) | ToolError::NeedsApproval(_)));
        result
    }
}

pub(crate) struct WatchedProvider<P> {
    pub(crate) provider: P,
    pub(crate) witness: Arc<Witness>,
}

impl<P: Provider> Provider for WatchedProvider<P> {
    fn origin(&self) -> &str {
        self.provider.origin()
    }

    fn context_window(&self) -> Option<u64> {
        self.provider.context_window()
    }

    fn cost_micros(&self, usage: &Usage, time: Timestamp) -> Option<u64> {
        self.provider.cost_micros(usage, time)
    }

    fn takes_pdfs(&self) -> bool {
        self.provider.takes_pdfs()
    }

    fn stream(&self, request: ProviderRequest, blobs: Arc<dyn Blobs>) -> ResponseStream {
        self.witness.note(check_request(&request).map_err(|it| it.within(&request.session)));
        self.provider.stream(request, blobs)
    }
}
