//! The wait before a request: after a transient error, or for a context source.

use std::time::Duration;

use abide_schema::{Reason, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Decision, Effect, Event, EventBody as E, State, machine::run::Run};

/// A run keeps its claim through a wait up to this long. For a longer one it ends, and the store's
/// due time brings the session back.
pub const LONGEST_HELD_WAIT: Duration = Duration::from_secs(5);
/// Nodes' clocks can differ by this much without any having been set back.
const CLOCK_SKEW: Duration = Duration::from_secs(2);

/// Holds the next request back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Timer {
    pub(crate) at: Timestamp,
    pub(crate) reason: Reason,
    /// The wait was meant to last from here to `at`.
    set_at: Timestamp,
    /// A user has asked for the request to be sent now.
    pub(crate) cut_short: bool,
}

impl Timer {
    pub(crate) fn new(event: &Event, at: Timestamp, reason: Reason) -> Self {
        Self { at, reason, set_at: event.time, cut_short: false }
    }

    pub(crate) fn clock_was_set_back(&self, now: Timestamp) -> bool {
        is_in_future(self.set_at, now)
    }
}

/// Whether a time that should be past is so far ahead of `now` that the clock must have changed.
pub(crate) fn is_in_future(time: Timestamp, now: Timestamp) -> bool {
    time.since(now) > CLOCK_SKEW
}

impl Decision {
    /// Has the next request sent now, if it waits for a timer.
    pub(crate) fn end_wait(&mut self) {
        if self.state.timer.as_ref().is_some_and(|timer| !timer.cut_short) {
            self.emit(E::WaitChanged { at: self.now.time });
            self.effects.push(Effect::Wake);
        }
    }

    /// Returns whether a timer holds the next request back.
    pub(crate) fn await_timer(&mut self, run: &mut Run) -> bool {
        let Some(timer) = &self.state.timer else { return false };
        if timer.cut_short || run.waited_until == Some(timer.at) {
            return false;
        }
        let mut at = timer.at;
        if timer.clock_was_set_back(self.now.time) {
            at = self.now.time + timer.at.since(timer.set_at);
            self.emit(E::WaitChanged { at });
        }
        match at.since(self.now.time) {
            Duration::ZERO => return false,
            wait if wait > LONGEST_HELD_WAIT => self.release(),
            _ => {
                run.wake_at = Some(at);
                run.expire_readings();
            }
        }
        true
    }
}

impl State {
    pub(crate) fn on_wait_changed(&mut self, event: &Event, new_time: Timestamp) {
        if let Some(timer) = &mut self.timer {
            if let Reason::Retry { at, .. } | Reason::ContextUnavailable { at, .. } =
                &mut timer.reason
            {
                *at = new_time;
            }
            timer.at = new_time;
            timer.set_at = event.time;
            timer.cut_short = new_time <= event.time;
        }
    }
}

#[cfg(test)]
mod tests;
