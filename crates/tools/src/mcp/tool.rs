//! One tool of a server.

use std::{sync::Arc, time::Duration};

use abide_domain::ports::{Context, Tool, ToolError};
use abide_schema::{ToolOutput, ToolSpec};
use async_trait::async_trait;
use rmcp::{
    ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, CancelledNotificationParam, ClientRequest,
        InputRequest, InputRequests, InputResponses, JsonObject, ProgressNotificationParam,
        ServerResult,
    },
    service::PeerRequestOptions,
};
use serde_json::{Value, json};

use super::{
    connection::{Connection, describe},
    output::output,
    server::Server,
    spec::Specs,
};
use crate::input::parse;

const MAX_ROUNDS: usize = 10;
/// Before a round for which the server has asked nothing, and so only wants time.
const ROUND_PAUSE: Duration = Duration::from_millis(250);
/// How long a result waits for the list of tools that its call has changed.
const LIST_WAIT: Duration = Duration::from_secs(2);
const PROGRESS_BYTES: usize = 200;
const UNKNOWN_OUTCOME: &str = "The call may or may not have taken effect";

pub(super) struct McpTool {
    server: Arc<Server>,
    /// The server's list at the time, and this tool's place in it.
    specs: Specs,
    index: usize,
}

/// How a call that was sent ended without a result.
enum Fault {
    Cancelled { server_responds: bool },
    NeedsInput,
    Service(ServiceError),
}

impl McpTool {
    /// The tools that `server` offers now.
    pub(super) fn all(server: &Arc<Server>) -> impl Iterator<Item = Arc<dyn Tool>> {
        server.specs().into_iter().flat_map(|specs| {
            let server = server.clone();
            (0..specs.len()).map(move |index| {
                Arc::new(Self { server: server.clone(), specs: specs.clone(), index }) as _
            })
        })
    }

    /// Sends the call, and again for as long as the server asks for another round.
    async fn complete(
        &self,
        connection: &Connection,
        context: &Context,
        arguments: JsonObject,
    ) -> Result<ServerResult, Fault> {
        let name = self.specs[self.index].0.clone();
        let mut params = CallToolRequestParams::new(name).with_arguments(arguments);
        for _ in 0..MAX_ROUNDS {
            let needs = match self.exchange(connection, context, params.clone()).await? {
                ServerResult::InputRequiredResult(needs) => needs,
                result => return Ok(result),
            };
            let responses = decline(needs.input_requests.unwrap_or_default())?;
            if responses.is_empty() {
                tokio::select! {
                    () = context.cancelled() => return Err(Fault::Cancelled { server_responds: true }),
                    () = tokio::time::sleep(ROUND_PAUSE) => {}
                }
            }
            params.input_responses = Some(responses).filter(|it| !it.is_empty());
            params.request_state = needs.request_state;
        }
        Err(Fault::NeedsInput)
    }

    async fn exchange(
        &self,
        connection: &Connection,
        context: &Context,
        params: CallToolRequestParams,
    ) -> Result<ServerResult, Fault> {
        let mut meta = JsonObject::from_iter([
            ("abide/sessionId".into(), context.session_id().to_string().into()),
            ("abide/idempotencyKey".into(), context.idempotency_key().into()),
        ]);
        meta.extend(context.tenant().map(|it| ("abide/tenant".into(), it.to_string().into())));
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
        &self.specs[self.index].1
    }

    fn is_outdated(&self) -> bool {
        self.server.specs().is_none_or(|now| !Arc::ptr_eq(&now, &self.specs))
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        let server = &self.server;
        let arguments = parse(self.spec(), input)?;
        let connection = tokio::select! {
            biased;
            () = context.cancelled() => return Err(ToolError::new("stopped before it was sent")),
            connection = server.reconnect() => connection?,
        };
        let lock = connection.daemon.as_ref().zip(context.presence().lock());
        let _keeper = lock.map(|(daemon, lock)| daemon.keep_open(lock)).transpose()?;

        let reason = match self.complete(&connection, &context, arguments).await {
            Ok(ServerResult::CallToolResult(result)) => {
                // So that the model's next step has the tools that this call has added.
                tokio::select! {
                    () = connection.changes.listed() => {}
                    () = context.cancelled() => {}
                    () = tokio::time::sleep(LIST_WAIT) => {}
                }
                return output(&context, result).await;
            }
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
            Err(Fault::NeedsInput) => {
                format!("it needs input that this client cannot give. {UNKNOWN_OUTCOME}")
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

/// This client offers no kind of input. A form can be declined, so that the server goes on without.
fn decline(requests: InputRequests) -> Result<InputResponses, Fault> {
    let respond = |(key, request)| match request {
        InputRequest::Elicitation(_) => Ok((key, json!({"action": "decline"}))),
        _ => Err(Fault::NeedsInput),
    };
    requests.into_iter().map(respond).collect()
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
