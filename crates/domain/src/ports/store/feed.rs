//! The rows that outlive their sessions: notices, their consumers, and totals of spending.

use std::path::{Component, Path, PathBuf};

use abide_schema::{Notice, NoticeId, Profile, SessionId, Tenant, Timestamp, Usage, UsageBy};

use super::Tenants;

const DAY_MS: i64 = 86_400_000;

/// The tenant and the directory that a notice or a total belongs to. They decide who may read it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    /// The session's tenant.
    pub tenant: Option<Tenant>,
    /// The session's directory with a `/` at its end, or empty if it has none.
    pub directory: String,
}

impl Location {
    /// The tenant and the directory of `session`.
    pub fn of(session: &Profile) -> Self {
        let directory = session.setup.directory.as_deref().map(directory_text).unwrap_or_default();
        Self { tenant: session.tenant.clone(), directory }
    }
}

/// One directory is inside another if, and only if, its text begins with the other's.
fn directory_text(directory: &Path) -> String {
    let path = PathBuf::from_iter(directory.components()).join("");
    let climbs = path.components().any(|part| part == Component::ParentDir);
    let text = path.to_string_lossy().replace('\0', "\u{fffd}");
    // A store indexes it, and a path that climbs may lead anywhere.
    if climbs || text.len() > 2000 { "?".into() } else { text }
}

/// Which locations a reader may see.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LocationFilter {
    /// Only these.
    pub tenants: Tenants,
    /// Only those whose [directory](Location::directory) is empty or begins with this.
    pub directory: Option<String>,
}

impl LocationFilter {
    /// The sessions of `tenants` that are inside `directory`, or have none.
    pub fn new(tenants: Tenants, directory: Option<&Path>) -> Self {
        Self { tenants, directory: directory.map(directory_text) }
    }

    /// Whether it lets `location` through.
    pub fn matches(&self, location: &Location) -> bool {
        let is_inside = |ours: &String| location.directory.starts_with(ours);
        self.tenants.contains(location.tenant.as_ref())
            && (location.directory.is_empty() || self.directory.as_ref().is_none_or(is_inside))
    }
}

/// A notice to store. The store gives it its id.
#[derive(Debug, Clone, PartialEq)]
pub struct NoticeRow {
    /// The notice.
    pub notice: Notice,
    /// Where it belongs.
    pub location: Location,
}

/// Which notices to read, oldest first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NoticeQuery {
    /// Only those from here.
    pub locations: LocationFilter,
    /// Only those with this [root](Notice::root).
    pub root: Option<SessionId>,
    /// Only those that come after this one.
    pub after: NoticeId,
    /// The most to return.
    pub limit: usize,
}

/// The answer to a [`NoticeQuery`], from one snapshot.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct NoticePage {
    /// Those that match.
    pub notices: Vec<Notice>,
    /// The last notice of the query's tenants that has been deleted.
    pub forgotten_through: NoticeId,
    /// The last notice that the store has ever had, whoever's it is.
    pub last: NoticeId,
}

impl NoticePage {
    /// The cursor with which to go on, after a query with this `limit`.
    #[doc(hidden)]
    pub fn read_through(&self, limit: usize) -> NoticeId {
        self.notices.last().filter(|_| self.notices.len() >= limit).map_or(self.last, |it| it.id)
    }
}

/// A named reader of the feed, such as a webhook.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConsumerRow {
    /// Its key.
    pub name: String,
    /// How often the row has been written, from 1.
    pub version: u64,
    /// It needs no notice up to this one.
    pub done_through: NoticeId,
    /// When the row was written.
    pub seen_at: Timestamp,
    /// JSON that only the domain reads.
    pub state: String,
}

/// An amount to add to the total of its location, model and day.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Spending {
    /// Where it was spent.
    pub location: Location,
    /// The protocol and model.
    pub model: String,
    /// The start of the day.
    pub day: Timestamp,
    /// The amount. Its share of reasoning need not be kept.
    pub usage: Usage,
}

impl Spending {
    /// The start of the day that `time` is in, in UTC.
    pub fn day_of(time: Timestamp) -> Timestamp {
        Timestamp(time.0.saturating_sub(time.0.rem_euclid(DAY_MS)))
    }
}

/// Which totals to add up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SpendingQuery {
    /// Only those from here.
    pub locations: LocationFilter,
    /// Only the days that start in this range.
    pub days: std::ops::Range<Timestamp>,
    /// What each sum is of. Its key is the model, the tenant or the day's start in decimal. The
    /// default tenant's is empty.
    pub by: UsageBy,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_limit_goes_by_whole_names() {
        let filter = LocationFilter::new(Tenants::All, Some(Path::new("/srv/app")));
        let sees = |directory: Option<&str>| {
            let mut session = Profile::new(SessionId::from_bits(0), "");
            session.setup.directory = directory.map(Into::into);
            filter.matches(&Location::of(&session))
        };
        assert!([None, Some("/srv/app"), Some("/srv//app/./a/")].into_iter().all(sees));
        assert!(![Some("/srv"), Some("/srv/apple"), Some("/srv/app/../b")].into_iter().any(sees));
    }
}
