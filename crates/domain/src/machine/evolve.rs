//! The only projector: what each event does to the state and to the rows.

use abide_schema::Finish;

use crate::{
    Event, EventBody as E, GuardVerdict, State,
    projection::Change,
    rules::{child::Delivered, recovery::NextRecovery},
};

/// Applies the next event of a log. It cannot fail: an event that makes no sense where it stands
/// changes nothing but the log's length.
pub fn evolve(state: &mut State, event: &Event) {
    project(state, event, &mut Rows(None));
}

/// Collects row changes, unless only the state is wanted.
pub(crate) struct Rows<'a>(pub(crate) Option<&'a mut Vec<Change>>);

impl Rows<'_> {
    pub(crate) fn put(&mut self, change: impl FnOnce() -> Change) {
        if let Some(changes) = &mut self.0 {
            changes.push(change());
        }
    }

    /// Keeps only the latest checkpoint, since replaying a long log makes many.
    fn checkpoint(&mut self, state: &State) {
        if let Some(changes) = &mut self.0 {
            changes.retain(|change| !matches!(change, Change::Checkpoint(_)));
            changes.extend(state.checkpoint().map(Change::Checkpoint));
        }
    }
}

pub(crate) fn project(state: &mut State, event: &Event, rows: &mut Rows) {
    state.length = event.seq.saturating_add(1);
    state.time_updated = event.time;
    match &event.body {
        E::Created { .. }
        | E::AgentSwitched { .. }
        | E::ModelSwitched { .. }
        | E::Configured { .. } => state.on_profile(event),
        E::Defined { definition } => state.on_defined(event, definition),
        E::Synthetic { .. } | E::ShellEnded { .. } => state.add_message(event, rows),
        E::TodoUpdated { .. } => {}
        E::Parked { reason } => state.parked = Some(reason.clone()),
        E::Unparked {} => state.on_unparked(),
        E::Detached { pool, attributes, untrusted } => {
            state.on_detached(event, pool, attributes, *untrusted, rows);
        }

        E::PromptAdmitted { id, prompt, delivery, request_execution } => {
            state.on_admitted(event, id, prompt, *delivery, *request_execution, rows);
        }
        E::RetryAdmitted { id, output_schema } => {
            state.on_retry_admitted(event, id, output_schema.as_ref(), rows);
        }
        E::ExecutionRequested { id } => state.on_execution_requested(event, id, rows),
        E::Prompted { id, prompt, delivery } => {
            if let Some(prompt) = prompt {
                state.on_admitted(event, id, prompt, delivery.unwrap_or_default(), false, rows);
            }
            state.on_prompted(event, id, rows);
        }
        E::PromptCancelled { id } => state.on_cancelled(event, id, rows),
        E::InterruptRequested {} => state.on_interrupt_requested(rows),
        E::OutputRejected { .. } => state.on_output_rejected(event, rows),
        E::TurnEnded { verdict } => state.on_turn_ended(event, verdict, rows),
        E::ScheduleSet { schedule } => state.on_schedule_set(schedule),
        E::ScheduleFired { name, prompt, next } => state.on_schedule_fired(name, prompt, *next),
        E::ScheduleRemoved { name } => drop(state.schedules.remove(name)),

        E::StepStarted { origin, last } => state.on_step_started(event, origin, *last, rows),
        E::StepPaused { finish, usage, .. } => {
            state.amend_step(event);
            state.on_step_paused(*finish, *usage);
        }
        E::StepEnded { finish, usage } => {
            state.amend_step(event);
            state.on_step_closed(*finish, *usage, rows);
        }
        E::StepFailed { usage, .. } => {
            state.amend_step(event);
            state.on_step_closed(Finish::Error, *usage, rows);
        }
        E::Retried { attempt, error, at, until } => {
            state.on_retried(event, *attempt, error, *at, *until)
        }
        E::ModelSkipped { error, next, position, until } => {
            state.on_model_skipped(error, next, *position, *until);
        }
        E::ModelRestored {} => state.fallback = None,
        E::UsageAdded { usage, .. } => state.add_usage(*usage),
        E::PdfsDropped { origin, messages, .. } => state.on_pdfs_dropped(origin, messages),
        E::WaitChanged { at } => state.on_wait_changed(event, *at),
        E::UsageReported { usage } => state.on_usage_reported(*usage),
        E::ReasoningDropped { .. } => state.on_reasoning_dropped(),
        E::ImagesDropped { .. } => state.on_images_dropped(),
        E::TextStarted { .. }
        | E::TextEnded { .. }
        | E::ReasoningStarted { .. }
        | E::ReasoningEnded { .. }
        | E::BlockAdded { .. }
        | E::ToolInputStarted { .. }
        | E::ToolInputEnded { .. }
        | E::ToolStarted { .. } => state.amend_step(event),
        E::ToolCalled { .. } => {
            state.amend_step(event);
            state.on_called(event);
        }
        E::ToolRetried { part, .. } => {
            state.amend_step(event);
            state.on_cut_off([part]);
        }
        E::ToolProgress { part, .. } => state.on_progress(*part, event.time),
        E::ToolSuspended { part, cut_off, .. } => {
            state.amend_step(event);
            state.on_cut_off(cut_off.then_some(part));
        }
        E::ToolOffered { part, deadline, .. } => {
            state.amend_step(event);
            state.on_offered(event, *part, *deadline);
        }
        E::ToolClaimed { part, claim, .. } => {
            state.amend_step(event);
            state.on_claimed(event, *part, claim);
        }
        E::ToolGuarded { part, verdict, reason, by_worker } => {
            state.amend_step(event);
            state.on_guarded(*part, GuardVerdict::new(*verdict, reason.clone()), *by_worker);
        }
        E::ToolEscalated { part, reason } => {
            state.amend_step(event);
            state.on_escalated(*part, reason);
        }
        E::ToolSuccess { part, by, .. } | E::ToolFailed { part, by, .. } => {
            state.amend_step(event);
            state.on_resolved(*part, *by);
            state.withdraw_requests(|request| request.part == Some(*part), rows);
        }

        E::ChildRequested { part, child } => {
            state.amend_step(event);
            state.on_child_requested(*part, child);
        }
        E::ChildStarted { part } => state.on_child_told(*part, Delivered::Start),
        E::ChildInterrupted { part } => state.on_child_told(*part, Delivered::Interrupt),
        E::ChildEnded { usage, descendants, .. } => state.on_child_ended(*usage, *descendants),
        E::OutcomeDelivered {} => state.on_outcome_delivered(),

        E::PermissionRequested { id, part, expires_at, once } => {
            state.on_approval_asked(event, id, *part, *expires_at, *once, rows);
        }
        E::QuestionAsked { id, part, question, expires_at } => {
            state.amend_step(event);
            state.on_question_asked(event, id, *part, question, *expires_at, rows);
        }
        E::RequestAnswered { id, answer, by } => state.on_answered(id, answer, by, rows),
        E::RequestExpired { id } => state.on_expired(id, rows),

        E::ContextEstablished { sources } => state.on_context_established(sources),
        E::ContextUpdated { sources } => {
            state.context.remember(sources);
            state.add_message(event, rows);
        }
        E::ContextUnavailable { message, at } => state.on_context_unavailable(event, message, *at),
        E::CompactionRequested {} => state.compaction.requested = true,
        E::CompactionStarted { keep_from, overflow, origin } => {
            state.on_compaction_started(event, *keep_from, overflow.clone(), origin.clone());
        }
        E::CompactionEnded { usage, .. } => state.on_compaction_ended(event, *usage, rows),
        E::CompactionFailed { usage, again, .. } => state.on_compaction_failed(*usage, *again),
        E::RevertStaged { to } => state.revert = Some(*to),
        E::RevertCleared {} => state.revert = None,
        E::RevertCommitted { to, context } => state.on_revert_committed(*to, context, rows),

        E::FileSaved { .. } => {}
        E::FilesRestoring { files, .. } => state.on_files_restoring(event.seq, files),
        E::FilesRestored { .. } => state.restore = None,

        E::RunSuspended {} => state.recovery.next = NextRecovery::Uncounted,
        E::RecoveryPlanned { attempt, phase, rerun, continuation } => {
            state.amend_step(event);
            state.on_cut_off(rerun);
            state.on_recovery_planned(event, *attempt, *phase, continuation.as_ref(), rows);
        }
        E::RecoveryContinued {} => state.on_continued(event, rows),
        E::RecoveryQuarantined { error } => state.on_quarantined(error, rows),
    }
    if event.begins_epoch() {
        rows.checkpoint(state);
    }
}
