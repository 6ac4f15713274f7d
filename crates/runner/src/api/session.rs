//! The handle on one session.

use abide_domain::{
    Action, Event, EventBody, Record, Rejection, TODO_UPDATED,
    ports::{MessageQuery, StoreError},
    projection::SessionRow,
};
use abide_schema::{
    Blob, BlobId, Input, Message, Outcome, Phase, PromptId, Question, Reason, Request, RequestId,
    Seq, SessionId, SessionInfo, Setup, Status, Tenant, Todo,
};

use crate::{
    Error, PromptBuilder, Receipt, Retry, Runtime, Subscription,
    dispatch::waiter::Waiter,
    storage::{
        log::Log,
        retrying::{ALL, RetryingStore},
    },
};

/// How often a change of the set-up starts again because another came first.
const MAX_RACES: usize = 64;

/// One session. The handle holds nothing but its id, and works whichever process runs the session.
#[derive(Debug, Clone)]
pub struct Session {
    pub(crate) runtime: Runtime,
    id: SessionId,
    /// What the store, and all that the runtime's tenants share, know it by.
    key: SessionId,
}

/// Asking for work, and stopping it.
impl Session {
    /// Begins a prompt. Await it to send it.
    pub fn prompt(&self, text: impl Into<String>) -> PromptBuilder {
        PromptBuilder::new(self.clone(), text.into())
    }

    /// Runs the last turn again, which must have failed, without repeating the user's text. Await
    /// it for a receipt of its own.
    pub fn retry(&self) -> Retry {
        Retry::new(self.clone())
    }

    /// The receipt of an earlier prompt, from any process and after any restart.
    pub async fn receipt(&self, id: impl AsRef<str>) -> Result<Receipt, Error> {
        Receipt::find(self, id.as_ref().parse()?).await
    }

    /// Waits for the outcome of an earlier prompt: see [`Receipt::outcome`].
    pub async fn outcome(&self, id: impl AsRef<str>) -> Result<Outcome, Error> {
        self.receipt(id).await?.outcome().await
    }

    /// Takes a prompt out of the inbox. The returned input has a `cancelled_seq`, unless its
    /// promotion came first.
    pub async fn cancel(&self, id: impl AsRef<str>) -> Result<Input, Error> {
        let id: PromptId = id.as_ref().parse()?;
        let reply = self.waiter().send(Action::Cancel(id.clone())).await?;
        Ok(reply.input.ok_or(Rejection::NoPrompt(id))?)
    }

    /// Gives all pending input the intent to run, durably, and unparks the session, unless its
    /// token budget is still spent. A request that waits to be retried is sent at once. Parked
    /// and retrying descendants go on too.
    pub async fn wake(&self) -> Result<(), Error> {
        self.check_spending(None).await?;
        self.act(Action::Resume).await?;
        self.unpark_descendants().await
    }

    /// As [`wake`](Self::wake), and then as [`settled`](Self::settled).
    pub async fn resume(&self) -> Result<SessionInfo, Error> {
        let waiter = self.waiter();
        self.wake().await?;
        self.until_settled(&waiter).await
    }

    /// Waits until the work that is already requested is done, or waits for a person, a callback or
    /// a time. It asks for none, and waits through retries and children, and for as long as no runtime of the session's pool is up.
    pub async fn settled(&self) -> Result<SessionInfo, Error> {
        let waiter = self.waiter();
        if self.row().await?.due_at.is_some() {
            waiter.wake();
        }
        self.until_settled(&waiter).await
    }

    pub(crate) async fn until_settled(&self, waiter: &Waiter) -> Result<SessionInfo, Error> {
        self.runtime.describe(self.until_at_rest(waiter, || async { Ok(false) }).await?).await
    }

    async fn unpark_descendants(&self) -> Result<(), Error> {
        for row in self.open_descendants().await? {
            let retries = matches!(row.details.reason, Some(Reason::Retry { .. }));
            if row.status == Status::Parked || retries {
                let descendant = Self::new(self.runtime.clone(), row.details.profile.id.clone());
                match descendant.act(Action::Resume).await {
                    // It has finished meanwhile.
                    Err(Error::Rejected(Rejection::Conflict(_))) => {}
                    result => result?,
                }
            }
        }
        Ok(())
    }

    /// Stops the current work, whichever process runs it. Pending input stays, without its intent.
    /// Children are stopped too. Schedules and prompts for later stay as they are.
    ///
    /// Once the request is on disk nothing undoes it, and this succeeds. It then waits for running
    /// calls to clean up, but for no longer than a lease.
    pub async fn interrupt(&self) -> Result<(), Error> {
        let shared = &self.runtime.shared;
        let waiter = self.waiter();
        waiter.send(Action::Interrupt).await?;
        let look = || async {
            let row = self.row().await?;
            let ours = shared.serves(&row.details.profile.pool);
            let claim = shared.store.claim(&self.key).await?;
            let has_runner = ours || claim.is_some_and(|claim| claim.live);
            Ok((row.progress.phase != Phase::Stopping || !has_runner).then_some(()))
        };
        tokio::select! {
            biased;
            settled = waiter.until(look) => {
                if let Err(error) = settled {
                    tracing::warn!(session = %self.key, %error, "the next run will settle the interrupt");
                }
            }
            () = shared.sleep(shared.options.lease) => {}
        }
        Ok(())
    }
}

/// Changing its set-up and its conversation.
impl Session {
    /// Uses this named agent, or the default one, from the next step on.
    pub async fn switch_agent(&self, agent: Option<&str>) -> Result<(), Error> {
        self.act(Action::SwitchAgent(agent.map(Into::into))).await
    }

    /// Uses this named model, or the agent's own, from the next step on. A request that waits to be
    /// retried goes to it at once.
    pub async fn switch_model(&self, model: Option<&str>) -> Result<(), Error> {
        self.act(Action::SwitchModel(model.map(Into::into))).await
    }

    /// Changes the set-up. A session that was parked for its token budget goes on once that is
    /// raised. If another change comes first, `change` is called again, on that one's result.
    pub async fn configure(&self, mut change: impl FnMut(&mut Setup)) -> Result<(), Error> {
        for _ in 0..MAX_RACES {
            let from = self.row().await?.details.profile.setup.clone();
            let mut to = from.clone();
            change(&mut to);
            match self.act(Action::Configure { from, to }).await {
                Err(Error::Rejected(Rejection::SetupChanged)) => {}
                result => return result,
            }
        }
        Err(StoreError::Conflict.into())
    }

    /// Adds text in the user's place, and runs nothing. The session must not be working.
    pub async fn synthetic(&self, text: impl Into<String>) -> Result<(), Error> {
        self.act(Action::Synthetic(text.into())).await
    }

    /// Records a command that the user ran, and runs nothing. The session must not be working.
    pub async fn record_shell(
        &self,
        command: impl Into<String>,
        output: impl Into<String>,
    ) -> Result<(), Error> {
        self.act(Action::Shell { command: command.into(), output: output.into() }).await
    }

    /// Asks a person a question that belongs to no call. The session does not wait for it; read
    /// the answer with [`Runtime::request`].
    pub async fn ask(&self, question: Question) -> Result<RequestId, Error> {
        let id = RequestId::from_bits((self.runtime.shared.entropy)());
        self.act(Action::Ask(id.clone(), question)).await?;
        Ok(id)
    }

    /// Proposes going back to the message `to`, which is kept, or with 0 to before the first. The
    /// session must be idle, and admits no prompt until the revert is cleared or committed.
    pub async fn stage_revert(&self, to: Seq) -> Result<(), Error> {
        self.act(Action::StageRevert(to)).await
    }

    /// Drops the staged revert.
    pub async fn clear_revert(&self) -> Result<(), Error> {
        self.act(Action::ClearRevert).await
    }

    /// Takes the messages after the staged one out of the conversation. The log keeps them. No
    /// effect of a tool is undone: see [`revert_with_files`](Self::revert_with_files).
    pub async fn commit_revert(&self) -> Result<(), Error> {
        self.act(Action::CommitRevert).await
    }
}

/// Reading it.
impl Session {
    /// Its id.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// Its tenant, unless that is the default one.
    pub fn tenant(&self) -> Option<&Tenant> {
        self.runtime.tenant_name()
    }

    /// Its status, usage and profile now.
    pub async fn info(&self) -> Result<SessionInfo, Error> {
        self.runtime.describe(self.row().await?).await
    }

    /// A page of its transcript.
    pub async fn messages(&self, query: &MessageQuery) -> Result<Vec<Message>, Error> {
        Ok(self.messages_within(query, usize::MAX).await?.0)
    }

    /// As [`messages`](Self::messages), but it stops after the message that brings the page to about
    /// `max_bytes`. Also returns whether it has stopped early.
    #[doc(hidden)]
    pub async fn messages_within(
        &self,
        query: &MessageQuery,
        max_bytes: usize,
    ) -> Result<(Vec<Message>, bool), Error> {
        self.log().messages(query, max_bytes).await
    }

    /// Its whole transcript, oldest first.
    pub async fn transcript(&self) -> Result<Vec<Message>, Error> {
        self.messages(&MessageQuery::default().limit(ALL)).await
    }

    /// Up to `limit` of its events, from the sequence `from` on.
    pub async fn events(&self, from: Seq, limit: usize) -> Result<Vec<Record>, Error> {
        self.log().records(from, limit).await
    }

    /// As [`events`](Self::events), but it stops after the event that brings the page to `max_bytes`.
    #[doc(hidden)]
    pub async fn events_within(
        &self,
        from: Seq,
        limit: usize,
        max_bytes: usize,
    ) -> Result<Vec<Record>, Error> {
        Ok(self.log().page(from, limit, max_bytes).await?.records)
    }

    /// Its events from the sequence `from` on, and then live.
    pub fn subscribe(&self, from: Seq) -> Subscription {
        Subscription::new(&self.runtime.shared, &self.key, from)
    }

    /// The prompts that are admitted and not yet promoted, oldest first.
    pub async fn inbox(&self) -> Result<Vec<Input>, Error> {
        Ok(self.store().pending_inputs(&self.key).await?)
    }

    /// Its pending approvals and questions, oldest first, and then those of its descendants.
    pub async fn requests(&self) -> Result<Vec<Request>, Error> {
        let mut requests = self.store().pending_requests(Some(&self.key), None, ALL).await?;
        for row in self.open_descendants().await? {
            let id = &row.details.profile.key();
            requests.extend(self.store().pending_requests(Some(id), None, ALL).await?);
        }
        Ok(requests)
    }

    /// Its to-do list.
    pub async fn todos(&self) -> Result<Vec<Todo>, Error> {
        Ok(match self.latest(TODO_UPDATED).await?.map(|event| event.body) {
            Some(EventBody::TodoUpdated { todos, .. }) => todos,
            _ => Vec::new(),
        })
    }

    /// One of its images or long outputs.
    pub async fn blob(&self, id: &BlobId) -> Result<Option<Blob>, Error> {
        Ok(self.store().blob(&self.key, id).await?.filter(|blob| blob.saved_file().is_none()))
    }

    pub(crate) async fn latest(&self, kind: &str) -> Result<Option<Event>, Error> {
        let record = self.store().latest(&self.key, kind).await?;
        record.map(|record| self.log().decode(&record)).transpose()
    }
}

impl Session {
    /// The session with this id in the tenant of `runtime`.
    pub(crate) fn new(runtime: Runtime, id: SessionId) -> Self {
        Self { key: id.within(runtime.tenant_name()), id, runtime }
    }

    /// The session with a key that the store has given.
    pub(crate) fn at(runtime: &Runtime, key: SessionId) -> Self {
        Self { runtime: runtime.limited_to(key.tenant()), id: key.without_tenant(), key }
    }

    pub(crate) fn key(&self) -> &SessionId {
        &self.key
    }

    pub(crate) async fn row(&self) -> Result<SessionRow, Error> {
        let row = self.store().session(&self.key).await?;
        row.ok_or_else(|| Error::NoSession(self.key.clone()))
    }

    pub(crate) async fn act(&self, action: Action) -> Result<(), Error> {
        self.waiter().send(action).await.map(drop)
    }

    pub(crate) fn waiter(&self) -> Waiter {
        Waiter::new(&self.runtime.shared, &self.key)
    }

    pub(crate) fn store(&self) -> &RetryingStore {
        &self.runtime.shared.store
    }

    pub(crate) fn log(&self) -> Log<'_> {
        Log { shared: &self.runtime.shared, session: &self.key }
    }
}
