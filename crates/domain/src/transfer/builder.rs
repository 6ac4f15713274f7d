//! The log of a conversation that took place in another program.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use abide_schema::{
    Blob, BlobId, Call, CallState, Definition, Delivery, Failure, FailureKind, Finish, Part,
    PartIndex, Profile, Prompt, PromptId, Seq, Timestamp, Todo, ToolOutput, Usage,
};

use crate::{
    CodecError, Decision, EventBody as E, Machine, Record, Rejection, State, check_definition,
    check_prompt,
    ports::Append,
    rules::limits::check_event,
    text::{clip, spill},
};

/// Builds the log that a run would have written, from a conversation's messages in order.
///
/// The log owes no work, and the same calls always give the same log.
#[derive(Debug)]
pub struct LogBuilder {
    pub(super) decision: Decision,
    prompts: BTreeSet<PromptId>,
    blobs: BTreeMap<BlobId, Blob>,
}

impl LogBuilder {
    /// Begins the log of a session that was created at `time`.
    pub fn new(profile: Profile, time: Timestamp) -> Result<Self, Rejection> {
        let mut decision = Machine::new(State::new(profile.key()), Arc::default()).decide();
        decision.is_copy = true;
        let created = crate::rules::profile::created(profile);
        check_event(&created)?;
        let mut builder = Self { decision, prompts: BTreeSet::new(), blobs: BTreeMap::new() };
        builder.at(time).emit(created);
        Ok(builder)
    }

    /// Gives the session its own definition.
    pub fn define(&mut self, definition: Arc<Definition>) -> Result<(), Rejection> {
        check_definition(&definition)?;
        self.decision.define(Some(&definition));
        Ok(())
    }

    /// The sequence of the next message.
    pub fn length(&self) -> Seq {
        self.decision.state.length
    }

    /// Keeps a blob that a message names.
    pub fn attach(&mut self, blob: Blob) {
        self.blobs.insert(blob.id().clone(), blob);
    }

    /// Adds a prompt to the transcript.
    pub fn prompt(
        &mut self,
        id: PromptId,
        prompt: Prompt,
        time: Timestamp,
    ) -> Result<(), Rejection> {
        let prompt = Some(self.accept(&id, prompt)?);
        self.at(time).emit(E::Prompted { id, prompt, delivery: Some(Delivery::Steer) });
        Ok(())
    }

    /// Adds a prompt to the inbox, without the intent to run.
    pub fn pending(
        &mut self,
        id: PromptId,
        prompt: Prompt,
        delivery: Delivery,
        time: Timestamp,
    ) -> Result<(), Rejection> {
        let prompt = self.accept(&id, prompt)?;
        self.at(time).emit(E::PromptAdmitted { id, prompt, delivery, request_execution: false });
        Ok(())
    }

    /// Adds text in the user's place that no user wrote.
    pub fn synthetic(&mut self, text: String, time: Timestamp) {
        self.at(time).emit(E::Synthetic { text });
    }

    /// Adds a command that the user ran.
    pub fn shell(&mut self, command: String, output: &str, time: Timestamp) {
        let output = clip(output, ToolOutput::INLINE_BYTES);
        self.at(time).emit(E::ShellEnded { command, output });
    }

    /// Replaces the messages before `keep_from` with a summary, in requests.
    pub fn summary(&mut self, summary: String, keep_from: Seq, usage: Usage, time: Timestamp) {
        self.at(time).emit(E::CompactionStarted { keep_from, overflow: None, origin: None });
        self.decision.emit(E::CompactionEnded { summary, usage });
    }

    /// Sets the to-do list.
    pub fn todos(&mut self, todos: Vec<Todo>, time: Timestamp) {
        self.at(time).emit(E::TodoUpdated { todos });
    }

    /// Begins an assistant message, which [`end_step`](Self::end_step) ends.
    pub fn begin_step(&mut self, origin: String, time: Timestamp) {
        self.at(time).emit(E::StepStarted { origin, last: false });
    }

    /// Adds text, reasoning or a call to the assistant message. No opaque data is kept, and every
    /// call is taken as a local one, so that any model can be shown it.
    pub fn part(&mut self, content: Part, start: Timestamp, end: Timestamp) {
        let part = self.decision.state.open_parts();
        let opaque = None;
        let (started, ended) = match content {
            Part::Text { text, .. } => {
                (E::TextStarted { part }, E::TextEnded { part, text, opaque })
            }
            Part::Reasoning { text, .. } => {
                (E::ReasoningStarted { part }, E::ReasoningEnded { part, text, opaque })
            }
            Part::Call(call) => return self.call(part, call, start, end),
            _ => return,
        };
        self.at(start).emit(started);
        self.at(end).emit(ended);
    }

    /// Ends the assistant message. A call that is still running fails with an unknown outcome.
    pub fn end_step(&mut self, ending: Result<Finish, Failure>, usage: Usage, time: Timestamp) {
        let decision = self.at(time);
        match ending {
            Ok(finish) => {
                decision.fail_calls(|_| true, &Self::cut_off());
                decision.emit(E::StepEnded { finish, usage });
            }
            Err(cause) if cause.kind == FailureKind::Interrupted => {
                decision.stop_everything(&cause, usage);
            }
            Err(cause) => decision.fail_step(&cause, usage),
        }
        decision.conclude_copied_turn();
    }

    /// The failure of work that the other program never finished.
    pub fn cut_off() -> Failure {
        Failure::new(FailureKind::Interrupted, "The program that ran this session stopped")
    }

    /// The log and its blobs. A prompt that still lacks its answer ends as interrupted.
    pub fn finish(self) -> Result<(Vec<Record>, Vec<Blob>), CodecError> {
        let append = self.into_append()?;
        Ok((append.events, append.blobs))
    }

    /// As [`finish`](Self::finish), as the append that creates the session.
    pub fn into_append(mut self) -> Result<Append, CodecError> {
        if self.decision.state.is_active() {
            self.decision.stop_everything(&Self::cut_off(), Usage::default());
        }
        let (mut append, _) = self.decision.seal()?;
        append.blobs = self.blobs.into_values().collect();
        Ok(append)
    }

    fn call(&mut self, part: PartIndex, call: Call, start: Timestamp, end: Timestamp) {
        let Call { id, name, arguments, state, .. } = call;
        let decision = self.at(start);
        decision.emit(E::ToolInputStarted { part, id, name, hosted: false });
        decision.emit(E::ToolInputEnded { part, arguments, opaque: None });
        if state == CallState::Running || state.is_settled() {
            decision.emit(E::called_elsewhere(part));
        }
        match state {
            CallState::Completed { mut output } => {
                spill(&mut output.text).into_iter().for_each(|blob| self.attach(blob));
                self.at(end).emit(E::ToolSuccess { part, output, opaque: None, by: None });
            }
            CallState::Failed { mut error } => {
                spill(&mut error.message).into_iter().for_each(|blob| self.attach(blob));
                self.at(end).emit(E::ToolFailed { part, error, opaque: None, by: None });
            }
            _ => {}
        }
    }

    fn accept(&mut self, id: &PromptId, prompt: Prompt) -> Result<Arc<Prompt>, Rejection> {
        check_prompt(&prompt)?;
        let is_new = self.prompts.insert(id.clone());
        is_new.then(|| Arc::new(prompt)).ok_or_else(|| Rejection::PromptConflict(id.clone()))
    }

    fn at(&mut self, time: Timestamp) -> &mut Decision {
        self.decision.now.time = time;
        &mut self.decision
    }
}
