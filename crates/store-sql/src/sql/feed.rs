//! The statements on the tables that belong to no session: notices, consumers and spending.

use abide_schema::UsageBy;
use sea_query::{
    Expr, ExprTrait, Func, InsertStatement, OnConflict, Order, Query, QueryBuilder, SelectStatement,
};

use super::Dialect;

const SPENDING_KEY: [&str; 4] = ["tenant", "day", "model", "directory"];
const AMOUNTS: [&str; 7] =
    ["input", "output", "cache_read", "cache_write", "estimated", "cost_micros", "unpriced"];
const CONSUMER: [&str; 5] = ["name", "version", "done_through", "seen_at", "state"];

/// Names one of these statements. Its parameters are in brackets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FeedSql {
    /// (tenant, directory, root, data)
    AddNotice,
    /// (after, limit, directory or null, and the tenant and the root if it goes by them)
    Notices {
        /// Whether it reads one tenant's.
        of_tenant: bool,
        /// Whether it reads one tree's.
        of_root: bool,
    },
    /// The last notice that a tenant has lost, that any has lost, and that is kept. (tenant or null)
    Bounds,
    /// Notes what each tenant is about to lose. (through)
    RaiseHorizons,
    /// (through)
    DeleteNotices,
    /// ()
    Consumers,
    /// (name, version, done through, seen at, state)
    PutConsumer,
    /// (tenant, day, model, directory, amounts...)
    AddSpending,
    /// (first day, end of the days, directory or null, and the tenant if it goes by one)
    Spending {
        /// What each sum is of.
        by: UsageBy,
        /// Whether it reads one tenant's.
        of_tenant: bool,
    },
}

impl FeedSql {
    pub(super) fn all() -> Vec<Self> {
        let mut all = vec![
            Self::AddNotice,
            Self::Bounds,
            Self::RaiseHorizons,
            Self::DeleteNotices,
            Self::Consumers,
            Self::PutConsumer,
            Self::AddSpending,
        ];
        for of_tenant in [false, true] {
            all.extend([false, true].map(|of_root| Self::Notices { of_tenant, of_root }));
            let keys = [UsageBy::Model, UsageBy::Tenant, UsageBy::Day];
            all.extend(keys.map(|by| Self::Spending { by, of_tenant }));
        }
        all
    }
}

impl<B: QueryBuilder> Dialect<B> {
    pub(super) fn feed(&self, sql: FeedSql) -> String {
        match sql {
            FeedSql::AddNotice => {
                self.text(&self.insert_rows("notice", &["tenant", "directory", "root", "data"]))
            }
            FeedSql::Notices { of_tenant, of_root } => self.notices(of_tenant, of_root),
            FeedSql::Bounds => self.bounds(),
            FeedSql::RaiseHorizons => self.text(&self.raise_horizons()),
            FeedSql::DeleteNotices => {
                let old = Expr::col("id").lte(self.param(1));
                self.text(Query::delete().from_table(self.table("notice")).and_where(old))
            }
            FeedSql::Consumers => self.text(&self.select("notice_consumer", &CONSUMER)),
            FeedSql::PutConsumer => self.text(&self.put_consumer()),
            FeedSql::AddSpending => self.text(&self.add_spending()),
            FeedSql::Spending { by, of_tenant } => self.text(&self.spending(by, of_tenant)),
        }
    }

    fn notices(&self, of_tenant: bool, of_root: bool) -> String {
        self.limited(
            self.select("notice", &["id", "data"])
                .and_where(Expr::col("id").gt(self.param(1)))
                .and_where(self.is_in_directory(3))
                .and_where_option(of_tenant.then(|| self.is("tenant", 4)))
                .and_where_option(of_root.then(|| self.is("root", 4 + usize::from(of_tenant))))
                .order_by("id", Order::Asc),
            2,
        )
    }

    fn bounds(&self) -> String {
        let last = |table| self.select(table, &[]).expr(Func::max(Expr::col("id"))).take();
        let of_tenant = last("notice_horizon").and_where(self.is_unless_null("tenant", 1)).take();
        self.text(Query::select().expr(of_tenant).expr(last("notice_horizon")).expr(last("notice")))
    }

    fn raise_horizons(&self) -> InsertStatement {
        let lost = self
            .select("notice", &["tenant"])
            .expr(Func::max(Expr::col("id")))
            .and_where(Expr::col("id").lte(self.param(1)))
            .group_by_col("tenant")
            .take();
        let is_later = Expr::col(("notice_horizon", "id")).lt(Expr::col(("excluded", "id")));
        let raise =
            OnConflict::column("tenant").update_column("id").action_and_where(is_later).to_owned();
        self.insert_selected("notice_horizon", &["tenant", "id"], lost).on_conflict(raise).take()
    }

    fn put_consumer(&self) -> InsertStatement {
        let version = |table| Expr::col((table, "version"));
        let mut replace = OnConflict::column("name");
        replace.update_columns(CONSUMER[1..].iter().copied());
        replace.action_and_where(version("notice_consumer").add(1).eq(version("excluded")));
        self.insert("notice_consumer", &CONSUMER).on_conflict(replace).take()
    }

    fn add_spending(&self) -> InsertStatement {
        let columns = [&SPENDING_KEY[..], &AMOUNTS].concat();
        let mut insert = self.insert("spending", &columns);
        if self.arrays {
            // One statement may change a row only once.
            let mut sums = Query::select();
            sums.columns(SPENDING_KEY).exprs(AMOUNTS.map(sum)).group_by_columns(SPENDING_KEY);
            sums.from_subquery(self.calls(&columns), "call");
            insert = self.insert_selected("spending", &columns, sums);
        }
        let added =
            |column| (column, Expr::col(("spending", column)).add(Expr::col(("excluded", column))));
        insert
            .on_conflict(OnConflict::columns(SPENDING_KEY).values(AMOUNTS.map(added)).to_owned())
            .take()
    }

    fn spending(&self, by: UsageBy, of_tenant: bool) -> SelectStatement {
        let key = match by {
            UsageBy::Tenant => "tenant",
            UsageBy::Day => "day",
            _ => "model",
        };
        self.select("spending", &[])
            .expr(Expr::col(key).cast_as("text"))
            .exprs(AMOUNTS.map(sum))
            .and_where(Expr::col("day").gte(self.param(1)))
            .and_where(Expr::col("day").lt(self.param(2)))
            .and_where(self.is_in_directory(3))
            .and_where_option(of_tenant.then(|| self.is("tenant", 4)))
            .group_by_col(key)
            .take()
    }

    pub(super) fn is_in_directory(&self, param: usize) -> Expr {
        let ours = format!("{}{param}", self.placeholder);
        let begins_with = Expr::cust(format!("substr(directory, 1, length({ours})) = {ours}"));
        self.param(param).is_null().or(Expr::col("directory").eq("")).or(begins_with)
    }
}

/// PostgreSQL's sum of integers is no integer.
fn sum(column: &'static str) -> Expr {
    Expr::from(Func::sum(Expr::col(column))).cast_as("bigint")
}
