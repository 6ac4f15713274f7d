//! Rows to and from their columns, in the order of `sql::tables`.

use std::{fmt::Display, str::FromStr};

use abide_domain::{
    Record, WorkerClaim,
    ports::{
        Due, Location, RemoteCall, RemoteCallChange, SessionCount, StoreError, Tenants,
        WorkerLease, search_text,
    },
    projection::{Change, Checkpoint, MessageRow, Progress, RecoveryRow, SessionRow},
};
use abide_schema::{Input, Prompt, Reason, Request, SessionId, Tenant, Timestamp};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Call, Row, Sql, sql::Table, value::call};

type Result<T> = std::result::Result<T, StoreError>;

/// The statement that makes `change` to the session with this key.
pub(crate) fn change(key: i64, change: &Change) -> Result<Call<'_>> {
    Ok(match change {
        Change::Session(row) => {
            let SessionRow { status, due_at, details, progress } = &**row;
            call!(
                Sql::Put(Table::Session),
                key,
                details.profile.key().to_string(),
                details.profile.pool.as_str(),
                name(status)?,
                *due_at,
                progress.head,
                name(&progress.phase)?,
                json(&progress.usage)?,
                progress.time_updated,
                json(details)?,
                details.reason.as_ref().and_then(Reason::name),
                without_nul(search_text(&details.profile, details.title.as_deref()).chars()),
                without_nul(Location::of(&details.profile).directory.chars()),
                tenant_text(details.profile.tenant.as_ref()),
            )
        }
        Change::Progress(Progress { head, phase, usage, time_updated }) => {
            call!(Sql::Progress, key, *head, name(phase)?, json(usage)?, *time_updated)
        }
        Change::Input(input) => call!(
            Sql::Put(Table::Input),
            key,
            input.id.as_str(),
            name(&input.delivery)?,
            input.admitted_seq,
            input.time_created,
            input.promoted_seq,
            input.cancelled_seq,
            input.wake_pending,
            input.verdict.as_ref().map(json).transpose()?,
            json(&input.prompt)?,
        ),
        Change::Message(MessageRow { seq, kind, source_seq }) => {
            call!(Sql::Put(Table::Message), key, *seq, name(kind)?, *source_seq)
        }
        Change::MessagesReverted(to) => call!(Sql::RevertMessages, key, *to),
        Change::Request(request) => call!(
            Sql::Put(Table::Request),
            key,
            request.seq,
            request.key().to_string(),
            request.resolution.is_none(),
            json(request)?,
            tenant_text(request.tenant.as_ref()),
        ),
        Change::Recovery(row) => call!(
            Sql::Put(Table::Recovery),
            key,
            row.seq,
            row.attempt,
            name(&row.phase)?,
            row.wake_pending,
            // As JSON, because PostgreSQL's text cannot hold NUL.
            row.recovery_error.as_ref().map(json).transpose()?,
        ),
        Change::Checkpoint(Checkpoint { seq, version, state }) => {
            call!(Sql::Put(Table::Epoch), key, *seq, *version, state.as_str())
        }
    })
}

/// The statement that makes `change`. A claim's lease begins at `clock`, if the database has one.
pub(crate) fn remote_call_change(
    key: i64,
    change: &RemoteCallChange,
    clock: Option<Timestamp>,
) -> Call<'_> {
    match change {
        RemoteCallChange::Remove(call_key) => call!(Sql::RemoveRemoteCall, key, call_key.as_str()),
        RemoteCallChange::Put(call) => {
            let claim = call.lease.as_ref().map(|it| &it.claim);
            call!(
                Sql::Put(Table::RemoteCall),
                key,
                call.key.as_str(),
                call.pool.as_str(),
                call.queue.as_str(),
                call.tool.as_str(),
                call.offered_at,
                claim.map(|claim| claim.request.clone()),
                claim.and_then(|claim| claim.worker.clone()),
                claim.map(|claim| claim.token.clone()),
                claim.map(|claim| claim.lease_ms),
                call.lease.as_ref().map(|it| clock.unwrap_or(it.renewed_at)),
                tenant_text(call.session.tenant().as_ref()),
            )
        }
    }
}

/// How an attribute is indexed. It is cut short, because PostgreSQL's index entries have a limit.
/// Migration 2 makes the same of format 1's sessions.
pub(crate) fn attribute_entry((key, value): (&String, &String)) -> String {
    const CHARACTERS: usize = 200;
    without_nul(key.chars().chain([':']).chain(value.chars()).take(CHARACTERS))
}

/// PostgreSQL's text cannot hold NUL.
pub(crate) fn without_nul(characters: impl Iterator<Item = char>) -> String {
    characters.map(|it| if it == '\0' { char::REPLACEMENT_CHARACTER } else { it }).collect()
}

pub(crate) fn remote_call(row: &mut Row) -> Result<RemoteCall> {
    Ok(RemoteCall {
        key: row.text()?,
        pool: row.text()?,
        queue: row.text()?,
        tool: row.text()?,
        offered_at: row.time()?,
        lease: worker_lease(row)?,
        session: row.tenant().and_then(|_| row.session_key())?,
    })
}

fn worker_lease(row: &mut Row) -> Result<Option<WorkerLease>> {
    let request = row.nullable(Row::text)?;
    let worker = row.nullable(Row::text)?;
    let token = row.nullable(Row::text)?;
    let lease = row.nullable(Row::int)?;
    let renewed_at = row.nullable(Row::time)?;
    let whole = || {
        let mut claim = WorkerClaim::new(request?, token?, lease?);
        claim.worker = worker;
        Some(WorkerLease { claim, renewed_at: renewed_at? })
    };
    Ok(whole())
}

pub(crate) fn record(row: &mut Row) -> Result<Record> {
    Ok(Record { seq: row.int()?, kind: row.text()?.into(), time: row.time()?, data: row.text()? })
}

pub(crate) fn session(row: &mut Row) -> Result<SessionRow> {
    let id = row.text()?;
    let _pool = row.text()?;
    let mut decode = || {
        Ok(SessionRow {
            status: row.name()?,
            due_at: row.nullable(Row::time)?,
            progress: Progress {
                head: row.int()?,
                phase: row.name()?,
                usage: row.json()?,
                time_updated: row.time()?,
            },
            details: row.json()?,
        })
    };
    decode().map_err(|error| in_row_of("session", &id, error))
}

fn in_row_of(what: &str, id: &str, error: StoreError) -> StoreError {
    match error {
        StoreError::Damaged(cause) => damaged(format!("the row of {what} {id}: {cause}")),
        other => other,
    }
}

pub(crate) fn due(row: &mut Row) -> Result<Due> {
    Ok(Due { at: row.time()?, session: row.session_key()? })
}

pub(crate) fn input(row: &mut Row) -> Result<Input> {
    let id = row.parse()?;
    let delivery = row.name()?;
    let admitted_seq = row.int()?;
    let time = row.time()?;
    let promoted_seq = row.nullable(Row::int)?;
    let cancelled_seq = row.nullable(Row::int)?;
    let wake_pending = row.truth()?;
    let verdict = row.nullable(Row::json)?;
    let mut input = Input::new(id, row.json::<Prompt>()?, delivery, admitted_seq, time);
    input.promoted_seq = promoted_seq;
    input.cancelled_seq = cancelled_seq;
    input.wake_pending = wake_pending;
    input.verdict = verdict;
    Ok(input)
}

pub(crate) fn message(row: &mut Row) -> Result<MessageRow> {
    Ok(MessageRow { seq: row.int()?, kind: row.name()?, source_seq: row.nullable(Row::int)? })
}

pub(crate) fn request(row: &mut Row) -> Result<Request> {
    let _seq = row.int::<i64>()?;
    let id = row.text()?;
    let _pending = row.truth()?;
    row.json().map_err(|error| in_row_of("request", &id, error))
}

pub(crate) fn recovery(row: &mut Row) -> Result<RecoveryRow> {
    Ok(RecoveryRow {
        seq: row.int()?,
        attempt: row.int()?,
        phase: row.name()?,
        wake_pending: row.truth()?,
        recovery_error: row.nullable(Row::json)?,
    })
}

pub(crate) fn checkpoint(row: &mut Row) -> Result<Checkpoint> {
    Ok(Checkpoint { seq: row.int()?, version: row.int()?, state: row.text()? })
}

pub(crate) fn session_count(row: &mut Row) -> Result<SessionCount> {
    Ok(SessionCount::new(row.name()?, row.nullable(Row::text)?, row.int()?))
}

/// A column holds the default tenant as the empty text, so that an index can find it.
pub(crate) fn tenant_text(tenant: Option<&Tenant>) -> String {
    tenant.map(ToString::to_string).unwrap_or_default()
}

/// The one tenant that a query is limited to, if it is.
pub(crate) fn only_tenant(tenants: &Tenants) -> Option<String> {
    match tenants {
        Tenants::All => None,
        Tenants::Only(tenant) => Some(tenant_text(tenant.as_ref())),
    }
}

pub(crate) fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| StoreError::Refused(error.to_string()))
}

/// The word that stands for a plain enum's variant in JSON.
pub(crate) fn name(variant: &impl Serialize) -> Result<String> {
    json(variant).map(|quoted| quoted.trim_matches('"').to_owned())
}

fn damaged(cause: impl Display) -> StoreError {
    StoreError::Damaged(cause.to_string())
}

impl Row {
    pub(crate) fn time(&mut self) -> Result<Timestamp> {
        self.int().map(Timestamp)
    }

    pub(crate) fn parse<T: FromStr<Err: Display>>(&mut self) -> Result<T> {
        self.text()?.parse().map_err(damaged)
    }

    pub(crate) fn session_key(&mut self) -> Result<SessionId> {
        SessionId::from_key(&self.text()?).map_err(damaged)
    }

    pub(crate) fn tenant(&mut self) -> Result<Option<Tenant>> {
        Some(self.text()?)
            .filter(|it| !it.is_empty())
            .map(Tenant::try_from)
            .transpose()
            .map_err(damaged)
    }

    fn truth(&mut self) -> Result<bool> {
        Ok(self.int::<i64>()? != 0)
    }

    pub(crate) fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_str(&self.text()?).map_err(damaged)
    }

    fn name<T: DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_value(self.text()?.into()).map_err(damaged)
    }
}
