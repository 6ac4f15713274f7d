//! One session that the editor has open, and the course of its turns.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use abide_runner::{
    Answer, FailureKind, Finish, OutcomeStatus, Reason, Request, RequestBody, SessionInfo, Status,
};
use agent_client_protocol::v1::schema::{ContentBlock, StopReason};
use tokio_util::sync::CancellationToken;

use super::{Connection, content, follower::Follower, permission};
use crate::{
    drive::{SessionRuntime, TERMINATION_GRACE, whoami},
    error::{Error, Result},
    terminal::hint::SAME_PLACE,
    view,
};

/// How often it looks for what is not in the session's own log, such as a sub-agent's request.
const POLL: Duration = Duration::from_millis(300);

pub(super) struct Thread {
    pub(super) local: SessionRuntime,
    connection: Connection,
    /// Held for the length of a turn, so that nothing is told or asked twice.
    follower: tokio::sync::Mutex<Follower>,
    /// Cancelled, and replaced, when the editor cancels.
    cancellation: Mutex<CancellationToken>,
    closed: CancellationToken,
}

impl Thread {
    pub(super) async fn new(local: SessionRuntime, connection: Connection) -> Result<Self> {
        let follower = Follower::start(&local.session, connection.clone()).await?.into();
        Ok(Self {
            local,
            connection,
            follower,
            cancellation: Mutex::default(),
            closed: CancellationToken::new(),
        })
    }

    /// That of the turn which is about to begin.
    pub(super) fn cancellation(&self) -> CancellationToken {
        self.cancellation.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn cancel(&self) {
        std::mem::take(&mut *self.cancellation.lock().unwrap_or_else(PoisonError::into_inner))
            .cancel();
    }

    /// Leaves unfinished work and open requests as they are, for the next load.
    pub(super) async fn close(&self) {
        self.closed.cancel();
        self.local.runtime.shutdown(TERMINATION_GRACE).await;
        self.local.resolver.close().await;
    }

    pub(super) async fn replay(&self) -> Result<()> {
        self.follower.lock().await.replay(&self.local).await
    }

    /// While the agent waits for the answer to a question, the prompt is that answer.
    pub(super) async fn prompt(
        &self,
        blocks: Vec<ContentBlock>,
        cancellation: CancellationToken,
    ) -> Result<StopReason> {
        let draft = content::draft(blocks)?;
        match self.first_request().await?.filter(is_question) {
            Some(question) => {
                let answer = view::request::parse_answer(&question, &draft.prompt.text);
                let answer = answer.unwrap_or(Answer::text(draft.prompt.text));
                self.local.runtime.answer(&question.id, answer, whoami()).await?;
            }
            None => drop(draft.into_builder(&self.local.session).await?),
        }
        self.take_turn(cancellation).await
    }

    /// Finishes the work that a crash or a closed editor has left. No request is open for it, so an
    /// error is told as a message.
    pub(super) async fn carry_on(&self) {
        let cancellation = self.cancellation();
        let result = async {
            let status = self.local.session.info().await?.status;
            if !matches!(status, Status::Idle | Status::Failed) {
                self.take_turn(cancellation).await?;
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = result.await
            && let Err(untold) = self.follower.lock().await.say(format!("\n\n{error}"))
        {
            tracing::warn!(%error, %untold, "the session cannot go on");
        }
    }

    async fn take_turn(&self, cancellation: CancellationToken) -> Result<StopReason> {
        let mut follower = self.follower.lock().await;
        tokio::select! {
            biased;
            () = self.closed.cancelled() => return Ok(StopReason::Cancelled),
            () = cancellation.cancelled() => {}
            stopped = self.follow(&mut follower) => return stopped,
        }
        self.local.session.interrupt().await?;
        follower.catch_up(&self.local).await?;
        Ok(StopReason::Cancelled)
    }

    /// Tells the editor what the session does, and asks for approvals, until it is the user's turn.
    async fn follow(&self, follower: &mut Follower) -> Result<StopReason> {
        let session = &self.local.session;
        loop {
            // Before the updates, so that the editor has heard of the call that a request is about.
            let request = self.first_request().await?;
            let info = follower.catch_up(&self.local).await?;
            match request {
                Some(question) if is_question(&question) => {
                    return follower.ask(&question).map(|()| StopReason::EndTurn);
                }
                Some(approval) => {
                    let asking = permission::ask(&self.local, &self.connection, &approval);
                    follower.during(asking).await?;
                }
                None if is_at_rest(&info) => return stop_reason(&info, follower),
                None => {
                    // Awaiting the session is what has this runtime run it.
                    let running = async {
                        session.settled().await?;
                        tokio::time::sleep(POLL).await;
                        Ok(())
                    };
                    let waiting =
                        async { tokio::time::timeout(POLL, running).await.unwrap_or(Ok(())) };
                    follower.until_news(waiting).await?;
                }
            }
        }
    }

    /// The oldest one that a call of the session or of a sub-agent waits for.
    async fn first_request(&self) -> Result<Option<Request>> {
        let mut requests = self.local.session.requests().await?.into_iter();
        Ok(requests.find(|it| it.part.is_some() && !view::request::has_expired(it)))
    }
}

fn is_question(request: &Request) -> bool {
    matches!(request.body, RequestBody::Question(_))
}

fn is_at_rest(info: &SessionInfo) -> bool {
    !matches!(info.status, Status::Running | Status::Waiting)
        || matches!(info.reason, Some(Reason::Delayed { .. } | Reason::Unrunnable { .. }))
}

fn stop_reason(info: &SessionInfo, follower: &Follower) -> Result<StopReason> {
    if info.status == Status::Parked || matches!(info.reason, Some(Reason::Unrunnable { .. })) {
        let (status, id) = (view::status(info), &info.profile.id);
        return Err(Error::failed(format!(
            "The session is {status}. `abide resume {id}{SAME_PLACE}` says how to go on."
        )));
    }
    let Some((verdict, finish)) = follower.last_turn() else { return Ok(StopReason::EndTurn) };
    match (&verdict.error, finish) {
        _ if verdict.status == OutcomeStatus::Interrupted => Ok(StopReason::Cancelled),
        (_, Some(Finish::Length)) => Ok(StopReason::MaxTokens),
        (_, Some(Finish::Refusal)) => Ok(StopReason::Refusal),
        (Some(error), _) if error.kind == FailureKind::StepLimit => Ok(StopReason::MaxTurnRequests),
        (Some(error), _) => Err(Error::failed(error)),
        (None, _) => Ok(StopReason::EndTurn),
    }
}
