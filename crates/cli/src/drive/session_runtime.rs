//! The runtime that a command starts for one session.

use std::{sync::Arc, time::Duration};

use abide_runner::{
    Error, MessageBody, MessageKind, MessageQuery, Profile, Rejection, Runtime, Session,
};

use crate::{error::Result, options::SessionOptions, resolver::Resolver, signals::Signals};

/// How long running calls get to finish once the process has been told to go.
pub(crate) const TERMINATION_GRACE: Duration = Duration::from_secs(3);
/// How long they get otherwise. They are another prompt's, and to cancel one would lose its result.
const EXIT_GRACE: Duration = Duration::from_hours(1);

/// A session, and a runtime that runs no other.
#[derive(Debug)]
pub(crate) struct SessionRuntime {
    pub(crate) runtime: Runtime,
    pub(crate) session: Session,
    pub(crate) resolver: Resolver,
    /// What the session ran with before the command's options.
    before: Arc<Profile>,
}

impl SessionRuntime {
    /// Makes the session run with `wanted`.
    pub(super) async fn new(
        runtime: Runtime,
        session: Session,
        resolver: Resolver,
        wanted: &Profile,
    ) -> Result<Self> {
        let before = replace_profile(&session, wanted).await?;
        Ok(Self { runtime, session, resolver, before })
    }

    /// Makes the session run with `options` from its next step on, if it can run with them.
    pub(crate) async fn change(&self, options: &SessionOptions) -> Result<()> {
        let stored = self.session.info().await?.profile;
        let wanted = options.apply(Profile::clone(&stored), &self.resolver)?;
        self.resolver.check(&wanted)?;
        self.reconfigure(&wanted).await
    }

    async fn reconfigure(&self, wanted: &Profile) -> Result<()> {
        replace_profile(&self.session, wanted).await.map(drop)
    }

    /// Awaits the command's action. If the session refuses it, the command's options are undone.
    pub(crate) async fn ask<T>(
        &self,
        action: impl IntoFuture<Output = std::result::Result<T, Error>>,
    ) -> Result<T> {
        let result = action.await;
        if let Err(Error::Rejected(refusal)) = &result
            && !matches!(refusal, Rejection::Unrunnable(_))
        {
            self.reconfigure(&self.before).await?;
        }
        Ok(result?)
    }

    /// How full the model's context was at its last step, and how much it can hold. Either may be
    /// unknown.
    pub(crate) async fn context(&self) -> Result<(Option<u64>, Option<u64>)> {
        let query =
            MessageQuery::default().kind(MessageKind::Assistant).newest_first(true).limit(1);
        let used = match self.session.messages(&query).await?.pop().map(|message| message.body) {
            Some(MessageBody::Assistant(step)) => Some(step.usage.total()).filter(|it| *it > 0),
            _ => None,
        };
        Ok((used, self.resolver.context_window(&self.session.info().await?.profile)?))
    }

    /// Stops the runtime, and ends the MCP servers.
    pub(crate) async fn stop(self, signals: &mut Signals) {
        self.stop_runtime(signals).await;
        self.resolver.close().await;
    }

    /// Lets running calls finish, unless a signal comes, and leaves the rest recoverable.
    pub(crate) async fn stop_runtime(&self, signals: &mut Signals) {
        tokio::select! {
            () = self.runtime.shutdown(EXIT_GRACE) => {}
            _ = signals.next() => self.runtime.shutdown(Duration::ZERO).await,
        }
    }
}

/// Returns the profile that the session had.
async fn replace_profile(session: &Session, wanted: &Profile) -> Result<Arc<Profile>> {
    let stored = session.info().await?.profile;
    if stored.agent != wanted.agent {
        session.switch_agent(wanted.agent.as_deref()).await?;
    }
    // A new model ends a retry wait, and a raised budget unparks. Both set the session going, so
    // the rest of the set-up comes before them.
    let mut setup = wanted.setup.clone();
    setup.token_budget = setup.token_budget.into_iter().chain(stored.setup.token_budget).min();
    setup.cost_budget_micros =
        setup.cost_budget_micros.into_iter().chain(stored.setup.cost_budget_micros).min();
    if stored.setup != setup {
        session.configure(|stored| stored.clone_from(&setup)).await?;
    }
    if stored.model != wanted.model {
        session.switch_model(wanted.model.as_deref()).await?;
    }
    if setup != wanted.setup {
        session.configure(|stored| stored.clone_from(&wanted.setup)).await?;
    }
    Ok(stored)
}
