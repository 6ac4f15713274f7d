//! Several writes in one transaction: a round trip to lock and read, and one to write and commit.

use std::collections::{HashMap, HashSet};

use abide_domain::ports::StoreError;
use abide_store_sql::{Call, Head, Plan, Sql, Statements, Write, Written, check_format};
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

/// The timeout frees the locks of a node that is paused between the two round trips. A commit is
/// flushed even where the server's default is not to, since a tool starts on the strength of it.
/// Every statement goes by an index, so one plan serves for all calls and all sizes of table. A scan
/// that cannot be avoided then seems so costly that the server would compile it on every call.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '5s';
    SET LOCAL plan_cache_mode = force_generic_plan;
    SET LOCAL enable_seqscan = off;
    SET LOCAL jit = off;
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off'";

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
        Self {
            lock: format!(
                "SELECT name FROM unnest($1) AS name
                 WHERE pg_try_advisory_xact_lock(hashtextextended('{schema}/' || name, 0))"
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

/// Commits the writes, of which only a lone one may have a hook. After an error the transaction
/// may still be open.
pub(crate) async fn commit(
    database: &Database,
    client: &ClientWrapper,
    writes: &[&Write],
) -> Result<Vec<Attempt>> {
    let mut attempts = vec![None; writes.len()];
    let mut pipeline = Pipeline::default();
    pipeline.script(BEGIN);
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
                attempts[index] = Some(plan(writes[index], &head).map(|mut plan| {
                    let shared = plan.calls.extract_if(.., |call| call.sql.adds_to_shared_table());
                    shared_rows.extend(shared.map(|call| vec![call]));
                    plans.push(plan.calls);
                    plan.written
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
    // After the hook, and in one round trip with the commit, so that a slow client holds up no other.
    if !shared_rows.is_empty() {
        pipeline.script(&database.batch.lock_shared_tables);
        enqueue(database, &mut pipeline, shared_rows);
    }
    database.channel.announce(&mut pipeline, &accepted);
    pipeline.script("COMMIT");
    pipeline.run(client).await?;
    Ok(attempts)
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
