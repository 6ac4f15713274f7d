//! How events become messages, for the active context and for a page of the transcript alike.

use abide_schema::{
    Assistant, Call, CallState, Finish, Message, MessageBody, Part, PartIndex, Seq, Wait,
};

use crate::{Event, EventBody as E, log::payload::SourceValue, projection::MessageRow};

/// The message whose content, or whose beginning, this event holds.
pub(crate) fn content(event: &E) -> Option<MessageBody> {
    Some(match event {
        E::PromptAdmitted { id, prompt, .. } | E::Prompted { id, prompt: Some(prompt), .. } => {
            MessageBody::user(id.clone(), prompt.clone())
        }
        E::StepStarted { origin, .. } => MessageBody::Assistant(Assistant::new(origin, Vec::new())),
        E::Synthetic { text } | E::OutputRejected { text } => {
            MessageBody::Synthetic { text: text.clone() }
        }
        E::RecoveryPlanned { continuation, .. } => {
            MessageBody::Synthetic { text: continuation.as_ref()?.text.clone()? }
        }
        E::ShellEnded { command, output } => MessageBody::shell(command, output),
        E::ContextUpdated { sources } => {
            let notes: Vec<String> = sources.iter().map(change_note).collect();
            MessageBody::System { text: notes.join("\n\n") }
        }
        E::CompactionEnded { summary, .. } => MessageBody::Summary { text: summary.clone() },
        _ => return None,
    })
}

fn change_note(SourceValue { key, text }: &SourceValue) -> String {
    match text {
        Some(text) => format!("The context `{key}` is now:\n{text}"),
        None => format!("The context `{key}` no longer applies."),
    }
}

/// Applies an event of an open step to its message.
pub(crate) fn amend(message: &mut Assistant, event: &E) {
    match event {
        E::TextStarted { part } => add(message, *part, Part::text("")),
        E::ReasoningStarted { part } => add(message, *part, Part::reasoning("")),
        E::BlockAdded { part, opaque } => {
            add(message, *part, Part::Opaque { opaque: opaque.clone() })
        }
        E::ToolInputStarted { part, id, name, hosted } => {
            let mut call = Call::new(id, name, "");
            call.hosted = *hosted;
            add(message, *part, Part::Call(call));
        }
        E::TextEnded { part, text: whole, opaque: given }
        | E::ReasoningEnded { part, text: whole, opaque: given } => {
            if let Some(Part::Text { text, opaque, .. } | Part::Reasoning { text, opaque, .. }) =
                message.parts.get_mut(*part)
            {
                *text = whole.clone();
                *opaque = given.clone();
            }
        }
        E::ToolInputEnded { part, arguments, opaque } => update(message, *part, |call| {
            call.arguments = arguments.clone();
            call.opaque = opaque.clone();
        }),
        E::ToolCalled { part, deferred, mended, .. } => update(message, *part, |call| {
            call.state = if *deferred { CallState::Deferred } else { CallState::Running };
            if let Some(arguments) = mended {
                call.arguments.clone_from(arguments);
            }
        }),
        E::ToolStarted { part } => {
            update(message, *part, |call| call.state = CallState::Running);
        }
        E::ToolRetried { part, .. }
        | E::ToolGuarded { part, .. }
        | E::ToolEscalated { part, .. }
        | E::QuestionAsked { part: Some(part), .. } => {
            update(message, *part, |call| call.state = CallState::Deferred);
        }
        E::ToolSuspended { part, on, .. } => {
            update(message, *part, |call| call.state = CallState::Suspended { on: on.clone() });
        }
        E::ToolOffered { part, queue, stage, deadline } => update(message, *part, |call| {
            let on = Wait::unclaimed(queue.clone(), *stage, *deadline);
            call.state = CallState::Suspended { on };
        }),
        E::ToolClaimed { part, deadline: new_deadline, .. } => update(message, *part, |call| {
            if let CallState::Suspended { on: Wait::Worker { claimed, deadline, .. } } =
                &mut call.state
            {
                *claimed = true;
                *deadline = *new_deadline;
            }
        }),
        E::ChildRequested { part, child } => update(message, *part, |call| {
            call.state = CallState::Suspended { on: Wait::child(child.session.clone()) };
            call.child = Some(child.session.clone());
        }),
        E::RecoveryPlanned { rerun, .. } => {
            for part in rerun {
                update(message, *part, |call| call.state = CallState::Deferred);
            }
        }
        E::ToolSuccess { part, output, opaque, .. } => update(message, *part, |call| {
            call.state = CallState::Completed { output: output.clone() };
            call.result_opaque = opaque.clone();
        }),
        E::ToolFailed { part, error, opaque, .. } => update(message, *part, |call| {
            call.state = CallState::Failed { error: error.clone() };
            call.result_opaque = opaque.clone();
        }),
        E::StepPaused { usage, .. } => message.usage += *usage,
        E::StepEnded { finish, usage } => {
            message.finish = Some(*finish);
            message.usage += *usage;
        }
        E::StepFailed { error, usage } => {
            message.finish = Some(Finish::Error);
            message.error = Some(error.clone());
            message.usage += *usage;
        }
        _ => {}
    }
}

fn add(message: &mut Assistant, index: PartIndex, part: Part) {
    if index == message.parts.len() {
        message.parts.push(part);
    }
}

/// A call that has settled never changes again.
fn update(message: &mut Assistant, part: PartIndex, change: impl FnOnce(&mut Call)) {
    if let Some(Part::Call(call)) = message.parts.get_mut(part)
        && !call.state.is_settled()
    {
        change(call);
    }
}

/// Builds the message of one row from the events that the row points at.
#[derive(Debug)]
pub struct MessageReader {
    message: Message,
    open: bool,
}

impl MessageReader {
    /// The event that holds the content of `row`'s message.
    pub fn source(row: &MessageRow) -> Seq {
        row.source_seq.unwrap_or(row.seq)
    }

    /// Begins the message at the event `first`, with the content of the event `source`. Returns
    /// `None` if that holds no message.
    pub fn begin(first: &Event, source: &Event) -> Option<Self> {
        let body = content(&source.body)?;
        let open = matches!(body, MessageBody::Assistant(_));
        Some(Self { message: Message::new(first.seq, first.time, body), open })
    }

    /// Whether later events can still add to the message.
    pub fn is_open(&self) -> bool {
        self.open
    }

    /// Takes the next event of the log.
    pub fn feed(&mut self, event: &Event) {
        self.open &= !matches!(event.body, E::StepStarted { .. });
        if let (true, MessageBody::Assistant(assistant)) = (self.open, &mut self.message.body) {
            amend(assistant, &event.body);
            self.open = assistant.finish.is_none();
        }
    }

    /// The message so far.
    pub fn finish(self) -> Message {
        self.message
    }
}
