//! Everything that a log can hold.

use std::{collections::BTreeMap, sync::Arc};

use abide_schema::{
    Answer, CallStage, Definition, Delivery, Failure, FileChange, FileRestore, FileVersion, Finish,
    Message, PartIndex, Permission, Phase, Profile, Prompt, PromptId, Question, Reason, RequestId,
    ResolvedBy, Schedule, Seq, Setup, Timestamp, Todo, ToolOutput, UnrestoredFile, Usage, Verdict,
    Wait, is_default,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::payload::{ChildRequest, Continuation, SourceValue, WorkerClaim};

/// One fact about a session.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Event {
    /// Its position in the log.
    pub seq: Seq,
    /// When it was decided.
    pub time: Timestamp,
    /// What happened.
    pub body: EventBody,
}

impl Event {
    /// Whether a checkpoint is stored with it, because it begins a context epoch.
    pub(crate) fn begins_epoch(&self) -> bool {
        matches!(self.body, EventBody::CompactionEnded { .. } | EventBody::RevertCommitted { .. })
    }
}

/// Declares the events, each with its stored type.
macro_rules! events {
    ($($(#[$doc:meta])* $kind:literal => $name:ident { $($fields:tt)* })*) => {
        /// What an [`Event`] says. Only one step is open at a time, so a `part` is always of that
        /// step. Only a revert repeats content that an earlier event holds.
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all_fields = "camelCase")]
        #[non_exhaustive]
        pub enum EventBody {
            $($(#[$doc])* #[serde(rename = $kind)] #[non_exhaustive] $name { $($fields)* },)*
        }

        impl EventBody {
            /// Every stored type that this version knows.
            #[doc(hidden)]
            pub const KINDS: &[&str] = &[$($kind),*];

            /// The stored type: `session.next.<name>.<version>`.
            pub fn kind(&self) -> &'static str {
                match self {
                    $(Self::$name { .. } => $kind,)*
                }
            }
        }
    };
}

impl EventBody {
    /// The acceptance of a call that no runtime will run: a hosted one, or one of a copied history.
    pub(crate) fn called_elsewhere(part: PartIndex) -> Self {
        Self::ToolCalled {
            part,
            key: String::new(),
            deferred: false,
            repeatable: false,
            defers: false,
            remote: false,
            result_guarded: false,
            mended: None,
        }
    }
}

events! {
    /// The session exists. It is event 0, and no other.
    "session.next.created.1" => Created {
        /// Who it is.
        profile: Arc<Profile>,
    }
    /// Another agent takes the next step.
    "session.next.agent.switched.1" => AgentSwitched {
        /// Absent for the default agent.
        agent: Option<String>,
    }
    /// Another model takes the next step.
    "session.next.model.switched.1" => ModelSwitched {
        /// Absent for the agent's own model.
        model: Option<String>,
    }
    /// The host has changed the session's set-up.
    "session.next.configured.1" => Configured {
        /// All of the new set-up.
        setup: Setup,
    }
    /// The session has a definition of its own, in place of any earlier one.
    "session.next.defined.1" => Defined {
        /// All of it.
        definition: Arc<Definition>,
    }
    /// Text in the user's place that no user wrote.
    "session.next.synthetic.1" => Synthetic {
        /// The text.
        text: String,
    }
    /// The user has run a command, for the model to see.
    "session.next.shell.ended.1" => ShellEnded {
        /// The command line.
        command: String,
        /// What it printed.
        output: String,
    }
    /// A tool has replaced the to-do list.
    "session.next.todo.updated.1" => TodoUpdated {
        /// The whole list.
        todos: Vec<Todo>,
    }
    /// The session does nothing until it is resumed.
    "session.next.parked.1" => Parked {
        /// Why.
        reason: Reason,
    }
    /// A parked session may go on.
    "session.next.unparked.1" => Unparked {}
    /// The events before this one were copied from elsewhere. Nothing that they asked for, set up
    /// or permitted holds here.
    "session.next.detached.1" => Detached {
        /// The session's pool from here on.
        pool: String,
        /// Its attributes from here on.
        #[serde(default, skip_serializing_if = "is_default")]
        attributes: BTreeMap<String, String>,
        /// Whether their source is not trusted. A new context epoch then begins, so that it has
        /// no say in the system text.
        #[serde(default, skip_serializing_if = "is_default")]
        untrusted: bool,
    }

    /// A prompt is in the inbox.
    "session.next.prompt.admitted.1" => PromptAdmitted {
        /// Its idempotency key.
        id: PromptId,
        /// What was asked.
        prompt: Arc<Prompt>,
        /// When it enters the conversation.
        delivery: Delivery,
        /// Whether it is to run. If this is absent, it is not.
        #[serde(default)]
        request_execution: bool,
    }
    /// A request to run the failed turn again is in the inbox, as a prompt without text.
    "session.next.retry.admitted.1" => RetryAdmitted {
        /// Its idempotency key.
        id: PromptId,
        /// The schema that the failed turn's answer had to match.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        output_schema: Option<Value>,
    }
    /// A prompt in the inbox is to run after all, or its time has come.
    "session.next.prompt.execution.requested.1" => ExecutionRequested {
        /// The prompt.
        id: PromptId,
    }
    /// A prompt has moved to the transcript.
    "session.next.prompted.1" => Prompted {
        /// The prompt.
        id: PromptId,
        /// What was asked, only if no admission holds it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        prompt: Option<Arc<Prompt>>,
        /// Its delivery, only if no admission holds it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        delivery: Option<Delivery>,
    }
    /// A prompt has left the inbox and will never run.
    "session.next.prompt.cancelled.1" => PromptCancelled {
        /// The prompt.
        id: PromptId,
    }
    /// The work in hand is to stop, and the inbox loses its intent.
    "session.next.interrupt.requested.1" => InterruptRequested {}
    /// The reply is no answer, or does not match the prompt's schema, and the model is asked again.
    "session.next.output.rejected.1" => OutputRejected {
        /// What the model is told.
        text: String,
    }
    /// Every promoted prompt that had no outcome now has this one.
    "session.next.turn.ended.1" => TurnEnded {
        /// The outcome.
        verdict: Verdict,
    }

    /// A schedule is new, or replaces the one of its name.
    "session.next.schedule.set.1" => ScheduleSet {
        /// The schedule.
        schedule: Schedule,
    }
    /// A schedule's time has come, once or several times.
    "session.next.schedule.fired.1" => ScheduleFired {
        /// The schedule.
        name: String,
        /// The prompt that stands for the firing.
        prompt: PromptId,
        /// When it fires next.
        next: Timestamp,
    }
    /// A schedule fires no more.
    "session.next.schedule.removed.1" => ScheduleRemoved {
        /// The schedule.
        name: String,
    }

    /// A response has given its first output.
    "session.next.step.started.1" => StepStarted {
        /// The protocol and model.
        origin: String,
        /// Whether this is the last step that the agent is allowed.
        #[serde(default, skip_serializing_if = "is_default")]
        last: bool,
    }
    /// A response is whole but its step stays open: the provider paused, or a call must wait.
    "session.next.step.paused.1" => StepPaused {
        /// Why the response ended.
        finish: Finish,
        /// What it cost.
        usage: Usage,
        /// What cut the response off, if its suspended calls are to be awaited all the same.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<Failure>,
    }
    /// The step and all its tools are done.
    "session.next.step.ended.1" => StepEnded {
        /// Why its response ended.
        finish: Finish,
        /// What it cost, beyond any pause.
        #[serde(default, skip_serializing_if = "is_default")]
        usage: Usage,
    }
    /// The step has failed, and all its tools are done.
    "session.next.step.failed.1" => StepFailed {
        /// Why.
        error: Failure,
        /// What it cost, beyond any pause.
        #[serde(default, skip_serializing_if = "is_default")]
        usage: Usage,
    }
    /// A request failed and will be sent again.
    "session.next.retried.1" => Retried {
        /// Which retry this is, from 1.
        attempt: u32,
        /// What went wrong.
        error: Failure,
        /// When it is due.
        at: Timestamp,
        /// Until when the outage is waited out, whichever runtime goes on with the session.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        until: Option<Timestamp>,
    }
    /// A model is unavailable, and requests go to another of the agent's.
    "session.next.model.skipped.1" => ModelSkipped {
        /// What went wrong.
        error: Failure,
        /// The protocol and model that is asked next.
        next: String,
        /// Its place among the agent's models. The first is 0.
        position: usize,
        /// When the first model is tried again.
        until: Timestamp,
    }
    /// Requests go to the agent's first model again.
    "session.next.model.restored.1" => ModelRestored {}
    /// A request that failed before any output, and so has no step, has cost something all the same.
    "session.next.usage.added.1" => UsageAdded {
        /// The protocol and model.
        origin: String,
        /// What it cost.
        usage: Usage,
    }
    /// The wait before the next request ends at another time.
    "session.next.wait.changed.1" => WaitChanged {
        /// When.
        at: Timestamp,
    }
    /// What the open step or compaction has cost so far, in case its owner dies. Do not add it to a
    /// total: the event that pauses or closes the step or compaction includes it.
    "session.next.usage.reported.1" => UsageReported {
        /// The cost that no earlier pause has recorded.
        usage: Usage,
    }
    /// Text begins.
    "session.next.text.started.1" => TextStarted {
        /// Its place in the step.
        part: PartIndex,
    }
    /// Text is whole, or was cut off.
    "session.next.text.ended.1" => TextEnded {
        /// Its place in the step.
        part: PartIndex,
        /// All of it.
        text: String,
        /// What the provider needs back.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opaque: Option<Box<Value>>,
    }
    /// Reasoning begins.
    "session.next.reasoning.started.1" => ReasoningStarted {
        /// Its place in the step.
        part: PartIndex,
    }
    /// Reasoning is whole, or was cut off.
    "session.next.reasoning.ended.1" => ReasoningEnded {
        /// Its place in the step.
        part: PartIndex,
        /// All of it.
        text: String,
        /// What the provider needs back.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opaque: Option<Box<Value>>,
    }
    /// The provider refused earlier reasoning, so none of it is sent again.
    "session.next.reasoning.dropped.1" => ReasoningDropped {
        /// The refusal.
        error: Failure,
    }
    /// The provider refused an image, so notes stand for all the images so far.
    "session.next.images.dropped.1" => ImagesDropped {
        /// The refusal.
        error: Failure,
    }
    /// A model refused a request with PDFs that were new to it, so it gets notes in their place.
    "session.next.pdfs.dropped.1" => PdfsDropped {
        /// The protocol and model.
        origin: String,
        /// The messages that have those PDFs.
        messages: Vec<Seq>,
        /// The refusal.
        error: Failure,
    }
    /// The response has a block that only its provider understands.
    "session.next.block.added.1" => BlockAdded {
        /// Its place in the step.
        part: PartIndex,
        /// The block, verbatim.
        opaque: Box<Value>,
    }

    /// A tool call begins.
    "session.next.tool.input.started.1" => ToolInputStarted {
        /// Its place in the step.
        part: PartIndex,
        /// The provider's id for it.
        id: String,
        /// The tool.
        name: String,
        /// Whether the provider executes it.
        #[serde(default, skip_serializing_if = "is_default")]
        hosted: bool,
    }
    /// A call's arguments are whole, or were cut off.
    "session.next.tool.input.ended.1" => ToolInputEnded {
        /// Its place in the step.
        part: PartIndex,
        /// As the model wrote them.
        arguments: String,
        /// What the provider needs back.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opaque: Option<Box<Value>>,
    }
    /// The call is accepted. It starts once this is on disk, unless it is deferred.
    "session.next.tool.called.1" => ToolCalled {
        /// Its place in the step.
        part: PartIndex,
        /// Its idempotency key. A hosted call has none.
        #[serde(default, skip_serializing_if = "is_default")]
        key: String,
        /// Whether it starts only on a `tool.started`.
        #[serde(default, skip_serializing_if = "is_default")]
        deferred: bool,
        /// Whether its tool declared that it may be run again.
        #[serde(default, skip_serializing_if = "is_default")]
        repeatable: bool,
        /// Whether its tool declared that a callback may give its result.
        #[serde(default, skip_serializing_if = "is_default")]
        defers: bool,
        /// Whether a worker is to run it.
        #[serde(default, skip_serializing_if = "is_default")]
        remote: bool,
        /// Whether guards must see its result before that is stored.
        #[serde(default, skip_serializing_if = "is_default")]
        result_guarded: bool,
        /// The arguments that it runs with, if the model's had to be mended to fit the schema.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        mended: Option<String>,
    }
    /// A deferred call starts once this is on disk.
    "session.next.tool.started.1" => ToolStarted {
        /// Its place in the step.
        part: PartIndex,
    }
    /// A repeatable call was cut off, and not by the death of the session's owner. It is deferred, to run again.
    "session.next.tool.retried.1" => ToolRetried {
        /// Its place in the step.
        part: PartIndex,
        /// What cut it off.
        cause: String,
    }
    /// A running call says what it is doing.
    "session.next.tool.progress.1" => ToolProgress {
        /// Its place in the step.
        part: PartIndex,
        /// One line for people.
        text: String,
    }
    /// A call's tool has returned, and the call waits for a time or a callback.
    "session.next.tool.suspended.1" => ToolSuspended {
        /// Its place in the step.
        part: PartIndex,
        /// What it waits for.
        on: Wait,
        /// Whether its tool was cut off, so that there may be nothing to call back.
        #[serde(default, skip_serializing_if = "is_default")]
        cut_off: bool,
    }
    /// A call waits for a worker to claim it. Any earlier claim is over.
    "session.next.tool.offered.1" => ToolOffered {
        /// Its place in the step.
        part: PartIndex,
        /// Where workers find it.
        queue: String,
        /// What a worker is to do.
        stage: CallStage,
        /// When it fails, if no worker has claimed it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        deadline: Option<Timestamp>,
    }
    /// A worker has claimed an offered call, and learns of it once this is on disk.
    "session.next.tool.claimed.1" => ToolClaimed {
        /// Its place in the step.
        part: PartIndex,
        /// The claim.
        claim: WorkerClaim,
        /// When it fails, if the worker has not finished.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        deadline: Option<Timestamp>,
    }
    /// A guard has said whether a call may run. The call is deferred until that is acted on.
    "session.next.tool.guarded.1" => ToolGuarded {
        /// Its place in the step.
        part: PartIndex,
        /// What the guard said.
        verdict: Permission,
        /// Why. The model reads the reason for a denial, and a person the reason for asking.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        /// Whether a worker has said so, and not the runtime's own guards.
        #[serde(default, skip_serializing_if = "is_default")]
        by_worker: bool,
    }
    /// A call's tool has returned without acting, because a person must approve this very call first.
    /// The call is deferred.
    "session.next.tool.escalated.1" => ToolEscalated {
        /// Its place in the step.
        part: PartIndex,
        /// What the person is told.
        reason: String,
    }
    /// A call has its result.
    "session.next.tool.success.1" => ToolSuccess {
        /// Its place in the step.
        part: PartIndex,
        /// The result.
        output: ToolOutput,
        /// The provider's own form of a hosted result.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opaque: Option<Box<Value>>,
        /// What gave the result, if the tool did not.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<ResolvedBy>,
    }
    /// A call has failed, or will never run.
    "session.next.tool.failed.1" => ToolFailed {
        /// Its place in the step.
        part: PartIndex,
        /// What the model is told.
        error: Failure,
        /// The provider's own form of a hosted result.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opaque: Option<Box<Value>>,
        /// What gave the result, if the tool did not.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<ResolvedBy>,
    }

    /// A call is suspended on a child session, which the session now owes a start.
    "session.next.child.requested.1" => ChildRequested {
        /// The call.
        part: PartIndex,
        /// What the child is to do, and what is reserved for it.
        child: ChildRequest,
    }
    /// The child exists, and has its prompt.
    "session.next.child.started.1" => ChildStarted {
        /// The call.
        part: PartIndex,
    }
    /// The child's log has the interrupt.
    "session.next.child.interrupted.1" => ChildInterrupted {
        /// The call.
        part: PartIndex,
    }
    /// The child has its outcome, and returns what it has not used. The call's result follows.
    "session.next.child.ended.1" => ChildEnded {
        /// The call.
        part: PartIndex,
        /// What it and its descendants spent.
        usage: Usage,
        /// How many descendants it had.
        descendants: u32,
    }
    /// This child's outcome is in its parent's log.
    "session.next.outcome.delivered.1" => OutcomeDelivered {}

    /// A call waits for approval.
    "session.next.permission.requested.1" => PermissionRequested {
        /// The request.
        id: RequestId,
        /// The call.
        part: PartIndex,
        /// When it expires.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        expires_at: Option<Timestamp>,
        /// Whether only this call can be allowed, and not the tool for the session.
        #[serde(default, skip_serializing_if = "is_default")]
        once: bool,
    }
    /// A call, or the application, has a question for a person.
    "session.next.question.asked.1" => QuestionAsked {
        /// The request.
        id: RequestId,
        /// The call that waits for the answer, if any does.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        part: Option<PartIndex>,
        /// The question.
        question: Question,
        /// When it expires.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        expires_at: Option<Timestamp>,
    }
    /// A person has answered an approval or a question.
    "session.next.request.answered.1" => RequestAnswered {
        /// The request.
        id: RequestId,
        /// The answer.
        answer: Answer,
        /// Who gave it.
        by: String,
    }
    /// Nobody has answered an approval or a question in time.
    "session.next.request.expired.1" => RequestExpired {
        /// The request.
        id: RequestId,
    }

    /// The baseline of a context epoch, which every request of the epoch begins with.
    "session.next.context.established.1" => ContextEstablished {
        /// The sources that had something to say.
        sources: Vec<SourceValue>,
    }
    /// Sources have changed since the model last heard of them.
    "session.next.context.updated.1" => ContextUpdated {
        /// Those that changed.
        sources: Vec<SourceValue>,
    }
    /// The first baseline must wait for a source.
    "session.next.context.unavailable.1" => ContextUnavailable {
        /// The source, and what went wrong.
        message: String,
        /// When it is read again.
        at: Timestamp,
    }
    /// A user has asked for a compaction.
    "session.next.compaction.requested.1" => CompactionRequested {}
    /// Older history is being summarized.
    "session.next.compaction.started.1" => CompactionStarted {
        /// The messages from here on are kept whole.
        keep_from: Seq,
        /// The provider's refusal that made it necessary, if one did.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        overflow: Option<Failure>,
        /// The protocol and model that are asked for it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        origin: Option<String>,
    }
    /// The summary replaces the older history in requests, and a new context epoch begins.
    "session.next.compaction.ended.1" => CompactionEnded {
        /// The summary.
        summary: String,
        /// What it cost.
        usage: Usage,
    }
    /// There is no summary, and the history stays as it was.
    "session.next.compaction.failed.1" => CompactionFailed {
        /// Why.
        error: Failure,
        /// What it cost.
        usage: Usage,
        /// Whether it will be tried again.
        #[serde(default, skip_serializing_if = "is_default")]
        again: bool,
    }
    /// A revert is proposed. No prompt is admitted until it is cleared or committed.
    "session.next.revert.staged.1" => RevertStaged {
        /// The last message to keep.
        to: Seq,
    }
    /// The staged revert is dropped.
    "session.next.revert.cleared.1" => RevertCleared {}
    /// The later messages leave the transcript, and a new context epoch begins.
    "session.next.revert.committed.1" => RevertCommitted {
        /// The last message that is kept.
        to: Seq,
        /// The active context from here on, only if a summary had replaced that message.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        context: Vec<Message>,
    }

    /// A running call changes a file once this is on disk. A crash can keep it from doing so.
    "session.next.file.saved.1" => FileSaved {
        /// The call.
        part: PartIndex,
        /// The change.
        change: FileChange<FileVersion>,
    }
    /// Files are restored once this is on disk. No run begins until that is done.
    "session.next.files.restoring.1" => FilesRestoring {
        /// The message whose files they are to be.
        to: Seq,
        /// In the order in which they are restored.
        files: Vec<FileRestore>,
    }
    /// The files are restored.
    "session.next.files.restored.1" => FilesRestored {
        /// Those that could not be.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        left: Vec<UnrestoredFile>,
    }

    /// The owner has left in good order, so the next recovery is not counted.
    "session.next.run.suspended.1" => RunSuspended {}
    /// A new owner has taken over work that another left.
    "session.next.recovery.planned.1" => RecoveryPlanned {
        /// How many counted recoveries have made no progress, this one included.
        attempt: u32,
        /// The phase in which it found the session.
        phase: Phase,
        /// The repeatable calls that were cut off and will run again.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        rerun: Vec<PartIndex>,
        /// How the model is to be asked to go on.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        continuation: Option<Continuation>,
    }
    /// The planned continuation has moved to the transcript.
    "session.next.recovery.continued.1" => RecoveryContinued {}
    /// The planned continuation will never be promoted.
    "session.next.recovery.quarantined.1" => RecoveryQuarantined {
        /// Why.
        error: String,
    }
}
