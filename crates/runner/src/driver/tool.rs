//! Runs one call to its end: with its time limit, its cancellation, its guards and a bound on its output.

use std::{future::pending, panic::AssertUnwindSafe, pin::pin, sync::Arc};

use abide_domain::{
    Action, CallRules, Invocation, ToolEnd,
    ports::{
        Blobs, BoxError, CallHost, CallResult, CancelReason, Context, GuardedCall, Presence,
        StoreError, Tool, ToolError,
    },
};
use abide_schema::{FileChange, PartIndex, Profile, Rule};
use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::sync::mpsc;
use tracing::Instrument;

use super::{
    blobs::SessionBlobs,
    cancel::CallCancellation,
    guards::{Guards, WITHHELD},
    panic::panic_message,
    span::mark_failed,
    work::TaskReport,
};
use crate::{Error, dispatch::mailbox::Command, shared::lock};

/// The runner's side of one call.
pub(super) struct RunningCall {
    part: PartIndex,
    key: String,
    rules: CallRules,
    blobs: Arc<SessionBlobs>,
    presence: Presence,
    cancel: CallCancellation,
    reports: mpsc::Sender<TaskReport>,
}

#[async_trait]
impl CallHost for RunningCall {
    async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }

    fn cancel_reason(&self) -> Option<CancelReason> {
        self.cancel.reason()
    }

    fn progress(&self, text: String) {
        // A report that finds the queue full is dropped, since a later one replaces it anyway.
        self.reports.try_send(TaskReport::Progress(self.part, text)).ok();
    }

    fn blobs(&self) -> &dyn Blobs {
        &*self.blobs
    }

    fn allows(&self, subject: &str) -> bool {
        self.rules.allow(subject)
    }

    fn inherited_rules(&self) -> Vec<Rule> {
        self.rules.inherited()
    }

    async fn save_file(&self, change: FileChange) -> Result<(), BoxError> {
        let SessionBlobs { shared, session, .. } = &*self.blobs;
        let (before, old_blob) = change.before.stored();
        let (after, new_blob) = change.after.stored();
        let blobs = Vec::from_iter(old_blob.into_iter().chain(new_blob));
        let saved =
            FileChange::new(change.path, before, after).with_new_folders(change.new_folders);
        loop {
            let action = Action::SaveFile(self.key.clone(), saved.clone());
            let command = Command { action, blobs: blobs.clone(), hook: None };
            match shared.hub.channel(session).send_from_call(shared, command).await {
                // The store has been tried for a while each time, and the call's time limit ends this.
                Err(Error::Store(StoreError::Unavailable(_))) if self.cancel.reason().is_none() => {
                }
                result => return Ok(result.map(drop)?),
            }
        }
    }

    fn presence(&self) -> &Presence {
        &self.presence
    }
}

impl RunningCall {
    pub(super) fn new(
        call: &Invocation,
        rules: CallRules,
        blobs: Arc<SessionBlobs>,
        cancel: CallCancellation,
        reports: mpsc::Sender<TaskReport>,
    ) -> Arc<Self> {
        let presence = lock(&blobs.shared.presence).clone();
        Arc::new(Self {
            part: call.part,
            key: call.key.clone(),
            rules,
            blobs,
            presence,
            cancel,
            reports,
        })
    }

    pub(super) fn run(
        self: Arc<Self>,
        tool: Arc<dyn Tool>,
        guards: Option<Guards>,
        profile: Arc<Profile>,
        Invocation { part, name, input, key, answers, approved_reason }: Invocation,
    ) -> impl Future<Output = (PartIndex, ToolEnd)> {
        let span = tracing::info_span!(
            "execute_tool",
            otel.name = format!("execute_tool {name}"),
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = name,
            gen_ai.tool.call.id = key,
            otel.status_code = tracing::field::Empty,
            "error.type" = tracing::field::Empty,
        );
        let call_span = span.clone();
        let run = async move {
            let guarded = guards.map(|guards| {
                (guards, GuardedCall::new(profile.clone(), name, input.clone(), key.clone()))
            });
            let context = Context::new(profile, key, self.clone())
                .with_answers(answers)
                .with_approval(approved_reason);
            let mut end = self.supervise(&*tool, context, input).await;
            if let Some(class) = error_type(&end) {
                mark_failed(&call_span, class);
            }
            if let Some((guards, call)) = guarded {
                Box::pin(self.rewrite(&guards, &call, &mut end)).await;
            }
            self.spill_long_text(&mut end).await;
            (part, end)
        };
        run.instrument(span)
    }

    async fn supervise(
        &self,
        tool: &dyn Tool,
        context: Context,
        input: serde_json::Value,
    ) -> ToolEnd {
        if self.cancel.reason().is_some() {
            return ToolEnd::Returned(Err(ToolError::new("It had not begun.")));
        }
        let shared = &self.blobs.shared;
        let limit =
            tool.spec().timeout.map_or_else(|| pending().boxed(), |limit| shared.sleep(limit));
        let call = AssertUnwindSafe(async { tool.call(context, input).await }).catch_unwind();
        let mut call = pin!(call.map(|result| match result {
            Ok(result) => ToolEnd::Returned(result),
            Err(panic) => ToolEnd::Panicked(panic_message(&*panic).to_owned()),
        }));
        let timed_out = tokio::select! {
            biased;
            end = &mut call => return end,
            () = self.cancel.cancelled() => false,
            () = limit => true,
        };
        if timed_out {
            self.cancel.time_out();
        }
        let end = tokio::select! {
            biased;
            end = call => end,
            () = shared.sleep(shared.options.cancel_grace) => ToolEnd::Dropped,
        };
        match end {
            ToolEnd::Returned(Err(ToolError::Failed(said) | ToolError::UnknownOutcome(said)))
                if timed_out =>
            {
                ToolEnd::TimedOut(Some(said))
            }
            ToolEnd::Dropped if timed_out => ToolEnd::TimedOut(None),
            end => end,
        }
    }

    async fn rewrite(&self, guards: &Guards, call: &GuardedCall, end: &mut ToolEnd) {
        let is_error = !matches!(end, ToolEnd::Returned(Ok(_)));
        let Some(text) = text_of(end) else { return };
        let mut result = CallResult::output(std::mem::take(text));
        result.is_error = is_error;
        let shared = &self.blobs.shared;
        let out_of_time = async {
            self.cancel.cancelled().await;
            shared.sleep(shared.options.cancel_grace).await;
        };
        let result = tokio::select! {
            biased;
            result = guards.rewrite(shared, call, result) => result,
            () = out_of_time => CallResult::error(WITHHELD),
        };
        if result.is_error == is_error {
            *text = result.text;
        } else if result.is_error {
            *end = ToolEnd::Returned(Err(ToolError::Failed(result.text)));
        } else {
            *end = ToolEnd::Returned(Ok(result.text.into()));
        }
    }

    async fn spill_long_text(&self, end: &mut ToolEnd) {
        // The domain keeps only a little of a panic's message.
        let is_panic = matches!(end, ToolEnd::Panicked(_));
        let Some(text) = text_of(end).filter(|_| !is_panic) else { return };
        let Some(blob) = abide_domain::spill(text) else { return };
        loop {
            match self.blobs.put(blob.clone()).await {
                Ok(()) => return,
                // Like the rest of the result, it is kept for as long as the run lasts.
                Err(StoreError::Unavailable(_)) if self.cancel.reason().is_none() => {}
                Err(error) => {
                    return text.push_str(&format!("\n[The blob could not be stored: {error}]"));
                }
            }
        }
    }
}

/// What the tool has said, if it has said anything that the model is to read.
fn text_of(end: &mut ToolEnd) -> Option<&mut String> {
    match end {
        ToolEnd::Returned(Ok(output)) => Some(&mut output.text),
        ToolEnd::Returned(Err(
            ToolError::Failed(text)
            | ToolError::InvalidInput(text)
            | ToolError::UnknownOutcome(text),
        ))
        | ToolEnd::TimedOut(Some(text))
        | ToolEnd::Panicked(text) => Some(text),
        _ => None,
    }
}

/// The class alone: what a tool says is content, and stays out of traces.
fn error_type(end: &ToolEnd) -> Option<&'static str> {
    match end {
        ToolEnd::Returned(Err(ToolError::Failed(_))) => Some("Tool"),
        ToolEnd::Returned(Err(ToolError::InvalidInput(_))) => Some("InvalidCall"),
        ToolEnd::Returned(Err(ToolError::UnknownOutcome(_))) => Some("UnknownOutcome"),
        ToolEnd::Returned(_) => None,
        ToolEnd::TimedOut(_) => Some("Timeout"),
        ToolEnd::Panicked(_) => Some("Panic"),
        ToolEnd::Dropped => Some("Interrupted"),
    }
}
