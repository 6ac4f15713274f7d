//! Turns a session's events and deltas into AG-UI's.
//!
//! Each part of a step is a message or a call, whose id follows from its place in the log. So what a
//! client has from an earlier run is recognized, and only the rest is sent.

use std::collections::{BTreeMap, HashMap, VecDeque};

use abide_runner::{Delta, DeltaKind, Event, EventBody, PartIndex, Seq};

use super::events::AgUiEvent as Out;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Reasoning,
}

#[derive(Default)]
pub(super) struct Translator {
    pub(super) ready: VecDeque<Out>,
    /// What the client has, by id: of a text, how many bytes.
    held: HashMap<String, usize>,
    /// The event that began the present step.
    step: Seq,
    /// The messages that have been started and not ended.
    open: BTreeMap<PartIndex, Kind>,
    /// The tools of the step's calls.
    tools: BTreeMap<PartIndex, String>,
    /// The step's last text, which its calls belong to.
    last_text: Option<PartIndex>,
}

pub(super) fn call_id(step: Seq, part: PartIndex) -> String {
    format!("call-{step}-{part}")
}

impl Translator {
    pub(super) fn new(held: HashMap<String, usize>) -> Self {
        Self { held, ..Self::default() }
    }

    pub(super) fn event(&mut self, event: Event) {
        match event.body {
            EventBody::StepStarted { .. } => {
                self.end_all();
                self.step = event.seq;
                self.tools.clear();
                self.last_text = None;
            }
            EventBody::TextEnded { part, text, .. } => {
                self.add_text(Kind::Text, part, 0, &text);
                self.end(part);
            }
            EventBody::ReasoningEnded { part, text, .. } => {
                self.add_text(Kind::Reasoning, part, 0, &text);
                self.end(part);
            }
            EventBody::ToolInputStarted { part, name, .. } => drop(self.tools.insert(part, name)),
            EventBody::ToolInputEnded { part, arguments, .. } => self.add_call(part, arguments),
            EventBody::ToolSuccess { part, output, .. } => self.add_result(part, output.text),
            EventBody::ToolFailed { part, error, .. } => self.add_result(part, error.message),
            EventBody::StepEnded { .. } | EventBody::StepFailed { .. } => self.end_all(),
            _ => {}
        }
    }

    pub(super) fn delta(&mut self, delta: &Delta) {
        let kind = match delta.kind {
            DeltaKind::Text => Kind::Text,
            DeltaKind::Reasoning => Kind::Reasoning,
            _ => return,
        };
        if delta.message == self.step {
            self.add_text(kind, delta.part, delta.offset, &delta.text);
        }
    }

    /// A run may not finish with a message open.
    pub(super) fn end_all(&mut self) {
        while let Some(part) = self.open.keys().next().copied() {
            self.end(part);
        }
    }

    fn message_id(&self, part: PartIndex) -> String {
        format!("message-{}-{part}", self.step)
    }

    /// Sends what the client lacks of `text`, which begins `offset` bytes into its part. After a
    /// lost delta it sends nothing, until the part's end brings the whole text.
    fn add_text(&mut self, kind: Kind, part: PartIndex, offset: usize, text: &str) {
        if kind == Kind::Text && !text.is_empty() {
            self.last_text = Some(part);
        }
        let id = || self.message_id(part);
        let held = self.held.get(&id()).copied().unwrap_or(0);
        let new = held.checked_sub(offset).and_then(|known| text.get(known..));
        let Some(delta) = new.filter(|new| !new.is_empty()).map(String::from) else { return };
        let (start, content) = match kind {
            Kind::Text => (
                vec![Out::TextMessageStart { message_id: id(), role: "assistant" }],
                Out::TextMessageContent { message_id: id(), delta },
            ),
            Kind::Reasoning => (
                vec![
                    Out::ReasoningStart { message_id: id() },
                    Out::ReasoningMessageStart { message_id: id(), role: "reasoning" },
                ],
                Out::ReasoningMessageContent { message_id: id(), delta },
            ),
        };
        self.held.insert(self.message_id(part), offset + text.len());
        if self.open.insert(part, kind).is_none() {
            self.ready.extend(start);
        }
        self.ready.push_back(content);
    }

    fn end(&mut self, part: PartIndex) {
        let message_id = self.message_id(part);
        match self.open.remove(&part) {
            Some(Kind::Text) => self.ready.push_back(Out::TextMessageEnd { message_id }),
            Some(Kind::Reasoning) => self.ready.extend([
                Out::ReasoningMessageEnd { message_id: message_id.clone() },
                Out::ReasoningEnd { message_id },
            ]),
            None => {}
        }
    }

    /// A call is sent whole, so that a client never keeps half of its arguments.
    fn add_call(&mut self, part: PartIndex, arguments: String) {
        let id = || call_id(self.step, part);
        let Some(tool_call_name) = self.tools.remove(&part) else { return };
        if self.held.insert(id(), 0).is_none() {
            let parent_message_id = self
                .last_text
                .map_or_else(|| format!("message-{}", self.step), |it| self.message_id(it));
            self.ready.extend([
                Out::ToolCallStart { tool_call_id: id(), tool_call_name, parent_message_id },
                Out::ToolCallArgs { tool_call_id: id(), delta: arguments },
                Out::ToolCallEnd { tool_call_id: id() },
            ]);
        }
    }

    fn add_result(&mut self, part: PartIndex, content: String) {
        let tool_call_id = call_id(self.step, part);
        let message_id = format!("result-{}-{part}", self.step);
        if self.held.contains_key(&tool_call_id) && !self.held.contains_key(&message_id) {
            self.ready.push_back(Out::ToolCallResult { message_id, tool_call_id, content });
        }
    }
}
