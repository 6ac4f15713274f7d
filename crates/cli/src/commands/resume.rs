//! `abide resume`: one session with all its pending input, or the work that is already requested.

use std::collections::VecDeque;

use abide_runner::{Scope, SessionId, SessionQuery, Status};
use futures_util::future::join_all;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    database::{Database, DatabaseOption, IfMissing, POOL},
    drive::{Foreground, Output, Plan, SessionRuntime, TERMINATION_GRACE, Watch},
    error::{Exit, Result},
    folders, listing,
    options::{JsonOption, SessionOptions},
    resolver::Resolver,
    signals::Signals,
    terminal::{self, Safe, style},
};

/// How many sessions work at once.
const MAX_AT_ONCE: usize = 64;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Run all its pending input, and unpark it [default: only finish the work that is already
    /// requested, in this directory's sessions]
    session: Option<SessionId>,
    /// Finish the requested work of every directory
    #[arg(long, conflicts_with_all = ["session", "dir"])]
    all: bool,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
    #[command(flatten)]
    options: SessionOptions,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        let database = self.db.open(IfMissing::Empty).await?;
        let mut signals = Signals::catch()?;
        let result = match &self.session {
            Some(id) => self.resume_tree(&database, id, &mut signals).await,
            None => self.resume_unfinished(&database, &mut signals).await,
        };
        database.close_after(result).await
    }

    /// A sub-agent goes on with the session that began it.
    async fn resume_tree(
        &self,
        db: &Database,
        id: &SessionId,
        signals: &mut Signals,
    ) -> Result<Exit> {
        let root =
            db.start(db.runtime(Scope::Nothing)).await?.find(id).await?.root().await?.id().clone();
        if root != *id {
            terminal::note(format!("{id} is a sub-agent, so this command applies to {root}."));
        }
        let plan = Plan::to_continue(db, &root, &self.options, self.options.resolver()).await?;
        let local = plan.start(db, Scope::Requested).await?;
        let result = async {
            let foreground = Foreground::start(&local, signals, Output::of(self.format)).await?;
            local.ask(local.session.wake()).await?;
            foreground.all_work().await?.deliver(self.format.json)
        }
        .await;
        local.stop(signals).await;
        result
    }

    /// The sessions work at once, and are shown in turn, so that their output does not mix. One
    /// session's trouble does not stop the others. The first trouble gives the exit code.
    async fn resume_unfinished(&self, database: &Database, signals: &mut Signals) -> Result<Exit> {
        let mut ids = self.unfinished(database).await?.into_iter();
        if ids.len() == 0 {
            let place = if self.all { "" } else { " in this directory; --all looks everywhere" };
            terminal::note(format!("There is no unfinished work{place}."));
        }
        let resolver = self.options.resolver();
        let mut started = VecDeque::new();
        let mut first_trouble = None;
        while signals.last().is_none() {
            for id in ids.by_ref().take(MAX_AT_ONCE - started.len()) {
                let work = Resumed::start(database, &id, &self.options, resolver.clone()).await;
                started.push_back((id, work));
            }
            let Some((id, work)) = started.pop_front() else { break };
            if !self.format.json {
                terminal::note(Safe::styled(style::FAINT, format!("Session {id}")));
            }
            let shown = async { work?.show(signals, self.format).await };
            let exit = shown.await.unwrap_or_else(|error| error.report());
            first_trouble = first_trouble.or(Some(exit).filter(|exit| *exit != Exit::Done));
        }
        let unshown = started.iter().flat_map(|(_, work)| work);
        join_all(unshown.map(|work| work.local.runtime.shutdown(TERMINATION_GRACE))).await;
        resolver.close().await;
        Ok(signals.last().map(Exit::from).or(first_trouble).unwrap_or(Exit::Done))
    }

    /// Those that can go on come first, so that none waits behind a question.
    async fn unfinished(&self, database: &Database) -> Result<Vec<SessionId>> {
        let here =
            (!self.all).then(|| folders::working(self.options.dir.as_deref())).transpose()?;
        let runtime = database.start(database.runtime(Scope::Nothing)).await?;
        let mut ids = Vec::new();
        for status in [Status::Running, Status::Waiting, Status::Parked] {
            for info in listing::list(&runtime, SessionQuery::default().status(status), usize::MAX)
                .await?
                .into_iter()
                .rev()
            {
                let profile = &info.profile;
                let near = here.is_none() || profile.setup.directory == here;
                if near && profile.pool == POOL {
                    let root = runtime.find(&profile.id).await?.root().await?;
                    // A child whose root has finished has only to note that its outcome has arrived.
                    let is_awaited =
                        profile.caller.is_none() || !root.info().await?.children.is_empty();
                    let id = if is_awaited { root.id() } else { &profile.id };
                    if !ids.contains(id) {
                        ids.push(id.clone());
                    }
                }
            }
        }
        Ok(ids)
    }
}

/// A session that goes on with the work that is already requested.
pub(super) struct Resumed {
    local: SessionRuntime,
    /// It begins before the work, and reads the log, so it misses nothing however late it is shown.
    watch: Watch,
    /// A runtime runs a session only while something awaits it.
    _awaiting: AbortOnDropHandle<()>,
}

impl Resumed {
    pub(super) async fn start(
        db: &Database,
        id: &SessionId,
        options: &SessionOptions,
        resolver: Resolver,
    ) -> Result<Self> {
        let plan = Plan::to_continue(db, id, options, resolver).await?;
        let local = plan.start(db, Scope::Requested).await?;
        let watch = Watch::start(&local.runtime, &local.session).await?;
        let session = local.session.clone();
        let awaiting = tokio::spawn(async move {
            if let Err(error) = session.settled().await {
                tracing::debug!(%error, "the session is tried again when it is shown");
            }
        });
        Ok(Self { local, watch, _awaiting: AbortOnDropHandle::new(awaiting) })
    }

    /// Shows it from its start until it is done or needs something, and then stops its runtime.
    pub(super) async fn show(self, signals: &mut Signals, format: JsonOption) -> Result<Exit> {
        let foreground = Foreground::new(&self.local, signals, self.watch, Output::of(format));
        let result = foreground.all_work().await.and_then(|report| report.deliver(format.json));
        self.local.stop_runtime(signals).await;
        result
    }
}
