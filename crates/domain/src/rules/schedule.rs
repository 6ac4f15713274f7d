//! Prompts that a session sends itself at recurring times.
//!
//! A firing is an ordinary queued prompt, whose id comes from the schedule's name and time. A
//! schedule does not fire while its last prompt is unfinished, and then fires once for all the
//! times that have passed.

use std::sync::Arc;

use abide_schema::{Delivery, InvalidId, Prompt, PromptId, Schedule, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Decision, EventBody as E, Firing, Rejection, State};

const MAX_SCHEDULES: usize = 100;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ActiveSchedule {
    schedule: Schedule,
    last_prompt: Option<PromptId>,
}

/// The id of the prompt for the schedule's next firing.
pub fn firing_id(schedule: &Schedule) -> Result<PromptId, Rejection> {
    let id = format!("schedule:{}:{}", schedule.name, schedule.next.0);
    id.parse().map_err(|error: InvalidId| Rejection::Invalid(error.to_string()))
}

impl Decision {
    /// Setting a schedule to what it already is changes nothing, so a firing that is due stays due.
    pub(crate) fn set_schedule(&mut self, new: &Schedule) -> Result<(), Rejection> {
        self.state.check_is_root("have schedules")?;
        match self.state.schedules.get(&new.name).map(|old| &old.schedule) {
            Some(old)
                if (&old.cron, &old.timezone, &old.text)
                    == (&new.cron, &new.timezone, &new.text) => {}
            None if self.state.schedules.len() >= MAX_SCHEDULES => {
                let message =
                    format!("the session already has {MAX_SCHEDULES} schedules; remove some");
                return Err(Rejection::Conflict(message));
            }
            _ => self.emit(E::ScheduleSet { schedule: new.clone() }),
        }
        Ok(())
    }

    pub(crate) fn remove_schedule(&mut self, name: &str) -> Result<(), Rejection> {
        if !self.state.schedules.contains_key(name) {
            return Err(Rejection::NoSchedule(name.into()));
        }
        self.emit(E::ScheduleRemoved { name: name.into() });
        Ok(())
    }

    /// The inbox's limit does not apply, since each schedule has at most one prompt in it.
    pub(crate) fn fire_schedule(&mut self, name: &str, firing: Firing) -> Result<(), Rejection> {
        let active = self.state.schedules.get(name).cloned();
        let ActiveSchedule { schedule, last_prompt } =
            active.ok_or_else(|| Rejection::NoSchedule(name.into()))?;
        // An interrupt has left the last prompt in the inbox, and this one takes its place.
        if let Some(id) = last_prompt.filter(|id| self.state.open_input(id).is_some()) {
            self.emit(E::PromptCancelled { id });
        }
        let id = firing_id(&schedule)?;
        self.emit(E::ScheduleFired { name: name.into(), prompt: id.clone(), next: firing.next });
        if !firing.is_admitted {
            let prompt = Arc::new(Prompt::new(schedule.text));
            self.emit(E::PromptAdmitted {
                id,
                prompt,
                delivery: Delivery::Queue,
                request_execution: true,
            });
        }
        Ok(())
    }
}

impl State {
    /// Its schedules, by name.
    pub fn schedules(&self) -> impl Iterator<Item = &Schedule> {
        self.schedules.values().map(|active| &active.schedule)
    }

    /// The schedules whose last prompt is neither running nor about to.
    pub(crate) fn ready_schedules(&self) -> impl Iterator<Item = &Schedule> {
        let is_ready = |active: &&ActiveSchedule| {
            let last = active.last_prompt.as_ref().and_then(|id| self.open_input(id));
            last.is_none_or(|input| self.is_only_recorded(input))
        };
        self.schedules.values().filter(is_ready).map(|active| &active.schedule)
    }

    pub(crate) fn on_schedule_set(&mut self, schedule: &Schedule) {
        let last_prompt = self.schedules.remove(&schedule.name).and_then(|old| old.last_prompt);
        let active = ActiveSchedule { schedule: schedule.clone(), last_prompt };
        self.schedules.insert(schedule.name.clone(), active);
    }

    pub(crate) fn on_schedule_fired(&mut self, name: &str, prompt: &PromptId, next: Timestamp) {
        if let Some(active) = self.schedules.get_mut(name) {
            active.schedule.next = next;
            active.last_prompt = Some(prompt.clone());
        }
    }
}

#[cfg(test)]
mod tests;
