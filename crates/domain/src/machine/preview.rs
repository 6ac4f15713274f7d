//! The request that a session would send next. The ordinary rules make it, in a decision that is
//! then dropped.

use std::sync::Arc;

use abide_schema::{Delivery, Prompt, PromptId};

use super::run::Run;
use crate::{
    Decision, Effect, Environment, EventBody as E, Now, ProviderRequest, Rejection, check_prompt,
};

/// Stands for the prompt that an idle session has yet to get.
const PLACEHOLDER: &str = "(your next prompt)";

/// Who has the session's claim.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    /// Nobody.
    None,
    /// A runtime that is running it.
    Live,
    /// One that has died or handed over.
    Gone,
}

impl Decision {
    /// What the model would be sent if the session were resumed now, after a prompt with `text`.
    pub fn next_request(
        mut self,
        environment: &Environment,
        text: Option<&str>,
        owner: Owner,
        now: Now,
    ) -> Result<ProviderRequest, Rejection> {
        self.now = now;
        self.state.check_supported()?;
        self.resume()?;
        if let Some(text) = text.or(self.state.is_idle().then_some(PLACEHOLDER)) {
            let prompt = Arc::new(Prompt::new(text));
            check_prompt(&prompt)?;
            let id = PromptId::from_bits(self.unique_bits());
            self.emit(E::PromptAdmitted {
                id,
                prompt,
                delivery: Delivery::Steer,
                request_execution: true,
            });
        }
        let mut run = Run::default();
        run.prepare(environment);
        if owner == Owner::Gone || (owner == Owner::None && self.state.was_cut_off()) {
            self.recover(&run);
        }
        self.advance(&mut run);
        let request = self.effects.into_iter().find_map(|effect| match effect {
            Effect::Request(request, _) => Some(request),
            _ => None,
        });
        request.ok_or_else(|| {
            let why = match self.state.row().and_then(|row| row.details.reason) {
                Some(reason) => reason.to_string(),
                None => "it depends on a response or a result that has yet to come".into(),
            };
            Rejection::Conflict(format!("the session has no next request now: {why}"))
        })
    }
}
