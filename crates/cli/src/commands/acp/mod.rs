//! `abide acp`: version 1 of the Agent Client Protocol, on standard input and output.
//!
//! It only translates. Each session is an ordinary one, which the other commands can show and resume.

mod content;
mod editor;
mod follower;
mod permission;
mod servers;
mod settings;
mod thread;
mod transport;
mod updates;

use std::sync::Arc;

use agent_client_protocol::{
    Agent, Client, Error as RpcError, JsonRpcResponse, on_receive_notification, on_receive_request,
    v1::{ConnectionTo, Responder, schema as acp},
};

use self::editor::Editor;
use crate::{
    database::{DatabaseOption, IfMissing},
    error::{Error, Exit, Result},
    options::SessionOptions,
    signals::Signals,
};

type Connection = ConnectionTo<Client>;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    options: SessionOptions,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        if self.options.dir.is_some() {
            return Err(Error::usage("the editor names each session's directory: leave --dir out"));
        }
        let database = self.db.open(IfMissing::Create).await?;
        let mut signals = Signals::catch()?;
        let editor = Arc::new(Editor::new(database.clone(), self.options));
        let result = tokio::select! {
            served = serve(editor.clone()) => served.map(|()| Exit::Done),
            stop = signals.next() => Ok(stop.into()),
        };
        editor.close_all().await;
        database.close_after(result).await
    }
}

/// Has a task of its own answer each request of one type, so that it holds up no other message.
macro_rules! in_background {
    ($editor:ident, $request:ty => $method:ident) => {{
        let editor = $editor.clone();
        async move |request: $request, responder, connection: Connection| {
            let editor = editor.clone();
            connection
                .clone()
                .spawn(async move { reply(responder, editor.$method(request, &connection).await) })
        }
    }};
}

/// Ends when the editor closes standard input.
async fn serve(editor: Arc<Editor>) -> Result<()> {
    let (loading, resuming, prompting, cancelling) =
        (editor.clone(), editor.clone(), editor.clone(), editor.clone());
    Agent
        .v1()
        .name("abide")
        .on_receive_request(
            async |_: acp::InitializeRequest, responder, _| {
                responder.respond(editor::capabilities())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            in_background!(editor, acp::NewSessionRequest => begin),
            on_receive_request!(),
        )
        .on_receive_request(
            in_background!(editor, acp::ListSessionsRequest => list),
            on_receive_request!(),
        )
        .on_receive_request(
            in_background!(editor, acp::CloseSessionRequest => close),
            on_receive_request!(),
        )
        .on_receive_request(
            in_background!(editor, acp::SetSessionConfigOptionRequest => set_option),
            on_receive_request!(),
        )
        .on_receive_request(
            in_background!(editor, acp::SetSessionModeRequest => set_mode),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: acp::LoadSessionRequest, responder, connection: Connection| {
                let editor = loading.clone();
                connection.clone().spawn(async move {
                    let id = request.session_id.clone();
                    reply(responder, editor.load(request, &connection).await)?;
                    editor.carry_on(&id).await;
                    Ok(())
                })
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: acp::ResumeSessionRequest, responder, connection: Connection| {
                let editor = resuming.clone();
                connection.clone().spawn(async move {
                    let id = request.session_id.clone();
                    reply(responder, editor.resume(request, &connection).await)?;
                    editor.carry_on(&id).await;
                    Ok(())
                })
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: acp::PromptRequest, responder, connection: Connection| {
                // Here, and not in the task, so that a cancellation which follows at once is for this turn.
                let turn = prompting
                    .thread(&request.session_id)
                    .map(|thread| (thread.cancellation(), thread));
                connection.spawn(async move {
                    let stopped = async {
                        let (cancellation, thread) = turn?;
                        thread.prompt(request.prompt, cancellation).await
                    };
                    reply(responder, stopped.await.map(acp::PromptResponse::new))
                })
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |notice: acp::CancelNotification, _| {
                match cancelling.thread(&notice.session_id) {
                    Ok(thread) => thread.cancel(),
                    Err(error) => tracing::warn!(%error, "there is nothing to cancel"),
                }
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_to(transport::standard_streams()?)
        .await
        .map_err(broken)
}

fn reply<T: JsonRpcResponse>(responder: Responder<T>, result: Result<T>) -> Result<(), RpcError> {
    responder.respond_with_result(result.map_err(|error| {
        let mut sent = match error {
            Error::Usage(_) => RpcError::invalid_params(),
            _ => RpcError::internal_error(),
        };
        sent.message = error.to_string();
        sent
    }))
}

fn broken(error: RpcError) -> Error {
    Error::failed(format!("the connection to the editor has failed: {error}"))
}
