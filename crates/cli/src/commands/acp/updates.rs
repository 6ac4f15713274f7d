//! From messages, events and deltas to the protocol's updates. Nothing here does I/O.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use abide_runner::{
    Call, CallState, Delta, DeltaKind, Event, EventBody as E, Message, MessageBody, Part,
    PartIndex, Profile, Seq, SessionId, Todo, TodoStatus, ToolOutput,
};
use agent_client_protocol::v1::schema::{
    self as acp, SessionUpdate, ToolCallStatus as Status, ToolKind,
};
use serde_json::Value;

use crate::view::call;

/// Translates one session. It remembers as much of the open step as later events refer to.
pub(super) struct Translator {
    session: SessionId,
    directory: PathBuf,
    step: Seq,
    /// How many bytes of each text and reasoning part have been sent.
    sent: BTreeMap<PartIndex, usize>,
    /// The tool of each call.
    tools: BTreeMap<PartIndex, String>,
}

impl Translator {
    /// One that begins after `last`, whose calls may still be open.
    pub(super) fn after(profile: &Profile, last: Option<&Message>) -> Self {
        let mut translator = Self {
            session: profile.id.clone(),
            directory: profile.setup.directory.clone().unwrap_or_default(),
            step: 0,
            sent: BTreeMap::new(),
            tools: BTreeMap::new(),
        };
        if let Some(Message { seq, body: MessageBody::Assistant(step), .. }) = last {
            translator.step = *seq;
            for (index, part) in step.parts.iter().enumerate() {
                if let Part::Call(call) = part {
                    translator.tools.insert(index, call.name.clone());
                }
            }
        }
        translator
    }

    /// What the model is told besides the conversation is left out.
    pub(super) fn message(&self, message: &Message) -> Vec<SessionUpdate> {
        let id = |chunk: acp::ContentChunk| {
            chunk.message_id(acp::MessageId::new(message.seq.to_string()))
        };
        let step = match &message.body {
            MessageBody::User { prompt, .. } => {
                return vec![SessionUpdate::UserMessageChunk(id(chunk(prompt.text.clone())))];
            }
            MessageBody::Assistant(step) => step,
            _ => return Vec::new(),
        };
        let parts = step.parts.iter().enumerate().filter_map(|(index, part)| match part {
            Part::Text { text, .. } => words(DeltaKind::Text, message.seq, text),
            Part::Reasoning { text, .. } => words(DeltaKind::Reasoning, message.seq, text),
            Part::Call(call) => Some(self.stored_call(message.seq, index, call)),
            _ => None,
        });
        parts.collect()
    }

    /// After a gap, the rest comes with the event that ends the part.
    pub(super) fn delta(&mut self, delta: &Delta) -> Option<SessionUpdate> {
        let sent = self.sent.entry(delta.part).or_default();
        let is_next = delta.message == self.step && delta.offset == *sent;
        let update = words(delta.kind, self.step, &delta.text).filter(|_| is_next)?;
        *sent += delta.text.len();
        Some(update)
    }

    pub(super) fn event(&mut self, event: Event) -> Option<SessionUpdate> {
        let fields = acp::ToolCallUpdateFields::new();
        let (part, fields) = match event.body {
            E::StepStarted { .. } => {
                self.step = event.seq;
                self.sent.clear();
                self.tools.clear();
                return None;
            }
            E::TextEnded { part, text, .. } => return self.rest(DeltaKind::Text, part, &text),
            E::ReasoningEnded { part, text, .. } => {
                return self.rest(DeltaKind::Reasoning, part, &text);
            }
            E::TodoUpdated { todos, .. } => return Some(plan(&todos)),
            E::ToolInputStarted { part, name, .. } => {
                self.tools.insert(part, name);
                return None;
            }
            E::ToolInputEnded { part, arguments, .. } => {
                let id = call_id(&self.session, self.step, part);
                let made = tool_call(
                    id,
                    self.tools.get(&part)?,
                    &call::parse(&arguments),
                    &self.directory,
                );
                return Some(SessionUpdate::ToolCall(made));
            }
            E::ToolCalled { part, deferred: false, .. } | E::ToolStarted { part, .. } => {
                (part, fields.status(Status::InProgress))
            }
            E::ToolProgress { part, text, .. } => (part, fields.content(vec![code(&text)])),
            E::ToolSuccess { part, output, .. } => {
                let (status, content) = result(self.tools.get(&part)?, &output);
                (part, fields.status(status).content(content))
            }
            E::ToolFailed { part, error, .. } => {
                (part, fields.status(Status::Failed).content(vec![code(&error.message)]))
            }
            _ => return None,
        };
        let id = call_id(&self.session, self.step, part);
        Some(SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(id, fields)))
    }

    fn rest(&mut self, kind: DeltaKind, part: PartIndex, whole: &str) -> Option<SessionUpdate> {
        let sent = self.sent.insert(part, usize::MAX).unwrap_or_default();
        words(kind, self.step, whole.get(sent..)?)
    }

    fn stored_call(&self, message: Seq, part: PartIndex, stored: &Call) -> SessionUpdate {
        let id = call_id(&self.session, message, part);
        let mut made =
            tool_call(id, &stored.name, &call::parse(&stored.arguments), &self.directory);
        let (status, content) = match &stored.state {
            CallState::Completed { output } => result(&stored.name, output),
            CallState::Failed { error } => (Status::Failed, Some(vec![code(&error.message)])),
            CallState::Running | CallState::Suspended { .. } => (Status::InProgress, None),
            _ => (Status::Pending, None),
        };
        made.status = status;
        made.content = content.unwrap_or(made.content);
        SessionUpdate::ToolCall(made)
    }
}

/// A provider's own ids need not be unique in a session.
pub(super) fn call_id(session: &SessionId, message: Seq, part: PartIndex) -> acp::ToolCallId {
    format!("{session}/{message}/{part}").into()
}

/// A call that has yet to start.
pub(super) fn tool_call(
    id: acp::ToolCallId,
    tool: &str,
    input: &Value,
    directory: &Path,
) -> acp::ToolCall {
    let kind = match tool {
        "bash" => ToolKind::Execute,
        "read" => ToolKind::Read,
        "write" | "edit" => ToolKind::Edit,
        "grep" | "glob" => ToolKind::Search,
        "todo" => ToolKind::Think,
        _ => ToolKind::Other,
    };
    let path =
        input["path"].as_str().filter(|path| kind != ToolKind::Other && !path.starts_with("blob:"));
    let path = path.map(|path| directory.join(path));
    let new = input[if tool == "edit" { "new" } else { "content" }].as_str();
    let diff = path.clone().zip(new).filter(|_| kind == ToolKind::Edit);
    let diff = diff.map(|(path, new)| {
        acp::Diff::new(path, new).old_text(input["old"].as_str().map(str::to_owned))
    });
    acp::ToolCall::new(id, call::title(tool, input))
        .kind(kind)
        .raw_input(input.clone())
        .locations(path.into_iter().map(acp::ToolCallLocation::new).collect())
        .content(diff.into_iter().map(Into::into).collect())
}

/// A change of a file gets no new content, so that its diff stays.
fn result(tool: &str, output: &ToolOutput) -> (Status, Option<Vec<acp::ToolCallContent>>) {
    let status = if output.unsuccessful { Status::Failed } else { Status::Completed };
    (status, (!matches!(tool, "write" | "edit")).then(|| vec![code(&output.text)]))
}

/// Editors read a call's text as Markdown, so it goes in a fence that it cannot close.
pub(super) fn code(text: &str) -> acp::ToolCallContent {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end()).into()
}

pub(super) fn chunk(text: String) -> acp::ContentChunk {
    acp::ContentChunk::new(text.into())
}

fn words(kind: DeltaKind, message: Seq, text: &str) -> Option<SessionUpdate> {
    let chunk = chunk(text.to_owned()).message_id(acp::MessageId::new(message.to_string()));
    match kind {
        _ if text.is_empty() => None,
        DeltaKind::Text => Some(SessionUpdate::AgentMessageChunk(chunk)),
        DeltaKind::Reasoning => Some(SessionUpdate::AgentThoughtChunk(chunk)),
        _ => None,
    }
}

/// The protocol has no status for an entry that is no longer needed, so that is left out.
pub(super) fn plan(todos: &[Todo]) -> SessionUpdate {
    let entries = todos.iter().filter_map(|todo| {
        let status = match todo.status {
            TodoStatus::Pending => acp::PlanEntryStatus::Pending,
            TodoStatus::InProgress => acp::PlanEntryStatus::InProgress,
            TodoStatus::Completed => acp::PlanEntryStatus::Completed,
            _ => return None,
        };
        Some(acp::PlanEntry::new(&todo.text, acp::PlanEntryPriority::Medium, status))
    });
    SessionUpdate::Plan(acp::Plan::new(entries.collect()))
}
