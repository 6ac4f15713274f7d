//! What must be true of a log after each of its events.

use std::collections::{BTreeMap, BTreeSet};

use abide_domain::{Event, EventBody as E};
use abide_schema::{OutcomeStatus, PromptId, RequestId, ResolvedBy, Seq, SessionId, Timestamp};

use super::{
    Promise::{Children, Delivery, Effects, Progress, Replay, Settlement, Waits},
    Violation,
    step::StepChecker,
};

/// Follows one session's log, and refuses the first event that breaks a promise.
///
/// ```
/// use abide_runner::Runtime;
/// use abide_testkit::{LogChecker, MemoryStore, ScriptedProvider};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let model = ScriptedProvider::new(["Hello".into()]);
/// let runtime = Runtime::builder(MemoryStore::new()).provider(model).start().await?;
/// let session = runtime.session("s1").await?;
/// session.prompt("Hi").await?.outcome().await?;
///
/// let mut checker = LogChecker::default();
/// for record in session.events(0, 1000).await? {
///     checker.feed(&record.decode()?)?;
/// }
/// checker.check_finished()?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Default)]
pub struct LogChecker {
    length: Seq,
    prompts: BTreeMap<PromptId, Standing>,
    step: Option<StepChecker>,
    /// How often the log has let each idempotency key start.
    starts: BTreeMap<String, u32>,
    compacting: bool,
    restoring: bool,
    stopping: bool,
    continuation_planned: bool,
    /// The last event that took the intent from the inbox.
    last_withdrawal: Option<Seq>,
    /// The earliest time of each prompt for later.
    not_before: BTreeMap<PromptId, Timestamp>,
    expiries: BTreeMap<RequestId, Timestamp>,
    schedules: BTreeSet<String>,
    /// The output that a callback or a worker gave each key.
    callbacks: BTreeMap<String, String>,
    parent: Option<SessionId>,
    budget: Option<u64>,
}

/// How far a prompt has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Recorded,
    /// It is to run at a later time.
    Delayed,
    Requested,
    Promoted,
    Ended(OutcomeStatus),
}

impl LogChecker {
    /// Takes the next event.
    pub fn feed(&mut self, event: &Event) -> Result<(), Violation> {
        let checked = self.check(event);
        self.length += 1;
        checked.map_err(|Violation { promise, detail }| {
            promise.broken(format_args!("event {} ({}) {detail}", event.seq, event.body.kind()))
        })
    }

    /// How often the log so far has let the call with this idempotency key start.
    pub fn starts(&self, key: &str) -> u32 {
        self.starts.get(key).copied().unwrap_or(0)
    }

    /// Whether a call of a local tool has no result yet.
    pub fn has_unsettled_call(&self) -> bool {
        self.step.as_ref().is_some_and(StepChecker::has_unsettled_local_call)
    }

    /// Checks that the log so far leaves nothing open, and no prompt that is to run.
    pub fn check_finished(&self) -> Result<(), Violation> {
        let unfinished = |standing| {
            matches!(standing, Standing::Delayed | Standing::Requested | Standing::Promoted)
        };
        if let Some((id, _)) = self.prompts.iter().find(|(_, standing)| unfinished(**standing)) {
            return Err(Progress.broken(format_args!("the prompt {id} has no outcome")));
        }
        Progress.demand(!self.is_open(), "a step or a compaction is left open")?;
        Progress.demand(!self.continuation_planned, "a recovery's continuation is left over")
    }

    pub(super) fn length(&self) -> Seq {
        self.length
    }

    pub(super) fn prompts(&self) -> &BTreeMap<PromptId, Standing> {
        &self.prompts
    }

    pub(super) fn has_withdrawn_intent_since(&self, seq: Seq) -> bool {
        self.last_withdrawal.is_some_and(|last| last >= seq)
    }

    pub(super) fn is_settled(&self, key: &str) -> bool {
        let may_run = |step: &StepChecker| step.awaits(key) || step.was_called_back_early(key);
        self.starts(key) > 0 && !self.step.as_ref().is_some_and(may_run)
    }

    pub(super) fn only_waits(&self) -> bool {
        !self.stopping && self.step.as_ref().is_some_and(StepChecker::only_waits)
    }

    pub(super) fn awaits_worker(&self) -> bool {
        self.step.as_ref().is_some_and(StepChecker::awaits_worker)
    }

    pub(super) fn parent(&self) -> Option<&SessionId> {
        self.parent.as_ref()
    }

    /// The children that it waits for.
    pub(super) fn children(&self) -> Vec<SessionId> {
        self.step.iter().flat_map(StepChecker::children).map(|(id, _)| id.clone()).collect()
    }

    pub(super) fn awaited_callbacks(&self) -> Vec<String> {
        self.step.iter().flat_map(StepChecker::awaited_callbacks).map(Into::into).collect()
    }

    pub(super) fn callback(&self, key: &str) -> Option<&str> {
        self.callbacks.get(key).map(String::as_str)
    }

    pub(super) fn schedules(&self) -> &BTreeSet<String> {
        &self.schedules
    }

    fn is_open(&self) -> bool {
        self.step.is_some() || self.compacting
    }

    fn check(&mut self, event: &Event) -> Result<(), Violation> {
        Replay.demand(event.seq == self.length, "is out of sequence")?;
        let creates = matches!(event.body, E::Created { .. });
        Replay.demand(creates == (event.seq == 0), "breaks the rule that only event 0 creates")?;
        self.check_inbox(event)?;
        self.check_course(&event.body)?;
        let started = match &mut self.step {
            Some(step) => step.feed(&event.body, event.time)?,
            None => StepChecker::check_needs_no_step(&event.body).map(|()| None)?,
        };
        if let Some(key) = started {
            Effects.demand(!self.stopping, "starts a call after an interrupt")?;
            *self.starts.entry(key).or_default() += 1;
        }
        self.check_waits(event)?;
        self.check_family(&event.body)
    }

    fn check_waits(&mut self, event: &Event) -> Result<(), Violation> {
        match &event.body {
            E::PermissionRequested { id, expires_at, .. }
            | E::QuestionAsked { id, expires_at, .. } => {
                self.expiries.extend(expires_at.map(|at| (id.clone(), at)));
            }
            E::RequestAnswered { id, .. } => {
                let in_time = self.expiries.remove(id).is_none_or(|at| event.time < at);
                Waits.demand(in_time, "answers a request that has expired")?;
            }
            E::RequestExpired { id, .. } => {
                let is_due = self.expiries.remove(id).is_some_and(|at| at <= event.time);
                Waits.demand(is_due, "expires a request early, or one that is closed")?;
            }
            E::ToolSuccess {
                part,
                output,
                by: Some(ResolvedBy::Callback | ResolvedBy::Worker),
                ..
            } => {
                Waits.demand(!self.stopping, "lets a callback win against an earlier interrupt")?;
                let key = self.step.as_ref().and_then(|step| step.key_of(*part));
                self.callbacks.extend(key.map(|key| (key.into(), output.text.clone())));
            }
            E::ScheduleSet { schedule, .. } => drop(self.schedules.insert(schedule.name.clone())),
            E::ScheduleRemoved { name, .. } => drop(self.schedules.remove(name)),
            E::ScheduleFired { name, next, .. } => {
                Waits.demand(self.schedules.contains(name), "fires no schedule")?;
                Waits.demand(*next > event.time, "leaves a missed firing to come")?;
            }
            E::Detached { .. } => self.schedules.clear(),
            _ => {}
        }
        Ok(())
    }

    fn check_family(&mut self, event: &E) -> Result<(), Violation> {
        match event {
            E::Created { profile, .. } => {
                self.parent = profile.caller.as_ref().map(|caller| caller.session.clone());
                self.budget = profile.setup.token_budget;
            }
            E::Configured { setup, .. } => {
                Children.demand(self.parent.is_none(), "changes a child's set-up")?;
                self.budget = setup.token_budget;
            }
            E::Detached { .. } => {
                self.parent = None;
                self.budget = None;
            }
            E::ChildRequested { child, .. } => {
                let fits =
                    self.budget.is_none_or(|own| child.token_budget.is_some_and(|it| it <= own));
                Children.demand(fits, "gives a child more than the budget")?;
                Children.demand(!self.stopping, "begins a child after an interrupt")?;
            }
            _ => {}
        }
        Ok(())
    }

    fn check_inbox(&mut self, event: &Event) -> Result<(), Violation> {
        use Standing::{Delayed, Ended, Promoted, Recorded, Requested};
        match &event.body {
            E::PromptAdmitted { id, prompt, request_execution, .. } => {
                self.not_before.extend(prompt.at.map(|at| (id.clone(), at)));
                self.admit(
                    id,
                    if *request_execution { self.with_intent(id, event.time) } else { Recorded },
                )
            }
            E::RetryAdmitted { id, .. } => self.admit(id, Requested),
            E::Prompted { id, prompt: Some(_), .. } => self.admit(id, Promoted),
            E::Prompted { id, .. } => {
                Settlement.demand(!self.is_open(), "promotes in the middle of a step")?;
                Delivery.demand(!self.stopping, "promotes into a turn that is stopping")?;
                self.shift(id, &[Requested], Promoted)
            }
            E::ExecutionRequested { id, .. } => {
                self.shift(id, &[Recorded, Delayed], self.with_intent(id, event.time))
            }
            E::PromptCancelled { id, .. } => {
                self.shift(id, &[Recorded, Delayed, Requested], Ended(OutcomeStatus::Cancelled))?;
                self.end_intent_with_task(event.seq);
                Ok(())
            }
            E::InterruptRequested { .. } | E::Detached { .. } => {
                self.last_withdrawal = Some(event.seq);
                self.stopping |= self.is_open() || self.prompts.values().any(|it| *it == Promoted);
                self.shift_all(Requested, Recorded);
                if matches!(event.body, E::Detached { .. }) {
                    self.shift_all(Delayed, Recorded);
                }
                Ok(())
            }
            E::TurnEnded { verdict, .. } => {
                let interrupted = verdict.status == OutcomeStatus::Interrupted;
                Settlement.demand(!self.is_open(), "ends a turn in the middle of a step")?;
                Delivery.demand(interrupted || !self.stopping, "undoes an interrupt")?;
                self.stopping = false;
                self.shift_all(Promoted, Ended(verdict.status));
                self.end_intent_with_task(event.seq);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Steps and compactions take turns, and a recovery continues at most once.
    fn check_course(&mut self, event: &E) -> Result<(), Violation> {
        match event {
            E::StepStarted { .. } | E::CompactionStarted { .. } => {
                Settlement.demand(!self.is_open(), "begins before the last one has ended")?;
                Settlement.demand(!self.restoring, "begins before the files are restored")?;
                self.compacting = matches!(event, E::CompactionStarted { .. });
                self.step = (!self.compacting).then(StepChecker::default);
            }
            E::StepEnded { .. } | E::StepFailed { .. } => {
                self.step.take().ok_or_else(|| Settlement.broken("ends no step"))?.close()?;
            }
            E::CompactionEnded { .. } => {
                Settlement.demand(std::mem::take(&mut self.compacting), "ends no compaction")?;
            }
            E::CompactionFailed { .. } => self.compacting = false,
            E::FilesRestoring { .. } => self.restoring = true,
            E::FilesRestored { .. } | E::Detached { .. } => self.restoring = false,
            E::RecoveryPlanned { continuation: Some(_), .. } => {
                let planned = std::mem::replace(&mut self.continuation_planned, true);
                Delivery.demand(!planned, "plans a second continuation")?;
            }
            E::RecoveryContinued { .. } | E::RecoveryQuarantined { .. } => {
                let planned = std::mem::take(&mut self.continuation_planned);
                Delivery.demand(planned, "has no continuation to settle")?;
            }
            _ => {}
        }
        Ok(())
    }

    fn with_intent(&self, id: &PromptId, now: Timestamp) -> Standing {
        let is_early = self.not_before.get(id).is_some_and(|at| now < *at);
        if is_early { Standing::Delayed } else { Standing::Requested }
    }

    /// A child runs nothing after its task.
    fn end_intent_with_task(&mut self, seq: Seq) {
        if self.parent.is_some()
            && matches!(self.prompts.get(&PromptId::of_task()), Some(Standing::Ended(_)))
        {
            self.last_withdrawal = Some(seq);
            self.shift_all(Standing::Requested, Standing::Recorded);
        }
    }

    fn admit(&mut self, id: &PromptId, standing: Standing) -> Result<(), Violation> {
        let new = self.prompts.insert(id.clone(), standing).is_none();
        Delivery.demand(new, format_args!("admits {id} a second time"))
    }

    fn shift(&mut self, id: &PromptId, from: &[Standing], to: Standing) -> Result<(), Violation> {
        let was = self.prompts.insert(id.clone(), to);
        let allowed = was.is_some_and(|was| from.contains(&was));
        Delivery.demand(allowed, format_args!("takes {id} from {was:?} to {to:?}"))
    }

    fn shift_all(&mut self, from: Standing, to: Standing) {
        self.prompts.values_mut().filter(|it| **it == from).for_each(|it| *it = to);
    }
}
