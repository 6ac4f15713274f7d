//! A model whose calls keep failing is told so, and then stopped.

use abide_schema::{Assistant, Call, CallState, Failure, FailureKind, MessageBody, MessageKind};

use crate::{Decision, EventBody as E, State};

impl Decision {
    /// The failure of a turn that has reached the limit.
    pub(crate) fn failing_calls_fault(&self) -> Option<Failure> {
        let steps = self.state.turn.failing_steps;
        let message = || format!("Every tool call failed in the last {steps} steps");
        (steps >= self.policy.max_failing_steps?.max(1))
            .then(|| Failure::new(FailureKind::StepLimit, message()))
    }

    /// Warns the model once, when it has used a quarter of the limit.
    pub(crate) fn point_out_failing_calls(&mut self) {
        let Some(limit) = self.policy.max_failing_steps else { return };
        let steps = self.state.turn.failing_steps;
        let last = self.state.context.history.last();
        let follows_step = last.is_some_and(|last| last.body.kind() == MessageKind::Assistant);
        if steps == limit.div_ceil(4).max(2) && follows_step {
            let text = format!(
                "Every tool call failed in your last {steps} steps. Read the errors, and try \
                 something else or say what is in the way. You are stopped after {limit} such steps."
            );
            self.emit(E::Synthetic { text });
        }
    }
}

impl State {
    /// Counts a step that is closing, before it joins the history.
    pub(crate) fn count_failing_step(&mut self, step: &Assistant) {
        let mut calls = step.calls().filter(|call| !call.hosted).peekable();
        if calls.peek().is_some() {
            let all_failed = calls.all(|call| self.has_failed(call));
            let steps = &mut self.turn.failing_steps;
            *steps = if all_failed { steps.saturating_add(1) } else { 0 };
        }
    }

    /// Commands fail all through ordinary work, so one counts only if it repeats the last step's.
    fn has_failed(&self, call: &Call) -> bool {
        match &call.state {
            CallState::Completed { output } => output.unsuccessful && self.repeats_last_step(call),
            _ => true,
        }
    }

    fn repeats_last_step(&self, call: &Call) -> bool {
        let last = self.context.history.iter().rev().find_map(|message| match &message.body {
            MessageBody::Assistant(step) => Some(step),
            _ => None,
        });
        last.into_iter().flat_map(Assistant::calls).any(|earlier| {
            (&earlier.name, &earlier.arguments, &earlier.state)
                == (&call.name, &call.arguments, &call.state)
        })
    }
}

#[cfg(test)]
mod tests;
