//! When a model is unavailable, the agent's next one is asked at once.
//!
//! A *round* asks each model once. If all of them fail, the ordinary retries apply, and each retry
//! is a new round from the first model. A session keeps to a model that has answered, so that its
//! cache pays off, until it is time to try the first one again.

use abide_schema::{Failure, FailureKind, ProviderError, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Decision, EventBody as E, State,
    machine::run::Run,
    rules::{deadline, retry::LONGEST_RETRY_AFTER},
};

/// The model that stands in for the agent's first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fallback {
    /// Two servers can have the same origin, and a deploy can change what is at a position. So it
    /// takes both to name a model.
    origin: String,
    position: usize,
    until: Timestamp,
}

/// The models that have failed since the last step or retry.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Round {
    skipped: usize,
    /// An error of theirs that may pass.
    transient: Option<Failure>,
}

impl Decision {
    /// Sets the model of the run's next request.
    pub(crate) fn choose_model(&mut self, run: &mut Run) {
        let is_over = self.state.fallback.as_ref().is_some_and(|it| it.until <= self.now.time);
        if is_over && self.state.turn.attempts.round.skipped == 0 {
            self.emit(E::ModelRestored {});
        }
        let still_stands = |fallback: &&Fallback| {
            run.agent.models().nth(fallback.position).is_some_and(|model| {
                *model.origin == fallback.origin && self.unpriced_model(model).is_none()
            })
        };
        let fallback = self.state.fallback.as_ref().filter(still_stands);
        run.model_position = fallback.map_or(0, |fallback| fallback.position);
    }

    /// The event that moves on to the next model, if `error` calls for that and the round has one left.
    pub(crate) fn skip_model(&self, run: &Run, error: &ProviderError) -> Option<E> {
        // After a switch of model or agent, the run's list is not the one that the next request has.
        if !is_unavailable(run, error) || run.revision != self.state.revision {
            return None;
        }
        let models = run.agent.models().enumerate();
        let usable = Vec::from_iter(models.filter(|(_, it)| self.unpriced_model(it).is_none()));
        if self.state.turn.attempts.round.skipped.saturating_add(1) >= usable.len() {
            return None;
        }
        let later = usable.iter().find(|(position, _)| *position > run.model_position);
        let &(position, next) = later.or(usable.first())?;
        let until = match &self.state.fallback {
            Some(fallback) if run.model_position > 0 => fallback.until,
            _ => {
                let asked = error.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
                deadline::after(self.now.time, self.policy.fallback_for.max(asked))
            }
        };
        Some(E::ModelSkipped {
            error: error.failure.clone(),
            next: next.origin.to_string(),
            position,
            until,
        })
    }

    /// The error that decides on a retry, once the last model of a round has failed with `last`.
    pub(crate) fn error_of_round(&self, run: &Run, last: &ProviderError) -> ProviderError {
        let round = &self.state.turn.attempts.round;
        let mut error = last.clone();
        if let Some(transient) = round.transient.as_ref().filter(|_| is_unavailable(run, last)) {
            if error.failure.kind != FailureKind::Transient {
                error.failure = transient.clone();
            }
            // The other model may be back long before this one.
            error.retry_after = error.retry_after.map(|wait| wait.min(self.policy.retry_cap));
        }
        error
    }
}

/// A fallback that cannot serve the request at all counts too. It must not fail a prompt that the
/// first model would have answered after a retry.
fn is_unavailable(run: &Run, error: &ProviderError) -> bool {
    match error.failure.kind {
        FailureKind::Transient => !error.model_mistake,
        FailureKind::Quota => true,
        FailureKind::Interrupted => false,
        _ => run.model_position > 0,
    }
}

impl State {
    pub(crate) fn on_model_skipped(
        &mut self,
        error: &Failure,
        next: &str,
        position: usize,
        until: Timestamp,
    ) {
        self.fallback = (position > 0).then(|| Fallback { origin: next.into(), position, until });
        let round = &mut self.turn.attempts.round;
        round.skipped = round.skipped.saturating_add(1);
        if error.kind == FailureKind::Transient {
            round.transient = Some(error.clone());
        }
        self.turn.ask_again();
    }

    /// Has the next request begin a round at the first model.
    pub(crate) fn forget_fallback(&mut self) {
        self.fallback = None;
        self.turn.attempts.round = Round::default();
    }
}

#[cfg(test)]
mod tests;
