//! What has been spent, by tenant, model or day.

use std::path::PathBuf;

use abide_domain::{
    Rejection,
    ports::{Capability, LocationFilter, Spending, SpendingQuery},
};
use abide_schema::{Timestamp, UsageBy, UsageTotal};
use jiff::tz::TimeZone;

use crate::{Error, Runtime};

/// Which spending to add up. The default is all of it, by model.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct UsageQuery {
    by: UsageBy,
    from: Option<Timestamp>,
    to: Option<Timestamp>,
    directory: Option<PathBuf>,
}

impl UsageQuery {
    /// What each total is of.
    pub fn by(self, by: UsageBy) -> Self {
        Self { by, ..self }
    }

    /// Begins with the day that this time is in. Totals are kept by whole days, in UTC.
    pub fn from(self, time: impl Into<Option<Timestamp>>) -> Self {
        Self { from: time.into(), ..self }
    }

    /// Ends with the last day that starts before this time.
    pub fn to(self, time: impl Into<Option<Timestamp>>) -> Self {
        Self { to: time.into(), ..self }
    }

    /// Leaves out the sessions that have a directory outside this one.
    pub fn directory(self, directory: impl Into<Option<PathBuf>>) -> Self {
        Self { directory: directory.into(), ..self }
    }
}

impl Runtime {
    /// What the responses in this store have cost, in the order of the keys. Each counts once, from
    /// its commit on: a fork or an import adds nothing, and a deletion takes nothing away.
    pub async fn usage(&self, query: &UsageQuery) -> Result<Vec<UsageTotal>, Error> {
        let store = &self.shared.store;
        store.require(Capability::Feed)?;
        if query.from.zip(query.to).is_some_and(|(from, to)| to <= from) {
            let why = "the range is empty: `to` is left out of it, and must be later than `from`";
            return Err(Rejection::Invalid(why.into()).into());
        }
        let first_day = Spending::day_of(query.from.unwrap_or(Timestamp(i64::MIN)));
        let sums = store
            .spending(&SpendingQuery {
                locations: LocationFilter::new(self.tenants.clone(), query.directory.as_deref()),
                days: first_day..query.to.unwrap_or(Timestamp(i64::MAX)),
                by: query.by,
            })
            .await?;
        let mut totals = Vec::from_iter(sums.into_iter().map(|(key, usage)| {
            let key = if query.by == UsageBy::Day { date(&key).unwrap_or(key) } else { key };
            UsageTotal::new(Some(key).filter(|key| !key.is_empty()), usage)
        }));
        totals.sort_by(|one, other| one.key.cmp(&other.key));
        Ok(totals)
    }
}

fn date(milliseconds: &str) -> Option<String> {
    let time = jiff::Timestamp::from_millisecond(milliseconds.parse().ok()?).ok()?;
    Some(TimeZone::UTC.to_datetime(time).date().to_string())
}
