//! The course of a chat: what each line does, and what the person is told.

use std::sync::Arc;

use abide_runner::{
    Delivery, Dollars, MessageQuery, OutcomeStatus, Profile, Prompt, Reason, Request, RequestBody,
    Seq, SessionInfo, Status,
};
use futures_util::{FutureExt, future::BoxFuture};

use super::{
    line::{HELP, Line},
    mentions,
    screen::{Input, Screen},
    shell,
    undo::undo,
};
use crate::{
    config::DEFAULT_AGENT,
    draft::Draft,
    drive::{SessionRuntime, Watch, whoami},
    error::{Error, Exit, Result},
    options::SessionOptions,
    settings::Settings,
    signals::{Signals, Stop},
    terminal::{self, Safe, style},
    view::{self, request},
};

/// How much of an adopted session is shown again.
const RECENT_MESSAGES: usize = 6;

/// Something slow that the person asked for. It gives what they are then told.
type BackgroundCommand = BoxFuture<'static, Result<Safe>>;

pub(super) struct Conversation<'a> {
    local: &'a SessionRuntime,
    screen: Screen,
    watch: Watch,
    /// The request that the next line answers.
    asking: Option<Request>,
    background: Option<BackgroundCommand>,
    /// The end of the log when the session was last looked at.
    examined: Option<Seq>,
    was_parked: bool,
}

impl<'a> Conversation<'a> {
    pub(super) async fn start(local: &'a SessionRuntime) -> Result<Self> {
        let watch = Watch::start(&local.runtime, &local.session).await?;
        let screen = Screen::open()?;
        Ok(Self {
            local,
            screen,
            watch,
            asking: None,
            background: None,
            examined: None,
            was_parked: false,
        })
    }

    pub(super) async fn run(mut self, signals: &mut Signals) -> Result<Exit> {
        let result = self.converse(signals).await;
        let closed = self.screen.close();
        result.and_then(|exit| closed.map(|()| exit))
    }

    async fn converse(&mut self, signals: &mut Signals) -> Result<Exit> {
        let mut notes = terminal::divert_notes();
        self.greet().await?;
        loop {
            self.examine().await?;
            let background = async {
                match &mut self.background {
                    Some(background) => background.await,
                    None => std::future::pending().await,
                }
            };
            let result = tokio::select! {
                biased;
                stop = signals.next() => match stop {
                    Stop::Interrupt => self.interrupt().await,
                    Stop::Terminate => return Ok(stop.into()),
                },
                input = self.screen.read() => match input? {
                    Input::Entered(entry) => match Line::of(&entry) {
                        Line::Quit => return Ok(Exit::Done),
                        line => self.obey(line).await,
                    },
                    Input::Interrupt => self.interrupt().await,
                    Input::End => return Ok(Exit::Done),
                },
                told = background => {
                    self.background = None;
                    told.and_then(|told| self.screen.print(told))
                }
                Some(note) = notes.recv() => self.screen.print(note),
                pieces = self.watch.next() => pieces?.into_iter().try_for_each(|it| self.screen.show(it)),
            };
            // A mistake in one line does not end the conversation.
            if let Err(error) = result {
                self.screen.print_error(&error)?;
            }
        }
    }

    async fn greet(&mut self) -> Result<()> {
        let session = &self.local.session;
        let query = MessageQuery::default().newest_first(true).limit(RECENT_MESSAGES);
        for message in session.messages(&query).await?.iter().rev() {
            view::message::describe(message)
                .into_iter()
                .try_for_each(|it| self.screen.print(it))?;
            self.screen.print("")?;
        }
        let model = self.model().await?;
        self.tell(format!("Session {} with {model}.\n/help lists the commands.", session.id()))?;
        self.mention_inbox().await
    }

    /// Tells how a turn ended and what the session waits for, once its events have been shown.
    async fn examine(&mut self) -> Result<()> {
        let is_unchanged = self.examined.replace(self.watch.head) == Some(self.watch.head);
        if is_unchanged && !self.watch.has_children() {
            return Ok(());
        }
        if let Some(verdict) = self.watch.narrator.verdict.take() {
            self.tell_usage().await?;
            self.screen.print(match (verdict.status, verdict.error) {
                (OutcomeStatus::Interrupted, _) => Safe::styled(style::NOTICE, "Interrupted.\n"),
                (_, Some(error)) => Safe::styled(style::BAD, "error: ").plain(error).plain('\n'),
                _ => Safe::default(),
            })?;
            self.mention_inbox().await?;
        }
        let info = self.local.session.info().await?;
        if info.head > self.watch.head {
            return Ok(());
        }
        let is_parked = info.status == Status::Parked;
        if !std::mem::replace(&mut self.was_parked, is_parked) && is_parked {
            let remedy = match info.reason {
                Some(Reason::TokenBudget { .. }) => "/budget TOKENS",
                Some(Reason::CostBudget { .. }) => "/budget $DOLLARS",
                Some(Reason::UnpricedModel { .. }) => "/model NAME",
                _ => "/resume",
            };
            let text = format!("The session is {}.\nGo on with {remedy}.", view::status(&info));
            self.screen.print(Safe::styled(style::NOTICE, text))?;
        }
        let pending = self.local.session.requests().await?.into_iter().next();
        if pending != self.asking {
            pending.iter().try_for_each(|it| self.screen.print(request::describe(it)))?;
            self.asking = pending;
        }
        let busy = is_working(&info).then_some("(working) > ");
        self.screen.set_prompt(self.asking.as_ref().map(request::prompt).or(busy))
    }

    async fn obey(&mut self, line: Line<'_>) -> Result<()> {
        let session = &self.local.session;
        let named = |name: Option<&str>| name.map(str::to_owned);
        match line {
            Line::Blank | Line::Quit => Ok(()),
            Line::Text(text) | Line::Pasted(text) if self.asking.is_some() => {
                self.answer(text).await
            }
            Line::Text(text) => self.prompt_with_files(text, Delivery::Steer).await,
            Line::Pasted(text) => {
                self.prompt(Draft::new(Prompt::new(text))?, Delivery::Steer).await
            }
            Line::Queue(text) => self.prompt_with_files(text, Delivery::Queue).await,
            Line::Shell(command) => self.shell(command).await,
            Line::Model(name) => {
                self.local
                    .change(&SessionOptions { model: named(name), ..Default::default() })
                    .await?;
                self.tell(format!("The model is {}.", self.model().await?))
            }
            Line::Agent(name) => {
                self.local
                    .change(&SessionOptions { agent: named(name), ..Default::default() })
                    .await?;
                let (profile, settings) = self.profile().await?;
                let all = self.local.resolver.config(&settings)?.agent_names().join(", ");
                let agent = profile.agent.as_deref().unwrap_or(DEFAULT_AGENT);
                self.tell(format!(
                    "The agent is {agent}, with {}.\nAgents: {all}.",
                    self.model().await?
                ))
            }
            Line::Budget(amount) => self.set_budget(amount).await,
            Line::Cost => self.tell_usage().await,
            Line::Undo => self.screen.print(undo(session).await?),
            Line::Compact => Ok(session.request_compaction().await?),
            Line::Resume => Ok(session.wake().await?),
            Line::Help => self.screen.print(HELP),
            Line::Unknown(word) => {
                Err(Error::usage(format!("there is no {word}: /help lists the commands")))
            }
        }
    }

    async fn tell_usage(&mut self) -> Result<()> {
        let (used, window) = self.local.context().await?;
        let context = used.map(|used| view::context(used, window) + " ").unwrap_or_default();
        let spent = view::spending(&self.local.session.info().await?);
        self.tell(format!("{context}Spent so far: {spent}."))
    }

    async fn prompt_with_files(&mut self, text: &str, delivery: Delivery) -> Result<()> {
        let directory = self.profile().await?.0.setup.directory.clone().unwrap_or_default();
        let (draft, notes) = mentions::attach(text, &directory)?;
        notes.iter().try_for_each(|note| self.tell(note))?;
        self.prompt(draft, delivery).await
    }

    async fn prompt(&mut self, draft: Draft, delivery: Delivery) -> Result<()> {
        let session = &self.local.session;
        let status = session.info().await?.status;
        draft.into_builder(session).delivery(delivery).await?;
        match (status, delivery) {
            (Status::Idle | Status::Failed, _) => Ok(()),
            (Status::Parked, _) => self.tell("Kept until the session goes on."),
            (_, Delivery::Steer) => self.tell("The agent gets this at its next step."),
            _ => self.tell("Queued until the current work is done."),
        }
    }

    async fn answer(&mut self, text: &str) -> Result<()> {
        let Some(asked) = &self.asking else { return Ok(()) };
        match (request::parse_answer(asked, text), &asked.body) {
            (Some(answer), _) => {
                Ok(self.local.runtime.answer(&asked.id, answer, whoami()).await.map(drop)?)
            }
            (None, RequestBody::Approval { once: true, .. }) => {
                self.tell("y runs this call, and n refuses. Words after n go to the agent.")
            }
            (None, RequestBody::Approval { tool, .. }) => self.tell(format!(
                "y runs this call, a runs every {tool} call of this session, and n refuses.\n\
                 Words after n go to the agent."
            )),
            (None, _) => Ok(()),
        }
    }

    async fn shell(&mut self, command: &str) -> Result<()> {
        let session = self.local.session.clone();
        if self.background.is_some() || self.is_working().await? {
            return Err(Error::usage("something is still running: wait, or press Ctrl-C"));
        }
        let (profile, settings) = self.profile().await?;
        let secrets = self.local.resolver.toolbox(&settings)?.builtins.secrets().clone();
        let command = command.to_owned();
        let background = async move {
            let output = shell::run(&command, profile, secrets).await;
            let shown = Safe::from(output.trim_end());
            Ok(match session.record_shell(command, output).await {
                Ok(()) => shown,
                Err(error) => {
                    shown.with(style::BAD, format!("\nThe agent will not see this: {error}"))
                }
            })
        };
        self.background = Some(background.boxed());
        Ok(())
    }

    async fn interrupt(&mut self) -> Result<()> {
        if self.background.take().is_some() {
            return self.tell("The command was stopped.");
        }
        if !self.is_working().await? {
            return self.tell("Nothing is running. Ctrl-D leaves.");
        }
        Ok(self.local.session.interrupt().await?)
    }

    async fn mention_inbox(&mut self) -> Result<()> {
        match self
            .local
            .session
            .inbox()
            .await?
            .iter()
            .filter(|it| !it.wake_pending && it.prompt.at.is_none())
            .count()
        {
            0 => Ok(()),
            held => self.tell(format!("{} on hold: /resume goes on.", view::count(held, "prompt"))),
        }
    }

    async fn set_budget(&mut self, amount: &str) -> Result<()> {
        let malformed = || Error::usage("write it like /budget 500000, or /budget $2.50");
        let mut options = SessionOptions::default();
        let budget = if amount.starts_with('$') {
            Dollars(options.cost_budget.insert(amount.parse().map_err(|_| malformed())?).micros)
                .to_string()
        } else {
            format!(
                "{} tokens",
                options.token_budget.insert(amount.parse().map_err(|_| malformed())?)
            )
        };
        self.local.change(&options).await?;
        let spent = view::spending(&self.local.session.info().await?);
        self.tell(format!("The budget is {budget}. Spent so far: {spent}."))
    }

    async fn is_working(&self) -> Result<bool> {
        Ok(is_working(&self.local.session.info().await?))
    }

    async fn profile(&self) -> Result<(Arc<Profile>, Settings)> {
        let profile = self.local.session.info().await?.profile;
        Settings::of(&profile).map(|settings| (profile, settings))
    }

    async fn model(&self) -> Result<String> {
        let (profile, settings) = self.profile().await?;
        let model = self.local.resolver.config(&settings)?.model(&profile)?;
        Ok(settings.base_url.map_or(model.clone(), |url| format!("{model} at {url}")))
    }

    fn tell(&mut self, text: impl std::fmt::Display) -> Result<()> {
        self.screen.print(Safe::styled(style::FAINT, text))
    }
}

/// A prompt for later keeps nothing from happening now.
fn is_working(info: &SessionInfo) -> bool {
    matches!(info.status, Status::Running | Status::Waiting)
        && !matches!(info.reason, Some(Reason::Delayed { .. }))
}
