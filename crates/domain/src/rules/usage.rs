//! Makes sure that every response counts against the budget: one whose server reports no usage, and
//! one whose owner dies before the step or compaction closes.

use abide_schema::Usage;

use crate::{
    Decision, EventBody as E, State,
    context::tokens,
    machine::run::{Run, Stream},
};

impl Decision {
    /// What the response that has just ended cost. One that failed before any output costs nothing.
    pub(crate) fn reported_or_estimated(
        &self,
        run: &Run,
        mut usage: Usage,
        is_whole: bool,
    ) -> Usage {
        let State { step, context, profile, .. } = &self.state;
        if usage.total() == 0
            && profile.setup.token_budget.is_some()
            && (is_whole || step.is_some())
        {
            usage.estimated = match &run.summarizer {
                Some(summarizer) => summarizer.estimated_tokens(),
                None => {
                    let output = step.as_ref().map_or(0, |step| tokens::of_output(&step.message));
                    context.size(&run.agent).saturating_add(output)
                }
            };
        }
        usage
    }

    /// Logs usage that so far only the run knows.
    pub(crate) fn report_open_usage(&mut self, run: &Run) {
        let mut usage = run.summarizer.as_ref().map(|it| it.usage).unwrap_or_default();
        if let Stream::Ended(end) = &run.stream {
            usage += end.usage;
        }
        if self.state.open_message().is_some() && usage.total() > self.state.open_usage.total() {
            self.emit(E::UsageReported { usage });
        }
    }
}

impl State {
    /// The usage with which to close the open step or compaction. A run that has taken it over does
    /// not know what it cost, and gives nothing.
    pub(crate) fn closing_usage(&self, known: Usage) -> Usage {
        if known.total() >= self.open_usage.total() { known } else { self.open_usage }
    }

    pub(crate) fn on_usage_reported(&mut self, usage: Usage) {
        self.open_usage = usage;
    }

    /// Adds the usage of an event that pauses or closes a step or a compaction.
    pub(crate) fn add_usage(&mut self, usage: Usage) {
        self.usage += usage;
        self.open_usage = Usage::default();
    }
}

#[cfg(test)]
mod tests;
