//! The statements that find due sessions.
//!
//! Every node polls several times a second, so a poll must not read the sessions that are running.
//! The index of due sessions leaves out those with a claim, and the claims have indexes of their own.

use sea_query::{Expr, ExprTrait, Func, Order, Query, QueryBuilder, SelectStatement};

use super::{Dialect, Table, tables::KEY};

// The parameters.
const POOL: usize = 1;
const NOW: usize = 2;
const AFTER_TIME: usize = 3;
const AFTER_ID: usize = 4;
const LIMIT: usize = 5;
/// Only if it reads one tenant's. A dead owner's id is the parameter after the last of these.
const TENANT: usize = 6;

impl<B: QueryBuilder> Dialect<B> {
    pub(super) fn due_tenants(&self) -> String {
        self.text(
            self.select(Table::Session.name(), &["tenant"])
                .distinct()
                .and_where(self.is("pool", POOL))
                .and_where(Expr::col("due_at").lte(self.param(NOW))),
        )
    }

    pub(super) fn due(&self, of_tenant: bool, of_dead_owner: bool) -> String {
        if of_dead_owner {
            let owner = self.is("owner", TENANT + usize::from(of_tenant));
            return self.page(&mut self.claimed(owner, of_tenant));
        }
        let now = Func::coalesce([Expr::cust(self.clock), self.param(NOW)]);
        let expired = self.page(&mut self.claimed(Expr::col("expires_at").lte(now), of_tenant));
        let unclaimed = self.page(&mut self.unclaimed(of_tenant));
        format!(
            "SELECT * FROM ({unclaimed}) AS unclaimed UNION ALL SELECT * FROM ({expired}) AS expired \
             ORDER BY due_at, id LIMIT {}{LIMIT}",
            self.placeholder
        )
    }

    fn unclaimed(&self, of_tenant: bool) -> SelectStatement {
        self.sessions_of_pool(&["due_at", "id"], of_tenant)
            // Word for word the condition of the partial index.
            .and_where(Expr::cust("NOT claimed"))
            .take()
    }

    /// With subqueries in place of a join, no planner can begin at the sessions.
    fn claimed(&self, claims: Expr, of_tenant: bool) -> SelectStatement {
        let claim = Table::Execution.name();
        let mut select = self.select(claim, &[]);
        for column in ["due_at", "id"] {
            let mut session = self.sessions_of_pool(&[column], of_tenant);
            session.and_where(Expr::col((Table::Session.name(), KEY)).equals((claim, KEY)));
            select.expr_as(Expr::from(session), column);
        }
        let claimed = select.and_where(claims).take();
        Query::select().columns(["due_at", "id"]).from_subquery(claimed, "claimed").take()
    }

    fn sessions_of_pool(&self, columns: &[&'static str], of_tenant: bool) -> SelectStatement {
        self.select(Table::Session.name(), columns)
            .and_where(self.is("pool", POOL))
            .and_where_option(of_tenant.then(|| self.is("tenant", TENANT)))
            .take()
    }

    fn page(&self, sessions: &mut SelectStatement) -> String {
        let position = Expr::tuple([Expr::col("due_at"), Expr::col("id")]);
        sessions
            .and_where(Expr::col("due_at").lte(self.param(NOW)))
            .and_where(position.gt(Expr::tuple([self.param(AFTER_TIME), self.param(AFTER_ID)])))
            .order_by_columns([("due_at", Order::Asc), ("id", Order::Asc)]);
        self.limited(sessions, LIMIT)
    }
}
