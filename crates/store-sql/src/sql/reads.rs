//! The statements that read. [`Sql`](super::Sql) lists their parameters.

use abide_domain::LOOKUP_TYPES;
use sea_query::{Expr, ExprTrait, Func, Order, Query, QueryBuilder, SelectStatement};

use super::{Askers, Dialect, Kinds, Table, tables::KEY};

impl<B: QueryBuilder> Dialect<B> {
    pub(super) fn head(&self) -> String {
        // The row of constants makes a result, with the clock, for a session that does not exist.
        let now = Query::select().expr_as(Expr::cust(self.clock), "now").take();
        let claim = Table::Execution;
        self.text(
            Query::select()
                .columns(["now", "id"])
                .expr(self.last_seq())
                .columns(claim.columns().iter().copied())
                .from_subquery(now, "now")
                .left_join(self.table("aggregate"), self.is("name", 1))
                .left_join(self.table(claim.name()), Expr::col(KEY).equals("id")),
        )
    }

    pub(super) fn oldest_format(&self) -> String {
        self.text(self.select("abide_migration", &[]).expr(Func::max(Expr::col("oldest_format"))))
    }

    pub(super) fn heads(&self, count: usize) -> String {
        let named = Expr::col("name").is_in((1..=count).map(|number| self.param(number)));
        self.text(self.select("aggregate", &["name"]).expr(self.last_seq()).and_where(named))
    }

    pub(super) fn foreign_heads(&self) -> String {
        self.text(
            self.select(Table::Execution.name(), &["name"])
                .expr(self.last_seq())
                .inner_join(self.table("aggregate"), Expr::col(KEY).equals("id"))
                .and_where(self.is("owner", 1))
                .and_where(Expr::col("has_other_writer").eq(true)),
        )
    }

    pub(super) fn rows(&self, table: Table) -> SelectStatement {
        self.whole(table).and_where(Expr::col(KEY).eq(self.key(1))).take()
    }

    /// A page of a session's events, with the columns of `select`.
    pub(super) fn events(&self, mut select: SelectStatement) -> String {
        select.and_where(Expr::col(KEY).eq(self.key(1)));
        select.and_where(Expr::col("seq").gte(self.param(2)));
        self.limited(select.order_by("seq", Order::Asc), 3)
    }

    /// Neither database reads a value to tell its length in bytes.
    pub(super) fn event_sizes(&self) -> String {
        let size = Expr::cust("CAST(octet_length(data) AS bigint)");
        self.events(self.select(Table::Event.name(), &[]).expr(size).take())
    }

    pub(super) fn find_call(&self) -> String {
        self.text(
            self.select(Table::Call.name(), &["name", "seq"])
                .inner_join(self.table("aggregate"), Expr::col(KEY).equals("id"))
                .and_where(self.is("call_key", 1))
                .limit(1),
        )
    }

    pub(super) fn latest(&self) -> String {
        // Word for word the condition of the partial index.
        let indexed = LOOKUP_TYPES.iter().map(|kind| Expr::col("type").eq(*kind)).reduce(Expr::or);
        self.text(
            self.rows(Table::Event)
                .and_where(self.is("type", 2))
                .and_where_option(indexed)
                .order_by("seq", Order::Desc)
                .limit(1),
        )
    }

    pub(super) fn logs(&self) -> String {
        let after = Expr::col("name").gt(self.param(1));
        let mut select = self.select("aggregate", &["name"]);
        self.limited(select.and_where(after).order_by("name", Order::Asc), 2)
    }

    pub(super) fn count_sessions(&self) -> String {
        self.text(
            self.select(Table::Session.name(), &["status", "reason"])
                .expr(Func::count(Expr::col("status")))
                .and_where(self.is("pool", 1))
                .group_by_columns(["status", "reason"]),
        )
    }

    pub(super) fn input(&self) -> String {
        self.text(self.rows(Table::Input).and_where(self.is("id", 2)))
    }

    pub(super) fn pending_inputs(&self) -> String {
        // In the order of the partial index. By admission alone, a planner would walk all inputs.
        self.text(
            self.rows(Table::Input)
                .and_where(Expr::col("promoted_seq").is_null())
                .and_where(Expr::col("cancelled_seq").is_null())
                .order_by_columns([("delivery", Order::Asc), ("admitted_seq", Order::Asc)]),
        )
    }

    pub(super) fn messages(&self, newest_first: bool, kinds: Kinds) -> String {
        let seq = Expr::col("seq");
        let after = self.param(2);
        let (beyond, order) =
            if newest_first { (seq.lt(after), Order::Desc) } else { (seq.gt(after), Order::Asc) };
        let of_kind = match kinds {
            Kinds::All => None,
            Kinds::Assistant => Some(self.is("type", 4)),
            Kinds::Other => Some(self.is("type", 4).and(Expr::col("type").ne("assistant"))),
        };
        let mut select = self.rows(Table::Message);
        self.limited(select.and_where(beyond).and_where_option(of_kind).order_by("seq", order), 3)
    }

    pub(super) fn request(&self) -> String {
        self.text(self.whole(Table::Request).and_where(self.is("id", 1)))
    }

    pub(super) fn pending_requests(&self, of: Askers, after: bool) -> String {
        let mut select = self.whole(Table::Request);
        select.and_where(Expr::col("pending"));
        select.and_where_option(match of {
            Askers::All => None,
            Askers::Session => Some(Expr::col(KEY).eq(self.key(2))),
            Askers::Tenant => Some(self.is("tenant", 2)),
        });
        if of == Askers::Tenant {
            let session = Table::Session.name();
            let elsewhere = self
                .select(session, &[KEY])
                .and_where(Expr::col((session, KEY)).equals((Table::Request.name(), KEY)))
                .and_where(self.is_in_directory(3).not())
                .take();
            select.and_where(Expr::exists(elsewhere).not());
        }
        if after {
            let mut last = self.select(Table::Request.name(), &[KEY, "seq"]);
            let place = match of {
                Askers::All => 2,
                Askers::Session => 3,
                Askers::Tenant => 4,
            };
            last.and_where(self.is("id", place));
            select.and_where(Expr::tuple([Expr::col(KEY), Expr::col("seq")]).gt(last));
        }
        self.limited(select.order_by_columns([(KEY, Order::Asc), ("seq", Order::Asc)]), 1)
    }

    pub(super) fn blob(&self) -> String {
        let link = self.rows(Table::SessionBlob).and_where(self.is("blob_id", 2)).take();
        let mut select = self.select("blob", &["bytes"]);
        self.text(select.and_where(self.is("id", 2)).and_where(Expr::exists(link)))
    }

    pub(super) fn whole(&self, table: Table) -> SelectStatement {
        self.select(table.name(), table.columns())
    }

    /// The key of the session whose id is this parameter.
    pub(super) fn key(&self, param: usize) -> Expr {
        self.select("aggregate", &["id"]).and_where(self.is("name", param)).take().into()
    }

    /// The last event of the enclosing query's `aggregate`.
    fn last_seq(&self) -> Expr {
        self.select(Table::Event.name(), &["seq"])
            .and_where(Expr::col(KEY).equals(("aggregate", "id")))
            .order_by("seq", Order::Desc)
            .limit(1)
            .take()
            .into()
    }

    /// sea-query takes only a constant for a limit.
    pub(super) fn limited(&self, select: &SelectStatement, param: usize) -> String {
        format!("{} LIMIT {}{param}", self.text(select), self.placeholder)
    }
}
