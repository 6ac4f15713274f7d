//! The rows that belong to no session.

use std::collections::BTreeMap;

use abide_domain::ports::{
    Append, ConsumerRow, Location, NoticePage, NoticeQuery, NoticeRow, SpendingQuery,
};
use abide_schema::{NoticeId, Tenant, Timestamp, Usage, UsageBy};

#[derive(Default)]
pub(super) struct Feed {
    last: NoticeId,
    notices: BTreeMap<NoticeId, NoticeRow>,
    /// The last notice of each tenant that has been deleted.
    horizons: BTreeMap<Option<Tenant>, NoticeId>,
    pub(super) consumers: BTreeMap<String, ConsumerRow>,
    spending: BTreeMap<(Location, String, Timestamp), Usage>,
}

impl Feed {
    pub(super) fn add(&mut self, append: &Append) {
        for mut row in append.notices.iter().cloned() {
            self.last.0 += 1;
            row.notice.id = self.last;
            self.notices.insert(self.last, row);
        }
        for it in append.spending.iter().cloned() {
            *self.spending.entry((it.location, it.model, it.day)).or_default() += it.usage;
        }
    }

    pub(super) fn notices(&self, query: &NoticeQuery) -> NoticePage {
        let NoticeQuery { locations, root, after, limit } = query;
        let rows = self.notices.range(after..).map(|(_, row)| row).filter(|row| {
            row.notice.id > *after
                && locations.matches(&row.location)
                && root.as_ref().is_none_or(|root| row.notice.root == *root)
        });
        let horizons =
            self.horizons.iter().filter(|(it, _)| locations.tenants.contains(it.as_ref()));
        NoticePage {
            notices: rows.take(*limit).map(|row| row.notice.clone()).collect(),
            forgotten_through: horizons.map(|(_, id)| *id).max().unwrap_or_default(),
            last: self.last,
        }
    }

    pub(super) fn forget(&mut self, through: NoticeId) {
        for (id, row) in self.notices.extract_if(..=through, |_, _| true) {
            self.horizons.insert(row.location.tenant, id);
        }
    }

    pub(super) fn put_consumer(&mut self, row: &ConsumerRow) {
        if self.consumers.get(&row.name).is_none_or(|old| old.version + 1 == row.version) {
            self.consumers.insert(row.name.clone(), row.clone());
        }
    }

    pub(super) fn spending(&self, query: &SpendingQuery) -> Vec<(String, Usage)> {
        let mut sums = BTreeMap::<_, Usage>::new();
        for ((location, model, day), usage) in &self.spending {
            if query.locations.matches(location) && query.days.contains(day) {
                let key = match query.by {
                    UsageBy::Tenant => location.tenant.iter().map(Tenant::as_str).collect(),
                    UsageBy::Day => day.0.to_string(),
                    _ => model.clone(),
                };
                *sums.entry(key).or_default() += *usage;
            }
        }
        sums.into_iter().collect()
    }
}
