//! Keeps calls from finishing, so that the user can act in the middle of a step.

use std::sync::Arc;

use abide_runner::{Context, Tool, ToolError, ToolOutput, ToolSpec};
use async_trait::async_trait;
use serde_json::Value;

use crate::Gate;

/// How often a cancelled call gives way, as one does that has to clean up.
const CLEAN_UP_TURNS: usize = 16;

pub(super) struct HeldTool {
    pub(super) tool: Arc<dyn Tool>,
    pub(super) hold: Hold,
}

/// Where the calls of one process wait, if they are to.
#[derive(Clone, Default)]
pub(super) struct Hold(Arc<std::sync::Mutex<Option<Gate>>>);

impl Hold {
    pub(super) fn set(&self, on: bool) {
        let mut gate = crate::lock(&self.0);
        if on {
            gate.get_or_insert_default();
        } else if let Some(gate) = gate.take() {
            gate.open();
        }
    }

    /// Completes once a call is held.
    pub(super) async fn reached(&self) {
        match self.gate() {
            Some(gate) => gate.reached().await,
            None => std::future::pending().await,
        }
    }

    fn gate(&self) -> Option<Gate> {
        crate::lock(&self.0).clone()
    }
}

#[async_trait]
impl Tool for HeldTool {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        // The user is to act while the child works, and not before it exists.
        if let Some(gate) = self.hold.gate().filter(|_| !self.spec().delegates) {
            tokio::select! {
                biased;
                () = gate.pass() => {}
                () = context.cancelled() => for _ in 0..CLEAN_UP_TURNS {
                    tokio::task::yield_now().await;
                },
            }
        }
        self.tool.call(context, input).await
    }
}
