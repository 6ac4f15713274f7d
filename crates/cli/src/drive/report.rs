//! How a session stands when a command leaves it.

use abide_runner::{
    Failure, FailureKind, Outcome, OutcomeStatus, PromptId, Reason, Receipt, Request, RequestBody,
    Session, SessionId, Status, Timestamp, Usage,
};
use serde::Serialize;
use serde_json::Value;

use crate::{
    error::{Error, Exit, Result},
    signals::Stop,
    terminal::{self, Safe, hint::SAME_PLACE, style},
    view::{self, request},
};

/// Its JSON form is what `--json` prints.
#[derive(Debug, Serialize)]
pub(crate) struct Report {
    session: SessionId,
    status: Status,
    text: String,
    error: Option<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    /// When a wait ends by itself.
    #[serde(rename = "wakesAt", skip_serializing_if = "Option::is_none")]
    wakes_at: Option<Timestamp>,
    /// The prompt's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<PromptId>,
    /// The answer to a prompt with an output schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) value: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    requests: Vec<Request>,
    #[serde(skip)]
    usage: Usage,
    #[serde(skip)]
    exit: Exit,
}

impl Report {
    /// With a `receipt` it speaks of that prompt, and otherwise of the whole session.
    pub(crate) async fn new(
        session: &Session,
        outcome: Option<Outcome>,
        receipt: Option<&Receipt>,
        stopped: Option<Stop>,
    ) -> Result<Self> {
        let info = session.info().await?;
        let at_rest = matches!(info.status, Status::Idle | Status::Failed);
        let ended = outcome.as_ref().filter(|_| receipt.is_some() || at_rest);
        let exit = match (ended.map(|outcome| outcome.status), stopped, info.status) {
            (Some(OutcomeStatus::Completed), ..) => Exit::Done,
            (Some(OutcomeStatus::Failed), ..) => Exit::Failed,
            (Some(_), ..) | (_, Some(Stop::Interrupt), _) => Exit::Interrupted,
            (_, Some(Stop::Terminate), _) => Exit::Terminated,
            (.., Status::Waiting) => Exit::Waiting,
            (.., Status::Parked) => Exit::Parked,
            // An interrupt has withdrawn the prompt's intent before it ran.
            _ if receipt.is_some() => Exit::Interrupted,
            (.., Status::Failed) => Exit::Failed,
            _ => Exit::Done,
        };
        let status = match exit {
            Exit::Failed => Status::Failed,
            _ if at_rest => Status::Idle,
            _ => info.status,
        };
        let error = ended.and_then(|outcome| outcome.error.clone());
        let error = match exit {
            Exit::Failed => error.or(info.error),
            Exit::Interrupted => {
                error.or_else(|| Some(Failure::new(FailureKind::Interrupted, "Interrupted")))
            }
            _ => None,
        };
        let (text, value) = outcome.map(|it| (it.text, it.value)).unwrap_or_default();
        let id = receipt.map(|it| it.id().clone());
        let requests = session.requests().await?;
        let session = session.id().clone();
        let reason = info.reason;
        Ok(Self {
            session,
            status,
            text,
            error,
            reason,
            wakes_at: info.wakes_at,
            id,
            value,
            requests,
            usage: info.usage,
            exit,
        })
    }

    /// The report of a prompt that was only to be admitted.
    pub(crate) async fn admitted(session: &Session, receipt: &Receipt) -> Result<Self> {
        let report = Self::new(session, None, None, None).await?;
        let id = Some(receipt.id().clone());
        let status = session.info().await?.status;
        Ok(Self { id, status, error: None, exit: Exit::Done, ..report })
    }

    /// Says what is left to do, prints the JSON if it is wanted, and gives the exit code.
    pub(crate) fn deliver(&self, json: bool) -> Result<Exit> {
        self.advise();
        match json.then(|| terminal::json(self)) {
            Some(Err(error)) if error != Error::ClosedPipe => Err(error),
            _ => Ok(self.exit),
        }
    }

    fn advise(&self) {
        let session = &self.session;
        let notice = |text: String| terminal::note(Safe::styled(style::NOTICE, text));
        match (self.exit, &self.reason, &self.error) {
            (Exit::Failed, _, Some(error)) => {
                Error::failed(error).report();
                notice(format!("`abide retry {session}{SAME_PLACE}` runs the turn again."));
            }
            (Exit::Interrupted, ..) => notice(format!("Session {session} was interrupted.")),
            (Exit::Terminated, ..) => {
                notice(format!(
                    "Stopped. `abide resume {session}{SAME_PLACE}` carries on from here."
                ));
            }
            (Exit::Parked, Some(reason), _) => {
                let raise =
                    matches!(reason, Reason::TokenBudget { .. } | Reason::CostBudget { .. });
                let option = match reason {
                    Reason::TokenBudget { .. } => " --token-budget TOKENS",
                    Reason::CostBudget { .. } => " --cost-budget DOLLARS",
                    _ => "",
                };
                notice(format!(
                    "Session {session} is parked: {reason}. Go on with `abide resume {session}{option}{SAME_PLACE}`."
                ));
                if raise && self.usage.estimated > 0 {
                    let spent = view::tokens(&self.usage);
                    notice(format!("It has spent {spent}: its server did not report all usage."));
                }
            }
            (Exit::Waiting, Some(reason), _) if self.requests.is_empty() => {
                notice(format!("Session {session} is waiting: {}.", view::reason(reason)));
                let when = self.wakes_at.map(|at| format!(" from {}", view::time(at)));
                let when = when.unwrap_or_default();
                terminal::note(format!(
                    "Unless a server has it, `abide resume {session}{SAME_PLACE}` carries on{when}."
                ));
            }
            (Exit::Waiting, ..) => {
                for pending in &self.requests {
                    terminal::note(request::describe(pending));
                    terminal::note(format!("Answer with {}.", request::commands(pending)));
                }
                notice(format!(
                    "Session {session} is waiting. Then run `abide resume {session}{SAME_PLACE}`, or answer with `--run`."
                ));
                if let Some(RequestBody::Approval { tool, once: false, reason: None, .. }) =
                    self.requests.first().map(|it| &it.body)
                {
                    terminal::note(format!("With `--allow {tool}`, its later calls run unasked."));
                }
            }
            _ => {}
        }
    }
}
