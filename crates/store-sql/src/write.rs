//! Writes, as plans. A store locks the session, reads its [`Head`], and runs the [`Plan`].

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use abide_domain::{
    Record,
    ports::{
        Afterwards, Append, Claim, CommitHook, ConsumerRow, Extent, Fence, Grip, Incarnation,
        Lease, OwnerId, Renewal, StoreError, Token,
    },
    projection::Change,
};
use abide_schema::{Blob, NoticeId, Seq, SessionId, Timestamp};

use crate::{Call, Row, Sql, codec, feed, journal::FORMAT, sql::Table, value::call};

type Result<T> = std::result::Result<T, StoreError>;

/// One of the port's writes, with that method's arguments.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "`EventStore` documents each")]
pub enum Write {
    Append(Arc<Append>),
    Renew { session: SessionId, token: Token, lease: Lease },
    RenewRemoteCall { session: SessionId, token: String, now: Timestamp },
    PutBlob { session: SessionId, blob: Blob },
    Rebuild { session: SessionId, expected: Extent, changes: Vec<Change> },
    Delete { session: SessionId, expected: Extent, now: Timestamp },
    ForgetNotices(NoticeId),
    PutConsumer(ConsumerRow),
}

/// What a write returns once it has committed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Written {
    /// The token of a claim that it took.
    pub token: Option<Token>,
    /// What became of a claim that it was to renew.
    pub renewal: Renewal,
}

/// The statements that carry out a write whose checks have passed.
#[derive(Debug)]
pub struct Plan<'a> {
    /// To run in this order.
    pub calls: Vec<Call<'a>>,
    /// To return after the commit.
    pub written: Written,
}

/// Checks the result of [`Sql::OldestFormat`], which a store runs once in each transaction. Another
/// process may have migrated the database since this one opened it.
pub fn check_format(rows: Vec<Row>) -> Result<()> {
    let needs: i64 = rows.into_iter().next().unwrap_or_else(|| Row::from_iter([])).int()?;
    if needs <= FORMAT {
        return Ok(());
    }
    Err(StoreError::Refused(format!(
        "a newer Abide has migrated the database (it needs format {needs}, and this build has \
         {FORMAT}): upgrade Abide"
    )))
}

/// What a write is checked against.
#[derive(Debug)]
pub struct Head {
    clock: Option<Timestamp>,
    key: Option<i64>,
    length: Seq,
    claim: Option<Claim>,
}

/// The head that an owner's append takes for granted. Its plan is right if the session has it.
#[derive(Debug, Clone, Copy)]
pub struct ExpectedHead {
    /// The session's key.
    pub key: i64,
    /// The sequence of its last event.
    pub last: i64,
    /// The token of its claim.
    pub token: i64,
}

impl Head {
    /// The statement that reads it.
    pub fn call(session: &SessionId) -> Call<'static> {
        call!(Sql::Head, session.to_string())
    }

    /// Decodes that statement's result.
    pub fn decode(rows: Vec<Row>) -> Result<Self> {
        let mut row = rows.into_iter().next().unwrap_or_else(|| Row::from_iter([]));
        Ok(Self {
            clock: row.nullable(Row::time)?,
            key: row.nullable(Row::int)?,
            length: row.nullable(Row::int::<Seq>)?.map_or(0, |last| last + 1),
            claim: row.nullable(|row| {
                let owner = row.parse()?;
                let token = Token(row.int()?);
                Ok(Claim { owner, token, expires_at: row.time()?, live: true })
            })?,
        })
    }

    /// The owner of the claim.
    pub fn owner(&self) -> Option<&OwnerId> {
        self.claim.as_ref().map(|claim| &claim.owner)
    }

    /// Notes that the owner of the claim is proven dead.
    pub fn mark_dead(&mut self) {
        if let Some(claim) = &mut self.claim {
            claim.live = false;
        }
    }

    pub(crate) fn claim(&self, now: Timestamp) -> Option<Claim> {
        let claim = self.claim.clone()?;
        Some(Claim { live: claim.live && self.now(now) < claim.expires_at, ..claim })
    }

    fn now(&self, callers: Timestamp) -> Timestamp {
        self.clock.unwrap_or(callers)
    }

    fn end_of(&self, lease: Lease) -> Timestamp {
        self.now(lease.now) + lease.duration
    }

    /// A session's key is never given out again.
    pub(crate) fn extent(&self) -> Extent {
        let incarnation = self.key.map(|key| Incarnation(key.unsigned_abs()));
        Extent { incarnation, length: self.length }
    }
}

impl Write {
    /// The session that it writes to, and that a store locks. Writes to no session share one name.
    pub fn session(&self) -> &SessionId {
        static NO_SESSION: LazyLock<SessionId> = LazyLock::new(|| SessionId::from_bits(0));
        match self {
            Self::ForgetNotices(_) | Self::PutConsumer(_) => &NO_SESSION,
            Self::Append(append) => &append.session,
            Self::Renew { session, .. }
            | Self::RenewRemoteCall { session, .. }
            | Self::PutBlob { session, .. }
            | Self::Rebuild { session, .. }
            | Self::Delete { session, .. } => session,
        }
    }

    /// Whether it makes a session or takes a claim, and so needs a fresh number for its plan.
    pub fn needs_number(&self) -> bool {
        matches!(self, Self::Append(append) if append.next == 0 || taking(append).is_some())
    }

    /// Whether its plan depends on the life of the claim's owner: see [`Head::mark_dead`].
    pub fn contests_claim(&self) -> bool {
        match self {
            Self::Append(append) => taking(append).is_some(),
            other => matches!(other, Self::Delete { .. }),
        }
    }

    /// The hook to run after its plan, and the sequence to pass to it.
    pub fn hook(&self) -> Option<(&CommitHook, Seq)> {
        let Self::Append(append) = self else { return None };
        Some((append.hook.as_ref()?, append.length().checked_sub(1)?))
    }

    /// Its plan, if that can be made without reading the head. A store must then run it only if the
    /// locked session has the expected head.
    pub fn plan_ahead(&self) -> Option<(ExpectedHead, Plan<'_>)> {
        let Self::Append(append) = self else { return None };
        let Grip::Hold(token) = append.fence.as_ref()?.grip else { return None };
        // A worker's lease is timed by the database's clock.
        if append.hook.is_some() || !append.remote_calls.is_empty() {
            return None;
        }
        let expected = ExpectedHead {
            key: append.incarnation?.0.try_into().ok()?,
            last: append.next.checked_sub(1)?.try_into().ok()?,
            token: token.0.try_into().ok()?,
        };
        // Only the token matters to an append that holds a claim.
        let claim = Claim { owner: OwnerId(0), token, expires_at: Timestamp::EPOCH, live: false };
        let head =
            Head { clock: None, key: Some(expected.key), length: append.next, claim: Some(claim) };
        Some((expected, self.plan(&head, 0).ok()?))
    }

    /// Checks it against `head`. If it [needs one](Self::needs_number), `number` is greater than
    /// any that the database gave out before the session was locked; it serves as a new session's
    /// key and as a new claim's token.
    pub fn plan(&self, head: &Head, number: i64) -> Result<Plan<'_>> {
        let mut plan =
            Plan { calls: Vec::new(), written: Written { token: None, renewal: Renewal::Lost } };
        let key = || head.key.ok_or_else(|| StoreError::no_log(self.session()));
        match self {
            Self::Append(append) => plan.append(append, head, number)?,
            Self::Renew { token, lease, .. } => {
                if let Some(claim) = head.claim(lease.now).filter(|claim| claim.token == *token) {
                    plan.written.renewal = Renewal::Expired;
                    if claim.live {
                        plan.written.renewal = Renewal::Renewed;
                        plan.calls.push(call!(Sql::Expire, key()?, head.end_of(*lease)));
                    }
                }
            }
            Self::RenewRemoteCall { token, now, .. } => {
                let renew =
                    |key: i64| call!(Sql::RenewRemoteCall, key, token.as_str(), head.now(*now));
                plan.calls.extend(head.key.map(renew));
            }
            Self::ForgetNotices(through) => plan.calls.extend(feed::forget_notices(*through)),
            Self::PutConsumer(row) => plan.calls.push(feed::put_consumer(row)),
            Self::PutBlob { blob, .. } => plan.put_blob(key()?, blob),
            Self::Rebuild { expected, changes, .. } => {
                expected.check(head.extent())?;
                if head.key.is_some() || !changes.is_empty() {
                    plan.clear(key()?, Table::PROJECTIONS);
                    plan.change(key()?, changes)?;
                    plan.index_attributes(key()?, changes);
                    plan.calls.push(call!(Sql::MarkClaimed, key()?, head.claim.is_some()));
                }
            }
            Self::Delete { expected, now, .. } => {
                if head.claim(*now).is_some_and(|claim| claim.live) {
                    return Err(StoreError::Claimed);
                }
                expected.check(head.extent())?;
                if let Some(key) = head.key {
                    plan.calls.push(call!(Sql::DeleteBlobs, key));
                    plan.clear(key, Table::all());
                    plan.calls.push(call!(Sql::Forget, key));
                }
            }
        }
        Ok(plan)
    }
}

/// The lease of the claim that `append` takes.
fn taking(append: &Append) -> Option<Lease> {
    match append.fence.as_ref()?.grip {
        Grip::Take { lease, .. } => Some(lease),
        Grip::Hold(_) => None,
    }
}

impl<'a> Plan<'a> {
    fn append(&mut self, append: &'a Append, head: &Head, number: i64) -> Result<()> {
        let now = taking(append).map_or(Timestamp::EPOCH, |lease| lease.now);
        append.check(head.extent(), head.claim(now).as_ref())?;
        let key = head.key.unwrap_or(number);
        if head.key.is_none() && !append.events.is_empty() {
            self.calls.push(call!(Sql::Create, key, append.session.as_str()));
        }
        for Record { seq, kind, time, data } in &append.events {
            self.calls.push(call!(Sql::INSERT_EVENT, key, *seq, &**kind, *time, data.as_str()));
        }
        self.change(key, &append.changes)?;
        if append.changes_attributes {
            self.index_attributes(key, &append.changes);
        }
        append.blobs.iter().for_each(|blob| self.put_blob(key, blob));
        for (call_key, seq) in &append.call_keys {
            self.calls.push(call!(Sql::Put(Table::Call), key, *seq, call_key.as_str()));
        }
        for change in &append.remote_calls {
            self.calls.push(codec::remote_call_change(key, change, head.clock));
        }
        self.calls.extend(feed::additions(append)?);
        match &append.fence {
            Some(fence) => self.fence(key, fence, head, number),
            None if head.claim.is_some() => self.calls.push(call!(Sql::MarkOtherWriter, key, true)),
            None => {}
        }
        Ok(())
    }

    fn fence(&mut self, key: i64, Fence { grip, afterwards }: &Fence, head: &Head, number: i64) {
        if let Grip::Take { owner, lease, .. } = grip {
            let owner = owner.to_string();
            let end = head.end_of(*lease);
            self.calls.push(call!(Sql::Put(Table::Execution), key, owner, number, end));
            self.written.token = Some(Token(number.unsigned_abs()));
        }
        match afterwards {
            Afterwards::Keep => {}
            Afterwards::Release => self.clear(key, [Table::Execution]),
            Afterwards::Abandon => self.calls.push(call!(Sql::Expire, key, Timestamp::EPOCH)),
        }
        let is_claimed = *afterwards != Afterwards::Release;
        if is_claimed != head.claim.is_some() {
            self.calls.push(call!(Sql::MarkClaimed, key, is_claimed));
        }
    }

    fn change(&mut self, key: i64, changes: &'a [Change]) -> Result<()> {
        for change in changes {
            self.calls.push(codec::change(key, change)?);
        }
        Ok(())
    }

    fn index_attributes(&mut self, key: i64, changes: &[Change]) {
        self.clear(key, [Table::Attribute]);
        let row = changes.iter().rev().find_map(|change| match change {
            Change::Session(row) => Some(row),
            _ => None,
        });
        let attributes = row.into_iter().flat_map(|row| &row.details.profile.attributes);
        for entry in BTreeSet::from_iter(attributes.map(codec::attribute_entry)) {
            self.calls.push(call!(Sql::Put(Table::Attribute), key, entry));
        }
    }

    fn put_blob(&mut self, key: i64, blob: &'a Blob) {
        self.calls.push(call!(Sql::PutBlob, blob.id().as_str(), blob.bytes()));
        self.calls.push(call!(Sql::Put(Table::SessionBlob), key, blob.id().as_str()));
    }

    fn clear(&mut self, key: i64, tables: impl IntoIterator<Item = Table>) {
        self.calls.extend(tables.into_iter().map(|table| call!(Sql::Clear(table), key)));
    }
}
