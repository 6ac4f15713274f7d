//! AG-UI 1.0, for chat front ends. A thread is a session, and a user's message is a prompt.
//!
//! A run only follows the session. It admits what is new, and streams the log from that prompt on,
//! less what the client already has. So a run that is cut off, or sent twice, changes nothing.

mod events;
mod follow;
mod input;
mod translate;

use abide_runner::{Error, ErrorKind, Input, PromptBuilder, Rejection, Session};

use self::{
    events::AgUiEvent,
    follow::Follower,
    input::{ResumeEntry, RunAgentInput, UserMessage},
};
use crate::{
    TokenScope,
    auth::caller::Caller,
    extract::{Body, Traceparent},
    problem::Problem,
    sse::EventStream,
    state::Access,
};

pub(crate) async fn run(
    caller: Caller,
    Traceparent(traceparent): Traceparent,
    Body(input): Body<RunAgentInput>,
) -> Result<EventStream<AgUiEvent>, Problem> {
    // A run shows the session, whether or not it admits anything.
    caller.require_scope(&[TokenScope::Read])?;
    let id = input.session();
    caller.require_reach(Some(&id))?;
    let messages = input.unanswered_messages()?;
    let permit = caller.stream_permit()?;
    let agent = caller.server.agent(None, false)?;
    let session = caller.server.with_setup(caller.runtime.session(id), agent, None)?.await?;
    let info = session.info().await?;
    caller.require(Access::Write, &info.profile)?;

    for entry in input.resume.iter().flatten() {
        answer(&caller, &session, entry).await?;
    }
    for message in messages {
        admit(&session, message, traceparent.as_deref()).await?;
    }
    let prompt = match input.last_prompt() {
        Some(id) => find(&session, id.as_str()).await?,
        None => None,
    };
    let follower = Follower::new(caller.runtime, session, &input, prompt, &info).await?;
    Ok(EventStream::new(follower.into_events(), permit))
}

/// An answer that comes too late changes nothing, and the run shows what became of the call.
async fn answer(caller: &Caller, session: &Session, entry: &ResumeEntry) -> Result<(), Problem> {
    caller.require_scope(&[TokenScope::Answer])?;
    let request = caller.runtime.request(&entry.interrupt_id).await?;
    if caller.runtime.find(&request.session).await?.root().await?.id() != session.id() {
        return Err(Error::from(Rejection::NoRequest(request.id)).into());
    }
    match caller.runtime.answer(&request.id, entry.answer_to(&request)?, caller.name(None)).await {
        Err(error) if error.kind() != ErrorKind::Conflict => Err(error.into()),
        _ => Ok(()),
    }
}

async fn admit(
    session: &Session,
    message: UserMessage,
    traceparent: Option<&str>,
) -> Result<(), Problem> {
    session.check_room(Some(&message.id)).await?;
    let mut prompt = session.prompt(message.text).id(message.id);
    for (media_type, bytes) in message.files {
        prompt = match media_type.as_str() {
            "application/pdf" => prompt.pdf("document.pdf", bytes),
            _ => prompt.image(media_type, bytes),
        };
    }
    Ok(traceparent.into_iter().fold(prompt, PromptBuilder::traceparent).await.map(drop)?)
}

async fn find(session: &Session, prompt: &str) -> Result<Option<Input>, Problem> {
    match session.receipt(prompt).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        receipt => Ok(Some(receipt?.input().clone())),
    }
}
