//! A step: one response and its tools. It has one terminal event, after all its calls have settled.

use std::collections::BTreeMap;

use abide_schema::{
    Assistant, Call, CallState, Failure, FailureKind, Finish, Message, MessageBody, MessageKind,
    Part, PartIndex, Seq, Timestamp, Usage,
};
use serde::{Deserialize, Serialize};

use crate::{
    Decision, Event, EventBody as E, State,
    context::transcript,
    machine::{
        assembler::UNSETTLED,
        evolve::Rows,
        run::{Run, Stream},
    },
    projection::{Change, MessageRow},
    rules::{call::CallRecord, recovery, response::ResponseEnd},
};

/// How often a provider may pause one step.
const MAX_PAUSES: u32 = 32;

/// The open step: one response of the model, and the calls in it.
///
/// It owns the assistant message until it closes, and the message then moves to the history. It
/// closes only after all its calls have settled, so the history has a result for every call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) seq: Seq,
    pub(crate) time: Timestamp,
    pub(crate) message: Assistant,
    /// Whether it is the last step that the agent is allowed.
    pub(crate) last: bool,
    /// One for each local call that was accepted. Boxed, because a map's first node has room for eleven.
    pub(crate) accepted: BTreeMap<PartIndex, Box<CallRecord>>,
    pub(crate) response: Response,
    /// Whether a recovery has taken place since it began.
    pub(crate) recovered: bool,
    pauses: u32,
}

/// What the log knows of a step's response.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Response {
    Open,
    Whole(Finish),
    /// Its owner went away before it was known to be whole.
    Lost,
}

impl Step {
    pub(crate) fn call(&self, part: PartIndex) -> Option<&Call> {
        match self.message.parts.get(part)? {
            Part::Call(call) => Some(call),
            _ => None,
        }
    }

    pub(crate) fn unsettled(&self) -> impl Iterator<Item = (PartIndex, &Call)> {
        let calls = (0..self.message.parts.len()).filter_map(|part| Some((part, self.call(part)?)));
        calls.filter(|(_, call)| !call.state.is_settled())
    }

    pub(crate) fn has_local_calls(&self) -> bool {
        self.message.calls().any(|call| !call.hosted)
    }

    /// Whether its response or one of its calls has started and has no end in the log.
    pub(crate) fn is_in_flight(&self) -> bool {
        self.response == Response::Open || self.unsettled().any(|(_, call)| is_in_flight(call))
    }
}

/// Whether an unsettled call depends on the process that drives the session.
pub(crate) fn is_in_flight(call: &Call) -> bool {
    matches!(call.state, CallState::Pending | CallState::Running)
}

impl Decision {
    /// Starts the calls that may start, and closes the step once nothing of it is left.
    pub(crate) fn advance_step(&mut self, run: &mut Run) {
        if run.summarizer.is_some() {
            return;
        }
        let failed = matches!(&run.stream, Stream::Ended(ResponseEnd { result: Err(_), .. }));
        if !failed {
            self.start_deferred_calls(run);
        }
        if run.has_work_in_flight() {
            return;
        }
        match (run.take_response_end(), self.state.step.as_ref().map(|step| step.response)) {
            (Some(ResponseEnd { result: Err(error), usage }), _)
                if self.state.waits().next().is_some() =>
            {
                self.keep_waiting_after(error.failure, usage);
            }
            (Some(ResponseEnd { result: Err(error), usage }), _) => {
                self.handle_request_error(run, &error, usage)
            }
            (Some(ResponseEnd { result: Ok(finish), usage }), _) => {
                self.end_response(run, finish, usage)
            }
            (None, Some(Response::Whole(finish))) if self.is_step_settled() => {
                self.emit(E::StepEnded { finish, usage: Usage::default() });
            }
            (None, Some(Response::Lost)) if self.is_step_settled() => {
                self.fail_step(&recovery::restart(), Usage::default());
            }
            (None, _) => {}
        }
    }

    fn end_response(&mut self, run: &mut Run, finish: Finish, usage: Usage) {
        self.open_step(run);
        let paused = self.state.step.as_ref().filter(|_| finish == Finish::Pause);
        let finish = match paused {
            None => finish,
            Some(step) if step.has_local_calls() => Finish::ToolCalls,
            Some(step) if step.pauses >= MAX_PAUSES => {
                let message = format!("The provider paused more than {MAX_PAUSES} times in a step");
                return self.fail_step(&Failure::new(FailureKind::InvalidStream, message), usage);
            }
            Some(_) => return self.continue_paused_response(run, usage),
        };
        self.fail_calls(|call| call.hosted, &Failure::new(FailureKind::InvalidStream, UNSETTLED));
        let cut_off = Failure::new(FailureKind::InvalidCall, "The call's arguments were cut off");
        self.fail_calls(|call| call.state == CallState::Pending, &cut_off);
        self.emit(if self.is_step_settled() {
            E::StepEnded { finish, usage }
        } else {
            E::StepPaused { finish, usage, error: None }
        });
    }

    /// Failing the step would drop the results of work that its suspended calls have started. So the
    /// response counts as ending with those calls.
    fn keep_waiting_after(&mut self, error: Failure, usage: Usage) {
        self.fail_calls(|call| call.state.wait().is_none(), &error);
        self.emit(E::StepPaused { finish: Finish::ToolCalls, usage, error: Some(error) });
    }

    fn continue_paused_response(&mut self, run: &mut Run, usage: Usage) {
        let cause = Failure::new(FailureKind::InvalidStream, UNSETTLED);
        self.fail_calls(|call| call.state == CallState::Pending, &cause);
        self.emit(E::StepPaused { finish: Finish::Pause, usage, error: None });
        if run.is_working() {
            self.send_request(run);
        }
    }

    pub(crate) fn fail_step(&mut self, error: &Failure, usage: Usage) {
        self.fail_calls(|_| true, error);
        let usage = self.state.closing_usage(usage);
        self.emit(E::StepFailed { error: error.clone(), usage });
    }

    fn is_step_settled(&self) -> bool {
        self.state.step.as_ref().is_none_or(|step| step.unsettled().next().is_none())
    }
}

impl State {
    pub(crate) fn on_step_started(
        &mut self,
        event: &Event,
        origin: &str,
        last: bool,
        rows: &mut Rows,
    ) {
        self.on_step_closed(Finish::Error, Usage::default(), rows);
        let row = MessageRow { seq: event.seq, kind: MessageKind::Assistant, source_seq: None };
        rows.put(|| Change::Message(row));
        self.timer = None;
        self.recovery.on_step_started();
        self.context.last_assistant = Some(event.seq);
        self.step = Some(Step {
            seq: event.seq,
            time: event.time,
            message: Assistant::new(origin, Vec::new()),
            last,
            accepted: BTreeMap::new(),
            response: Response::Open,
            recovered: false,
            pauses: 0,
        });
    }

    pub(crate) fn amend_step(&mut self, event: &Event) {
        if let Some(step) = &mut self.step {
            transcript::amend(&mut step.message, &event.body);
        }
    }

    pub(crate) fn on_step_paused(&mut self, finish: Finish, usage: Usage) {
        let Some(step) = &mut self.step else { return };
        match finish {
            Finish::Pause => step.pauses = step.pauses.saturating_add(1),
            _ => step.response = Response::Whole(finish),
        }
        self.add_usage(usage);
    }

    pub(crate) fn on_step_closed(&mut self, finish: Finish, usage: Usage, rows: &mut Rows) {
        let Some(step) = self.step.take() else { return };
        self.add_usage(usage);
        self.withdraw_requests(|request| request.part.is_some(), rows);
        self.turn.count(&step, finish);
        self.count_failing_step(&step.message);
        if !step.recovered {
            self.recovery.attempts = 0;
        }
        let body = MessageBody::Assistant(step.message);
        self.context.push(Message::new(step.seq, step.time, body));
    }
}

#[cfg(test)]
mod tests;
