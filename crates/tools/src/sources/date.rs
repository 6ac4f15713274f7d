use std::{fmt, sync::Arc};

use abide_domain::ports::{BoxError, Clock, ContextSource};
use abide_schema::Profile;
use async_trait::async_trait;
use jiff::{Timestamp, tz::TimeZone};

/// Tells the model the date. It leaves out the time, so that it changes once a day.
#[derive(Clone)]
pub struct Date {
    clock: Arc<dyn Clock>,
    zone: TimeZone,
}

impl Date {
    /// The date in this machine's time zone.
    pub fn local(clock: Arc<dyn Clock>) -> Self {
        Self { clock, zone: TimeZone::system() }
    }

    /// The date in UTC, on which machines that share sessions agree.
    pub fn utc(clock: Arc<dyn Clock>) -> Self {
        Self { clock, zone: TimeZone::UTC }
    }
}

#[async_trait]
impl ContextSource for Date {
    fn key(&self) -> &str {
        "date"
    }

    async fn read(&self, _: &Profile) -> Result<Option<String>, BoxError> {
        let today = self.zone.to_datetime(Timestamp::from_millisecond(self.clock.now().0)?).date();
        Ok(Some(format!("Today is {}.", today.strftime("%A, %Y-%m-%d"))))
    }
}

impl fmt::Debug for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Date").field("zone", &self.zone).finish_non_exhaustive()
    }
}
