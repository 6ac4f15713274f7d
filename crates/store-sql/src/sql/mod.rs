//! Every statement, written once and rendered for a dialect when a store opens.

mod due;
mod feed;
mod reads;
mod remote_calls;
mod sessions;
mod tables;
mod writes;

use std::collections::HashMap;

use sea_query::{Expr, ExprTrait, IntoTableRef, Query, QueryBuilder, SelectStatement, TableRef};

pub(crate) use self::{
    feed::FeedSql, remote_calls::RemoteCalls, sessions::SessionList, tables::Table,
};

/// Names a statement. The parameters are in brackets: a session is given by its `id` or its `key`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Sql {
    /// A session's key, last event and claim, and the database's clock. (id)
    Head,
    /// The oldest format whose code can use the database. ()
    OldestFormat,
    /// All of a session's rows in a table. (id)
    Rows(Table),
    /// The last event of so many sessions. (id...)
    Heads(usize),
    /// The last event of each claimed session that has another writer. (owner)
    ForeignHeads,
    /// (id, from, limit)
    Events,
    /// The sizes of the events' data. (id, from, limit)
    EventSizes,
    /// The session and the event of a call. (the call's key)
    FindCall,
    /// (pool, after time, after key, limit, tenant or null, and those of the kind)
    RemoteCalls(RemoteCalls),
    /// The last event of a type. (id, type)
    Latest,
    /// Sessions with a log. (after id, limit)
    Logs,
    /// (status, updated before, after id, after time, attribute, tenant, text, limit)
    Sessions(SessionList),
    /// How many sessions have each status and reason. (pool)
    CountSessions,
    /// (pool, now, after time, after id, limit, tenant, owner)
    Due {
        /// Whether it reads only one tenant's.
        of_tenant: bool,
        /// Whether it reads those that one owner has claimed, and not those that no lease covers.
        of_dead_owner: bool,
    },
    /// (pool, now)
    DueTenants,
    /// One on notices, consumers or spending.
    Feed(FeedSql),
    /// (id, prompt id)
    Input,
    /// (id)
    PendingInputs,
    /// (id, after, limit, type)
    Messages {
        /// Whether it reads from the end.
        newest_first: bool,
        /// Which types it reads.
        kinds: Kinds,
    },
    /// (request id)
    Request,
    /// (limit, id or else tenant and directory, after request id)
    PendingRequests {
        /// Whose it reads.
        of: Askers,
        /// Whether it goes on after a request.
        after: bool,
    },
    /// (id, blob id)
    Blob,
    /// Gives a session its key. (key, id)
    Create,
    /// Inserts a row or, except in the log, replaces it. (key, columns...)
    Put(Table),
    /// (key, head, phase, usage, time)
    Progress,
    /// (key, the last sequence that stays)
    RevertMessages,
    /// Moves the end of a claim. (key, time)
    Expire,
    /// (key, whether the session has a claim)
    MarkClaimed,
    /// (key, true)
    MarkOtherWriter,
    /// (key, the call's key)
    RemoveRemoteCall,
    /// (key, the worker's token, time)
    RenewRemoteCall,
    /// (blob id, bytes)
    PutBlob,
    /// Deletes all of a session's rows in a table. (key)
    Clear(Table),
    /// Deletes the blobs that no other session has. (key)
    DeleteBlobs,
    /// Undoes [`Create`](Self::Create). (key)
    Forget,
}

/// Whose requests a statement reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Askers {
    All,
    Session,
    Tenant,
}

/// Which messages a statement reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kinds {
    All,
    /// The assistant's, which the index by type leaves out so that a step does not touch it.
    Assistant,
    /// Those of one other type.
    Other,
}

impl Sql {
    /// Inserts one event. (key, seq, type, time, data)
    pub const INSERT_EVENT: Self = Self::Put(Table::Event);

    /// Whether it adds to a table that all sessions share. From such a statement to its commit, a
    /// transaction must keep all others from running one, so that notices commit in the order of their ids.
    pub fn adds_to_shared_table(self) -> bool {
        matches!(self, Self::Feed(FeedSql::AddNotice | FeedSql::AddSpending))
    }

    /// Whether the calls of different sessions can run in any order, or as one: see
    /// [`Dialect::arrays`].
    pub fn is_mergeable(self) -> bool {
        matches!(
            self,
            Self::Create
                | Self::Put(_)
                | Self::Progress
                | Self::Expire
                | Self::MarkClaimed
                | Self::MarkOtherWriter
                | Self::Clear(_)
                | Self::RemoveRemoteCall
        ) || self.adds_to_shared_table()
    }

    /// How many sessions one [`Heads`](Self::Heads) statement names.
    pub(crate) const HEADS: [usize; 2] = [1, 64];

    fn all() -> Vec<Self> {
        let mut all = vec![
            Self::Head,
            Self::OldestFormat,
            Self::Events,
            Self::EventSizes,
            Self::FindCall,
            Self::Latest,
            Self::Logs,
            Self::CountSessions,
            Self::DueTenants,
            Self::Input,
            Self::PendingInputs,
            Self::Request,
            Self::Blob,
            Self::Create,
            Self::Progress,
            Self::RevertMessages,
            Self::Expire,
            Self::MarkClaimed,
            Self::MarkOtherWriter,
            Self::ForeignHeads,
            Self::RemoveRemoteCall,
            Self::RenewRemoteCall,
            Self::PutBlob,
            Self::DeleteBlobs,
            Self::Forget,
        ];
        all.extend(Self::HEADS.map(Self::Heads));
        all.extend(RemoteCalls::ALL.map(Self::RemoteCalls));
        all.extend(SessionList::all().map(Self::Sessions));
        all.extend(FeedSql::all().into_iter().map(Self::Feed));
        all.extend(Table::all().flat_map(|it| [Self::Rows(it), Self::Put(it), Self::Clear(it)]));
        for flag in [false, true] {
            let kinds = [Kinds::All, Kinds::Assistant, Kinds::Other];
            all.extend(
                [false, true].map(|of_dead_owner| Self::Due { of_tenant: flag, of_dead_owner }),
            );
            all.extend(kinds.map(|kinds| Self::Messages { newest_first: flag, kinds }));
            all.extend(
                [Askers::All, Askers::Session, Askers::Tenant]
                    .map(|of| Self::PendingRequests { of, after: flag }),
            );
        }
        all
    }
}

/// How one database's SQL differs from another's.
#[derive(Debug, Clone)]
pub struct Dialect<B> {
    /// Makes what renders a statement.
    pub builder: fn() -> B,
    /// What comes before a parameter's number.
    pub placeholder: char,
    /// The schema that holds the tables.
    pub schema: Option<String>,
    /// An expression for the time by which leases are judged, or a null for the caller's time.
    pub clock: &'static str,
    /// The function that gives where its first text has its second, or 0.
    pub find_text: &'static str,
    /// Whether each parameter of a [mergeable](Sql::is_mergeable) statement is an array, with an
    /// element for each call.
    pub arrays: bool,
}

impl<B: QueryBuilder> Dialect<B> {
    fn render(&self, sql: Sql) -> String {
        match sql {
            Sql::Head => self.head(),
            Sql::OldestFormat => self.oldest_format(),
            Sql::Rows(table) => self.text(&self.rows(table)),
            Sql::Heads(count) => self.heads(count),
            Sql::Events => self.events(self.whole(Table::Event)),
            Sql::EventSizes => self.event_sizes(),
            Sql::FindCall => self.find_call(),
            Sql::RemoteCalls(which) => self.remote_calls(which),
            Sql::RemoveRemoteCall => self.remove_remote_call(),
            Sql::RenewRemoteCall => self.renew_remote_call(),
            Sql::Latest => self.latest(),
            Sql::Logs => self.logs(),
            Sql::Sessions(list) => self.sessions(list),
            Sql::CountSessions => self.count_sessions(),
            Sql::Due { of_tenant, of_dead_owner } => self.due(of_tenant, of_dead_owner),
            Sql::ForeignHeads => self.foreign_heads(),
            Sql::DueTenants => self.due_tenants(),
            Sql::Feed(sql) => self.feed(sql),
            Sql::Input => self.input(),
            Sql::PendingInputs => self.pending_inputs(),
            Sql::Messages { newest_first, kinds } => self.messages(newest_first, kinds),
            Sql::Request => self.request(),
            Sql::PendingRequests { of, after } => self.pending_requests(of, after),
            Sql::Blob => self.blob(),
            Sql::Create => self.text(&self.insert_rows("aggregate", &["id", "name"])),
            Sql::Put(table) => self.put(table),
            Sql::Progress => self.update(Table::Session, &tables::PROGRESS),
            Sql::RevertMessages => self.revert_messages(),
            Sql::Expire => self.update(Table::Execution, &["expires_at"]),
            Sql::MarkClaimed => self.update(Table::Session, &["claimed"]),
            Sql::MarkOtherWriter => self.update(Table::Execution, &["has_other_writer"]),
            Sql::PutBlob => self.put_blob(),
            Sql::Clear(table) => self.clear(table),
            Sql::DeleteBlobs => self.delete_blobs(),
            Sql::Forget => self.text(&self.delete("aggregate", "id")),
        }
    }

    /// Constants are rendered in place, so that a planner can match them with a partial index.
    fn text(&self, statement: &impl sea_query::QueryStatementWriter) -> String {
        statement.to_string((self.builder)())
    }

    fn param(&self, number: usize) -> Expr {
        Expr::cust(format!("{}{number}", self.placeholder))
    }

    fn table(&self, name: &'static str) -> TableRef {
        match &self.schema {
            Some(schema) => (schema.clone(), name).into_table_ref(),
            None => name.into_table_ref(),
        }
    }

    fn select(&self, table: &'static str, columns: &[&'static str]) -> SelectStatement {
        Query::select().columns(columns.iter().copied()).from(self.table(table)).take()
    }

    /// `column = parameter`.
    fn is(&self, column: &'static str, param: usize) -> Expr {
        Expr::col(column).eq(self.param(param))
    }

    /// As [`is`](Self::is), but a null matches every row.
    fn is_unless_null(&self, column: &'static str, param: usize) -> Expr {
        self.param(param).is_null().or(self.is(column, param))
    }
}

/// The text of every statement in one dialect.
#[derive(Debug)]
pub struct Statements(HashMap<Sql, String>);

impl Statements {
    /// Renders them all.
    pub fn new<B: QueryBuilder>(dialect: &Dialect<B>) -> Self {
        Self(Sql::all().into_iter().map(|sql| (sql, dialect.render(sql))).collect())
    }

    /// The text of one that this crate put in a [`Call`](crate::Call).
    pub fn text(&self, sql: Sql) -> &str {
        &self.0[&sql]
    }

    /// Each statement with its text, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (Sql, &str)> {
        self.0.iter().map(|(sql, text)| (*sql, text.as_str()))
    }
}
