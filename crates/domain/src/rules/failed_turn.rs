//! Running a failed turn again.
//!
//! A retry is an input like any prompt, so it has a receipt and an outcome of its own, and is
//! admitted once for its id. It has no text, so the model is sent the conversation as it stands.

use std::sync::Arc;

use abide_schema::{Delivery, Failure, Input, Prompt, PromptId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Admission, Decision, Event, EventBody as E, Lookup, Rejection, State, machine::evolve::Rows,
};

/// What is kept of the last turn, if that failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FailedTurn {
    pub(crate) error: Failure,
    /// The last schema that its prompts gave for the answer.
    output_schema: Option<Arc<Value>>,
}

impl FailedTurn {
    pub(crate) fn new(error: &Failure, inputs: &[Input]) -> Self {
        let schema = inputs.iter().rev().find_map(|input| input.prompt.output_schema.clone());
        Self { error: error.clone(), output_schema: schema.map(Arc::new) }
    }
}

impl Decision {
    pub(crate) fn retry_turn(
        &mut self,
        id: &PromptId,
        lookup: &Lookup,
    ) -> Result<Input, Rejection> {
        if self.state.input(id, lookup)?.is_none() {
            self.check_takes_input()?;
            let refuse = |why: &str| Err(Rejection::Conflict(why.into()));
            let output_schema = match &self.state.failure {
                _ if !self.state.is_idle() => {
                    return refuse(
                        "the session is working; wait for it, or resume it to end a wait",
                    );
                }
                None => return refuse("the session's last turn did not fail; send a new prompt"),
                Some(failed) => failed.output_schema.as_deref().cloned(),
            };
            self.emit(E::RetryAdmitted { id: id.clone(), output_schema });
        }
        // From here on it is a repeat of an admission.
        match self.state.input(id, lookup)?.filter(|input| input.is_retry()) {
            Some(Input { prompt, delivery, .. }) => {
                let repeat = Admission {
                    id: id.clone(),
                    prompt: prompt.clone(),
                    delivery: *delivery,
                    resume: true,
                };
                self.admit(&repeat, lookup)
            }
            None => Err(Rejection::PromptConflict(id.clone())),
        }
    }
}

impl State {
    pub(crate) fn on_retry_admitted(
        &mut self,
        event: &Event,
        id: &PromptId,
        output_schema: Option<&Value>,
        rows: &mut Rows,
    ) {
        let mut prompt = Prompt::default();
        prompt.output_schema = output_schema.cloned();
        self.on_admitted(event, id, &Arc::new(prompt), Delivery::Steer, true, rows);
    }
}

#[cfg(test)]
mod tests;
