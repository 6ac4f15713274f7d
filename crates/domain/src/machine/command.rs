//! What goes into a decision, and what comes out of one besides events.

use std::{collections::BTreeMap, sync::Arc};

use abide_schema::{
    Answer, Definition, Delivery, Failure, FileChange, FileRestore, FileVersion, Input, Message,
    PartIndex, Profile, Prompt, PromptId, Question, Request, RequestId, Schedule, Seq, Setup,
    Timestamp, ToolOutput, UnrestoredFile,
};
use serde_json::Value;

use crate::{
    ChildOutcome, ClaimRequest, Environment, GuardVerdict, OutgoingId, Output, ProviderRequest,
    Report,
    ports::{CancelReason, ToolError},
};

/// The time and the randomness that a decision may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Now {
    /// The time of its events.
    pub time: Timestamp,
    /// Random bits, for keys, ids and jitter.
    pub entropy: u128,
}

/// What a user, the clock or another session asks of a session. It needs no claim, and can come from any process.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// Create the session, unless it exists.
    Create(Arc<Profile>),
    /// As [`Create`](Self::Create), with a definition.
    CreateDefined(Arc<Profile>, Arc<Definition>),
    /// Use this definition from the next step on.
    Define(Arc<Definition>),
    /// Put a prompt in the inbox, unless it is a retry.
    Admit(Admission),
    /// Run the failed last turn again, under this id, unless that was asked already.
    Retry(PromptId),
    /// Take a prompt out of the inbox, unless it has left.
    Cancel(PromptId),
    /// Give all pending input the intent to run, unpark, and end a wait before a request.
    Resume,
    /// Stop the current work.
    Interrupt,
    /// Answer an approval or a question.
    Answer {
        /// The request.
        id: RequestId,
        /// The answer.
        answer: Answer,
        /// Who gives it.
        by: String,
    },
    /// Ask a person a question that no call waits for.
    Ask(RequestId, Question),
    /// Use this agent from the next step on.
    SwitchAgent(Option<String>),
    /// Use this model from the next step on.
    SwitchModel(Option<String>),
    /// Replace the set-up, unless it has changed.
    Configure {
        /// What it was read as.
        from: Setup,
        /// What it is to be.
        to: Setup,
    },
    /// Add text in the user's place, without running.
    Synthetic(String),
    /// Record a command that the user ran.
    Shell {
        /// The command line.
        command: String,
        /// What it printed.
        output: String,
    },
    /// Summarize older history.
    Compact,
    /// Propose going back to this message.
    StageRevert(Seq),
    /// Drop the staged revert.
    ClearRevert,
    /// Carry out the staged revert.
    CommitRevert,
    /// Go back to a message at once, and have files restored.
    RevertWithFiles {
        /// The last message to keep.
        to: Seq,
        /// How long the log was when `files` were worked out from it.
        length: Seq,
        /// What to restore.
        files: Vec<FileRestore>,
    },
    /// Note that the restore which began with this event is done, but for these files.
    RecordRestored(Seq, Vec<UnrestoredFile>),
    /// Note that the running call with this key is about to change a file.
    SaveFile(String, FileChange<FileVersion>),
    /// Give a deferred call its result.
    Resolve {
        /// The call's idempotency key.
        key: String,
        /// Its output, or its error.
        result: Result<ToolOutput, Failure>,
    },
    /// Give a worker those of the calls with these keys that are still on offer.
    ClaimCalls(ClaimRequest, Vec<String>),
    /// Take news of a worker's claim.
    Report {
        /// The call's idempotency key.
        key: String,
        /// The claim's token.
        token: String,
        /// The news.
        report: Report,
    },
    /// Add a schedule, or replace the one of its name.
    SetSchedule(Schedule),
    /// Remove the schedule of this name.
    RemoveSchedule(String),
    /// Act on every deadline that has passed.
    FireDeadlines,
    /// Create a child session with its prompt, unless it exists.
    StartChild {
        /// Who it is.
        profile: Arc<Profile>,
        /// Its parent's definition.
        definition: Option<Arc<Definition>>,
        /// What it is asked.
        prompt: Arc<Prompt>,
        /// Whether it is also to stop.
        interrupt: bool,
    },
    /// Give a call the outcome of its child.
    EndChild(ChildOutcome),
    /// Note that other sessions have taken what was owed to them, or why they refused it.
    RecordDelivered(Vec<(OutgoingId, Result<(), String>)>),
}

/// A prompt on its way to the inbox.
#[derive(Debug, Clone, PartialEq)]
pub struct Admission {
    /// Its idempotency key.
    pub id: PromptId,
    /// What is asked.
    pub prompt: Arc<Prompt>,
    /// When it enters the conversation.
    pub delivery: Delivery,
    /// Whether it is to run.
    pub resume: bool,
}

/// What an [`Action`] needs from outside the state. That forgets what is settled, so the caller looks
/// it up, no earlier than it read the state.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Lookup {
    /// For [`Action::Admit`], [`Action::Retry`] and [`Action::Cancel`].
    pub input: Option<Input>,
    /// For [`Action::Answer`].
    pub request: Option<Request>,
    /// For [`Action::Resolve`]: the result that a callback gave a call which has since ended.
    pub callback: Option<Result<ToolOutput, Failure>>,
    /// For [`Action::Report`]: what ended the claim, if it is over.
    pub claim_end: Option<Report>,
    /// For [`Action::FireDeadlines`]: each schedule that is due, by its name.
    pub firings: BTreeMap<String, Firing>,
    /// For a revert to a message that has left the active context: the context that last had it.
    pub earlier_context: Vec<Message>,
}

/// What the runner knows of a schedule that is due. It has the time zone database.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Firing {
    /// The schedule's first time after now.
    pub next: Timestamp,
    /// Whether the session already has a prompt with the firing's id.
    pub is_admitted: bool,
}

/// What happens to the owner of a run.
#[derive(Debug, Clone)]
pub enum Signal {
    /// The provider's stream has yielded something.
    Output(Output),
    /// A running call says what it is doing.
    Progress(PartIndex, String),
    /// A call has returned, and its clean-up is over.
    ToolEnded(PartIndex, ToolEnd),
    /// The guards have given their verdict on a call, or have been cancelled.
    Guarded(PartIndex, GuardVerdict),
    /// The environment that the run asked for.
    Prepared(Environment),
    /// The wait that was to end at this time has lasted its full length.
    WaitOver(Timestamp),
    /// Since when the oldest work that lacks a run slot has waited, if there is any.
    Backlog(Option<Timestamp>),
    /// Start nothing new, and hand over once what is running has ended.
    Drain,
    /// Cancel what is running, and hand over.
    Abort,
    /// Take the next step that the state allows. It follows every batch of the other signals,
    /// every foreign event and every timer.
    Advance,
}

/// How a call came back.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ToolEnd {
    /// It returned.
    Returned(Result<ToolOutput, ToolError>),
    /// It was cancelled at its time limit, and gave no output. This is what it said, if anything.
    TimedOut(Option<String>),
    /// It panicked, with this message.
    Panicked(String),
    /// It ignored its cancellation, and was dropped.
    Dropped,
}

/// What the runner is to do once a decision has committed.
#[derive(Debug, Clone)]
pub enum Effect {
    /// There may be work: try to begin a run.
    Wake,
    /// Choose the agent, read its context sources, and answer with [`Signal::Prepared`].
    Prepare,
    /// Send a request, and feed its stream through the assembler.
    Request(ProviderRequest, Box<crate::Assembler>),
    /// Run a call.
    StartTool(Invocation),
    /// Ask the guards about a call, and answer with [`Signal::Guarded`].
    AskGuards(Invocation),
    /// Close the stream, and cancel the running calls and guards.
    Cancel(CancelReason),
}

/// A call to run.
#[derive(Debug, Clone, PartialEq)]
pub struct Invocation {
    /// Its place in the open step.
    pub part: PartIndex,
    /// The tool.
    pub name: String,
    /// Its arguments, a JSON object.
    pub input: Value,
    /// Its idempotency key.
    pub key: String,
    /// What it has asked so far, with the answers.
    pub answers: Vec<(Question, String)>,
    /// The tool's own reason for needing approval, once a person has given that.
    pub approved_reason: Option<String>,
}

impl Invocation {
    /// A call that has asked nothing yet.
    pub(crate) fn new(part: PartIndex, name: String, input: Value, key: String) -> Self {
        Self { part, name, input, key, answers: Vec::new(), approved_reason: None }
    }
}
