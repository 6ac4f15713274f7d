//! Follows a session until its prompt has an outcome, or it needs a person.

use std::time::Duration;

use abide_runner::{
    EventBody, Input, MessageKind, MessageQuery, OutcomeStatus, Phase, PromptId, Reason, Runtime,
    Seq, Session, SessionInfo, Status, Subscription, Update, Verdict,
};
use futures_util::{Stream, stream};

use super::{
    events::{AgUiEvent, Interrupt, RunOutcome},
    input::RunAgentInput,
    translate::{Translator, call_id},
};
use crate::problem::{Code, Problem};

/// After an event, how long the session must be quiet before its status is read.
const SETTLING: Duration = Duration::from_millis(10);
/// How often the status is read otherwise: a sub-agent's request leaves no event in this log.
const POLL: Duration = Duration::from_millis(500);

pub(super) struct Follower {
    runtime: Runtime,
    session: Session,
    updates: Subscription,
    translator: Translator,
    thread_id: String,
    run_id: String,
    awaited: Awaited,
    /// The first event that has not been translated.
    next: Seq,
    /// How long to wait for an update before reading the status.
    status_delay: Duration,
}

enum Awaited {
    /// This prompt's entry into the conversation.
    Prompt(PromptId),
    /// The end of the first turn that ends after this event.
    Turn(Seq),
    /// Nothing: the run's last event is ready.
    Nothing,
}

impl Follower {
    /// Follows `prompt`, or else whatever the session does from `before` on.
    pub(super) async fn new(
        runtime: Runtime,
        session: Session,
        input: &RunAgentInput,
        prompt: Option<Input>,
        before: &SessionInfo,
    ) -> Result<Self, Problem> {
        let mut next = prompt.as_ref().map_or(before.head + 1, |prompt| prompt.admitted_seq);
        // A step that is under way can be translated only from its start.
        if before.phase != Phase::Safe {
            let last =
                MessageQuery::default().kind(MessageKind::Assistant).newest_first(true).limit(1);
            next = session.messages(&last).await?.iter().map(|step| step.seq).fold(next, Seq::min);
        }
        let (thread_id, run_id) = (input.thread_id.clone(), input.run_id.clone());
        let mut translator = Translator::new(input.held());
        translator.ready.push_back(AgUiEvent::RunStarted {
            thread_id: thread_id.clone(),
            run_id: run_id.clone(),
            protocol_version: "1.0",
        });
        Ok(Self {
            updates: session.subscribe(next),
            awaited: prompt.map_or(Awaited::Turn(before.head), |prompt| Awaited::Prompt(prompt.id)),
            status_delay: SETTLING,
            runtime,
            session,
            translator,
            thread_id,
            run_id,
            next,
        })
    }

    pub(super) fn into_events(self) -> impl Stream<Item = AgUiEvent> {
        stream::unfold(self, async |mut follower| {
            while follower.translator.ready.is_empty()
                && !matches!(follower.awaited, Awaited::Nothing)
            {
                if let Err(problem) = follower.advance().await {
                    follower.fail("unavailable", problem.detail().to_owned());
                }
            }
            Some((follower.translator.ready.pop_front()?, follower))
        })
    }

    async fn advance(&mut self) -> Result<(), Problem> {
        let Ok(update) = tokio::time::timeout(self.status_delay, self.updates.next()).await else {
            self.status_delay = POLL;
            return self.finish_if_blocked().await;
        };
        let stopped =
            || Problem::new(Code::Unavailable, "the server is stopping; send the run again");
        match update.ok_or_else(stopped)?? {
            Update::Delta(delta) => self.translator.delta(&delta),
            Update::Event(record) => {
                self.next = record.seq + 1;
                self.status_delay = SETTLING;
                let event =
                    record.decode().map_err(|cause| Problem::internal(Code::Internal, &cause))?;
                match (&event.body, &self.awaited) {
                    (EventBody::Prompted { id, .. }, Awaited::Prompt(ours)) if id == ours => {
                        self.awaited = Awaited::Turn(event.seq);
                    }
                    (EventBody::PromptCancelled { id, .. }, Awaited::Prompt(ours))
                        if id == ours =>
                    {
                        self.finish(RunOutcome::Cancelled);
                    }
                    (EventBody::TurnEnded { verdict, .. }, Awaited::Turn(after))
                        if event.seq > *after =>
                    {
                        self.conclude(verdict)
                    }
                    _ => self.translator.event(event),
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn conclude(&mut self, verdict: &Verdict) {
        match (verdict.status, &verdict.error) {
            (OutcomeStatus::Completed, _) => self.finish(RunOutcome::Success),
            (_, Some(error)) => self.fail("failed", error.to_string()),
            (_, None) => self.finish(RunOutcome::Cancelled),
        }
    }

    /// A wait for a time, a callback or a worker ends by itself, so the run stays open through it.
    async fn finish_if_blocked(&mut self) -> Result<(), Problem> {
        let info = self.session.info().await?;
        match (info.status, info.reason) {
            _ if info.head >= self.next => {}
            (Status::Waiting, Some(Reason::Approval | Reason::Question)) => {
                self.interrupt().await?
            }
            (Status::Waiting, Some(Reason::Child { session, message: Some(_) })) => {
                let below = self.runtime.find(session).await?.info().await?;
                self.fail_if_stuck(below.status, below.reason);
            }
            (Status::Idle | Status::Failed, _) | (_, Some(Reason::Delayed { .. })) => {
                self.finish(match self.awaited {
                    Awaited::Prompt(_) => RunOutcome::Cancelled,
                    _ => RunOutcome::Success,
                })
            }
            (status, reason) => self.fail_if_stuck(status, reason),
        }
        Ok(())
    }

    fn fail_if_stuck(&mut self, status: Status, reason: Option<Reason>) {
        match (status, reason) {
            (Status::Parked, Some(why)) => {
                self.fail("parked", format!("the session is parked: {why}"))
            }
            (_, Some(Reason::Unrunnable { message })) => self.fail("unrunnable", message),
            _ => {}
        }
    }

    async fn interrupt(&mut self) -> Result<(), Problem> {
        let interrupts = Vec::from_iter(self.session.requests().await?.iter().map(|request| {
            let call =
                request.message.zip(request.part).filter(|_| request.session == *self.session.id());
            Interrupt::new(request, call.map(|(step, part)| call_id(step, part)))
        }));
        if !interrupts.is_empty() {
            self.finish(RunOutcome::Interrupt { interrupts });
        }
        Ok(())
    }

    fn finish(&mut self, outcome: RunOutcome) {
        let (thread_id, run_id) = (self.thread_id.clone(), self.run_id.clone());
        self.end_with(AgUiEvent::RunFinished { thread_id, run_id, outcome });
    }

    fn fail(&mut self, code: &'static str, message: String) {
        self.end_with(AgUiEvent::RunError { message, code });
    }

    fn end_with(&mut self, last: AgUiEvent) {
        self.translator.end_all();
        self.translator.ready.push_back(last);
        self.awaited = Awaited::Nothing;
    }
}
