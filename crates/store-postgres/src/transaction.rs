//! Several writes in one transaction: a round trip to lock and read, and one to write and commit.
//!
//! An owner knows what its session's head is, unless another writer has come in between. So owners'
//! appends are first tried in one round trip, in which the server checks that.

use std::collections::{HashMap, HashSet};

use abide_domain::ports::StoreError;
use abide_store_sql::{
    Call, ExpectedHead, Head, Plan, Sql, Statements, Write, Written, check_format, journal::FORMAT,
};
use deadpool_postgres::ClientWrapper;
use tokio_postgres::types::Type;

use crate::{
    argument::argument,
    database::Database,
    hook,
    merge::merge,
    pipeline::{Pipeline, Rows, damaged, decode},
};

type Result<T> = std::result::Result<T, StoreError>;

/// A write's result, or `None` if another transaction has locked its session.
pub(crate) type Attempt = Option<Result<Written>>;

const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

/// The timeout frees the locks of a node that is paused between the two round trips. A commit is
/// flushed even where the server's default is not to, since a tool starts on the strength of it.
/// Every statement goes by an index, so one plan serves for all calls and all sizes of table. A scan
/// that cannot be avoided then seems so costly that the server would compile it on every call.
const SETTINGS: &str = "SELECT set_config('idle_in_transaction_session_timeout', '5s', true),
    set_config('plan_cache_mode', 'force_generic_plan', true),
    set_config('enable_seqscan', 'off', true),
    set_config('jit', 'off', true),
    CASE current_setting('synchronous_commit')
        WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END";

/// A hook's statements are planned as the application expects.
const BEFORE_HOOK: &str = "SET LOCAL plan_cache_mode TO DEFAULT;
    SET LOCAL enable_seqscan TO DEFAULT;
    SET LOCAL jit TO DEFAULT";

/// The statements that serve a whole batch.
pub(crate) struct BatchSql {
    /// Returns the sessions that it could lock. It never waits, so that a session which another
    /// node holds cannot stall the heartbeats of the rest.
    lock: String,
    /// Returns each session's head and, if it is wanted, a fresh number. It is a statement of its
    /// own so that its snapshot is taken after the locks.
    heads: String,
    /// Fails unless it can lock every session.
    require_locks: String,
    /// Fails unless every session has the expected head, and the database a format that we can write.
    require_heads: String,
    /// Keep a blob from being deleted as unshared while a session gains it or another loses it.
    lock_blobs_to_add: String,
    lock_blobs_to_delete: String,
    /// Held from just before the commit, so that notices commit in the order of their ids, and two
    /// nodes never wait for each other's totals. `NOTIFY` has commits take turns anyway.
    lock_shared_tables: String,
}

impl BatchSql {
    pub(crate) fn new(schema: &str, statements: &Statements) -> Self {
        let head = statements.text(Sql::Head).replace("$1", "wanted");
        let blobs = format!("hashtextextended('{schema} blobs', 0)");
        let try_lock =
            format!("pg_try_advisory_xact_lock(hashtextextended('{schema}/' || name, 0))");
        let format = statements.text(Sql::OldestFormat);
        Self {
            lock: format!("SELECT name FROM unnest($1) AS name WHERE {try_lock}"),
            require_locks: format!("SELECT {} FROM unnest($1) AS name", require(&try_lock)),
            require_heads: format!(
                "SELECT {} FROM unnest($1, $2, $3, $4) AS batch (wanted, key, last, held),
                     LATERAL ({head} OFFSET 0) AS head (now, id, seq, owner, token)",
                require(&format!("(id, seq, token) = (key, last, held) AND ({format}) <= {FORMAT}"))
            ),
            heads: format!(
                "SELECT head.*, CASE WHEN numbered THEN nextval('\"{schema}\".counter') ELSE 0 END AS number
                 FROM unnest($1, $2) WITH ORDINALITY AS batch (wanted, numbered, place),
                      LATERAL ({head} OFFSET 0) AS head
                 ORDER BY place"
            ),
            lock_blobs_to_add: format!("SELECT pg_advisory_xact_lock_shared({blobs})"),
            lock_blobs_to_delete: format!("SELECT pg_advisory_xact_lock({blobs})"),
            lock_shared_tables: format!("SELECT pg_advisory_xact_lock(hashtextextended('{schema} feed', 0))"),
        }
    }
}

/// An expression that fails unless `condition` holds. Plain SQL cannot raise an error, so it casts
/// the message to a number.
fn require(condition: &str) -> String {
    let message = "another writer was first, so Abide tries again";
    format!("CAST(CASE WHEN {condition} THEN '0' ELSE '{message}' END AS integer)")
}

/// Commits the writes, of which only a lone one may have a hook. After an error the transaction
/// may still be open.
pub(crate) async fn commit(
    database: &Database,
    client: &ClientWrapper,
    writes: &[&Write],
) -> Result<Vec<Attempt>> {
    let planned = writes.iter().map(|write| write.plan_ahead()).collect::<Option<Vec<_>>>();
    if let Some(planned) = planned.filter(|_| rounds(writes).len() == 1) {
        match commit_planned(database, client, writes, planned).await {
            // Nothing has been written. The other way finds out which write is at fault, and why.
            Err(StoreError::Refused(cause)) => tracing::trace!(cause, "reading the heads first"),
            result => return result,
        }
    }
    read_then_commit(database, client, writes).await
}

async fn commit_planned<'a>(
    database: &'a Database,
    client: &ClientWrapper,
    writes: &[&'a Write],
    planned: Vec<(ExpectedHead, Plan<'a>)>,
) -> Result<Vec<Attempt>> {
    let (heads, plans): (Vec<_>, Vec<_>) = planned.into_iter().unzip();
    let names = || argument(ids(writes), Type::TEXT_ARRAY);
    let column = |pick: fn(&ExpectedHead) -> i64| {
        argument(Vec::from_iter(heads.iter().map(pick)), Type::INT8_ARRAY)
    };
    let mut pipeline = begin();
    pipeline.query(&database.batch.require_locks, [names()]);
    let expected = [names(), column(|it| it.key), column(|it| it.last), column(|it| it.token)];
    pipeline.query(&database.batch.require_heads, expected);

    let attempts = plans.iter().map(|plan| Some(Ok(plan.written))).collect();
    let mut shared_rows = Vec::new();
    let plans = plans.into_iter().map(|plan| own_calls(plan, &mut shared_rows)).collect();
    enqueue(database, &mut pipeline, plans);
    finish(database, client, pipeline, shared_rows, writes).await?;
    Ok(attempts)
}

async fn read_then_commit(
    database: &Database,
    client: &ClientWrapper,
    writes: &[&Write],
) -> Result<Vec<Attempt>> {
    let mut attempts = vec![None; writes.len()];
    let mut pipeline = begin();
    pipeline.query(database.statements.text(Sql::OldestFormat), []);
    pipeline.query(&database.batch.lock, [argument(ids(writes), Type::TEXT_ARRAY)]);
    let mut locked: Option<HashSet<String>> = None;
    let mut shared_rows = Vec::new();
    for round in rounds(writes) {
        let members = Vec::from_iter(round.iter().map(|index| writes[*index]));
        let numbered = Vec::from_iter(members.iter().map(|write| write.needs_number()));
        let wanted =
            [argument(ids(&members), Type::TEXT_ARRAY), argument(numbered, Type::BOOL_ARRAY)];
        pipeline.query(&database.batch.heads, wanted);
        let mut results = pipeline.run(client).await?;
        let heads = results.pop().unwrap_or_default();
        let locked = match &locked {
            Some(locked) => locked,
            None => {
                let names = names(results.pop().unwrap_or_default())?;
                let format = results.pop().unwrap_or_default();
                check_format(format.iter().map(decode).collect::<Result<_>>()?)?;
                locked.insert(names)
            }
        };
        let mut plans = Vec::new();
        for (index, head) in round.into_iter().zip(heads) {
            if locked.contains(writes[index].session().as_str()) {
                attempts[index] = Some(plan(writes[index], &head).map(|plan| {
                    let written = plan.written;
                    plans.push(own_calls(plan, &mut shared_rows));
                    written
                }));
            }
        }
        enqueue(database, &mut pipeline, plans);
    }
    let accepted = writes.iter().zip(&attempts).filter(|(_, it)| matches!(it, Some(Ok(_))));
    let accepted: Vec<&Write> = accepted.map(|(write, _)| *write).collect();
    for write in &accepted {
        if let Some((hook, seq)) = write.hook() {
            pipeline.script(BEFORE_HOOK);
            pipeline.run(client).await?;
            hook::run(hook, client, seq).await?;
        }
    }
    finish(database, client, pipeline, shared_rows, &accepted).await?;
    Ok(attempts)
}

fn begin<'a>() -> Pipeline<'a> {
    let mut pipeline = Pipeline::default();
    pipeline.script(BEGIN);
    pipeline.query(SETTINGS, []);
    pipeline
}

/// The calls of `plan` on its own session's rows. The others go to `shared_rows`.
fn own_calls<'a>(mut plan: Plan<'a>, shared_rows: &mut Vec<Vec<Call<'a>>>) -> Vec<Call<'a>> {
    let shared = plan.calls.extract_if(.., |call| call.sql.adds_to_shared_table());
    shared_rows.extend(shared.map(|call| vec![call]));
    plan.calls
}

/// The shared rows go in one round trip with the commit, so that a slow client holds up no other.
async fn finish<'a>(
    database: &'a Database,
    client: &ClientWrapper,
    mut pipeline: Pipeline<'a>,
    shared_rows: Vec<Vec<Call<'a>>>,
    accepted: &[&Write],
) -> Result<()> {
    if !shared_rows.is_empty() {
        pipeline.query(&database.batch.lock_shared_tables, []);
        enqueue(database, &mut pipeline, shared_rows);
    }
    database.channel.announce(&mut pipeline, accepted);
    pipeline.script("COMMIT");
    pipeline.run(client).await.map(drop)
}

/// The writes' positions, grouped so that a session's second write is in the second round, where
/// its head shows the first.
fn rounds(writes: &[&Write]) -> Vec<Vec<usize>> {
    let mut rounds = Vec::new();
    let mut counts = HashMap::new();
    for (index, write) in writes.iter().enumerate() {
        let earlier = counts.entry(write.session()).or_insert(0);
        rounds.resize_with(rounds.len().max(*earlier + 1), Vec::new);
        rounds[*earlier].push(index);
        *earlier += 1;
    }
    rounds
}

fn plan<'a>(write: &'a Write, head: &tokio_postgres::Row) -> Result<Plan<'a>> {
    let number = head.try_get("number").map_err(damaged)?;
    write.plan(&Head::decode(vec![decode(head)?])?, number)
}

/// Adds the calls of a round's plans to the pipeline.
fn enqueue<'a>(database: &'a Database, pipeline: &mut Pipeline<'a>, plans: Vec<Vec<Call<'a>>>) {
    let has = |sql| plans.iter().flatten().any(|call| call.sql == sql);
    if has(Sql::DeleteBlobs) {
        pipeline.script(&database.batch.lock_blobs_to_delete);
    } else if has(Sql::PutBlob) {
        pipeline.script(&database.batch.lock_blobs_to_add);
    }
    for (sql, arguments) in merge(plans) {
        pipeline.query(database.statements.text(sql), arguments);
    }
}

fn ids<'a>(writes: &[&'a Write]) -> Vec<&'a str> {
    writes.iter().map(|write| write.session().as_str()).collect()
}

fn names(rows: Rows) -> Result<HashSet<String>> {
    rows.iter().map(|row| row.try_get(0).map_err(damaged)).collect()
}
