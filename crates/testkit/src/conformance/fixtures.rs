//! Small values for testing a store without the runner. They panic on an invalid id.

use std::{sync::Arc, time::Duration};

use abide_domain::{
    Record,
    ports::{
        Afterwards, Append, Due, DueQuery, EventStore, Fence, Grip, Lease, Location,
        LocationFilter, NoticeQuery, NoticeRow, OwnerId, StoreError, Tenants, Token,
    },
    projection::{Change, Details, MessageRow, Progress, SessionRow},
};
use abide_schema::{
    Delivery, Input, MessageKind, Notice, NoticeBody, NoticeId, Phase, Profile, Prompt, Question,
    Reason, Request, RequestBody, Seq, SessionId, Status, Timestamp, Usage,
};

pub use crate::amend;

/// `amend!(base, field: value, ...)` is `{ field: value, ..base }` for a type that can grow.
#[doc(hidden)]
#[macro_export]
macro_rules! amend {
    (@value $field:ident) => { $field };
    (@value $field:ident $value:expr) => { $value };
    ($base:expr, $($field:ident $(: $value:expr)?),+ $(,)?) => {{
        let mut amended = $base;
        $(amended.$field = $crate::amend!(@value $field $($value)?);)+
        amended
    }};
}

/// The pool of [`row`].
pub const POOL: &str = "default";

/// A session's id, or its key.
pub fn id(name: &str) -> SessionId {
    SessionId::from_key(name).unwrap()
}

/// An event whose time and data depend on its position.
pub fn event(seq: Seq) -> Record {
    let kind = "session.next.synthetic.1".into();
    let data = format!(r#"{{"text":"event {seq}"}}"#);
    Record { seq, kind, time: Timestamp(1_000 + seq as i64), data }
}

/// An unfenced append of `count` [`event`]s, from `next`.
pub fn events(session: &str, next: Seq, count: Seq) -> Append {
    amend!(Append::new(id(session), next), events: (next..next + count).map(event).collect())
}

/// An unfenced append of one event with these changes.
pub fn change(session: &str, next: Seq, changes: impl IntoIterator<Item = Change>) -> Append {
    amend!(events(session, next, 1), changes: changes.into_iter().collect())
}

/// The row of an idle session with one event.
pub fn row(session: &str) -> SessionRow {
    let time = Timestamp(1_000);
    SessionRow {
        status: Status::Idle,
        due_at: None,
        details: Details::new(Arc::new(Profile::new(id(session), POOL)), time),
        progress: Progress {
            head: 0,
            phase: Phase::Safe,
            usage: Usage::default(),
            time_updated: time,
        },
    }
}

/// The [`row`] of a session that is due from `at`.
pub fn due_row(session: &str, at: i64) -> SessionRow {
    SessionRow { status: Status::Running, due_at: Some(Timestamp(at)), ..row(session) }
}

/// A pending input.
pub fn input(id: &str, admitted_seq: Seq) -> Input {
    let prompt = Prompt::new(format!("prompt {id}"));
    let id = id.parse().unwrap();
    amend!(Input::new(id, prompt, Delivery::Steer, admitted_seq, Timestamp(1_000)), wake_pending: true)
}

/// A transcript row that has its content in its own event.
pub fn message(seq: Seq, kind: MessageKind) -> MessageRow {
    MessageRow { seq, kind, source_seq: None }
}

/// A pending question.
pub fn request(session: &str, request: &str, seq: Seq) -> Request {
    let body = RequestBody::Question(Question::new("Which?"));
    let key = id(session);
    let asked =
        Request::new(request.parse().unwrap(), key.without_tenant(), seq, Timestamp(1_000), body);
    amend!(asked, tenant: key.tenant())
}

/// A lease of 30 seconds from `now`.
pub fn lease(now: i64) -> Lease {
    Lease { now: Timestamp(now), duration: Duration::from_secs(30) }
}

/// `append`, taking a claim with a [`lease`] from `now`.
pub fn taking(append: Append, owner: u128, now: i64, replacing: Option<Token>) -> Append {
    let grip = Grip::Take { owner: OwnerId(owner), lease: lease(now), replacing };
    amend!(append, fence: Some(Fence { grip, afterwards: Afterwards::Keep }))
}

/// `append`, under the claim with `token`.
pub fn holding(append: Append, token: Token, afterwards: Afterwards) -> Append {
    amend!(append, fence: Some(Fence { grip: Grip::Hold(token), afterwards }))
}

/// Tries `append`.
pub async fn attempt(store: &dyn EventStore, append: Append) -> Result<Option<Token>, StoreError> {
    store.append(Arc::new(append)).await
}

/// Appends, and panics if that fails.
pub async fn commit(store: &dyn EventStore, append: Append) -> Option<Token> {
    attempt(store, append).await.unwrap()
}

/// Makes a session of one event, with this row.
pub async fn create(store: &dyn EventStore, row: SessionRow) {
    let session = row.details.profile.key();
    commit(store, change(session.as_str(), 0, [Change::Session(row.into())])).await;
}

/// Makes a session of one event that is due from time 0, and that `owner` claims at time 0.
pub async fn create_claimed(store: &dyn EventStore, session: &str, owner: u128) -> Token {
    let first = change(session, 0, [Change::Session(due_row(session, 0).into())]);
    commit(store, taking(first, owner, 0, None)).await.unwrap()
}

/// The session's whole log.
pub async fn log(store: &dyn EventStore, session: &str) -> Vec<Record> {
    store.events(&id(session), 0, usize::MAX).await.unwrap()
}

/// The sessions of [`POOL`] that a scanner would take at `now`.
pub async fn due_at(store: &dyn EventStore, now: i64) -> Vec<SessionId> {
    let query = DueQuery { pool: POOL.into(), now: Timestamp(now), after: None, limit: 100 };
    store.due(&query).await.unwrap().into_iter().map(|Due { session, .. }| session).collect()
}

/// An append of the session's event `next`, and of a notice from `directory`.
pub fn noticed(session: &str, next: Seq, directory: &str) -> Append {
    let key = id(session);
    let body = NoticeBody::session_parked(Reason::CrashLoop { attempts: 1 });
    let notice =
        amend!(Notice::new(body, key.without_tenant(), Timestamp(1_000)), tenant: key.tenant());
    let location = Location { tenant: key.tenant(), directory: directory.into() };
    amend!(events(session, next, 1), notices: vec![NoticeRow { notice, location }])
}

/// A query for everyone's notices after this one.
pub fn notices_after(after: NoticeId) -> NoticeQuery {
    NoticeQuery {
        locations: LocationFilter::new(Tenants::All, None),
        root: None,
        after,
        limit: 100,
    }
}
