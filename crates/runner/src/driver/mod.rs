//! The driver: the one task through which this process changes a session.
//!
//! It is one loop. Each turn takes one [`Input`] and moves to the next [`Stage`]. Users' commands
//! are served in every stage, so nothing that a run waits for holds them up.
//!
//! ```text
//! Idle ──wake──▶ Woken ──▶ Upkeep ──has work──▶ Starting ──▶ Running ──error──▶ CleaningUp
//!  ▲               ▲         │                                │                    │
//!  └──no work──────┼─────────┘                                │                    │
//!                  └───────────────────more work──────────────┴────────────────────┘
//! ```

mod blobs;
mod cancel;
mod command;
pub(crate) mod guards;
mod heartbeat;
pub(crate) mod panic;
pub(crate) mod prepare;
mod publish;
mod response;
pub(crate) mod restore;
mod run;
mod span;
mod startup;
mod tool;
mod upkeep;
mod work;
mod writer;

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
};

use abide_domain::{Action, Rejection, ports::StoreError};

use self::{
    run::{ActiveRun, ClaimCheck},
    startup::{Started, Startup},
    upkeep::Upkeep,
    writer::SessionWriter,
};
use crate::{
    Error, ErrorKind, Scope,
    dispatch::{
        channel::{SessionChannel, WhenIdle},
        mailbox::{DriverStatus, Message},
    },
    shared::Shared,
    storage::tree,
};

enum Stage {
    /// It only serves messages, and ends when there are none.
    Idle,
    /// There may be work. It looks once the waiting messages are served, so that prompts which
    /// arrive together share a run.
    Woken,
    /// It acts on deadlines, restores files and delivers what the session owes, before it looks for
    /// a run. The later stages do that too, beside their own work.
    Upkeep(Box<Startup>),
    /// There is work, and it waits for something that the run needs.
    Starting(Box<Startup>),
    Running(Box<ActiveRun>),
    /// The run has failed, and its cancelled calls have yet to return.
    CleaningUp(Box<ActiveRun>, Error),
}

enum Input {
    Message(Message),
    /// What the stage waits for has come, or has failed.
    Ready(Result<(), Error>),
    /// A deadline has passed, or a delivery has ended.
    Upkeep(Result<Action, Error>),
}

/// Owns the session's writer. The run, if there is one, is in the [`Stage`].
struct Driver {
    writer: SessionWriter,
    upkeep: Upkeep,
}

pub(crate) fn spawn(shared: &Arc<Shared>, channel: Arc<SessionChannel>) {
    let guard = ResetOnDrop(Some(channel.clone()));
    let driver =
        Driver { writer: SessionWriter::new(shared.clone(), channel), upkeep: Upkeep::default() };
    shared.spawn(Box::pin(driver.run(guard)));
}

/// Resets the channel if the driver is dropped before it has left in good order.
struct ResetOnDrop(Option<Arc<SessionChannel>>);

impl Drop for ResetOnDrop {
    fn drop(&mut self) {
        if let Some(channel) = &self.0 {
            channel.reset();
        }
    }
}

impl Stage {
    fn status(&self) -> DriverStatus {
        match self {
            Self::Idle => DriverStatus::Idle,
            Self::Woken | Self::Upkeep(_) | Self::Starting(_) => DriverStatus::Starting,
            Self::Running(_) | Self::CleaningUp(..) => DriverStatus::Running,
        }
    }
}

impl Driver {
    async fn run(mut self, mut guard: ResetOnDrop) {
        let mut stage = Stage::Idle;
        while let Some(input) = poll_fn(|cx| self.poll_input(&mut stage, cx)).await {
            // Boxed, so that a session which waits for its model or its tools holds little memory.
            stage = match Box::pin(self.step(stage, input)).await {
                Ok(next) => next,
                Err(error) => Box::pin(self.on_error(error)).await,
            };
            self.writer.channel.set_driver_status(stage.status());
        }
        guard.0 = None;
    }

    /// `None` ends the driver.
    fn poll_input(&mut self, stage: &mut Stage, cx: &mut Context<'_>) -> Poll<Option<Input>> {
        if !matches!(stage, Stage::Idle | Stage::Woken)
            && let Poll::Ready(action) = self.upkeep.poll(&self.writer, cx)
        {
            return Poll::Ready(Some(Input::Upkeep(action)));
        }
        let ready = match stage {
            Stage::Idle => {
                // Before it leaves, since the next driver can start at once.
                self.writer.cache_state();
                return Poll::Ready(match self.writer.channel.next_when_idle() {
                    WhenIdle::Serve(message) => Some(Input::Message(message)),
                    WhenIdle::LookForWork => Some(Input::Ready(Ok(()))),
                    WhenIdle::Leave => None,
                });
            }
            Stage::Woken => Poll::Ready(Ok(())),
            Stage::Upkeep(_) if self.upkeep.is_done(&self.writer) => Poll::Ready(Ok(())),
            Stage::Upkeep(_) => Poll::Pending,
            Stage::Starting(startup) => startup.poll(cx),
            Stage::Running(run) => run.poll(&mut self.writer, cx),
            Stage::CleaningUp(run, _) => run.poll_cleaned_up(cx).map(Ok),
        };
        if !matches!(ready, Poll::Ready(Err(_)))
            && let Poll::Ready(message) = self.writer.channel.poll_message(cx)
        {
            return Poll::Ready(Some(Input::Message(message)));
        }
        ready.map(|result| Some(Input::Ready(result)))
    }

    /// The rarer arms are boxed, so that the future of an ordinary flush stays small.
    async fn step(&mut self, stage: Stage, input: Input) -> Result<Stage, Error> {
        match (stage, input) {
            (stage, Input::Upkeep(action)) => Box::pin(self.commit_upkeep(stage, action)).await,
            (Stage::Upkeep(startup), Input::Ready(_)) => Box::pin(self.start(startup)).await,
            (Stage::Idle | Stage::Woken, Input::Ready(_)) => Box::pin(self.look_for_work()).await,
            (Stage::Starting(startup), Input::Ready(result)) => {
                // The wait may have been long.
                self.writer.refresh().await?;
                if startup.is_obsolete(&self.writer) {
                    return Ok(Stage::Woken);
                }
                result?;
                Box::pin(self.start(startup)).await
            }
            (Stage::Starting(startup), Input::Message(message)) => {
                self.serve(message).await;
                let obsolete = startup.is_obsolete(&self.writer);
                Ok(if obsolete { Stage::Woken } else { Stage::Starting(startup) })
            }
            (Stage::Running(mut run), Input::Ready(Ok(()))) => {
                let flushed = run.flush(&mut self.writer, ClaimCheck::IfNeeded).await;
                self.after_flush(run, flushed)
            }
            (Stage::Running(run), Input::Ready(Err(error))) => self.after_flush(run, Err(error)),
            (Stage::Running(mut run), Input::Message(message)) => {
                let flushed = Box::pin(self.serve_during_run(&mut run, message)).await;
                self.after_flush(run, flushed)
            }
            (Stage::CleaningUp(run, error), Input::Ready(_)) => {
                Box::pin(run.release_if_interrupted(&mut self.writer)).await;
                self.end_run(Err(error))
            }
            (
                stage @ (Stage::Idle | Stage::Woken | Stage::Upkeep(_) | Stage::CleaningUp(..)),
                Input::Message(message),
            ) => {
                let left_work = self.serve(message).await;
                Ok(if left_work && matches!(stage, Stage::Idle) { Stage::Woken } else { stage })
            }
        }
    }

    /// Upkeep that fails does not take a run with it.
    async fn commit_upkeep(
        &mut self,
        stage: Stage,
        action: Result<Action, Error>,
    ) -> Result<Stage, Error> {
        let committed = match action {
            Ok(action) => command::execute(&mut self.writer, &action.into()).await.map(drop),
            Err(error) => Err(error),
        };
        match (stage, committed) {
            (Stage::Upkeep(_), Err(error)) => Err(error),
            (stage, Err(error)) => {
                tracing::warn!(session = %self.writer.session(), %error, "a deadline or a delivery must wait");
                self.upkeep.pause(&self.writer.shared);
                Ok(stage)
            }
            (Stage::Running(mut run), Ok(())) => {
                let flushed = run.flush(&mut self.writer, ClaimCheck::IfNeeded).await;
                self.after_flush(run, flushed)
            }
            (Stage::Starting(startup), Ok(())) if startup.is_obsolete(&self.writer) => {
                Ok(Stage::Woken)
            }
            (stage, Ok(())) => Ok(stage),
        }
    }

    /// Returns whether the message may have left work to run.
    async fn serve(&mut self, message: Message) -> bool {
        match message {
            Message::Command(command, reply_to) => {
                let result = command::execute(&mut self.writer, &command).await;
                let left_work = result.as_ref().is_ok_and(|executed| executed.left_work);
                // Before the reply, so that a scan which follows it does not wake the session again.
                if left_work && self.writer.channel.driver_status() == DriverStatus::Idle {
                    self.writer.channel.set_driver_status(DriverStatus::Starting);
                }
                // The sender may have stopped waiting. What it asked for stands all the same.
                reply_to.send(result.map(|executed| executed.reply)).ok();
                left_work
            }
            Message::LogChanged => {
                if let Err(error) = self.writer.refresh().await {
                    tracing::warn!(session = %self.writer.session(), %error, "cannot read the log");
                }
                false
            }
        }
    }

    /// What happened before the message commits before it, and the run reacts to it at once. So a
    /// flood of messages cannot starve the run. The message is served even if the run fails.
    async fn serve_during_run(
        &mut self,
        run: &mut ActiveRun,
        message: Message,
    ) -> Result<(), Error> {
        // Another writer's events may mean that the claim is lost, which only an append can tell.
        let check = match message {
            Message::LogChanged => ClaimCheck::Always,
            Message::Command(..) => ClaimCheck::IfNeeded,
        };
        let flushed = run.flush(&mut self.writer, ClaimCheck::IfNeeded).await;
        self.serve(message).await;
        flushed?;
        run.flush(&mut self.writer, check).await
    }

    async fn look_for_work(&mut self) -> Result<Stage, Error> {
        if self.writer.shared.options.scope == Scope::Nothing {
            self.writer.channel.take_wake();
            return Ok(Stage::Idle);
        }
        let startup = Startup::new(&mut self.writer).await?;
        if self.writer.has_upkeep() {
            Ok(Stage::Upkeep(startup))
        } else {
            self.start(startup).await
        }
    }

    async fn start(&mut self, startup: Box<Startup>) -> Result<Stage, Error> {
        match startup.advance(&self.writer).await? {
            Started::Waiting(startup) => Ok(Stage::Starting(startup)),
            Started::NothingToDo => {
                self.writer.shared.backoff.clear(self.writer.session());
                Ok(if self.writer.has_upkeep() { Stage::Woken } else { Stage::Idle })
            }
            Started::Ready(resources) => {
                self.writer.channel.set_driver_status(DriverStatus::Running);
                self.writer.channel.clear_failure();
                let mut run = Box::new(ActiveRun::new(&self.writer, resources));
                let flushed = run.flush(&mut self.writer, ClaimCheck::IfNeeded).await;
                self.after_flush(run, flushed)
            }
        }
    }

    fn after_flush(
        &mut self,
        mut run: Box<ActiveRun>,
        flushed: Result<(), Error>,
    ) -> Result<Stage, Error> {
        match flushed.and_then(|()| run.goes_on(&self.writer)) {
            Ok(true) => Ok(Stage::Running(run)),
            Ok(false) => self.end_run(run.finish()),
            Err(error) => {
                run.cancel(&mut self.writer);
                Ok(Stage::CleaningUp(run, error))
            }
        }
    }

    fn end_run(&mut self, result: Result<(), Error>) -> Result<Stage, Error> {
        self.writer.drop_held_deltas();
        self.writer.channel.set_driver_status(DriverStatus::Starting);
        result.map(|()| self.look_again())
    }

    /// Work that came during a run, or that an expired lease ended it with, need not wait for a scan.
    fn look_again(&self) -> Stage {
        self.writer.shared.backoff.clear(self.writer.session());
        if self.writer.has_work() || self.writer.has_upkeep() { Stage::Woken } else { Stage::Idle }
    }

    /// A run, or the attempt to start one, has failed.
    async fn on_error(&mut self, mut error: Error) -> Stage {
        if matches!(error, Error::Store(StoreError::Claimed | StoreError::Fenced)) {
            tracing::debug!(session = %self.writer.session(), %error, "another owner has the session");
            match self.writer.refresh().await {
                Ok(()) => return self.look_again(),
                Err(refresh_error) => error = refresh_error,
            }
        }
        if error == Error::Rejected(Rejection::Orphaned) {
            match command::execute(&mut self.writer, &Action::Interrupt.into()).await {
                Ok(_) => return self.look_again(),
                Err(interrupt_error) => error = interrupt_error,
            }
        }
        if error.kind() == ErrorKind::Unrunnable {
            tell_ancestors(&self.writer, &error).await;
        }
        let SessionWriter { shared, channel, .. } = &self.writer;
        tracing::warn!(session = %channel.session, %error, "cannot run the session");
        let length = self.writer.state().length();
        shared.backoff.record(&channel.session, length, error.clone(), shared.clock.now());
        channel.report_failure(error);
        Stage::Idle
    }
}

/// Whoever awaits an ancestor in this process would otherwise wait for ever.
async fn tell_ancestors(writer: &SessionWriter, error: &Error) {
    let shared = &writer.shared;
    let id = writer.session();
    match tree::ancestors(&shared.store, writer.state().profile()).await {
        Ok(rows) => {
            for channel in rows.iter().filter_map(|row| shared.hub.find(&row.details.profile.key()))
            {
                channel
                    .report_failure(Error::unrunnable(format!("in the sub-agent {id}, {error}")));
            }
        }
        Err(error) => tracing::warn!(session = %id, %error, "cannot read the session's ancestors"),
    }
}
