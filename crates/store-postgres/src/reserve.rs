//! Shares due sessions out among the nodes, so that they do not race for the claims.

use abide_domain::ports::{Lease, StoreError};
use abide_schema::SessionId;
use tokio_postgres::types::Type;

use crate::{
    argument::argument,
    database::Database,
    pipeline::{Pipeline, damaged},
};

/// Appends wait for the rows that this locks. So it does not wait for a flush, which a reservation
/// can do without, and a node that is paused loses them soon.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL synchronous_commit = off;
    SET LOCAL jit = off;
    SET LOCAL idle_in_transaction_session_timeout = '1s'";

pub(crate) fn statement(schema: &str, clock: &str) -> String {
    let now = format!("coalesce({clock}, $3)");
    format!(
        r#"UPDATE "{schema}".session SET reserved_until = {now} + $4, reserved_head = head
           WHERE session_id = ANY (ARRAY(
               SELECT session_id FROM "{schema}".session
               WHERE session_id = ANY (ARRAY(SELECT id FROM "{schema}".aggregate WHERE name = ANY ($1)))
                 AND (reserved_head IS DISTINCT FROM head OR reserved_until <= {now})
                 AND NOT EXISTS (
                     SELECT FROM "{schema}".session_execution AS claim
                     WHERE claim.session_id = session.session_id AND expires_at > {now})
               ORDER BY due_at, id LIMIT $2
               FOR UPDATE SKIP LOCKED))
           RETURNING id"#
    )
}

pub(crate) async fn run(
    database: &Database,
    sessions: &[SessionId],
    limit: usize,
    lease: Lease,
) -> Result<Vec<SessionId>, StoreError> {
    let number = |number: i64| argument(number, Type::INT8);
    let arguments = [
        argument(Vec::from_iter(sessions.iter().map(SessionId::as_str)), Type::TEXT_ARRAY),
        number(limit.try_into().unwrap_or(i64::MAX)),
        number(lease.now.0),
        number(lease.duration.as_millis().try_into().unwrap_or(i64::MAX)),
    ];
    let mut pipeline = Pipeline::default();
    pipeline.script(BEGIN);
    pipeline.query(&database.reserve, arguments);
    pipeline.script("COMMIT");
    let rows = database.run(pipeline).await?.concat();
    let won: Vec<&str> =
        rows.iter().map(|row| row.try_get(0).map_err(damaged)).collect::<Result<_, _>>()?;
    Ok(sessions.iter().filter(|session| won.contains(&session.as_str())).cloned().collect())
}
