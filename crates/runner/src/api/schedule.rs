//! Prompts that a session sends itself at recurring times.

use abide_domain::{Action, Rejection};
use abide_schema::{Schedule, Timestamp};

use crate::{Error, Session, cron};

/// Checks the arguments of [`Session::set_schedule`] before any session is made for them.
pub fn check_schedule(name: &str, cron: &str, timezone: &str, text: &str) -> Result<(), Rejection> {
    new_schedule(name, cron, timezone, text.into(), Timestamp::EPOCH).map(drop)
}

fn new_schedule(
    name: &str,
    cron: &str,
    timezone: &str,
    text: String,
    now: Timestamp,
) -> Result<Schedule, Rejection> {
    let mut schedule = Schedule::new(name.into(), cron.into(), timezone.into(), text, now);
    abide_domain::check_schedule(&schedule)?;
    schedule.next = cron::next_firing(cron, timezone, now)?;
    Ok(schedule)
}

impl Session {
    /// Has the session queue `text` as a prompt whenever `cron` fires in `timezone`, such as
    /// `0 9 * * MON-FRI` in `Europe/Paris`. It replaces any schedule of the same name.
    ///
    /// Each firing is one prompt, however many runtimes are up. Firings that are missed, or that
    /// find the last one unfinished, become one.
    pub async fn set_schedule(
        &self,
        name: &str,
        cron: &str,
        timezone: &str,
        text: impl Into<String>,
    ) -> Result<Schedule, Error> {
        let schedule =
            new_schedule(name, cron, timezone, text.into(), self.runtime.shared.clock.now())?;
        self.act(Action::SetSchedule(schedule)).await?;
        self.schedule(name).await
    }

    /// Stops a schedule. A prompt that it has already sent still runs.
    pub async fn remove_schedule(&self, name: &str) -> Result<(), Error> {
        self.act(Action::RemoveSchedule(name.into())).await
    }

    /// The schedule of this name, which must exist.
    pub async fn schedule(&self, name: &str) -> Result<Schedule, Error> {
        let found = self.schedules().await?.into_iter().find(|schedule| schedule.name == name);
        Ok(found.ok_or_else(|| Rejection::NoSchedule(name.into()))?)
    }

    /// Its schedules, by name.
    pub async fn schedules(&self) -> Result<Vec<Schedule>, Error> {
        Ok(self.log().state().await?.schedules().cloned().collect())
    }
}
