//! The statements that list and search sessions.
//!
//! Every append moves a session's `time_updated`, so an index on it would slow every step. The index
//! is on `rested_at` instead, which is that time while the session is not running and null while it
//! is. The running ones are sorted when they are asked for.

use abide_schema::Status;
use sea_query::{Expr, ExprTrait, Func, Order, QueryBuilder, SelectStatement};

use super::{Dialect, Table, tables::KEY};

// The parameters. Each statement is given all of them.
const STATUS: usize = 1;
const UPDATED_BEFORE: usize = 2;
const AFTER_ID: usize = 3;
const AFTER_TIME: usize = 4;
const ATTRIBUTE: usize = 5;
const TENANT: usize = 6;
const TEXT: usize = 7;
const LIMIT: usize = 8;

const STATUSES: [Status; 5] =
    [Status::Idle, Status::Running, Status::Waiting, Status::Failed, Status::Parked];

/// Which list of sessions a statement reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SessionList {
    /// Whether it is in the order of their last events.
    pub(crate) by_update: bool,
    /// Whether it has only those with an attribute.
    pub(crate) by_attribute: bool,
    /// Whether it goes on after a session.
    pub(crate) after: bool,
    /// Whether it has only one tenant's.
    pub(crate) of_tenant: bool,
}

impl SessionList {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        (0..16).map(|bits| Self {
            by_update: bits & 1 != 0,
            by_attribute: bits & 2 != 0,
            after: bits & 4 != 0,
            of_tenant: bits & 8 != 0,
        })
    }
}

impl<B: QueryBuilder> Dialect<B> {
    pub(super) fn sessions(&self, list: SessionList) -> String {
        if list.by_update && list.of_tenant && !list.by_attribute {
            return self.latest_sessions(list);
        }
        let mut select = self.whole(Table::Session);
        let mut key = (Table::Session.name(), KEY);
        if list.by_attribute {
            let index = Table::Attribute.name();
            select
                .inner_join(self.table(index), Expr::col((index, KEY)).equals(key))
                .and_where(self.is("entry", ATTRIBUTE));
            // The index has the sessions of one attribute in the order of their creation.
            key = (index, KEY);
        }
        select.and_where(self.is_unless_null("status", STATUS));
        self.filter(&mut select, list, "time_updated");
        if list.by_update {
            self.order_by_time(&mut select, list, "time_updated");
        } else {
            select.and_where_option(list.after.then(|| Expr::col(key).lt(self.key(AFTER_ID))));
            select.order_by(key, Order::Desc);
        }
        self.limited(&select, LIMIT)
    }

    /// Takes a page of each status from the index, which has all that the filters need, and then
    /// reads only those rows.
    fn latest_sessions(&self, list: SessionList) -> String {
        let pages = STATUSES.map(|status| {
            let name = status.to_string();
            let mut page = self.select(Table::Session.name(), &[KEY]);
            page.and_where(Expr::col("status").eq(name.as_str()));
            page.and_where(self.param(STATUS).is_null().or(self.param(STATUS).eq(name.as_str())));
            let mut time = "time_updated";
            if status != Status::Running {
                time = "rested_at";
                // Word for word the condition of the partial index.
                page.and_where(Expr::col("status").ne("running"));
            }
            self.filter(&mut page, list, time);
            self.order_by_time(&mut page, list, time);
            format!("SELECT {KEY} FROM ({}) AS {name}", self.limited(&page, LIMIT))
        });
        let mut select = self.whole(Table::Session);
        select.and_where(Expr::cust(format!("{KEY} IN ({})", pages.join(" UNION ALL "))));
        select.order_by_columns([("time_updated", Order::Desc), ("id", Order::Desc)]);
        self.limited(&select, LIMIT)
    }

    fn filter(&self, select: &mut SelectStatement, list: SessionList, time: &'static str) {
        let is_older = Expr::col(time).lt(self.param(UPDATED_BEFORE));
        let found_at =
            Func::cust(self.find_text).args([Expr::col("search_text"), self.param(TEXT)]);
        // A row that the migration could give no text is left for the runner to judge.
        let has_text = Expr::col("search_text").is_null().or(Expr::from(found_at).gt(0));
        select
            .and_where_option(list.of_tenant.then(|| self.is("tenant", TENANT)))
            .and_where(self.param(UPDATED_BEFORE).is_null().or(is_older))
            .and_where(self.param(TEXT).is_null().or(has_text));
    }

    fn order_by_time(&self, select: &mut SelectStatement, list: SessionList, time: &'static str) {
        let place = Expr::tuple([Expr::col(time), Expr::col("id")]);
        let last = Expr::tuple([self.param(AFTER_TIME), self.param(AFTER_ID)]);
        select
            .and_where_option(list.after.then(|| place.lt(last)))
            .order_by_columns([(time, Order::Desc), ("id", Order::Desc)]);
    }
}
