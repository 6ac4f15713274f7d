//! A turn: the promoted prompts that will share one outcome, and the steps taken for them.

use abide_schema::{
    Failure, FailureKind, Finish, Input, Message, MessageBody, Outcome, OutcomeStatus, Prompt, Seq,
    Verdict,
};
use serde::{Deserialize, Serialize};

use crate::{
    Decision, Event, EventBody as E, State,
    machine::evolve::Rows,
    rules::{
        failed_turn::FailedTurn, inbox, recovery::NextRecovery, retry::Retries, step::Step,
        structured,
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
    pub(crate) last: Option<LastStep>,
    pub(crate) attempts: Attempts,
    truncations: u32,
    corrections: u32,
}

/// What has been tried since the last successful step. Each remedy is bounded by its field.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempts {
    pub(crate) retries: Retries,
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

impl Turn {
    pub(crate) fn is_open(&self) -> bool {
        self.needs_request || !self.inputs.is_empty() || self.last.is_some()
    }

    /// A new prompt starts the step allowance again.
    pub(crate) fn join(&mut self, input: Input) {
        self.inputs.push(input);
        self.needs_request = true;
        self.steps = 0;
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

fn answer_text(message: Option<&Message>) -> String {
    match message.map(|message| &message.body) {
        Some(MessageBody::Assistant(answer)) => answer.text(),
        _ => String::new(),
    }
}

impl Decision {
    /// Gives the turn its outcome, once it needs no more requests.
    pub(crate) fn conclude_turn(&mut self) {
        let turn = &self.state.turn;
        if turn.needs_request || !turn.is_open() {
            return;
        }
        let error = match turn.last.as_ref().and_then(|last| last.fault.clone()) {
            Some(fault) => Some(fault),
            None => match self.check_answer() {
                Ok(()) => None,
                Err(cause) if turn.corrections < MAX_CORRECTIONS => {
                    let text = format!("{cause}\nAnswer again, with only the JSON value.");
                    return self.emit(E::OutputRejected { text });
                }
                Err(cause) => Some(Failure::new(FailureKind::InvalidOutput, cause)),
            },
        };
        let status = if error.is_some() { OutcomeStatus::Failed } else { OutcomeStatus::Completed };
        self.end_turn(status, error);
    }

    pub(crate) fn end_turn(&mut self, status: OutcomeStatus, error: Option<Failure>) {
        let message = self.state.turn.last.as_ref().map(|last| last.seq);
        self.emit(E::TurnEnded { verdict: Verdict::new(status, message, error) });
    }

    /// A summary need not keep a prompt's schema, and the answer must match it all the same.
    pub(crate) fn restate_schemas(&mut self) {
        let State { turn, context, .. } = &self.state;
        let is_kept = |seq| context.history.iter().any(|message| Some(message.seq) == seq);
        let summarized = turn.inputs.iter().filter(|input| !is_kept(input.promoted_seq));
        let schemas = summarized.filter_map(|input| input.prompt.output_schema.as_ref());
        for text in Vec::from_iter(schemas.map(structured::demand)) {
            self.emit(E::Synthetic { text });
        }
    }

    /// The answer must match the schema of every prompt in the turn.
    fn check_answer(&self) -> Result<(), String> {
        let inputs = self.state.turn.inputs.iter();
        inputs.filter_map(|input| input.prompt.output_schema.as_ref()).try_for_each(|schema| {
            structured::check_answer(schema, &answer_text(self.state.context.history.last()))
        })
    }
}

impl State {
    pub(crate) fn on_output_rejected(&mut self, event: &Event, rows: &mut Rows) {
        self.add_message(event, rows);
        self.turn.corrections = self.turn.corrections.saturating_add(1);
        self.turn.needs_request = true;
    }

    pub(crate) fn on_turn_ended(&mut self, verdict: &Verdict, rows: &mut Rows) {
        self.failure =
            verdict.error.as_ref().map(|error| FailedTurn::new(error, &self.turn.inputs));
        for mut input in std::mem::take(&mut self.turn).inputs {
            input.verdict = Some(verdict.clone());
            inbox::put(&input, rows);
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
