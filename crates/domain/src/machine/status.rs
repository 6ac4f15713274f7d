//! What follows from a state: its phase, its status, when it is due, and its row.

use abide_schema::{Phase, Reason, RequestBody, Status, Timestamp};

use crate::{
    State,
    projection::{Details, Progress, SessionRow},
};

/// The due time of work that must run now, whatever a node's clock says.
const AT_ONCE: Timestamp = Timestamp::EPOCH;

impl State {
    /// What is in flight.
    pub fn phase(&self) -> Phase {
        match &self.step {
            _ if self.stopping => Phase::Stopping,
            Some(step) if step.is_in_flight() => Phase::Unknown,
            Some(_) => Phase::Waiting,
            None if self.compaction.open.is_some() => Phase::Unknown,
            None if self.timer.is_some() && self.wants_request() => Phase::Waiting,
            None if self.turn.needs_request => Phase::Continue,
            None => Phase::Safe,
        }
    }

    /// When a runtime should drive the session, if ever.
    pub fn due_at(&self) -> Option<Timestamp> {
        match (self.phase(), &self.timer) {
            _ if self.parked.is_some() => None,
            (Phase::Safe, _) => (self.wants_request() || self.is_active()).then_some(AT_ONCE),
            (Phase::Waiting, Some((at, _))) if self.step.is_none() => Some(*at),
            (Phase::Waiting, _) if self.waits_for_person() => None,
            _ => Some(AT_ONCE),
        }
    }

    /// Whether a runtime should be driving the session at `now`.
    pub fn is_due(&self, now: Timestamp) -> bool {
        self.due_at().is_some_and(|at| at <= now)
    }

    /// Whether there is something to ask a model for.
    pub(crate) fn wants_request(&self) -> bool {
        self.turn.needs_request
            || self.compaction.requested
            || self.inbox.iter().any(|input| input.wake_pending)
    }

    /// Whether work has begun that is not yet settled.
    pub(crate) fn is_active(&self) -> bool {
        self.stopping
            || self.step.is_some()
            || self.turn.is_open()
            || self.compaction.requested
            || self.compaction.open.is_some()
            || self.recovery.pending.is_some()
    }

    /// Whether no work has begun and none is asked for.
    pub fn is_idle(&self) -> bool {
        !self.is_active() && !self.wants_request()
    }

    /// Whether it is idle, and nothing in it waits for a person's answer or decision.
    pub fn is_dormant(&self) -> bool {
        self.is_idle()
            && self.inbox.is_empty()
            && self.requests.is_empty()
            && self.parked.is_none()
            && self.revert.is_none()
    }

    fn waits_for_person(&self) -> bool {
        let Some(step) = &self.step else { return false };
        let mut unsettled = step.unsettled().peekable();
        unsettled.peek().is_some() && unsettled.all(|(part, _)| self.request_of(part).is_some())
    }

    fn status(&self) -> (Status, Option<Reason>) {
        if self.parked.is_some() {
            return (Status::Parked, self.parked.clone());
        }
        match (self.due_at(), &self.timer) {
            (Some(AT_ONCE), _) | (Some(_), None) => (Status::Running, None),
            (Some(_), Some((_, reason))) => (Status::Waiting, Some(reason.clone())),
            (None, _) if self.step.is_some() => {
                let mut bodies = self.requests.iter().map(|request| &request.body);
                let approval = bodies.any(|body| matches!(body, RequestBody::Approval { .. }));
                (Status::Waiting, Some(if approval { Reason::Approval } else { Reason::Question }))
            }
            (None, _) if self.failure.is_some() => (Status::Failed, None),
            (None, _) => (Status::Idle, None),
        }
    }

    /// The session's row. An empty log has none.
    pub fn row(&self) -> Option<SessionRow> {
        let (status, reason) = self.status();
        Some(SessionRow {
            status,
            due_at: self.due_at(),
            progress: Progress {
                head: self.length.checked_sub(1)?,
                phase: self.phase(),
                usage: self.usage,
                time_updated: self.time_updated,
            },
            details: Details {
                profile: self.profile.clone(),
                title: self.title.clone(),
                reason,
                error: self.failure.clone().filter(|_| status == Status::Failed),
                revert: self.revert,
                time_created: self.time_created,
            },
        })
    }
}
