//! The table of all that happens at a time, and what happens then.
//!
//! The table is computed from the state, so it cannot disagree with it. Acting on a deadline needs
//! no claim: any runtime of the pool does it, also beside a run and while the session is parked.
//! The wait before a request is not in the table, because only a run can end it: see `timer`.

use std::time::Duration;

use abide_schema::{PartIndex, PromptId, RequestId, Timestamp, Wait};

use crate::{Decision, Effect, EventBody as E, Lookup, Rejection, State};

/// What a time is the end of.
enum Deadline {
    /// The time that a child session has for its task.
    Task,
    Request(RequestId),
    Call(PartIndex, Wait),
    Prompt(PromptId),
    Schedule(String),
}

/// The time `duration` after `now`.
pub(crate) fn after(now: Timestamp, duration: Duration) -> Timestamp {
    (now + duration).min(Timestamp::LATEST)
}

impl Decision {
    /// Acts on the deadlines in their order. One can add or remove another, as a steering prompt
    /// does with that of a sleep.
    pub(crate) fn fire_deadlines(&mut self, lookup: &Lookup) -> Result<(), Rejection> {
        let now = self.now.time;
        let mut firings = lookup.firings.clone();
        loop {
            let passed = self.state.deadlines().filter(|(at, _)| *at <= now);
            let Some((_, deadline)) = passed.min_by_key(|(at, _)| *at) else { return Ok(()) };
            match deadline {
                Deadline::Task => self.interrupt(),
                Deadline::Request(id) => self.emit(E::RequestExpired { id }),
                Deadline::Call(part, wait) => self.resolve_by_deadline(part, &wait),
                Deadline::Prompt(id) => self.emit(E::ExecutionRequested { id }),
                Deadline::Schedule(name) => {
                    self.fire_schedule(&name, firings.remove(&name).ok_or(Rejection::Stale)?)?;
                }
            }
            self.effects.push(Effect::Wake);
        }
    }
}

impl State {
    /// The earliest time in the table.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.deadlines().map(|(at, _)| at.max(Timestamp::EPOCH)).min()
    }

    fn deadlines(&self) -> impl Iterator<Item = (Timestamp, Deadline)> {
        let task = self.task_deadline().map(|at| (at, Deadline::Task));
        let requests = self.requests.iter().filter_map(|request| {
            Some((request.expires_at?, Deadline::Request(request.id.clone())))
        });
        let calls = self.waits().filter_map(|(part, wait)| {
            Some((self.deadline_of(wait)?, Deadline::Call(part, wait.clone())))
        });
        let prompts = self.delayed.iter().map(|(id, at)| (*at, Deadline::Prompt(id.clone())));
        let schedules =
            self.ready_schedules().map(|it| (it.next, Deadline::Schedule(it.name.clone())));
        // An interrupt has already won against the waits, and a staged revert lets no work begin.
        let waits = task.into_iter().chain(requests).chain(calls).filter(|_| !self.stopping);
        waits.chain(prompts.chain(schedules).filter(|_| self.revert.is_none()))
    }
}

#[cfg(test)]
mod tests;
