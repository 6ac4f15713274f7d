//! A step: one response and its tools. It has one terminal event, after all its calls have settled.

use std::collections::BTreeMap;

use abide_schema::{
    Assistant, Call, CallState, Failure, FailureKind, Finish, Message, MessageBody, MessageKind,
    Part, PartIndex, Seq, Timestamp, Usage,
};
use serde::{Deserialize, Serialize};

use crate::{
    Decision, Event, EventBody as E, State,
    call::Ticket,
    evolve::Rows,
    projection::{Change, MessageRow},
    recovery,
    response::Ending,
    run::Run,
    stream::UNSETTLED,
    transcript,
};

/// How often a provider may pause one step.
const MAX_PAUSES: u32 = 32;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) seq: Seq,
    pub(crate) time: Timestamp,
    pub(crate) message: Assistant,
    /// The last that the agent is allowed.
    pub(crate) last: bool,
    /// One for each local call that was accepted.
    pub(crate) tickets: BTreeMap<PartIndex, Ticket>,
    pub(crate) response: Response,
    /// It has outlived the owner that began it.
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

    /// Whether something may be happening that the log has not heard the end of.
    pub(crate) fn is_in_flight(&self) -> bool {
        self.response == Response::Open
            || self.unsettled().any(|(_, call)| call.state != CallState::Deferred)
    }
}

impl Decision {
    /// Starts the calls that may start, and closes the step once nothing of it is left.
    pub(crate) fn advance_step(&mut self, run: &mut Run) {
        if run.summarizer.is_some() {
            return;
        }
        let failed = run.ending.as_ref().is_some_and(|ending| ending.result.is_err());
        if !failed {
            self.start_deferred_calls(run);
        }
        if !run.is_quiet() {
            return;
        }
        match (run.ending.take(), self.state.step.as_ref().map(|step| step.response)) {
            (Some(Ending { result: Err(error), usage }), _) => self.remedy(run, &error, usage),
            (Some(Ending { result: Ok(finish), usage }), _) => {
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
        let Some(step) = &self.state.step else { return };
        let finish = match finish {
            Finish::Pause if step.has_local_calls() => Finish::ToolCalls,
            Finish::Pause if step.pauses >= MAX_PAUSES => {
                let message = format!("The provider paused more than {MAX_PAUSES} times in a step");
                return self.fail_step(&Failure::new(FailureKind::InvalidStream, message), usage);
            }
            Finish::Pause => {
                let cause = Failure::new(FailureKind::InvalidStream, UNSETTLED);
                self.fail_calls(|call| call.state == CallState::Pending, &cause);
                self.emit(E::StepPaused { finish, usage });
                if !run.draining {
                    self.send_request(run);
                }
                return;
            }
            other => other,
        };
        self.fail_calls(|call| call.hosted, &Failure::new(FailureKind::InvalidStream, UNSETTLED));
        let cut_off = Failure::new(FailureKind::InvalidCall, "The call's arguments were cut off");
        self.fail_calls(|call| call.state == CallState::Pending, &cut_off);
        self.emit(if self.is_step_settled() {
            E::StepEnded { finish, usage }
        } else {
            E::StepPaused { finish, usage }
        });
    }

    pub(crate) fn fail_step(&mut self, error: &Failure, usage: Usage) {
        self.fail_calls(|_| true, error);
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
        self.context.last_assistant = Some(event.seq);
        self.step = Some(Step {
            seq: event.seq,
            time: event.time,
            message: Assistant::new(origin, Vec::new()),
            last,
            tickets: BTreeMap::new(),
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
        self.usage += usage;
        match finish {
            Finish::Pause => step.pauses = step.pauses.saturating_add(1),
            _ => step.response = Response::Whole(finish),
        }
    }

    pub(crate) fn on_step_closed(&mut self, finish: Finish, usage: Usage, rows: &mut Rows) {
        let Some(step) = self.step.take() else { return };
        self.usage += usage;
        self.withdraw_requests(|request| request.part.is_some(), rows);
        self.turn.count(&step, finish);
        if !step.recovered {
            self.recovery.attempts = 0;
        }
        let body = MessageBody::Assistant(step.message);
        self.context.push(Message::new(step.seq, step.time, body));
    }
}
