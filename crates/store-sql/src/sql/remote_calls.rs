//! The statements on the calls that wait for workers. [`Sql`](super::Sql) lists their parameters.

use sea_query::{Expr, ExprTrait, Func, Order, Query, QueryBuilder};

use super::{Dialect, Table, tables::KEY};

/// Which remote calls a statement reads. Its own parameters are in brackets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum RemoteCalls {
    /// (queue, the tools' names with a space on each side, or null for all)
    Offered,
    /// (request id)
    Request,
    /// (worker's name)
    Worker,
    /// (now)
    Expired,
    /// (id)
    Session,
}

impl RemoteCalls {
    pub(super) const ALL: [Self; 5] =
        [Self::Offered, Self::Request, Self::Worker, Self::Expired, Self::Session];
}

impl<B: QueryBuilder> Dialect<B> {
    pub(super) fn remote_calls(&self, which: RemoteCalls) -> String {
        let is_claimed = Expr::col("request").is_not_null();
        let filter = match which {
            RemoteCalls::Offered => {
                let tools = format!("CAST({}7 AS text)", self.placeholder);
                // LIKE would take the `_` in a name for a wildcard.
                let is_named = format!("replace({tools}, ' ' || tool || ' ', '') <> {tools}");
                let has_tool = Expr::cust(tools).is_null().or(Expr::cust(is_named));
                Expr::col("request").is_null().and(self.is("queue", 6)).and(has_tool)
            }
            RemoteCalls::Request => is_claimed.and(self.is("request", 6)),
            RemoteCalls::Worker => is_claimed.and(self.is("worker", 6)),
            RemoteCalls::Expired => {
                let now = Func::coalesce([Expr::cust(self.clock), self.param(6)]);
                is_claimed.and(Expr::col("renewed_at").add(Expr::col("lease")).lte(now))
            }
            RemoteCalls::Session => Expr::col(KEY).eq(self.key(6)),
        };
        let name =
            self.select("aggregate", &["name"]).and_where(Expr::col("id").equals(KEY)).take();
        let position = Expr::tuple([Expr::col("offered_at"), Expr::col("call_key")]);
        self.limited(
            self.whole(Table::RemoteCall)
                .expr(name)
                .and_where(self.is("pool", 1))
                .and_where(position.gt(Expr::tuple([self.param(2), self.param(3)])))
                .and_where(self.is_unless_null("tenant", 5))
                .and_where(filter)
                .order_by_columns([("offered_at", Order::Asc), ("call_key", Order::Asc)]),
            4,
        )
    }

    /// Keys are unique across sessions, so the calls of several can be one statement.
    pub(super) fn remove_remote_call(&self) -> String {
        self.text(
            Query::delete()
                .from_table(self.table(Table::RemoteCall.name()))
                .and_where(self.is_among(Expr::col(KEY), 1))
                .and_where(self.is_among(Expr::col("call_key"), 2)),
        )
    }

    pub(super) fn renew_remote_call(&self) -> String {
        self.text(
            Query::update()
                .table(self.table(Table::RemoteCall.name()))
                .value("renewed_at", self.param(3))
                .and_where(self.is(KEY, 1))
                .and_where(self.is("token", 2)),
        )
    }
}
