//! The port's reads, for any backend. `EventStore` documents each.

use std::iter;

use abide_domain::{
    Record,
    ports::{
        Claim, Due, DueQuery, Extent, MessageQuery, OwnerId, RemoteCall, RemoteCallFilter,
        RemoteCallQuery, SessionCount, SessionOrder, SessionQuery, StoreError,
    },
    projection::{Checkpoint, MessageRow, Projections, SessionRow},
};
use abide_schema::{
    Blob, BlobId, Input, MessageKind, PromptId, Request, RequestId, Seq, SessionId, Tenant,
    Timestamp,
};

use crate::{
    Backend, Call, Head, Param, Row, Sql, codec,
    sql::{Askers, Kinds, RemoteCalls, SessionList, Table},
    value::call,
};

type Result<T> = std::result::Result<T, StoreError>;
type Decode<T> = fn(&mut Row) -> Result<T>;

/// A backend, with the port's reads.
pub struct Reader<'a, B>(pub &'a B);

impl<B: Backend> Reader<'_, B> {
    pub async fn claim(self, session: &SessionId, now: Timestamp) -> Result<Option<Claim>> {
        let mut claim = Head::decode(self.rows(Head::call(session)).await?)?.claim(now);
        if let Some(claim) = &mut claim {
            claim.live = claim.live && !self.0.dead_owners().await?.contains(&claim.owner);
        }
        Ok(claim)
    }

    pub async fn extent(self, session: &SessionId) -> Result<Extent> {
        Ok(Head::decode(self.rows(Head::call(session)).await?)?.extent())
    }

    pub async fn events(self, session: &SessionId, from: Seq, limit: usize) -> Result<Vec<Record>> {
        self.all(call!(Sql::Events, session.to_string(), from, limit), codec::record).await
    }

    pub async fn event_sizes(
        self,
        session: &SessionId,
        from: Seq,
        limit: usize,
    ) -> Result<Vec<usize>> {
        self.all(call!(Sql::EventSizes, session.to_string(), from, limit), Row::int).await
    }

    pub async fn find_call(self, key: &str) -> Result<Option<(SessionId, Seq)>> {
        self.one(call!(Sql::FindCall, key.to_owned()), |row| Ok((row.session_key()?, row.int()?)))
            .await
    }

    pub async fn remote_calls(self, query: &RemoteCallQuery) -> Result<Vec<RemoteCall>> {
        let (which, own): (_, Vec<Param>) = match query.filter.clone() {
            RemoteCallFilter::Offered { queue, tools } => {
                let tools = tools.map(|names| format!(" {} ", names.join(" ")));
                (RemoteCalls::Offered, vec![queue.into(), tools.into()])
            }
            RemoteCallFilter::Request(id) => (RemoteCalls::Request, vec![id.into()]),
            RemoteCallFilter::Worker(name) => (RemoteCalls::Worker, vec![name.into()]),
            RemoteCallFilter::Expired(now) => (RemoteCalls::Expired, vec![now.into()]),
            RemoteCallFilter::Session(id) => (RemoteCalls::Session, vec![id.to_string().into()]),
        };
        let (at, key) = query.after.clone().unwrap_or((Timestamp(i64::MIN), String::new()));
        let call = |limit: usize| {
            let mut call =
                call!(Sql::RemoteCalls(which), query.pool.clone(), at, key.clone(), limit);
            call.params.push(codec::only_tenant(&query.tenants).into());
            call.params.extend(own.clone());
            call
        };
        self.list(query.limit, call, codec::remote_call).await
    }

    pub async fn latest(self, session: &SessionId, kind: &str) -> Result<Option<Record>> {
        self.one(call!(Sql::Latest, session.to_string(), kind.to_owned()), codec::record).await
    }

    pub async fn heads(self, sessions: &[SessionId]) -> Result<Vec<(SessionId, Seq)>> {
        let mut sessions = Vec::from_iter(sessions);
        sessions.sort_unstable();
        sessions.dedup();
        let [one, many] = Sql::HEADS;
        let width = if sessions.len() == one { one } else { many };
        let calls = sessions.chunks(width).map(|chunk| Call {
            sql: Sql::Heads(width),
            params: (0..width).map(|n| chunk.get(n).map(ToString::to_string).into()).collect(),
        });
        let rows = self.0.read(calls.collect()).await?.into_iter().flatten();
        let heads = decode_all(rows, |row| Ok((row.session_key()?, row.nullable(Row::int)?)))?;
        Ok(heads.into_iter().filter_map(|(session, head)| Some((session, head?))).collect())
    }

    pub async fn foreign_heads(self, owner: &OwnerId) -> Result<Vec<(SessionId, Seq)>> {
        let head = |row: &mut Row| Ok((row.session_key()?, row.int()?));
        self.list(usize::MAX, |_| call!(Sql::ForeignHeads, owner.to_string()), head).await
    }

    pub async fn logs(self, after: Option<&SessionId>, limit: usize) -> Result<Vec<SessionId>> {
        let after = after.map(ToString::to_string).unwrap_or_default();
        self.list(limit, |limit| call!(Sql::Logs, after.clone(), limit), Row::session_key).await
    }

    pub async fn session(self, session: &SessionId) -> Result<Option<SessionRow>> {
        self.one(rows_of(Table::Session, session), codec::session).await
    }

    pub async fn sessions(self, query: &SessionQuery) -> Result<Vec<SessionRow>> {
        let status = query.status.as_ref().map(codec::name).transpose()?;
        // The longest is likely to be the rarest. The runner checks the others.
        let entries = query.attributes.iter().map(codec::attribute_entry);
        let entry = entries.max_by_key(String::len);
        let tenant = codec::only_tenant(&query.tenants);
        let sql = Sql::Sessions(SessionList {
            by_update: query.order == SessionOrder::Updated,
            by_attribute: entry.is_some(),
            after: query.after.is_some(),
            of_tenant: tenant.is_some(),
        });
        let call = |limit: usize| {
            call!(
                sql,
                status.clone(),
                query.updated_before,
                query.after.as_ref().map(ToString::to_string),
                query.after_updated,
                entry.clone(),
                tenant.clone(),
                query.wanted_text().map(|text| codec::without_nul(text.chars())),
                limit,
            )
        };
        self.list(query.limit, call, codec::session).await
    }

    pub async fn count_sessions(self, pool: &str) -> Result<Vec<SessionCount>> {
        self.list(usize::MAX, |_| call!(Sql::CountSessions, pool.to_owned()), codec::session_count)
            .await
    }

    pub async fn due(self, query: &DueQuery) -> Result<Vec<Due>> {
        self.due_of(None, query).await
    }

    pub async fn tenant_due(self, tenant: Option<&Tenant>, query: &DueQuery) -> Result<Vec<Due>> {
        self.due_of(Some(codec::tenant_text(tenant)), query).await
    }

    pub async fn due_tenants(self, pool: &str, now: Timestamp) -> Result<Vec<Option<Tenant>>> {
        self.list(usize::MAX, |_| call!(Sql::DueTenants, pool.to_owned(), now), Row::tenant).await
    }

    async fn due_of(self, tenant: Option<String>, query: &DueQuery) -> Result<Vec<Due>> {
        let (at, id) = match &query.after {
            Some(due) => (due.at, due.session.to_string()),
            None => (Timestamp(i64::MIN), String::new()),
        };
        let dead_owners = self.0.dead_owners().await?.into_iter().map(|it| Some(it.to_string()));
        let mut due = Vec::new();
        for owner in iter::once(None).chain(dead_owners) {
            let sql = Sql::Due { of_tenant: tenant.is_some(), of_dead_owner: owner.is_some() };
            let call = |limit: usize| {
                let mut call = call!(sql, query.pool.clone(), query.now, at, id.clone(), limit);
                call.params.extend(tenant.iter().chain(&owner).cloned().map(Into::into));
                call
            };
            due.extend(self.list(query.limit, call, codec::due).await?);
        }
        due.sort_unstable_by(|a, b| (a.at, &a.session).cmp(&(b.at, &b.session)));
        due.dedup();
        due.truncate(query.limit);
        Ok(due)
    }

    pub async fn checkpoint(self, session: &SessionId) -> Result<Option<Checkpoint>> {
        self.one(rows_of(Table::Epoch, session), codec::checkpoint).await
    }

    pub async fn input(self, session: &SessionId, id: &PromptId) -> Result<Option<Input>> {
        self.one(call!(Sql::Input, session.to_string(), id.to_string()), codec::input).await
    }

    pub async fn pending_inputs(self, session: &SessionId) -> Result<Vec<Input>> {
        let call = |_| call!(Sql::PendingInputs, session.to_string());
        let mut inputs = self.list(usize::MAX, call, codec::input).await?;
        inputs.sort_by_key(|input| input.admitted_seq);
        Ok(inputs)
    }

    pub async fn messages(
        self,
        session: &SessionId,
        query: &MessageQuery,
    ) -> Result<Vec<MessageRow>> {
        let &MessageQuery { kind, after, newest_first, limit, .. } = query;
        let kinds = match kind {
            None => Kinds::All,
            Some(MessageKind::Assistant) => Kinds::Assistant,
            Some(_) => Kinds::Other,
        };
        let start = if newest_first { i64::MAX } else { -1 };
        let after = after.map_or(start.into(), Param::from);
        let sql = Sql::Messages { newest_first, kinds };
        let kind = kind.as_ref().map(codec::name).transpose()?;
        let call = |limit: usize| {
            let mut call = call!(sql, session.to_string(), after.clone(), limit);
            call.params.extend(kind.clone().map(Into::into));
            call
        };
        self.list(limit, call, codec::message).await
    }

    pub async fn request(self, id: &RequestId) -> Result<Option<Request>> {
        self.one(call!(Sql::Request, id.to_string()), codec::request).await
    }

    pub async fn pending_requests(
        self,
        session: Option<&SessionId>,
        after: Option<&RequestId>,
        limit: usize,
    ) -> Result<Vec<Request>> {
        let of = if session.is_some() { Askers::Session } else { Askers::All };
        let name = session.map(|id| id.to_string().into());
        self.requests_of(of, Vec::from_iter(name), after, limit).await
    }

    pub async fn tenant_requests(
        self,
        tenant: Option<&Tenant>,
        directory: Option<&str>,
        after: Option<&RequestId>,
        limit: usize,
    ) -> Result<Vec<Request>> {
        let whose = vec![codec::tenant_text(tenant).into(), directory.map(str::to_owned).into()];
        self.requests_of(Askers::Tenant, whose, after, limit).await
    }

    async fn requests_of(
        self,
        of: Askers,
        whose: Vec<Param<'static>>,
        after: Option<&RequestId>,
        limit: usize,
    ) -> Result<Vec<Request>> {
        let sql = Sql::PendingRequests { of, after: after.is_some() };
        let call = |limit: usize| {
            let mut call = call!(sql, limit);
            call.params.extend(whose.clone());
            call.params.extend(after.map(|id| id.to_string().into()));
            call
        };
        self.list(limit, call, codec::request).await
    }

    pub async fn blob(self, session: &SessionId, id: &BlobId) -> Result<Option<Blob>> {
        let call = call!(Sql::Blob, session.to_string(), id.to_string());
        match self.one(call, Row::bytes).await?.map(Blob::new) {
            Some(blob) if blob.id() != id => {
                Err(StoreError::Damaged(format!("blob {id} does not match its hash")))
            }
            blob => Ok(blob),
        }
    }

    pub async fn blob_ids(self, session: &SessionId) -> Result<Vec<BlobId>> {
        let mut ids = self.all(rows_of(Table::SessionBlob, session), Row::parse).await?;
        ids.sort_unstable();
        Ok(ids)
    }

    pub async fn projections(self, session: &SessionId) -> Result<(Seq, Projections)> {
        let mut calls = vec![Head::call(session)];
        calls.extend(Table::PROJECTIONS.map(|table| rows_of(table, session)));
        let mut results = self.0.read(calls).await?.into_iter();
        let mut next = || results.next().unwrap_or_default();
        let length = Head::decode(next())?.extent().length;
        let projections = Projections {
            session: decode_all(next(), codec::session)?.pop(),
            inputs: keyed(next(), codec::input, |input| input.admitted_seq)?,
            messages: keyed(next(), codec::message, |message| message.seq)?,
            requests: keyed(next(), codec::request, |request| request.seq)?,
            recoveries: keyed(next(), codec::recovery, |recovery| recovery.seq)?,
            checkpoint: decode_all(next(), codec::checkpoint)?.pop(),
        };
        Ok((length, projections))
    }

    async fn rows(&self, call: Call<'static>) -> Result<Vec<Row>> {
        Ok(self.0.read(vec![call]).await?.pop().unwrap_or_default())
    }

    /// Up to `wanted` rows of the statement that `call` makes for a limit. A row that is damaged, or
    /// that only a newer release can read, is logged and left out. That must not shorten the page,
    /// or it would look like the last one, so the limit grows until the page is full.
    async fn list<T>(
        &self,
        wanted: usize,
        call: impl Fn(usize) -> Call<'static>,
        decode: Decode<T>,
    ) -> Result<Vec<T>> {
        let mut limit = wanted;
        loop {
            let rows = self.rows(call(limit)).await?;
            let exhausted = rows.len() < limit;
            let decoded = rows.into_iter().map(|mut row| decode(&mut row));
            let (good, bad): (Vec<_>, Vec<_>) = decoded.partition(Result::is_ok);
            if exhausted || good.len() >= wanted {
                for error in bad.into_iter().filter_map(Result::err) {
                    tracing::warn!(%error, "a row that cannot be read is left out of a list");
                }
                return good.into_iter().take(wanted).collect();
            }
            limit = limit.saturating_mul(2);
        }
    }

    pub(crate) async fn all<T>(&self, call: Call<'static>, decode: Decode<T>) -> Result<Vec<T>> {
        decode_all(self.rows(call).await?, decode)
    }

    async fn one<T>(&self, call: Call<'static>, decode: Decode<T>) -> Result<Option<T>> {
        Ok(self.all(call, decode).await?.pop())
    }
}

fn rows_of(table: Table, session: &SessionId) -> Call<'static> {
    call!(Sql::Rows(table), session.to_string())
}

fn decode_all<T>(rows: impl IntoIterator<Item = Row>, decode: Decode<T>) -> Result<Vec<T>> {
    rows.into_iter().map(|mut row| decode(&mut row)).collect()
}

fn keyed<T>(
    rows: Vec<Row>,
    decode: Decode<T>,
    key: fn(&T) -> Seq,
) -> Result<std::collections::BTreeMap<Seq, T>> {
    Ok(decode_all(rows, decode)?.into_iter().map(|row| (key(&row), row)).collect())
}
