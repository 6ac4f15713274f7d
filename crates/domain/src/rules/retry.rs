//! What follows a failed request: another model, a retry, a smaller request, or a failed step. Each is bounded.

use std::time::Duration;

use abide_schema::{Failure, FailureKind, ProviderError, Reason, Timestamp, Usage};
use serde::{Deserialize, Serialize};

use crate::{
    Decision, Event, EventBody as E, State,
    machine::run::Run,
    rules::{deadline, timer::Timer},
};

/// No retry comes sooner, whatever the provider or the policy says.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
pub(super) const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// The retries since the last successful step.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Retries {
    count: u32,
    /// The time of the first.
    since: Option<Timestamp>,
    /// The end of the longest outage that any runtime has agreed to wait out.
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<Timestamp>,
    /// The steps that failed after they had given output.
    pub(crate) failed_steps: u32,
}

impl Decision {
    /// A step's request has failed, and none of its tools is running.
    pub(crate) fn handle_request_error(
        &mut self,
        run: &mut Run,
        error: &ProviderError,
        usage: Usage,
    ) {
        if self.state.step.is_some() {
            return self.handle_error_after_output(run, error, usage);
        }
        if self.shrink_request(run, error) || self.try_again(run, error) {
            if usage.total() > 0 {
                self.emit(E::UsageAdded { origin: run.model().origin.to_string(), usage });
            }
            return;
        }
        let mut failure = error.failure.clone();
        let has_compacted = self.state.turn.attempts.compacted_on_overflow;
        if failure.kind == FailureKind::ContextOverflow && !has_compacted {
            failure.message += ". There is no earlier history to summarize: the system text, the \
                                tools and the prompt alone do not fit. Shorten them, or use a \
                                model with a larger context window";
        }
        self.fail_request(run, &failure, usage);
    }

    fn handle_error_after_output(&mut self, run: &Run, error: &ProviderError, usage: Usage) {
        // After a local call, the model could make the same call again. A policy that outlasts
        // outages goes on as recovery does, since the model sees the call's result.
        let has_no_calls = self.state.step.as_ref().is_none_or(|step| step.accepted.is_empty());
        let may_go_on = has_no_calls || self.outage_limit().is_some();
        // Each of these is paid for and stays in the context, so no policy repeats them for long.
        let has_tries = self.state.turn.attempts.retries.failed_steps < self.policy.max_retries;
        let next_try = if may_go_on && has_tries {
            self.next_try(run, error)
        } else {
            self.skip_model(run, error)
        };
        self.fail_step(&error.failure, usage);
        next_try.into_iter().for_each(|event| self.emit(event));
    }

    /// Takes out what the provider has refused, or summarizes. Returns whether it could.
    fn shrink_request(&mut self, run: &mut Run, error: &ProviderError) -> bool {
        let attempts = &self.state.turn.attempts;
        let failure = error.failure.clone();
        if error.refused_reasoning && !attempts.dropped_reasoning {
            self.emit(E::ReasoningDropped { error: failure });
            return true;
        }
        if error.refused_images && !attempts.dropped_images {
            self.emit(E::ImagesDropped { error: failure });
            return true;
        }
        let may_compact =
            failure.kind == FailureKind::ContextOverflow && !attempts.compacted_on_overflow;
        (may_compact && self.start_compaction(run, Some(failure.clone())))
            || self.drop_new_pdfs(run.model(), failure)
    }

    fn try_again(&mut self, run: &Run, error: &ProviderError) -> bool {
        self.next_try(run, error).map(|event| self.emit(event)).is_some()
    }

    /// The event that sends the request to the next model, or else schedules a retry, if either may
    /// follow `error`.
    pub(crate) fn next_try(&self, run: &Run, error: &ProviderError) -> Option<E> {
        self.skip_model(run, error).or_else(|| {
            let error = self.error_of_round(run, error);
            self.may_retry(&error).then(|| self.retry(&error))
        })
    }

    /// Records a request that gave no output as a failed step.
    pub(crate) fn fail_request(&mut self, run: &Run, failure: &Failure, usage: Usage) {
        self.open_step(run);
        self.fail_step(failure, usage);
    }

    fn may_retry(&self, error: &ProviderError) -> bool {
        error.failure.kind == FailureKind::Transient
            && (self.state.turn.attempts.retries.count < self.policy.max_retries
                || (!error.model_mistake
                    && self.outage_limit().is_some_and(|limit| self.now.time < limit)))
    }

    /// Until when transient errors are retried past `max_retries`. A runtime with a shorter limit,
    /// such as a command beside a server, must not fail a prompt that another would have kept.
    fn outage_limit(&self) -> Option<Timestamp> {
        let Retries { since, until, .. } = self.state.turn.attempts.retries;
        let since = since.unwrap_or(self.now.time);
        self.policy.max_outage.map(|limit| deadline::after(since, limit)).max(until)
    }

    /// The error that the next request follows, if the runner may skip that request because the
    /// provider is failing for others too. It may not if a skip could fail the prompt, or if a user
    /// has asked for the request.
    pub(crate) fn skippable_retry(&self) -> Option<Failure> {
        let has_time = self.now.time + self.policy.retry_cap < self.outage_limit()?;
        match &self.state.timer {
            Some(Timer { reason: Reason::Retry { error, .. }, cut_short: false, .. })
                if has_time =>
            {
                Some(error.clone())
            }
            _ => None,
        }
    }

    fn retry(&self, error: &ProviderError) -> E {
        let attempt = self.state.turn.attempts.retries.count.saturating_add(1);
        let wait = match error.retry_after {
            Some(asked) => asked.min(LONGEST_RETRY_AFTER),
            None => self.jitter(doubling(self.policy.retry_base, attempt, self.policy.retry_cap)),
        };
        let at = self.now.time + wait.max(SHORTEST_WAIT);
        let until = self.outage_limit();
        E::Retried { attempt, error: error.failure.clone(), at, until }
    }

    /// Between half of `wait` and all of it.
    fn jitter(&self, wait: Duration) -> Duration {
        wait / 2 + wait / 2 / 255 * u32::from(self.now.entropy as u8)
    }
}

/// `base` for attempt 1, and twice as long for each later one, up to `cap`.
pub(crate) fn doubling(base: Duration, attempt: u32, cap: Duration) -> Duration {
    base.saturating_mul(2_u32.saturating_pow(attempt.saturating_sub(1))).min(cap)
}

impl State {
    pub(crate) fn on_retried(
        &mut self,
        event: &Event,
        attempt: u32,
        error: &Failure,
        at: Timestamp,
        until: Option<Timestamp>,
    ) {
        self.timer = Some(Timer::new(event, at, Reason::Retry { at, error: error.clone() }));
        self.turn.attempts.retries.count = attempt;
        self.turn.attempts.retries.until = until;
        self.turn.attempts.retries.since.get_or_insert(event.time);
        self.forget_fallback();
        self.turn.ask_again();
    }

    pub(crate) fn on_reasoning_dropped(&mut self) {
        self.turn.attempts.dropped_reasoning = true;
        self.context.drop_reasoning();
    }

    pub(crate) fn on_images_dropped(&mut self) {
        self.turn.attempts.dropped_images = true;
        self.context.drop_images();
    }
}

#[cfg(test)]
mod tests;
