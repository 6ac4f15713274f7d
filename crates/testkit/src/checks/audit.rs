//! What must be true of a store once its sessions have come to rest.

use std::collections::BTreeMap;

use abide_domain::{State, evolve, ports::StoreError, projection::SessionRow};
use abide_runner::{RuntimeBuilder, Scope};
use abide_schema::{Reason, SessionId, Status, Timestamp};

use super::{
    Promise::{Delivery, Progress, Replay},
    Violation, Witness,
    log::Standing,
};

pub(super) fn unreadable(error: impl ToString) -> Violation {
    Replay.broken(error)
}

impl Witness {
    /// When the first session is due, if any is.
    pub(crate) async fn next_due(&self) -> Result<Option<Timestamp>, StoreError> {
        self.earliest_due(|_| true).await
    }

    /// When the first session is due that has work at `now`, or that waits to send a request again.
    pub(crate) async fn next_busy(&self, now: Timestamp) -> Result<Option<Timestamp>, StoreError> {
        self.earliest_due(|row| {
            let retries = matches!(
                row.details.reason,
                Some(Reason::Retry { .. } | Reason::ContextUnavailable { .. })
            );
            retries || row.due_at.is_some_and(|at| at <= now)
        })
        .await
    }

    /// When the first session that waits is due. An idle one with a schedule does not count.
    pub(crate) async fn next_end_of_wait(&self) -> Result<Option<Timestamp>, StoreError> {
        self.earliest_due(|row| row.status == Status::Waiting).await
    }

    async fn earliest_due(
        &self,
        counts: impl Fn(&SessionRow) -> bool,
    ) -> Result<Option<Timestamp>, StoreError> {
        let _turn = self.turn.lock().await;
        let mut times = Vec::new();
        for session in self.sessions() {
            times.extend(
                self.store.session(&session).await?.filter(&counts).and_then(|row| row.due_at),
            );
        }
        Ok(times.into_iter().min())
    }

    /// With no session busy: each has done all that was asked, or says what it waits for.
    pub(crate) async fn check_rest(&self) -> Result<(), Violation> {
        let _turn = self.turn.lock().await;
        self.verdict()?;
        for session in self.sessions() {
            self.check_work(&session).await.map_err(|violation| violation.within(&session))?;
        }
        Ok(())
    }

    /// Every row, message and checkpoint agrees with the log.
    pub(crate) async fn check_replay(&self) -> Result<(), Violation> {
        let reader = RuntimeBuilder::new(self.store.clone()).scope(Scope::Nothing);
        let reader = reader.start().await.map_err(unreadable)?;
        if let Some((id, finding)) = reader.verify().await.map_err(unreadable)?.findings.pop() {
            return Err(Replay.broken(finding).within(&id));
        }
        for id in self.sessions() {
            let session = reader.find(&id).await.map_err(unreadable)?;
            session.transcript().await.map_err(unreadable)?;
            self.check_rows(&id).await.map_err(|violation| violation.within(&id))?;
        }
        Ok(())
    }

    async fn check_work(&self, id: &SessionId) -> Result<(), Violation> {
        let (_, rows) = self.store.projections(id).await.map_err(unreadable)?;
        let row = rows.session.ok_or_else(|| Replay.broken("it has no row"))?;
        let mut open = rows.requests.values().filter(|request| request.resolution.is_none());
        match row.status {
            Status::Parked => Progress.demand(row.details.reason.is_some(), "parked for no reason"),
            Status::Waiting => {
                let children = self.with(id, |seen| seen.checker.children());
                for child in &children {
                    let status =
                        self.store.session(child).await.map_err(unreadable)?.map(|it| it.status);
                    let will_end = matches!(status, Some(Status::Waiting | Status::Parked));
                    Progress
                        .demand(will_end, format_args!("waits for {child}, which is {status:?}"))?;
                }
                let has_end = open.any(|it| it.part.is_some()) || row.due_at.is_some();
                // A staged revert holds a prompt for later back, until a person decides on it.
                let awaits_revert = row.details.revert.is_some();
                Progress
                    .demand(has_end || awaits_revert || !children.is_empty(), "waits for nobody")
            }
            _ => self.with(id, |seen| {
                seen.checker.check_finished()?;
                seen.acknowledged.iter().try_for_each(|(prompt, since)| {
                    let ended =
                        matches!(seen.checker.prompts().get(prompt), Some(Standing::Ended(_)));
                    let excused =
                        since.is_none_or(|at| seen.checker.has_withdrawn_intent_since(at));
                    Progress.demand(ended || excused, format_args!("{prompt} was never run"))
                })
            }),
        }
    }

    async fn check_rows(&self, id: &SessionId) -> Result<(), Violation> {
        let (_, rows) = self.store.projections(id).await.map_err(unreadable)?;
        let seen = self.with(id, |seen| seen.clone());
        let stored = rows.inputs.values().map(|input| {
            let standing = match &input.verdict {
                Some(verdict) => Standing::Ended(verdict.status),
                None if input.promoted_seq.is_some() => Standing::Promoted,
                None if input.wake_pending => Standing::Requested,
                None => Standing::Recorded,
            };
            (input.id.clone(), standing)
        });
        // A row does not tell a prompt for later from one that is only recorded.
        let logged = seen.checker.prompts().iter().map(|(id, standing)| {
            (
                id.clone(),
                if *standing == Standing::Delayed { Standing::Recorded } else { *standing },
            )
        });
        let agree = BTreeMap::from_iter(logged) == stored.collect();
        Delivery.demand(agree, "its prompts' rows say something else than its events")?;

        let Some(checkpoint) = rows.checkpoint else { return Ok(()) };
        let mut state = State::new(id.clone());
        for record in seen.log.iter().take_while(|record| record.seq <= checkpoint.seq) {
            evolve(&mut state, &record.decode().map_err(unreadable)?);
        }
        Replay.demand(State::restore(&checkpoint) == Some(state), "its checkpoint differs")
    }
}
