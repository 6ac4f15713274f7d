//! A turn: the promoted prompts that will share one outcome, and the steps taken for them.

use abide_schema::{
    Failure, FailureKind, Finish, Input, Message, MessageBody, Outcome, OutcomeStatus, Prompt, Seq,
    ToolSpec, Verdict,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Decision, Event, EventBody as E, State,
    machine::evolve::Rows,
    rules::{
        failed_turn::FailedTurn, fallback::Round, inbox, recovery::NextRecovery, retry::Retries,
        step::Step, structured,
    },
};

/// How often in a row the model may be cut off in the middle of its calls and still go on.
const MAX_TRUNCATIONS: u32 = 3;
/// How often the model is asked again for an answer that matches the schema.
const MAX_CORRECTIONS: u32 = 2;

/// The promoted prompts that have no outcome yet, and the counters that bound the work for them.
///
/// They all get the same outcome, in one event, which also resets the counters.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Turn {
    pub(crate) inputs: Vec<Input>,
    /// The model has yet to see a prompt or a call's result.
    pub(crate) needs_request: bool,
    /// Steps ended since the last promotion.
    pub(crate) steps: u32,
    /// Steps in a row in which every call failed.
    pub(crate) failing_steps: u32,
    /// How many sessions its finished children stand for, with their descendants.
    pub(crate) descendants: u32,
    pub(crate) last: Option<LastStep>,
    pub(crate) attempts: Attempts,
    truncations: u32,
    corrections: u32,
}

/// What has been tried since the last successful step. Each remedy is bounded by its field.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempts {
    pub(crate) retries: Retries,
    pub(crate) round: Round,
    pub(crate) dropped_reasoning: bool,
    pub(crate) dropped_images: bool,
    pub(crate) compacted_on_overflow: bool,
    pub(crate) tried_compaction: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastStep {
    pub(crate) seq: Seq,
    /// Why it is not a complete answer.
    pub(crate) fault: Option<Failure>,
}

/// What becomes of the reply that would end a turn.
enum Review {
    Accepted,
    /// With what the model is told.
    AskAgain(String),
    Failed(Failure),
}

impl Turn {
    pub(crate) fn schemas(&self) -> impl Iterator<Item = &Value> {
        self.inputs.iter().filter_map(|input| input.prompt.output_schema.as_ref())
    }

    pub(crate) fn is_open(&self) -> bool {
        self.needs_request || !self.inputs.is_empty() || self.last.is_some()
    }

    /// Undoes what a failed step did to `needs_request`. A compaction outside a turn owes no step.
    pub(crate) fn ask_again(&mut self) {
        self.needs_request |= self.last.is_some();
    }

    /// A new prompt starts the step allowance again.
    pub(crate) fn join(&mut self, input: Input) {
        self.inputs.push(input);
        self.needs_request = true;
        self.steps = 0;
        self.failing_steps = 0;
    }

    pub(crate) fn count(&mut self, step: &Step, finish: Finish) {
        let called = step.has_local_calls();
        if finish == Finish::Error {
            // One that a crash cut off is counted by recovery.
            let failed_steps = &mut self.attempts.retries.failed_steps;
            *failed_steps = failed_steps.saturating_add((!step.recovered).into());
        } else {
            self.steps = self.steps.saturating_add(1);
            self.attempts = Attempts::default();
            self.truncations = if finish == Finish::Length { self.truncations + 1 } else { 0 };
        }
        let fault = |kind, message| Some(Failure::new(kind, message));
        let fault = match finish {
            Finish::Error => step.message.error.clone(),
            Finish::Refusal => fault(FailureKind::Refusal, "The model declined to answer"),
            Finish::Length if !called || step.last || self.truncations >= MAX_TRUNCATIONS => {
                fault(FailureKind::OutputLimit, "The answer was cut off by the output limit")
            }
            _ if called && step.last => {
                fault(FailureKind::StepLimit, "The step allowance ran out before an answer")
            }
            _ => None,
        };
        self.needs_request = called && fault.is_none();
        self.last = Some(LastStep { seq: step.seq, fault });
    }
}

/// How `prompt` ended, given the message that its verdict names.
pub fn outcome(prompt: &Prompt, verdict: &Verdict, answer: Option<&Message>) -> Outcome {
    let text = answer_text(answer);
    // It was parsed before it could complete the turn.
    let validated = verdict.status == OutcomeStatus::Completed && prompt.output_schema.is_some();
    let value = validated.then(|| structured::answer_value(&text).ok()).flatten();
    Outcome::new(verdict.clone(), text, value)
}

pub(crate) fn answer_text(message: Option<&Message>) -> String {
    match message.map(|message| &message.body) {
        Some(MessageBody::Assistant(answer)) => answer.text(),
        _ => String::new(),
    }
}

impl Decision {
    /// Gives the turn its outcome, once it needs no more requests.
    pub(crate) fn conclude_turn(&mut self, tools: &[ToolSpec]) {
        if !self.state.turn.needs_request {
            self.settle_turn(|decision| decision.review_reply(tools));
        } else if let Some(fault) = self.failing_calls_fault() {
            self.end_turn(OutcomeStatus::Failed, Some(fault));
        }
    }

    /// As [`conclude_turn`](Self::conclude_turn), for a log whose model is not there to be asked.
    pub(crate) fn conclude_copied_turn(&mut self) {
        if !self.state.turn.needs_request {
            self.settle_turn(Self::review_against_schemas);
        }
    }

    fn settle_turn(&mut self, review: impl FnOnce(&Self) -> Review) {
        let turn = &self.state.turn;
        if !turn.is_open() {
            return;
        }
        let fault = turn.last.as_ref().and_then(|last| last.fault.clone());
        match fault.map_or_else(|| review(self), Review::Failed) {
            Review::Accepted => self.end_turn(OutcomeStatus::Completed, None),
            Review::AskAgain(text) => self.emit(E::OutputRejected { text }),
            Review::Failed(error) => self.end_turn(OutcomeStatus::Failed, Some(error)),
        }
    }

    fn review_reply(&self, tools: &[ToolSpec]) -> Review {
        if self.state.turn.schemas().next().is_some() {
            return self.review_against_schemas();
        }
        match self.state.unfinished_reply(tools) {
            None => Review::Accepted,
            Some(reply) if self.state.was_asked_again() => Review::Failed(reply.failure()),
            Some(reply) => Review::AskAgain(reply.correction().into()),
        }
    }

    /// The answer must match the schema of every prompt in the turn.
    fn review_against_schemas(&self) -> Review {
        let State { turn, context, .. } = &*self.state;
        let answer = answer_text(context.history.last());
        match turn.schemas().try_for_each(|schema| structured::check_answer(schema, &answer)) {
            Ok(()) => Review::Accepted,
            Err(cause) if turn.corrections < MAX_CORRECTIONS => {
                Review::AskAgain(format!("{cause}\nAnswer again, with only the JSON value."))
            }
            Err(cause) => Review::Failed(Failure::new(FailureKind::InvalidOutput, cause)),
        }
    }

    pub(crate) fn end_turn(&mut self, status: OutcomeStatus, error: Option<Failure>) {
        let message = self.state.turn.last.as_ref().map(|last| last.seq);
        self.emit(E::TurnEnded { verdict: Verdict::new(status, message, error) });
        self.cancel_input_after_task();
    }

    /// A summary need not keep a prompt's schema, and the answer must match it all the same.
    pub(crate) fn restate_schemas(&mut self) {
        let State { turn, context, .. } = &*self.state;
        let is_kept = |seq| context.history.iter().any(|message| Some(message.seq) == seq);
        let summarized = turn.inputs.iter().filter(|input| !is_kept(input.promoted_seq));
        let schemas = summarized.filter_map(|input| input.prompt.output_schema.as_ref());
        for text in Vec::from_iter(schemas.map(structured::demand)) {
            self.emit(E::Synthetic { text });
        }
    }
}

impl State {
    pub(crate) fn on_output_rejected(&mut self, event: &Event, rows: &mut Rows) {
        self.add_message(event, rows);
        self.turn.corrections = self.turn.corrections.saturating_add(1);
        self.turn.needs_request = true;
    }

    pub(crate) fn on_turn_ended(&mut self, event: &Event, verdict: &Verdict, rows: &mut Rows) {
        self.failure =
            verdict.error.as_ref().map(|error| FailedTurn::new(error, &self.turn.inputs));
        let Turn { inputs, descendants, .. } = std::mem::take(&mut self.turn);
        for mut input in inputs {
            input.verdict = Some(verdict.clone());
            inbox::put(&input, rows);
            self.on_input_ended(event, &input, descendants, rows);
        }
        if verdict.error.is_some() {
            self.forget_fallback();
        }
        if verdict.status == OutcomeStatus::Interrupted {
            self.compaction.requested = false;
        }
        self.recovery.attempts = 0;
        self.recovery.next = NextRecovery::Counted;
        self.stopping = false;
        self.timer = None;
    }
}

#[cfg(test)]
mod tests;
