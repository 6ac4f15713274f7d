//! A child session's side: it is begun with one task, and takes no work once that has an outcome.

use std::sync::Arc;

use abide_schema::{
    Blob, Definition, Delivery, Failure, FailureKind, Input, OutcomeStatus, Profile, Prompt,
    PromptId, Timestamp, Verdict,
};
use serde::{Deserialize, Serialize};

use crate::{
    ChildOutcome, Decision, Effect, Event, EventBody as E, Rejection, State, machine::evolve::Rows,
    rules::turn::answer_text, text::spill,
};

/// How a child's task ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TaskEnd {
    verdict: Verdict,
    is_past_deadline: bool,
    descendants: u32,
    /// Whether the parent is known to have recorded it.
    pub(crate) is_delivered: bool,
}

impl Decision {
    /// A start that is repeated changes nothing. With `interrupt`, a new child never runs.
    pub(crate) fn start_as_child(
        &mut self,
        profile: &Arc<Profile>,
        definition: Option<&Arc<Definition>>,
        prompt: &Arc<Prompt>,
        interrupt: bool,
    ) -> Result<(), Rejection> {
        if self.state.length == 0 {
            self.create(profile, definition);
            self.emit(E::PromptAdmitted {
                id: PromptId::of_task(),
                prompt: prompt.clone(),
                delivery: Delivery::Steer,
                request_execution: true,
            });
        } else if self.state.profile.caller != profile.caller {
            return Err(Rejection::Conflict(format!("another session has the id {}", profile.id)));
        }
        if interrupt {
            self.interrupt();
        }
        self.effects.push(Effect::Wake);
        Ok(())
    }

    /// An interrupt leaves a prompt in the inbox, and a parent would wait for that one for ever.
    pub(crate) fn cancel_unstarted_task(&mut self) {
        let id = PromptId::of_task();
        if self.state.profile.caller.is_some() && self.state.inbox.iter().any(|it| it.id == id) {
            self.emit(E::PromptCancelled { id });
            self.cancel_input_after_task();
        }
    }

    /// A child whose task has ended runs nothing more, so its pending prompts would get no outcome.
    pub(crate) fn cancel_input_after_task(&mut self) {
        if self.state.task_end.is_some() {
            for id in self.state.pending_ids(|_| true) {
                self.emit(E::PromptCancelled { id });
            }
        }
    }
}

impl State {
    /// Refuses what would let a child outlast its call, or have more than its parent gave it.
    pub(crate) fn check_is_root(&self, action: &str) -> Result<(), Rejection> {
        self.profile.caller.as_ref().map_or(Ok(()), |caller| {
            let parent = &caller.session;
            Err(Rejection::Conflict(format!("a sub-agent cannot {action}; its parent is {parent}")))
        })
    }

    pub(crate) fn check_task_is_open(&self) -> Result<(), Rejection> {
        if self.task_end.is_some() {
            let message =
                "the session is a sub-agent that has finished; fork it to go on from there";
            return Err(Rejection::Conflict(message.into()));
        }
        Ok(())
    }

    /// When a child that is still working interrupts itself.
    pub(crate) fn task_deadline(&self) -> Option<Timestamp> {
        let deadline = self.profile.caller.as_ref()?.deadline?;
        self.open_input(&PromptId::of_task()).map(|_| deadline)
    }

    /// What a child that has finished hands its parent, and the blob for a long answer.
    pub(crate) fn child_outcome(&self) -> Option<(ChildOutcome, Option<Blob>)> {
        let TaskEnd { verdict, is_past_deadline, descendants, .. } = self.task_end.as_ref()?;
        let mut blob = None;
        let failure = |kind, message: &str| Err(Failure::new(kind, message));
        let result = match (verdict.status, &verdict.error) {
            (OutcomeStatus::Completed, _) => {
                let mut history = self.context.history.iter().rev();
                let mut text = answer_text(history.find(|it| Some(it.seq) == verdict.message));
                blob = spill(&mut text);
                Ok(text.into())
            }
            (_, Some(error)) => {
                failure(FailureKind::Tool, &format!("The sub-agent failed: {error}"))
            }
            _ if *is_past_deadline => failure(
                FailureKind::Timeout,
                "The sub-agent ran past its time limit, and was stopped. It may have done part of its task.",
            ),
            _ => failure(
                FailureKind::Interrupted,
                "The sub-agent was interrupted. It may have done part of its task.",
            ),
        };
        let key = self.profile.caller.as_ref()?.key.clone();
        let outcome =
            ChildOutcome { key, result, usage: self.tree_usage(), descendants: *descendants };
        Some((outcome, blob))
    }

    /// `input` has just got its verdict. If it is a child's task, that child's work is over.
    pub(crate) fn on_input_ended(
        &mut self,
        event: &Event,
        input: &Input,
        descendants: u32,
        rows: &mut Rows,
    ) {
        if let (Some(caller), Some(verdict)) = (&self.profile.caller, &input.verdict)
            && input.id == PromptId::of_task()
        {
            self.task_end = Some(TaskEnd {
                verdict: verdict.clone(),
                is_past_deadline: caller.deadline.is_some_and(|at| at <= event.time),
                descendants,
                is_delivered: false,
            });
            self.withdraw_intent(rows);
            self.withdraw_requests(|_| true, rows);
            self.compaction.requested = false;
        }
    }

    pub(crate) fn on_outcome_delivered(&mut self) {
        if let Some(end) = &mut self.task_end {
            end.is_delivered = true;
        }
    }
}
