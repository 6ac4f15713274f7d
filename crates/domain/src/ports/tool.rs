use std::{
    collections::BTreeMap,
    fmt, iter,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use abide_schema::{
    Blob, BlobId, FileChange, Profile, Question, Rule, SessionId, Tenant, Timestamp, ToolOutput,
    ToolSpec,
};
use async_trait::async_trait;
use serde_json::Value;

use super::{BoxError, Presence, StoreError, Suspension, Task};

/// Something that the model can call.
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// What the model and the runtime know of it. It must not change.
    fn spec(&self) -> &ToolSpec;

    /// Whether the set of tools that it came with has changed. The session's agent is then resolved
    /// again when its context sources are next read, and not only at the next run.
    fn is_outdated(&self) -> bool {
        false
    }

    /// Runs one call, which is already on disk. `input` is a JSON object, not yet checked against
    /// the schema.
    ///
    /// Once [`Context::cancelled`] completes, the call should clean up and return. If it has not
    /// within the runtime's grace period, its future is dropped.
    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError>;
}

#[async_trait]
impl<T: Tool + ?Sized> Tool for Arc<T> {
    fn spec(&self) -> &ToolSpec {
        (**self).spec()
    }

    fn is_outdated(&self) -> bool {
        (**self).is_outdated()
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        (**self).call(context, input).await
    }
}

/// Why a call gave no output. `?` turns any error or text into one.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolError {
    /// It failed. The model reads the text, so say how to fix the call.
    Failed(String),
    /// The arguments do not fit the tool, and nothing was done.
    InvalidInput(String),
    /// It lost touch with what it had started, which may or may not have taken effect. A repeatable
    /// call is run again with the same key, a few times. Otherwise the model is told just that.
    UnknownOutcome(String),
    /// It needs a person's answer: see [`Context::ask`].
    Ask(Question),
    /// Something else will give its result: see [`Context::defer`], [`Context::sleep`] and
    /// [`Context::delegate`].
    Suspend(Suspension),
    /// It needs a person's approval for this reason: see [`Context::require_approval`].
    NeedsApproval(String),
}

/// Why a call should stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CancelReason {
    /// A user has interrupted the session or an ancestor, or a child's deadline has passed.
    Interrupt,
    /// The call has run past its tool's time limit.
    Timeout,
    /// This runtime is shutting down, or has lost the session. Another goes on with it, and runs
    /// the call again if it is repeatable.
    Shutdown,
}

impl ToolError {
    /// A failure with this text for the model.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::Failed(message.to_string())
    }
}

impl<E: Into<BoxError>> From<E> for ToolError {
    /// The model reads the error, and those of its causes that it does not quote itself.
    fn from(error: E) -> Self {
        let error = error.into();
        let causes = iter::successors(error.source(), |cause| cause.source());
        Self::Failed(causes.map(ToString::to_string).fold(error.to_string(), |text, cause| {
            if text.contains(&cause) { text } else { format!("{text}: {cause}") }
        }))
    }
}

/// The blobs of one session.
#[async_trait]
pub trait Blobs: Send + Sync + 'static {
    /// Stores `blob` durably for this session.
    async fn put(&self, blob: Blob) -> Result<(), StoreError>;

    /// The blob, if this session has it.
    async fn get(&self, id: &BlobId) -> Result<Option<Blob>, StoreError>;
}

/// The runner's side of a [`Context`]. Implement it only to call a tool without a runtime.
#[async_trait]
pub trait CallHost: Send + Sync + 'static {
    /// Completes once the call should stop.
    async fn cancelled(&self);

    /// Why the call should stop, once it should. By default that is not known.
    fn cancel_reason(&self) -> Option<CancelReason> {
        None
    }

    /// Reports progress. It may be dropped.
    fn progress(&self, text: String);

    /// The session's blobs.
    fn blobs(&self) -> &dyn Blobs;

    /// Whether the rules that let this call run would let it run with `subject` in place of its own.
    /// By default there are no rules.
    fn allows(&self, _subject: &str) -> bool {
        true
    }

    /// The rules of the session's ancestors. By default it has none.
    fn inherited_rules(&self) -> Vec<Rule> {
        Vec::new()
    }

    /// Records a change of a file durably. By default nothing is kept.
    async fn save_file(&self, _change: FileChange) -> Result<(), BoxError> {
        Ok(())
    }

    /// The proof that the runtime is alive. By default it proves nothing.
    fn presence(&self) -> &Presence {
        static NONE: Presence = Presence::NONE;
        &NONE
    }
}

/// What a tool knows of the call that it is running.
#[derive(Clone)]
pub struct Context {
    profile: Arc<Profile>,
    key: String,
    answers: Vec<(Question, String)>,
    /// Whether this run has asked for the answer that it was started for.
    has_read_last_answer: Arc<AtomicBool>,
    approved_reason: Option<String>,
    host: Arc<dyn CallHost>,
}

impl Context {
    /// The context of one call, with its idempotency key.
    pub fn new(profile: Arc<Profile>, key: String, host: Arc<dyn CallHost>) -> Self {
        Self {
            profile,
            key,
            answers: Vec::new(),
            has_read_last_answer: Arc::default(),
            approved_reason: None,
            host,
        }
    }

    /// Gives it the answers to the questions that the call has asked so far.
    #[must_use]
    pub fn with_answers(self, answers: Vec<(Question, String)>) -> Self {
        Self { answers, ..self }
    }

    /// Gives it the reason for which a person has approved the call, if the call has asked for that.
    #[must_use]
    pub fn with_approval(self, reason: Option<String>) -> Self {
        Self { approved_reason: reason, ..self }
    }

    /// The session that made the call.
    pub fn session_id(&self) -> &SessionId {
        &self.profile.id
    }

    /// That session's tenant, unless it is in the default one.
    pub fn tenant(&self) -> Option<&Tenant> {
        self.profile.tenant.as_ref()
    }

    /// The application's labels on that session.
    pub fn attributes(&self) -> &BTreeMap<String, String> {
        &self.profile.attributes
    }

    /// The session's directory, if it has one.
    pub fn directory(&self) -> Option<&Path> {
        self.profile.setup.directory.as_deref()
    }

    /// Globally unique to this call, and the same each time that it is run.
    pub fn idempotency_key(&self) -> &str {
        &self.key
    }

    /// Completes once the call should stop: on an interrupt, a timeout or a shutdown.
    pub async fn cancelled(&self) {
        self.host.cancelled().await;
    }

    /// Why the call should stop, once it should.
    pub fn cancel_reason(&self) -> Option<CancelReason> {
        self.host.cancel_reason()
    }

    /// Tells people what the call is doing, in one line. At most one a second is recorded.
    pub fn progress(&self, text: impl Into<String>) {
        self.host.progress(text.into());
    }

    /// The session's blobs, for images and long output.
    pub fn blobs(&self) -> &dyn Blobs {
        self.host.blobs()
    }

    /// The proof that the runtime is alive. A tool that starts processes keeps it held until they
    /// have ended, so that recovery does not overlap with them.
    pub fn presence(&self) -> &Presence {
        self.host.presence()
    }

    /// Whether the call may go on with `subject` in place of its [`Subject`](abide_schema::Subject)
    /// argument. Rules see only the arguments, so ask this if one turns out to stand for something
    /// else, as a path does for the target of its link.
    pub fn allows(&self, subject: &str) -> bool {
        self.host.allows(subject)
    }

    /// The rules of the session's ancestors, if it is a child. A tool that keeps its own agent's
    /// denials where the runtime cannot, as a search does for each file, must keep these too.
    pub fn inherited_rules(&self) -> Vec<Rule> {
        self.host.inherited_rules()
    }

    /// Keeps a file's contents, so that a revert can restore it. Call it just before the change,
    /// and make the change only if it succeeds.
    pub async fn save_file(&self, change: FileChange) -> Result<(), BoxError> {
        self.host.save_file(change).await
    }

    /// Succeeds once a person has read `reason` and approved this very call. No rule and no approval
    /// for the session stands in for that.
    ///
    /// Until then it returns an error to pass on with `?`, and the tool is **called again from its
    /// start**, as after [`ask`](Self::ask). So call it before any side effect, and at most once.
    pub fn require_approval(&self, reason: impl Into<String>) -> Result<(), ToolError> {
        let reason = reason.into();
        match &self.approved_reason {
            Some(approved) if *approved == reason => Ok(()),
            _ => Err(ToolError::NeedsApproval(reason)),
        }
    }

    /// A person's answer to `question`.
    ///
    /// The first time, this returns an error to pass on with `?`. The session then waits, holding
    /// nothing, and once there is an answer the tool is **called again from its start**. So ask
    /// before any side effect, and in the same words each time: the call fails if it asks
    /// something else in place of the question that was answered.
    pub fn ask(&self, question: Question) -> Result<&str, ToolError> {
        if self.answers.last().is_some_and(|(asked, _)| *asked == question) {
            self.has_read_last_answer.store(true, Ordering::Relaxed);
        }
        match self.answers.iter().find(|(asked, _)| *asked == question) {
            Some((_, answer)) => Ok(answer),
            None if self.answers.is_empty()
                || self.has_read_last_answer.load(Ordering::Relaxed) =>
            {
                Err(ToolError::Ask(question))
            }
            None => Err(ToolError::new(
                "The tool was given its answer and then asked a different question in its place, \
                 so it was stopped. What it does before that question has been done twice.",
            )),
        }
    }
}

/// Ways to end a tool and leave its call waiting. Return what these return. The session then holds
/// nothing, the wait survives restarts, and the tool is **not** called again.
impl Context {
    /// Waits for `Runtime::resolve` with the [key](Self::idempotency_key), for as long as the tool
    /// has declared in [`ToolSpec::defers`].
    pub fn defer(&self) -> Result<ToolOutput, ToolError> {
        Err(ToolError::Suspend(Suspension::Callback(None)))
    }

    /// As [`defer`](Self::defer), with a time limit for this call alone.
    pub fn defer_for(&self, limit: Duration) -> Result<ToolOutput, ToolError> {
        Err(ToolError::Suspend(Suspension::Callback(Some(limit))))
    }

    /// Succeeds after `duration`, or as soon as there is a steering prompt.
    pub fn sleep(&self, duration: Duration) -> Result<ToolOutput, ToolError> {
        Err(ToolError::Suspend(Suspension::For(duration)))
    }

    /// As [`sleep`](Self::sleep), until `time`.
    pub fn sleep_until(&self, time: Timestamp) -> Result<ToolOutput, ToolError> {
        Err(ToolError::Suspend(Suspension::Until(time)))
    }

    /// Has a child session do `task`, and answer the call. The tool must have declared
    /// [`ToolSpec::delegates`].
    pub fn delegate(&self, task: Task) -> Result<ToolOutput, ToolError> {
        Err(ToolError::Suspend(Suspension::Child(Box::new(task))))
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("session", self.session_id())
            .field("key", &self.key)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, thiserror::Error)]
    enum Wrapper {
        #[error("cannot pay")]
        Silent(#[source] fmt::Error),
        #[error("cannot pay ({0})")]
        Quoting(#[source] fmt::Error),
    }

    #[test]
    fn the_model_hears_each_cause_of_an_error_once() {
        let cause = fmt::Error;
        assert_eq!(ToolError::new(format!("cannot pay: {cause}")), Wrapper::Silent(cause).into());
        assert_eq!(ToolError::new(format!("cannot pay ({cause})")), Wrapper::Quoting(cause).into());
        assert_eq!(ToolError::new("no card"), "no card".into());
    }
}
