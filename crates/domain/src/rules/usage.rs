//! Prices every response, and makes sure that it counts: also one whose server reports no usage, and
//! one whose owner dies before the step or compaction closes.

use abide_schema::Usage;

use crate::{
    Decision, EventBody as E, State,
    context::tokens,
    machine::run::{Run, Stream},
};

impl Decision {
    /// What the response that has just ended cost. One that failed before any output, and reported
    /// nothing, costs nothing.
    pub(crate) fn priced(&self, run: &Run, mut usage: Usage, is_whole: bool) -> Usage {
        let (model, time) = (run.model(), self.now.time);
        let State { step, profile, .. } = &*self.state;
        if usage.total() > 0 {
            usage.cost_micros = model.cost_micros(&usage, time);
        } else if (is_whole || step.is_some())
            && (profile.setup.token_budget.is_some()
                || profile.tenant.is_some()
                || model.has_price(time))
        {
            let estimate = self.estimate(run);
            usage.estimated = estimate.total();
            usage.cost_micros = model.cost_micros(&estimate, time);
        }
        usage
    }

    fn estimate(&self, run: &Run) -> Usage {
        let State { step, context, .. } = &*self.state;
        match &run.summarizer {
            Some(summarizer) => summarizer.estimated_usage(),
            None => {
                let output = step.as_ref().map_or(0, |step| tokens::of_output(&step.message));
                Usage::new(context.size(&run.agent), output)
            }
        }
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
        self.count_cost(&usage);
        self.open_usage = Usage::default();
    }
}

#[cfg(test)]
mod tests;
