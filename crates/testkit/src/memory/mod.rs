//! A store that keeps everything in memory.

mod feed;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::Bound,
    sync::{Arc, Mutex, MutexGuard, Weak},
};

use abide_domain::{
    Record,
    ports::{
        Afterwards, Append, Capability, Claim, ConsumerRow, Due, DueQuery, EventStore, Extent,
        Fence, Grip, Incarnation, Lease, MessageQuery, NoticePage, NoticeQuery, OwnerId, Presence,
        RemoteCall, RemoteCallChange, RemoteCallFilter, RemoteCallQuery, Renewal, SessionCount,
        SessionOrder, SessionQuery, SpendingQuery, StoreError, Token,
    },
    projection::{Change, Checkpoint, MessageRow, Projections, SessionRow},
};
use abide_schema::{
    Blob, BlobId, Input, NoticeId, PromptId, Reason, Request, RequestId, Seq, SessionId, Tenant,
    Timestamp, Usage,
};
use async_trait::async_trait;

use self::feed::Feed;
use crate::lock;

type Result<T> = std::result::Result<T, StoreError>;

/// A deterministic [`EventStore`] in memory: it has no threads, and every call is ready at once.
///
/// Clones share their data, so a clone can stand for a second process or for a restart. An
/// enlisted owner is dead once its [`Presence`] is dropped. It gives no hints and refuses hooks.
///
/// ```
/// use abide_runner::{Runtime, Scope};
/// use abide_testkit::{MemoryStore, ScriptedProvider};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), abide_runner::Error> {
/// let store = MemoryStore::new();
/// let first = Runtime::builder(store.clone()).scope(Scope::Nothing).start().await?;
/// first.session("s1").await?.prompt("Hi").id("p1").await?;
/// first.abort().await;
///
/// let model = ScriptedProvider::new(["Hello".into()]);
/// let second = Runtime::builder(store).provider(model).start().await?;
/// assert_eq!(second.find("s1").await?.outcome("p1").await?.text, "Hello");
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Data>>);

#[derive(Default)]
struct Data {
    sessions: BTreeMap<SessionId, Session>,
    owners: BTreeMap<OwnerId, Weak<()>>,
    feed: Feed,
    /// Numbers both sessions and tokens.
    counter: u64,
}

#[derive(Default)]
struct Session {
    /// Its place in the order in which the store got its sessions.
    arrival: u64,
    log: Vec<Record>,
    rows: Projections,
    claim: Option<Claim>,
    blobs: BTreeMap<BlobId, Blob>,
    call_keys: BTreeMap<String, Seq>,
    remote_calls: BTreeMap<String, RemoteCall>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn data(&self) -> MutexGuard<'_, Data> {
        lock(&self.0)
    }

    /// Looks at a session, and finds nothing in an unknown one.
    fn read<T: Default>(&self, id: &SessionId, look: impl FnOnce(&Session) -> T) -> Result<T> {
        Ok(self.data().sessions.get(id).map(look).unwrap_or_default())
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}

impl Data {
    fn length(&self, id: &SessionId) -> Seq {
        self.sessions.get(id).map_or(0, |session| session.log.len() as Seq)
    }

    fn extent(&self, id: &SessionId) -> Extent {
        let incarnation = self.sessions.get(id).map(|session| Incarnation(session.arrival));
        Extent { incarnation, length: self.length(id) }
    }

    fn existing(&mut self, id: &SessionId) -> Result<&mut Session> {
        self.sessions.get_mut(id).ok_or_else(|| StoreError::no_log(id))
    }

    fn claim(&self, id: &SessionId, now: Timestamp) -> Option<Claim> {
        let claim = self.sessions.get(id)?.claim.clone()?;
        let dead = self.owners.get(&claim.owner).is_some_and(|life| life.strong_count() == 0);
        Some(Claim { live: now < claim.expires_at && !dead, ..claim })
    }

    fn is_claimed(&self, id: &SessionId, now: Timestamp) -> bool {
        self.claim(id, now).is_some_and(|claim| claim.live)
    }

    fn rows_of(&self, pool: &str) -> impl Iterator<Item = &SessionRow> {
        let rows = self.sessions.values().flat_map(|session| &session.rows.session);
        rows.filter(move |row| row.details.profile.pool == pool)
    }

    /// Every request, with its session and its place in the order of requests.
    fn requests(&self) -> impl Iterator<Item = (&SessionId, (u64, Seq), &Request)> {
        self.sessions.iter().flat_map(|(id, session)| {
            session.rows.requests.values().map(move |it| (id, (session.arrival, it.seq), it))
        })
    }

    fn check_requests(&self, id: &SessionId, changes: &[Change]) -> Result<()> {
        for change in changes {
            if let Change::Request(new) = change
                && self.requests().any(|(holder, _, old)| old.key() == new.key() && holder != id)
            {
                return Err(StoreError::Refused(format!("another session has request {}", new.id)));
            }
        }
        Ok(())
    }
}

impl Session {
    /// Does to the claim what `fence` says. A claim that it takes gets `token`.
    fn pass(&mut self, fence: &Fence, token: Token) -> Option<Token> {
        let mut taken = None;
        if let Grip::Take { owner, lease, .. } = &fence.grip {
            let expires_at = lease.now + lease.duration;
            self.claim = Some(Claim { owner: owner.clone(), token, expires_at, live: true });
            taken = Some(token);
        }
        match (fence.afterwards, &mut self.claim) {
            (Afterwards::Release, claim) => *claim = None,
            (Afterwards::Abandon, Some(claim)) => claim.expires_at = Timestamp::EPOCH,
            _ => {}
        }
        taken
    }
}

fn matches(filter: &RemoteCallFilter, call: &RemoteCall) -> bool {
    match (filter, &call.lease) {
        (RemoteCallFilter::Session(id), _) => call.session == *id,
        (RemoteCallFilter::Offered { queue, tools }, None) => {
            call.queue == *queue && tools.as_ref().is_none_or(|tools| tools.contains(&call.tool))
        }
        (RemoteCallFilter::Request(id), Some(held)) => held.claim.request == *id,
        (RemoteCallFilter::Worker(name), Some(held)) => held.claim.worker.as_ref() == Some(name),
        (RemoteCallFilter::Expired(now), Some(held)) => held.renewed_at + held.duration() <= *now,
        _ => false,
    }
}

#[async_trait]
impl EventStore for MemoryStore {
    fn supports(&self, capability: Capability) -> bool {
        matches!(
            capability,
            Capability::EventSizes
                | Capability::CallKeys
                | Capability::RemoteCalls
                | Capability::Tenants
                | Capability::Feed
                | Capability::SessionCounts
                | Capability::UpdatedOrder
        )
    }

    async fn event_sizes(&self, id: &SessionId, from: Seq, limit: usize) -> Result<Vec<usize>> {
        Ok(self.events(id, from, limit).await?.iter().map(|record| record.data.len()).collect())
    }

    async fn find_call(&self, key: &str) -> Result<Option<(SessionId, Seq)>> {
        let data = self.data();
        Ok(data.sessions.iter().find_map(|(id, it)| Some((id.clone(), *it.call_keys.get(key)?))))
    }

    async fn remote_calls(&self, query: &RemoteCallQuery) -> Result<Vec<RemoteCall>> {
        let position = |call: &RemoteCall| Some((call.offered_at, call.key.clone()));
        let data = self.data();
        let all = data.sessions.values().flat_map(|session| session.remote_calls.values());
        let mut calls = Vec::from_iter(all.filter(|call| {
            call.pool == query.pool
                && query.tenants.contains(call.session.tenant().as_ref())
                && position(call) > query.after
                && matches(&query.filter, call)
        }));
        calls.sort_by_key(|call| position(call));
        Ok(calls.into_iter().take(query.limit).cloned().collect())
    }

    async fn renew_remote_call(&self, id: &SessionId, token: &str, now: Timestamp) -> Result<()> {
        let mut data = self.data();
        let calls =
            data.sessions.get_mut(id).into_iter().flat_map(|it| it.remote_calls.values_mut());
        if let Some(held) =
            calls.flat_map(|call| &mut call.lease).find(|it| it.claim.token == token)
        {
            held.renewed_at = now;
        }
        Ok(())
    }

    async fn tenant_requests(
        &self,
        tenant: Option<&Tenant>,
        _directory: Option<&str>,
        after: Option<&RequestId>,
        limit: usize,
    ) -> Result<Vec<Request>> {
        let all = self.pending_requests(None, after, usize::MAX).await?;
        Ok(all.into_iter().filter(|it| it.tenant.as_ref() == tenant).take(limit).collect())
    }

    async fn due_tenants(&self, pool: &str, now: Timestamp) -> Result<Vec<Option<Tenant>>> {
        let data = self.data();
        let due = data.rows_of(pool).filter(|row| row.is_due(now));
        Ok(BTreeSet::from_iter(due.map(|row| row.details.profile.tenant.clone()))
            .into_iter()
            .collect())
    }

    async fn tenant_due(&self, tenant: Option<&Tenant>, query: &DueQuery) -> Result<Vec<Due>> {
        let all = self.due(&DueQuery { limit: usize::MAX, ..query.clone() }).await?.into_iter();
        Ok(all.filter(|due| due.session.tenant().as_ref() == tenant).take(query.limit).collect())
    }

    async fn count_sessions(&self, pool: &str) -> Result<Vec<SessionCount>> {
        let mut counts = Vec::<SessionCount>::new();
        for row in self.data().rows_of(pool) {
            let reason = row.details.reason.as_ref().and_then(Reason::name);
            match counts.iter_mut().find(|it| it.status == row.status && it.reason == reason) {
                Some(same) => same.count += 1,
                None => counts.push(SessionCount::new(row.status, reason, 1)),
            }
        }
        Ok(counts)
    }

    async fn notices(&self, query: &NoticeQuery) -> Result<NoticePage> {
        Ok(self.data().feed.notices(query))
    }

    async fn forget_notices(&self, through: NoticeId) -> Result<()> {
        self.data().feed.forget(through);
        Ok(())
    }

    async fn consumers(&self) -> Result<Vec<ConsumerRow>> {
        Ok(self.data().feed.consumers.values().cloned().collect())
    }

    async fn put_consumer(&self, row: &ConsumerRow) -> Result<()> {
        self.data().feed.put_consumer(row);
        Ok(())
    }

    async fn spending(&self, query: &SpendingQuery) -> Result<Vec<(String, Usage)>> {
        Ok(self.data().feed.spending(query))
    }

    async fn enlist(&self, owner: &OwnerId) -> Result<Presence> {
        let life = Arc::new(());
        self.data().owners.insert(owner.clone(), Arc::downgrade(&life));
        Ok(Presence::new(life, None))
    }

    async fn append(&self, append: Arc<Append>) -> Result<Option<Token>> {
        let mut data = self.data();
        let id = &append.session;
        let now = match &append.fence {
            Some(Fence { grip: Grip::Take { lease, .. }, .. }) => lease.now,
            _ => Timestamp::EPOCH,
        };
        append.check(data.extent(id), data.claim(id, now).as_ref())?;
        data.check_requests(id, &append.changes)?;
        if append.hook.is_some() {
            return Err(StoreError::Refused("a store in memory runs no commit hooks".into()));
        }
        if append.length() == 0 {
            return Ok(None);
        }
        data.feed.add(&append);
        data.counter += 1;
        let number = data.counter;
        let new = || Session { arrival: number, ..Session::default() };
        let session = data.sessions.entry(id.clone()).or_insert_with(new);
        session.log.extend_from_slice(&append.events);
        append.changes.iter().for_each(|change| session.rows.apply(change.clone()));
        session.blobs.extend(append.blobs.iter().map(|blob| (blob.id().clone(), blob.clone())));
        session.call_keys.extend(append.call_keys.iter().cloned());
        for change in append.remote_calls.iter().cloned() {
            match change {
                RemoteCallChange::Put(call) => session.remote_calls.insert(call.key.clone(), *call),
                RemoteCallChange::Remove(key) => session.remote_calls.remove(&key),
            };
        }
        Ok(append.fence.as_ref().and_then(|fence| session.pass(fence, Token(number))))
    }

    async fn renew(&self, id: &SessionId, token: Token, lease: Lease) -> Result<Renewal> {
        let mut data = self.data();
        let claim = data.sessions.get_mut(id).and_then(|session| session.claim.as_mut());
        Ok(match claim.filter(|claim| claim.token == token) {
            None => Renewal::Lost,
            Some(claim) if claim.expires_at <= lease.now => Renewal::Expired,
            Some(claim) => {
                claim.expires_at = lease.now + lease.duration;
                Renewal::Renewed
            }
        })
    }

    async fn claim(&self, id: &SessionId, now: Timestamp) -> Result<Option<Claim>> {
        Ok(self.data().claim(id, now))
    }

    async fn extent(&self, id: &SessionId) -> Result<Extent> {
        Ok(self.data().extent(id))
    }

    async fn events(&self, id: &SessionId, from: Seq, limit: usize) -> Result<Vec<Record>> {
        let from = from.try_into().unwrap_or(usize::MAX);
        self.read(id, |session| session.log.iter().skip(from).take(limit).cloned().collect())
    }

    async fn latest(&self, id: &SessionId, kind: &str) -> Result<Option<Record>> {
        self.read(id, |session| session.log.iter().rfind(|event| event.kind == kind).cloned())
    }

    async fn heads(&self, ids: &[SessionId]) -> Result<Vec<(SessionId, Seq)>> {
        let data = self.data();
        let head = |id: &SessionId| Some((id.clone(), data.length(id).checked_sub(1)?));
        Ok(ids.iter().filter_map(head).collect::<BTreeMap<_, _>>().into_iter().collect())
    }

    async fn logs(&self, after: Option<&SessionId>, limit: usize) -> Result<Vec<SessionId>> {
        let range = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        Ok(self.data().sessions.range(range).take(limit).map(|(id, _)| id.clone()).collect())
    }

    async fn session(&self, id: &SessionId) -> Result<Option<SessionRow>> {
        self.read(id, |session| session.rows.session.clone())
    }

    async fn sessions(&self, query: &SessionQuery) -> Result<Vec<SessionRow>> {
        let data = self.data();
        let rows =
            data.sessions.values().filter_map(|it| Some((it.arrival, it.rows.session.as_ref()?)));
        let wanted = |row: &&SessionRow| {
            query.tenants.contains(row.details.profile.tenant.as_ref())
                && query.status.is_none_or(|status| row.status == status)
                && query.updated_before.is_none_or(|time| row.progress.time_updated < time)
        };
        if query.order == SessionOrder::Updated {
            let mut rows = Vec::from_iter(rows.map(|(_, row)| row).filter(wanted).cloned());
            query.keep_latest(&mut rows, SessionRow::updated_place);
            return Ok(rows);
        }
        let before = match &query.after {
            Some(id) => data.sessions.get(id).map_or(0, |session| session.arrival),
            None => u64::MAX,
        };
        let rows: BTreeMap<_, _> = rows.filter(|(arrival, _)| *arrival < before).collect();
        Ok(rows.into_values().rev().filter(wanted).take(query.limit).cloned().collect())
    }

    async fn due(&self, query: &DueQuery) -> Result<Vec<Due>> {
        let data = self.data();
        let due = |(id, session): (&SessionId, &Session)| {
            let row = session.rows.session.as_ref()?;
            let due = Due { at: row.due_at?, session: id.clone() };
            let wanted = row.details.profile.pool == query.pool
                && row.is_due(query.now)
                && query.after.as_ref().is_none_or(|after| due > *after)
                && !data.is_claimed(id, query.now);
            wanted.then_some(due)
        };
        let mut due: Vec<_> = data.sessions.iter().filter_map(due).collect();
        due.sort();
        due.truncate(query.limit);
        Ok(due)
    }

    async fn checkpoint(&self, id: &SessionId) -> Result<Option<Checkpoint>> {
        self.read(id, |session| session.rows.checkpoint.clone())
    }

    async fn input(&self, id: &SessionId, prompt: &PromptId) -> Result<Option<Input>> {
        self.read(id, |session| session.rows.inputs.values().find(|it| it.id == *prompt).cloned())
    }

    async fn pending_inputs(&self, id: &SessionId) -> Result<Vec<Input>> {
        self.read(id, |it| it.rows.inputs.values().filter(|it| it.is_pending()).cloned().collect())
    }

    async fn messages(&self, id: &SessionId, query: &MessageQuery) -> Result<Vec<MessageRow>> {
        let after = query.after.map_or(Bound::Unbounded, Bound::Excluded);
        let wanted = |row: &MessageRow| query.kind.is_none_or(|kind| row.kind == kind);
        self.read(id, |session| {
            let messages = &session.rows.messages;
            let rows: Box<dyn Iterator<Item = _>> = if query.newest_first {
                Box::new(messages.range((Bound::Unbounded, after)).rev())
            } else {
                Box::new(messages.range((after, Bound::Unbounded)))
            };
            rows.map(|(_, row)| *row).filter(wanted).take(query.limit).collect()
        })
    }

    async fn request(&self, id: &RequestId) -> Result<Option<Request>> {
        Ok(self.data().requests().map(|(.., request)| request).find(|it| it.key() == *id).cloned())
    }

    async fn pending_requests(
        &self,
        session: Option<&SessionId>,
        after: Option<&RequestId>,
        limit: usize,
    ) -> Result<Vec<Request>> {
        let data = self.data();
        let mut requests: Vec<_> = data.requests().collect();
        requests.sort_by_key(|(_, place, _)| *place);
        let start = after.map_or(0, |after| {
            requests.iter().position(|(.., it)| it.key() == *after).map_or(usize::MAX, |n| n + 1)
        });
        let pending = requests.into_iter().skip(start).filter(|(id, _, request)| {
            request.resolution.is_none() && session.is_none_or(|session| session == *id)
        });
        Ok(pending.take(limit).map(|(.., request)| request.clone()).collect())
    }

    async fn put_blob(&self, id: &SessionId, blob: Blob) -> Result<()> {
        self.data().existing(id)?.blobs.insert(blob.id().clone(), blob);
        Ok(())
    }

    async fn blob(&self, id: &SessionId, blob: &BlobId) -> Result<Option<Blob>> {
        self.read(id, |session| session.blobs.get(blob).cloned())
    }

    async fn blob_ids(&self, id: &SessionId) -> Result<Vec<BlobId>> {
        self.read(id, |session| session.blobs.keys().cloned().collect())
    }

    async fn projections(&self, id: &SessionId) -> Result<(Seq, Projections)> {
        self.read(id, |session| (session.log.len() as Seq, session.rows.clone()))
    }

    async fn rebuild(&self, id: &SessionId, expected: Extent, changes: Vec<Change>) -> Result<()> {
        let mut data = self.data();
        expected.check(data.extent(id))?;
        data.check_requests(id, &changes)?;
        if expected.length > 0 || !changes.is_empty() {
            let rows = &mut data.existing(id)?.rows;
            *rows = Projections::default();
            changes.into_iter().for_each(|change| rows.apply(change));
        }
        Ok(())
    }

    async fn delete(&self, id: &SessionId, expected: Extent, now: Timestamp) -> Result<()> {
        let mut data = self.data();
        if data.is_claimed(id, now) {
            return Err(StoreError::Claimed);
        }
        expected.check(data.extent(id))?;
        data.sessions.remove(id);
        Ok(())
    }
}
