//! One tool of a server.

use std::sync::Arc;

use abide_domain::ports::{Context, Tool, ToolError};
use abide_schema::{ToolOutput, ToolSpec};
use async_trait::async_trait;
use rmcp::{
    ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, CancelledNotificationParam, ClientRequest,
        JsonObject, ProgressNotificationParam, ServerResult,
    },
    service::PeerRequestOptions,
};
use serde_json::Value;

use super::{
    McpError,
    connection::{Connection, describe, too_slow},
    output::output,
    server::Server,
    spec::specs,
};
use crate::{input::parse, name};

const MAX_PAGES: usize = 100;
const PROGRESS_BYTES: usize = 200;
const UNKNOWN_OUTCOME: &str = "The call may or may not have taken effect";

pub(super) struct McpTool {
    server: Arc<Server>,
    /// Its name on the server.
    name: String,
    spec: ToolSpec,
}

/// How a call that was sent ended without a result.
enum Fault {
    Cancelled { server_responds: bool },
    Service(ServiceError),
}

impl McpTool {
    pub(super) async fn list(server: &Arc<Server>) -> Result<Vec<Arc<dyn Tool>>, McpError> {
        name::check(&server.name).map_err(|reason| server.misconfigured(reason))?;
        let limit = server.config.startup_timeout;
        let deadline = tokio::time::Instant::now() + limit;
        let connection = server.connection().await?;
        let listing = connection.peer().list_all_tools_with_max_pages(MAX_PAGES);
        let listing = match tokio::time::timeout_at(deadline, listing).await {
            Ok(listing) => {
                listing.map_err(|error| format!("cannot list its tools: {}", describe(&error)))
            }
            Err(_) => Err(too_slow(limit)),
        };
        let tool = |(name, spec)| Arc::new(Self { server: server.clone(), name, spec }) as _;
        match listing.map(|listing| specs(&server.name, &server.config, &listing.items)) {
            Ok(Ok(specs)) => Ok(specs.into_iter().map(tool).collect()),
            Ok(Err(reason)) => Err(server.misconfigured(reason + &server.retire(connection).await)),
            Err(reason) => Err(server.error(reason + &server.retire(connection).await)),
        }
    }

    async fn exchange(
        &self,
        connection: &Connection,
        context: &Context,
        arguments: JsonObject,
    ) -> Result<ServerResult, Fault> {
        let meta = JsonObject::from_iter([
            ("abide/sessionId".into(), context.session_id().to_string().into()),
            ("abide/idempotencyKey".into(), context.idempotency_key().into()),
        ]);
        let params = CallToolRequestParams::new(self.name.clone()).with_arguments(arguments);
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        let options = PeerRequestOptions::no_options().with_meta(meta.into());

        let mut progress = connection.progress();
        let peer = connection.peer();
        let handle =
            peer.send_cancellable_request(request, options).await.map_err(Fault::Service)?;
        let id = handle.id.clone();
        let token = handle.progress_token.clone();
        let mut response = std::pin::pin!(handle.await_response());
        loop {
            tokio::select! {
                biased;
                response = &mut response => return response.map_err(Fault::Service),
                () = context.cancelled() => break,
                // Losing progress to a full queue is harmless.
                update = progress.recv() => {
                    if let Some(update) = update.ok().filter(|update| update.progress_token == token) {
                        context.progress(progress_line(update));
                    }
                }
            }
        }
        let cancel = peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None));
        Err(Fault::Cancelled { server_responds: connection.responds_after(cancel).await })
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        let server = &self.server;
        let arguments = parse(&self.spec, input)?;
        let connection = tokio::select! {
            biased;
            () = context.cancelled() => return Err(ToolError::new("stopped before it was sent")),
            connection = server.reconnect() => connection?,
        };
        let lock = connection.daemon.as_ref().zip(context.presence().lock());
        let _keeper = lock.map(|(daemon, lock)| daemon.keep_open(lock)).transpose()?;

        let reason = match self.exchange(&connection, &context, arguments).await {
            Ok(ServerResult::CallToolResult(result)) => return output(&context, result).await,
            Ok(ServerResult::EmptyResult(_)) => return Ok(ToolOutput::default()),
            Ok(_) => format!("its reply is no tool result. {UNKNOWN_OUTCOME}"),
            // A server that has forgotten this connection refuses everything, a ping too.
            Err(Fault::Service(ServiceError::McpError(refusal))) => {
                if connection.responds_after(async { Ok(()) }).await {
                    refusal.message.into_owned()
                } else {
                    let log = server.retire(connection).await;
                    format!("{}. The next call connects anew{log}", refusal.message)
                }
            }
            Err(Fault::Service(ServiceError::ResponseTooLarge { max_line_length })) => {
                format!("it ran the call, but the reply is over {max_line_length} bytes")
            }
            Err(Fault::Cancelled { server_responds: true }) => {
                format!("it was told to stop. {UNKNOWN_OUTCOME}")
            }
            Err(Fault::Cancelled { server_responds: false }) => {
                let log = server.retire(connection).await;
                format!("it hung, and the next call connects anew. {UNKNOWN_OUTCOME}{log}")
            }
            Err(Fault::Service(error)) => {
                let cause = describe(&error);
                let log = server.retire(connection).await;
                let lost = server.error(format!("{cause}. The next call connects anew{log}"));
                return Err(ToolError::UnknownOutcome(lost.to_string()));
            }
        };
        Err(server.error(reason).into())
    }
}

fn progress_line(update: ProgressNotificationParam) -> String {
    match (update.message, update.total) {
        (Some(message), _) => {
            let line = message.lines().next().unwrap_or_default();
            line[..line.floor_char_boundary(PROGRESS_BYTES)].to_owned()
        }
        (None, Some(total)) => format!("{} of {total}", update.progress),
        (None, None) => update.progress.to_string(),
    }
}
