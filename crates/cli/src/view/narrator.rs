//! Tells what a session is doing, from its events and live deltas.

use std::{collections::BTreeMap, time::Duration};

use abide_runner::{
    Delta, DeltaKind, Event, EventBody as E, Input, Message, MessageBody, Part, PartIndex,
    PromptId, Seq, Todo, TodoStatus, Verdict,
};
use serde_json::Value;

use super::{call, headline, request};
use crate::terminal::{Safe, style};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Piece {
    /// More of the assistant's text. Each of its parts ends with a line end.
    Text(Safe),
    /// Whole lines of progress.
    Note(Safe),
}

#[derive(Debug, Default)]
pub(crate) struct Narrator {
    step: Option<Seq>,
    texts: BTreeMap<PartIndex, Streamed>,
    calls: BTreeMap<PartIndex, Call>,
    /// The call that the last note was about.
    subject: Option<PartIndex>,
    /// The last message whose text it has given.
    pub(crate) spoken: Option<Seq>,
    /// The last outcome that it has seen.
    pub(crate) verdict: Option<Verdict>,
    interest: Interest,
    has_mentioned_estimate: bool,
    pieces: Vec<Piece>,
}

/// How much of the session it tells.
#[derive(Debug, Default)]
enum Interest {
    #[default]
    All,
    /// Up to the end of the turn that this prompt joins.
    Prompt(PromptId),
    /// Up to the end of this turn.
    Turn,
    Over,
}

#[derive(Debug, Default)]
struct Streamed {
    text: String,
    shown: usize,
}

#[derive(Debug, Default)]
struct Call {
    tool: String,
    input: Value,
    /// A person has been shown all of it.
    reviewed: bool,
}

impl Narrator {
    /// A narrator that begins after `last`, whose calls may still be open.
    pub(crate) fn after(last: Option<&Message>) -> Self {
        let Some(Message { seq, body: MessageBody::Assistant(step), .. }) = last else {
            return Self::default();
        };
        let calls = step.parts.iter().enumerate().filter_map(|(index, part)| {
            let Part::Call(made) = part else { return None };
            let tool = made.name.clone();
            let input = call::parse(&made.arguments);
            Some((index, Call { tool, input, reviewed: false }))
        });
        Self { step: Some(*seq), calls: calls.collect(), ..Self::default() }
    }

    pub(crate) fn delta(&mut self, delta: &Delta) -> Vec<Piece> {
        let over = matches!(self.interest, Interest::Over);
        if !over && delta.kind == DeltaKind::Text && Some(delta.message) == self.step {
            let part = self.texts.entry(delta.part).or_default();
            // After a gap, the rest comes with the event that ends the part.
            if delta.offset == part.text.len() {
                part.text += &delta.text;
                // Trailing space is held back: it may be half a line end, or the end of the part.
                let end = part.text.trim_end().len();
                let new = part.text[part.shown..end].to_owned();
                part.shown = end;
                self.say(&new);
            }
        }
        std::mem::take(&mut self.pieces)
    }

    /// Tells nothing that comes after this prompt's outcome.
    pub(crate) fn end_with(&mut self, input: &Input) {
        self.interest = match (&input.verdict, input.is_pending()) {
            (Some(_), _) => Interest::Over,
            (None, true) => Interest::Prompt(input.id.clone()),
            (None, false) => Interest::Turn,
        };
    }

    pub(crate) fn event(&mut self, event: Event) -> Vec<Piece> {
        match (&self.interest, &event.body) {
            (Interest::Over, _) => return Vec::new(),
            (Interest::Prompt(own), E::Prompted { id, .. }) if own == id => {
                self.interest = Interest::Turn
            }
            (Interest::Turn, E::TurnEnded { .. }) => self.interest = Interest::Over,
            _ => {}
        }
        match event.body {
            E::StepStarted { .. } => {
                self.step = Some(event.seq);
                self.texts.clear();
                self.calls.clear();
                self.subject = None;
            }
            E::TextEnded { part, text, .. } => {
                let shown = self.texts.remove(&part).map_or(0, |part| part.shown);
                if !text.trim().is_empty() {
                    self.say(&format!("{}\n", text.trim_end().get(shown..).unwrap_or_default()));
                }
            }
            E::ReasoningStarted { .. } => self.note(Safe::styled(style::FAINT, "Thinking …")),
            E::TurnEnded { verdict, .. } => self.verdict = Some(verdict),
            E::TodoUpdated { todos, .. } => self.note(todo_list(&todos)),
            E::RequestAnswered { answer, by, .. } => {
                self.note(Safe::styled(
                    style::FAINT,
                    format!("  {} by {by}", request::verb(&answer)),
                ));
            }
            E::RequestExpired { .. } => {
                self.notice("  Nobody answered in time, so the request has expired.")
            }
            E::Retried { attempt, error, at, .. } => {
                let wait = at.since(event.time).as_secs_f64().ceil();
                let wait = humantime::format_duration(Duration::from_secs(wait as u64));
                self.notice(&format!("Retry {attempt} in {wait}: {error}"));
            }
            E::ModelSkipped { error, next, .. } => {
                self.notice(&format!("Asking {next}, after: {error}"))
            }
            E::PdfsDropped { error, .. } => {
                self.notice(&format!("Going on without the PDF, after: {error}"))
            }
            E::RecoveryPlanned { .. } => self.notice("Recovering unfinished work."),
            E::ContextUnavailable { message, .. } => self.notice(&format!("Waiting: {message}")),
            E::OutputRejected { text, .. } => {
                self.notice(&format!("No usable answer. Asking again: {}", headline(&text)));
            }
            E::StepEnded { usage, .. } | E::StepFailed { usage, .. }
                if usage.estimated > 0 && !self.has_mentioned_estimate =>
            {
                self.has_mentioned_estimate = true;
                self.notice("The server reports no usage, so budgets and costs count an estimate.");
            }
            E::CompactionStarted { .. } => self.notice("Summarizing earlier history …"),
            E::CompactionEnded { .. } => self.notice("The summary now stands for it."),
            E::CompactionFailed { error, .. } => self.notice(&format!("No summary: {error}")),
            other => self.call_event(other),
        }
        std::mem::take(&mut self.pieces)
    }

    fn call_event(&mut self, event: E) {
        match event {
            E::ToolInputStarted { part, name, .. } => self.call(part).tool = name,
            E::ToolInputEnded { part, arguments, .. } => {
                self.call(part).input = call::parse(&arguments);
            }
            E::PermissionRequested { part, .. } => self.call(part).reviewed = true,
            E::ToolCalled { part, deferred, mended, .. } => {
                if let Some(arguments) = mended {
                    self.call(part).input = call::parse(&arguments);
                }
                if !deferred {
                    self.start(part);
                }
            }
            E::ToolStarted { part, .. } => self.start(part),
            E::ToolProgress { part, text, .. } => {
                self.about(part, Safe::styled(style::FAINT, format!("  … {}", headline(&text))));
            }
            E::ToolRetried { part, cause, .. } => {
                let text = format!("  Running it again: {}", headline(&cause));
                self.about(part, Safe::styled(style::NOTICE, text));
            }
            E::ToolSuspended { part, on, .. } => self.about(part, call::output(&super::wait(&on))),
            E::ToolSuccess { part, output, .. } => self.about(part, call::output(&output.text)),
            E::ToolFailed { part, error, .. } => self.about(part, call::failure(&error)),
            _ => {}
        }
    }

    fn call(&mut self, part: PartIndex) -> &mut Call {
        self.calls.entry(part).or_default()
    }

    fn start(&mut self, part: PartIndex) {
        let Call { tool, input, reviewed } = self.call(part);
        // A question shows as its request.
        if tool != "question" {
            let change = call::change(tool, input).filter(|_| !*reviewed);
            [call::started(tool, input)].into_iter().chain(change).for_each(|it| self.note(it));
        }
        self.subject = Some(part);
    }

    /// Names the call again if the last note was about something else, but not as if it began.
    fn about(&mut self, part: PartIndex, lines: Safe) {
        if self.subject != Some(part) {
            let Call { tool, input, .. } = self.call(part);
            let title = format!("  from {}", call::title(tool, input));
            self.note(Safe::styled(style::FAINT, title));
        }
        self.note(lines);
        self.subject = Some(part);
    }

    fn say(&mut self, text: &str) {
        if !text.is_empty() {
            self.spoken = self.step;
            self.subject = None;
            self.pieces.push(Piece::Text(text.into()));
        }
    }

    /// Tells what a sub-agent is doing.
    pub(crate) fn aside(&mut self, lines: impl IntoIterator<Item = Safe>) -> Vec<Piece> {
        lines.into_iter().for_each(|line| self.note(line));
        std::mem::take(&mut self.pieces)
    }

    fn notice(&mut self, text: &str) {
        self.note(Safe::styled(style::NOTICE, text));
    }

    fn note(&mut self, lines: Safe) {
        if !lines.as_str().is_empty() {
            self.subject = None;
            self.pieces.push(Piece::Note(lines));
        }
    }
}

fn todo_list(todos: &[Todo]) -> Safe {
    let lines = todos.iter().map(|todo| {
        let mark = match todo.status {
            TodoStatus::InProgress => '>',
            TodoStatus::Completed => 'x',
            TodoStatus::Cancelled => '-',
            _ => ' ',
        };
        Safe::from(format!("[{mark}] {}", headline(&todo.text)))
    });
    call::block(lines.collect(), usize::MAX)
}

#[cfg(test)]
mod tests {
    use abide_runner::{Delivery, Prompt, Record, Timestamp};

    use super::*;

    #[test]
    fn nothing_is_told_after_the_outcome_of_the_prompt_that_it_ends_with() {
        let id = "own".parse().unwrap();
        let prompt = Prompt::new("Hi");
        let mut narrator = Narrator::default();
        narrator.end_with(&Input::new(id, prompt, Delivery::Queue, 0, Timestamp::EPOCH));
        let turn = |id| {
            [
                ("prompted", format!(r#"{{"id":"{id}"}}"#)),
                ("text.ended", format!(r#"{{"part":0,"text":"{id}"}}"#)),
                ("turn.ended", r#"{"verdict":{"status":"completed"}}"#.into()),
            ]
        };
        let told =
            ["earlier", "own", "later"].into_iter().flat_map(turn).flat_map(|(name, data)| {
                let kind = format!("session.next.{name}.1").into();
                narrator
                    .event(Record { seq: 0, kind, time: Timestamp::EPOCH, data }.decode().unwrap())
            });
        assert_eq!(Vec::from_iter(told), ["earlier\n", "own\n"].map(|it| Piece::Text(it.into())));
    }
}
