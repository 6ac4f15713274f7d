//! Sends the editor a session's updates, each once and in order.

use abide_runner::{
    CodecError, EventBody, Finish, MessageKind, MessageQuery, Request, RequestBody, RequestId, Seq,
    Session, SessionInfo, Subscription, Update, Verdict,
};
use agent_client_protocol::v1::schema::{self as acp, SessionUpdate};

use super::{
    Connection, broken,
    updates::{self, Translator},
};
use crate::{
    drive::SessionRuntime,
    error::{Error, Result},
    view,
};

const REPLAY_PAGE: usize = 64;
const MICROS_PER_DOLLAR: f64 = 1e6;

pub(super) struct Follower {
    connection: Connection,
    id: acp::SessionId,
    subscription: Subscription,
    translator: Translator,
    /// The last event that the editor has been told of.
    head: Seq,
    /// Whether a step has ended since the editor was last told the usage.
    is_usage_stale: bool,
    last_finish: Option<Finish>,
    last_verdict: Option<Verdict>,
    last_question: Option<RequestId>,
}

impl Follower {
    /// Follows `session` from now on.
    pub(super) async fn start(session: &Session, connection: Connection) -> Result<Self> {
        let info = session.info().await?;
        let last = MessageQuery::default()
            .kind(MessageKind::Assistant)
            .after(info.head + 1)
            .newest_first(true)
            .limit(1);
        Ok(Self {
            connection,
            id: session.id().to_string().into(),
            subscription: session.subscribe(info.head + 1),
            translator: Translator::after(&info.profile, session.messages(&last).await?.first()),
            head: info.head,
            is_usage_stale: false,
            last_finish: None,
            last_verdict: None,
            last_question: None,
        })
    }

    /// Tells the conversation up to where it began to follow.
    pub(super) async fn replay(&mut self, local: &SessionRuntime) -> Result<()> {
        let mut after = None;
        loop {
            let page = local
                .session
                .messages(&MessageQuery::default().after(after).limit(REPLAY_PAGE))
                .await?;
            let Some(last) = page.last() else { break };
            after = Some(last.seq);
            for message in page.iter().filter(|message| message.seq <= self.head) {
                self.send(self.translator.message(message))?;
            }
        }
        let todos = local.session.todos().await?;
        self.send((!todos.is_empty()).then(|| updates::plan(&todos)))?;
        self.tell_usage(local).await
    }

    /// Tells all that has happened so far. Returns the session as it then stands.
    pub(super) async fn catch_up(&mut self, local: &SessionRuntime) -> Result<SessionInfo> {
        let info = local.session.info().await?;
        while self.head < info.head {
            self.forward_next().await?;
        }
        if self.is_usage_stale {
            self.tell_usage(local).await?;
        }
        Ok(info)
    }

    /// Tells what happens until `work` ends.
    pub(super) async fn during(&mut self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                result = &mut work => return result,
                forwarded = self.forward_next() => drop(forwarded?),
            }
        }
    }

    /// Tells what happens until the log grows or `work` ends.
    pub(super) async fn until_news(
        &mut self,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let event = async {
            while !self.forward_next().await? {}
            Ok(())
        };
        tokio::select! {
            biased;
            result = work => result,
            result = event => result,
        }
    }

    /// The outcome of the last turn that it has told of, and how the last response ended.
    pub(super) fn last_turn(&self) -> Option<(&Verdict, Option<Finish>)> {
        Some((self.last_verdict.as_ref()?, self.last_finish))
    }

    /// Puts a question in the agent's words, unless it has done so already.
    pub(super) fn ask(&mut self, request: &Request) -> Result<()> {
        let RequestBody::Question(question) = &request.body else { return Ok(()) };
        if self.last_question.replace(request.id.clone()).as_ref() == Some(&request.id) {
            return Ok(());
        }
        let options =
            question.options.iter().zip(1..).map(|(option, n)| format!("\n{n}. {option}"));
        self.say(format!("\n\n{}\n{}", question.text, String::from_iter(options)))
    }

    pub(super) fn say(&self, text: String) -> Result<()> {
        self.send([SessionUpdate::AgentMessageChunk(updates::chunk(text))])
    }

    /// Returns whether the update was an event. Dropping this future loses nothing.
    async fn forward_next(&mut self) -> Result<bool> {
        let record =
            match self.subscription.next().await.unwrap_or(Err(abide_runner::Error::ShutDown))? {
                Update::Event(record) => record,
                Update::Delta(delta) => {
                    let update = self.translator.delta(&delta);
                    return self.send(update).map(|()| false);
                }
                _ => return Ok(false),
            };
        self.head = record.seq;
        let event = match record.decode() {
            // A newer release wrote it, and this one has no way to show it.
            Err(CodecError::UnknownType { .. }) => return Ok(true),
            event => event.map_err(Error::failed)?,
        };
        match &event.body {
            EventBody::Prompted { .. } => self.last_finish = None,
            EventBody::StepEnded { finish, .. } => {
                self.last_finish = Some(*finish);
                self.is_usage_stale = true;
            }
            EventBody::TurnEnded { verdict, .. } => self.last_verdict = Some(verdict.clone()),
            _ => {}
        }
        let update = self.translator.event(event);
        self.send(update).map(|()| true)
    }

    /// The protocol cannot give a cost without a context window.
    async fn tell_usage(&mut self, local: &SessionRuntime) -> Result<()> {
        self.is_usage_stale = false;
        let (Some(used), Some(window)) = local.context().await? else { return Ok(()) };
        let micros = view::tree_usage(&local.session.info().await?).cost_micros;
        let cost = micros.map(|micros| acp::Cost::new(micros as f64 / MICROS_PER_DOLLAR, "USD"));
        self.send([SessionUpdate::UsageUpdate(acp::UsageUpdate::new(used, window).cost(cost))])
    }

    fn send(&self, updates: impl IntoIterator<Item = SessionUpdate>) -> Result<()> {
        updates.into_iter().try_for_each(|update| {
            let notice = acp::SessionNotification::new(self.id.clone(), update);
            self.connection.send_notification(notice).map_err(broken)
        })
    }
}
