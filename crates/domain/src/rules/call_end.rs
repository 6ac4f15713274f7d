//! What a call that runs here reports: its progress, and then how it has ended.

use std::time::Duration;

use abide_schema::{Failure, FailureKind, PartIndex, RequestId, Timestamp};

use crate::{
    Decision, EventBody as E, State, ToolEnd,
    machine::run::{Execution, Run},
    ports::ToolError,
    rules::{call::UNKNOWN_OUTCOME, limits},
    text::{clip, headline},
};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
pub(super) const MAX_PROGRESS_REPORTS: u32 = 1000;
const PROGRESS_CHARACTERS: usize = 200;
pub(super) const MAX_QUESTIONS: usize = 32;
/// How often a call is cut off before it is no longer run again without a crash in between.
const MAX_CUT_OFFS: u32 = 2;
const MAX_PANIC_BYTES: usize = 2000;

impl Decision {
    pub(crate) fn report_progress(&mut self, run: &Run, part: PartIndex, text: &str) {
        // The call may have been accepted before its guards were deployed.
        let is_result_guarded =
            self.tool_of(run, part).is_some_and(|tool| run.agent.guarded.has_after(&tool.name));
        if run.calls.contains_key(&part) && !is_result_guarded {
            self.record_progress(part, text);
        }
    }

    /// Progress quotes a tool's output, so none is stored for a call whose output guards rewrite.
    pub(crate) fn record_progress(&mut self, part: PartIndex, text: &str) {
        let due = self.state.call_record(part).is_some_and(|record| {
            !record.result_guarded
                && record.reports < MAX_PROGRESS_REPORTS
                && record.reported_at.is_none_or(|at| self.now.time.since(at) >= PROGRESS_INTERVAL)
        });
        if due {
            self.emit(E::ToolProgress { part, text: headline(text, PROGRESS_CHARACTERS) });
        }
    }

    pub(crate) fn end_call(&mut self, run: &mut Run, part: PartIndex, end: &ToolEnd) {
        let Some(execution) = run.calls.remove(&part) else { return };
        if self.state.was_called_back(part) {
            return;
        }
        let cancelled = execution == Execution::Cancelled;
        let (kind, message) = match end.clone() {
            ToolEnd::Returned(Ok(mut output)) => {
                if let Some(todos) = output.todos.take() {
                    self.emit(E::TodoUpdated { todos });
                }
                return self.emit(E::ToolSuccess { part, output, opaque: None, by: None });
            }
            ToolEnd::Returned(Err(ToolError::Ask(question))) => {
                let asked = self.state.call_record(part).map_or(0, |record| record.answers.len());
                let fault = match limits::check_question(&question) {
                    Err(cause) => format!("The tool's question cannot be asked: {cause}."),
                    Ok(()) if asked >= MAX_QUESTIONS => {
                        format!("The tool asked more than {MAX_QUESTIONS} questions.")
                    }
                    Ok(()) => {
                        let id = RequestId::from_bits(self.unique_bits());
                        let expires_at = self.expiry(self.tool_of(run, part));
                        return self.emit(E::QuestionAsked {
                            id,
                            part: Some(part),
                            question,
                            expires_at,
                        });
                    }
                };
                (FailureKind::Tool, fault)
            }
            ToolEnd::Returned(Err(ToolError::NeedsApproval(reason))) => {
                match self.escalate(part, reason) {
                    Ok(()) => return,
                    Err(fault) => (FailureKind::Tool, fault),
                }
            }
            ToolEnd::Returned(Err(ToolError::Suspend(suspension))) => {
                match self.suspend_call(run, part, &suspension) {
                    Ok(()) => return,
                    Err(refusal) => (refusal.kind, refusal.message),
                }
            }
            // A shutdown cancelled it. Recovery will treat it as it does a call that a crash cut off.
            _ if cancelled && !self.state.stopping => return,
            ToolEnd::Returned(Err(ToolError::UnknownOutcome(cause))) => {
                let has_tries =
                    self.state.call_record(part).is_some_and(|it| it.cut_offs < MAX_CUT_OFFS);
                if has_tries && !cancelled && self.is_repeatable(run, part) {
                    return self.emit(E::ToolRetried { part, cause });
                }
                if !cancelled && self.await_possible_callback(run, part) {
                    return;
                }
                (FailureKind::UnknownOutcome, format!("{UNKNOWN_OUTCOME}\n{cause}"))
            }
            ToolEnd::Returned(Err(ToolError::InvalidInput(cause))) => {
                (FailureKind::InvalidCall, format!("The arguments are not valid: {cause}"))
            }
            ToolEnd::Returned(Err(ToolError::Failed(said))) if cancelled => {
                (FailureKind::Interrupted, format!("The user interrupted the call.\n{said}"))
            }
            ToolEnd::Returned(Err(ToolError::Failed(said))) => (FailureKind::Tool, said),
            ToolEnd::TimedOut(said) => {
                let said = said.unwrap_or_else(|| UNKNOWN_OUTCOME.into());
                (FailureKind::Timeout, format!("The call ran past its time limit.\n{said}"))
            }
            ToolEnd::Panicked(said) => {
                (FailureKind::Tool, format!("The tool panicked: {}", clip(&said, MAX_PANIC_BYTES)))
            }
            ToolEnd::Dropped => (FailureKind::UnknownOutcome, UNKNOWN_OUTCOME.into()),
        };
        self.emit(E::ToolFailed {
            part,
            error: Failure::new(kind, message),
            opaque: None,
            by: None,
        });
    }
}

impl State {
    pub(crate) fn on_progress(&mut self, part: PartIndex, time: Timestamp) {
        if let Some(record) = self.call_record_mut(part) {
            record.reports = record.reports.saturating_add(1);
            record.reported_at = Some(time);
        }
    }
}
