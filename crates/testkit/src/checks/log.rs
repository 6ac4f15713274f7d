//! What must be true of a log after each of its events.

use std::collections::BTreeMap;

use abide_domain::{Event, EventBody as E};
use abide_schema::{OutcomeStatus, PromptId, Seq};

use super::{
    Promise::{Delivery, Effects, Progress, Replay, Settlement},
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
    stopping: bool,
    continuation_planned: bool,
    /// The last event that took the intent from the inbox.
    last_withdrawal: Option<Seq>,
}

/// How far a prompt has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Recorded,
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
        let unfinished = |standing| matches!(standing, Standing::Requested | Standing::Promoted);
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
        self.starts(key) > 0 && self.step.as_ref().is_none_or(|step| !step.awaits(key))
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
            Some(step) => step.feed(&event.body)?,
            None => StepChecker::check_needs_no_step(&event.body).map(|()| None)?,
        };
        if let Some(key) = started {
            Effects.demand(!self.stopping, "starts a call after an interrupt")?;
            *self.starts.entry(key).or_default() += 1;
        }
        Ok(())
    }

    fn check_inbox(&mut self, event: &Event) -> Result<(), Violation> {
        use Standing::{Ended, Promoted, Recorded, Requested};
        match &event.body {
            E::PromptAdmitted { id, request_execution, .. } => {
                self.admit(id, if *request_execution { Requested } else { Recorded })
            }
            E::RetryAdmitted { id, .. } => self.admit(id, Requested),
            E::Prompted { id, prompt: Some(_), .. } => self.admit(id, Promoted),
            E::Prompted { id, .. } => {
                Settlement.demand(!self.is_open(), "promotes in the middle of a step")?;
                Delivery.demand(!self.stopping, "promotes into a turn that is stopping")?;
                self.shift(id, &[Requested], Promoted)
            }
            E::ExecutionRequested { id, .. } => self.shift(id, &[Recorded], Requested),
            E::PromptCancelled { id, .. } => {
                self.shift(id, &[Recorded, Requested], Ended(OutcomeStatus::Cancelled))
            }
            E::InterruptRequested { .. } | E::Detached { .. } => {
                self.last_withdrawal = Some(event.seq);
                self.stopping |= self.is_open() || self.prompts.values().any(|it| *it == Promoted);
                self.shift_all(Requested, Recorded);
                Ok(())
            }
            E::TurnEnded { verdict, .. } => {
                let interrupted = verdict.status == OutcomeStatus::Interrupted;
                Settlement.demand(!self.is_open(), "ends a turn in the middle of a step")?;
                Delivery.demand(interrupted || !self.stopping, "undoes an interrupt")?;
                self.stopping = false;
                self.shift_all(Promoted, Ended(verdict.status));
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
