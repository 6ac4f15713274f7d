//! What an event adds to the totals by tenant, model and day.

use abide_schema::{Timestamp, Usage};

use crate::{
    EventBody as E, State,
    ports::{Location, Spending},
};

/// A provider can report any number, and a store's sums must not overflow.
const MAX_COUNT: u64 = 1 << 40;

/// What `event` has cost, given the `state` that it is about to be applied to.
pub(crate) fn of_event(state: &State, event: &E, time: Timestamp) -> Option<Spending> {
    let (model, usage) = match event {
        E::StepPaused { usage, .. } | E::StepEnded { usage, .. } | E::StepFailed { usage, .. } => {
            (state.step.as_ref()?.message.origin.as_str(), usage)
        }
        E::CompactionEnded { usage, .. } | E::CompactionFailed { usage, .. } => {
            (state.compaction.open.as_ref()?.origin.as_deref().unwrap_or("unknown"), usage)
        }
        E::UsageAdded { origin, usage } => (origin.as_str(), usage),
        _ => return None,
    };
    (usage.total() > 0).then(|| Spending {
        location: Location::of(&state.profile),
        model: model.to_owned(),
        day: Spending::day_of(time),
        usage: bounded(*usage),
    })
}

fn bounded(mut usage: Usage) -> Usage {
    let Usage { input, output, cache_read, cache_write, estimated, cost_micros, .. } = &mut usage;
    for count in [input, output, cache_read, cache_write, estimated].into_iter().chain(cost_micros)
    {
        *count = MAX_COUNT.min(*count);
    }
    usage
}
