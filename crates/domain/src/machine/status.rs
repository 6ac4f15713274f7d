//! What follows from a state: its phase, its status, when it is due, and its row.

use abide_schema::{Input, Phase, Reason, RequestBody, Status, Timestamp, Wait};

use crate::{
    State,
    ports::Due,
    projection::{Details, Progress, SessionRow},
    rules::timer::Timer,
};

/// When a run can go on, unless a person, a callback, a child, a worker or a deadline changes that first.
enum Readiness<'a> {
    Now,
    After(&'a Timer),
    Never,
}

/// What a step can wait for, with what a person is most likely to have to act on first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Approval,
    Question,
    NoWorker,
    Child,
    Worker,
    Callback(Timestamp),
    Sleep(Timestamp),
}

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

    /// When a runtime should drive the session, if ever. See [`Due::at`] for work that is due at
    /// once.
    pub fn due_at(&self) -> Option<Timestamp> {
        match self.readiness() {
            _ if self.has_outgoing() || self.restore.is_some() => Some(Due::WITHOUT_SLOT),
            Readiness::Now if self.stopping => Some(Due::WITHOUT_SLOT),
            Readiness::Now => Some(Due::at_once(self.accepted_at())),
            Readiness::After(timer) => self.next_deadline().into_iter().chain([timer.at]).min(),
            Readiness::Never => self.next_deadline(),
        }
    }

    /// Whether it has work at `now` that needs no run: a deadline has passed, it owes another
    /// session something, or it has files to restore.
    pub fn needs_upkeep(&self, now: Timestamp) -> bool {
        self.has_outgoing()
            || self.restore.is_some()
            || self.next_deadline().is_some_and(|at| at <= now)
    }

    /// Whether a run should begin at `now`.
    pub fn is_due(&self, now: Timestamp) -> bool {
        match self.readiness() {
            Readiness::Now => true,
            Readiness::After(timer) => {
                timer.at <= now || timer.cut_short || timer.clock_was_set_back(now)
            }
            Readiness::Never => false,
        }
    }

    fn readiness(&self) -> Readiness<'_> {
        match (self.phase(), &self.timer) {
            _ if self.parked.is_some() || self.restore.is_some() => Readiness::Never,
            (Phase::Safe, _) if self.is_idle() => Readiness::Never,
            (Phase::Waiting, Some(timer)) if self.step.is_none() => Readiness::After(timer),
            (Phase::Waiting, _) if self.all_calls_wait() => Readiness::Never,
            (Phase::Stopping, _) if self.has_open_children() => Readiness::Never,
            _ => Readiness::Now,
        }
    }

    /// When its oldest unfinished prompt was admitted. Work without a prompt is short, and counts as
    /// older than any.
    pub(crate) fn accepted_at(&self) -> Timestamp {
        let waiting = self.inbox.iter().find(|input| input.wake_pending);
        let oldest = self.turn.inputs.first().into_iter().chain(waiting);
        let accepted = |input: &Input| input.time_created.max(input.prompt.at.unwrap_or_default());
        oldest.map(accepted).min().unwrap_or(Timestamp::EPOCH)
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

    /// Whether it is idle, and nothing in it waits for a person or for a time.
    pub fn is_dormant(&self) -> bool {
        self.is_idle()
            && self.inbox.is_empty()
            && self.requests.is_empty()
            && self.schedules.is_empty()
            && self.parked.is_none()
            && self.revert.is_none()
            && self.restore.is_none()
    }

    fn all_calls_wait(&self) -> bool {
        let Some(step) = &self.step else { return false };
        let mut unsettled = step.unsettled().peekable();
        unsettled.peek().is_some()
            && unsettled
                .all(|(part, call)| call.state.wait().is_some() || self.request_of(part).is_some())
    }

    /// Of all that the open step waits for, what a person is most likely to have to act on.
    fn reason_of_step(&self) -> Option<Reason> {
        let requests = self.requests.iter().filter(|it| it.part.is_some() && !self.stopping);
        let for_person = requests.map(|request| match request.body {
            RequestBody::Approval { .. } => (Urgency::Approval, Reason::Approval),
            _ => (Urgency::Question, Reason::Question),
        });
        let for_others = self.waits().filter_map(|(part, wait)| match wait.clone() {
            Wait::Worker { queue, claimed, .. } => {
                let tool = self.open_call(part)?.name.clone();
                Some(if claimed {
                    (Urgency::Worker, Reason::Worker { tool })
                } else {
                    (Urgency::NoWorker, Reason::NoWorker { queue, tool })
                })
            }
            Wait::Child { session, .. } => {
                Some((Urgency::Child, Reason::Child { session, message: None }))
            }
            Wait::Callback { deadline, .. } => {
                Some((Urgency::Callback(deadline), Reason::Callback { deadline }))
            }
            Wait::Time { until, .. } => Some((Urgency::Sleep(until), Reason::Sleep { until })),
            _ => None,
        });
        let first = for_person.chain(for_others).min_by_key(|(urgency, _)| *urgency);
        first.map(|(_, reason)| reason)
    }

    fn status(&self) -> (Status, Option<Reason>) {
        if self.parked.is_some() {
            return (Status::Parked, self.parked.clone());
        }
        match self.readiness() {
            _ if self.restore.is_some() => (Status::Running, None),
            Readiness::Now => (Status::Running, None),
            Readiness::After(timer) => (Status::Waiting, Some(timer.reason.clone())),
            Readiness::Never if self.step.is_some() => (Status::Waiting, self.reason_of_step()),
            Readiness::Never => match self.delayed.values().min() {
                Some(at) => (Status::Waiting, Some(Reason::Delayed { at: *at })),
                None if self.failure.is_some() => (Status::Failed, None),
                None => (Status::Idle, None),
            },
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
                error: self
                    .failure
                    .as_ref()
                    .filter(|_| status == Status::Failed)
                    .map(|it| it.error.clone()),
                revert: self.revert,
                children: self.open_children().map(|(.., it)| it.request.session.clone()).collect(),
                child_usage: self.child_usage,
                time_created: self.time_created,
            },
        })
    }
}
