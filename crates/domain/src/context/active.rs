//! The active context: what the next request is made of. Within an epoch it is only appended to,
//! so that each request begins with the bytes of the one before.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use abide_schema::{
    Call, CallState, Image, Message, MessageBody, MessageKind, Part, Seq, ToolOutput,
};
use serde::{Deserialize, Serialize};

use crate::{
    AgentSpec, Decision, Event, EventBody as E, Rejection, State,
    context::{request::History, tokens, transcript},
    machine::evolve::Rows,
    projection::{Change, MessageRow},
    rules::recovery::CONTINUE,
    text::clip,
};

/// The closed messages and the system text of the current context epoch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ActiveContext {
    /// The closed messages. A summary, if there is one, comes first.
    pub(crate) history: History,
    /// Frozen for the epoch. Absent until its first request.
    pub(crate) baseline: Option<Arc<str>>,
    /// What the model has last been told by each source. Absent before the first baseline.
    pub(crate) sources: Option<Arc<BTreeMap<String, String>>>,
    /// How often the first baseline has had to wait.
    pub(crate) delays: u32,
    pub(crate) last_assistant: Option<Seq>,
    /// Each model that has refused the PDFs of a message, with that message.
    pub(crate) refused_pdfs: Arc<BTreeSet<(String, Seq)>>,
    /// The estimated size of `history`.
    pub(crate) tokens: u64,
    /// The size of the last request and response as the provider counted it, plus the estimate for
    /// what has been added since.
    measured: u64,
}

impl ActiveContext {
    pub(crate) fn push(&mut self, message: Message) {
        let size = tokens::of_message(&message);
        self.tokens += size;
        self.measured = match &message.body {
            // With hosted tools, usage counts several passes over the context.
            MessageBody::Assistant(step)
                if step.usage.input > 0 && !step.calls().any(|c| c.hosted) =>
            {
                step.usage.total().saturating_add(tokens::of_results(step))
            }
            _ => self.measured.saturating_add(size),
        };
        self.history.push_back_mut(message);
    }

    /// How many tokens the next request will have, as an estimate.
    pub(crate) fn size(&self, agent: &AgentSpec) -> u64 {
        let baseline = self.baseline.as_deref().map_or(0, tokens::of_text);
        self.measured.max(self.tokens + baseline + tokens::of_agent(agent))
    }

    /// Begins an epoch with these messages. Its baseline will say all that the system messages did.
    pub(crate) fn restart(&mut self, messages: impl IntoIterator<Item = Message>) {
        self.baseline = None;
        self.replace(messages.into_iter().filter(|m| m.body.kind() != MessageKind::System));
        let is_kept = |seq: Seq| self.history.iter().any(|message| message.seq == seq);
        Arc::make_mut(&mut self.refused_pdfs).retain(|(_, message)| is_kept(*message));
    }

    pub(crate) fn drop_reasoning(&mut self) {
        self.replace(self.history.clone().iter().cloned());
    }

    pub(crate) fn drop_images(&mut self) {
        self.replace(self.history.clone().iter().cloned().map(without_images));
    }

    /// Signatures are bound to all that came before them, so none outlives a change of the prefix.
    fn replace(&mut self, messages: impl Iterator<Item = Message>) {
        self.history = messages.map(without_reasoning).collect();
        self.tokens = self.history.iter().map(tokens::of_message).sum();
        self.measured = 0;
    }
}

fn without_images(mut message: Message) -> Message {
    fn replace(images: &mut Vec<Image>, text: &mut String) {
        text.extend(images.drain(..).map(|_| "\n[An image is left out: the model refused it.]"));
    }
    match &mut message.body {
        MessageBody::User { prompt, .. } => {
            let prompt = Arc::make_mut(prompt);
            replace(&mut prompt.images, &mut prompt.text);
        }
        MessageBody::Assistant(step) => {
            for part in &mut step.parts {
                if let Part::Call(Call { state: CallState::Completed { output }, .. }) = part {
                    replace(&mut output.images, &mut output.text);
                }
            }
        }
        _ => {}
    }
    message
}

fn without_reasoning(mut message: Message) -> Message {
    if let MessageBody::Assistant(step) = &mut message.body {
        for part in &mut step.parts {
            match part {
                // Emptied and not removed: a call's id in a request depends on its position.
                Part::Reasoning { text, opaque, .. } => {
                    text.clear();
                    *opaque = None;
                }
                Part::Text { opaque, .. } => *opaque = None,
                Part::Call(call) if !call.hosted => call.opaque = None,
                _ => {}
            }
        }
    }
    message
}

impl Decision {
    /// Adds a message from outside. It is refused during a turn, where it would change the prefix
    /// of the next request. A steering prompt is the way to add text then.
    pub(crate) fn note(&mut self, event: E) -> Result<(), Rejection> {
        self.check_takes_input()?;
        if self.state.is_active() {
            let message = "the session is working; wait for it, or send a prompt to steer it";
            return Err(Rejection::Conflict(message.into()));
        }
        self.emit(event);
        Ok(())
    }

    pub(crate) fn record_shell(&mut self, command: &str, output: &str) -> Result<(), Rejection> {
        let output = clip(output, ToolOutput::INLINE_BYTES);
        self.note(E::ShellEnded { command: command.into(), output })
    }

    /// Models refuse a conversation that ends in their own words, as one does after a failed step.
    pub(crate) fn end_on_users_turn(&mut self) {
        let history = self.state.context.history.iter().rev();
        let mut spoken = history.filter(|message| match &message.body {
            MessageBody::System { .. } => false,
            // A request that failed before any output leaves nothing in the next one.
            MessageBody::Assistant(step) => !step.parts.is_empty(),
            _ => true,
        });
        let users_turn = spoken.next().is_some_and(|last| match &last.body {
            MessageBody::Assistant(step) => step.calls().any(|call| !call.hosted),
            _ => true,
        });
        if !users_turn {
            self.emit(E::Synthetic { text: CONTINUE.into() });
        }
    }
}

impl State {
    /// Adds the message that `event` holds whole.
    pub(crate) fn add_message(&mut self, event: &Event, rows: &mut Rows) {
        if let Some(body) = transcript::content(&event.body) {
            self.push_message(Message::new(event.seq, event.time, body), None, rows);
        }
    }

    pub(crate) fn push_message(
        &mut self,
        message: Message,
        source_seq: Option<Seq>,
        rows: &mut Rows,
    ) {
        let row = MessageRow { seq: message.seq, kind: message.body.kind(), source_seq };
        rows.put(|| Change::Message(row));
        self.context.push(message);
    }
}
