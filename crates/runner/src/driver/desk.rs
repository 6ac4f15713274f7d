//! Keeps the committed state of one session, commits decisions, and announces what has committed.

use std::{pin::pin, sync::Arc};

use abide_domain::{
    Action, Decision, Effect, Event, EventBody, Lookup, Machine, Record, Rejection, Sequel, State,
    ports::{Append, StoreError, Token},
    projection::Change,
};
use abide_schema::{Delta, DeltaKind};

use super::{MAX_CONFLICTS, commit};
use crate::{
    Error,
    hub::{Channel, Feed, Job, Letter, Reply},
    log::Log,
    shared::Shared,
};

pub(super) struct Desk {
    pub(super) shared: Arc<Shared>,
    pub(super) channel: Arc<Channel>,
    pub(super) machine: Machine,
    /// Deltas of parts whose start has not committed. They are shown right after it.
    pub(super) held: Vec<Delta>,
}

pub(super) struct Committed {
    pub(super) effects: Vec<Effect>,
    pub(super) token: Option<Token>,
}

impl Desk {
    pub(super) fn new(shared: Arc<Shared>, channel: Arc<Channel>) -> Self {
        let machine = Machine::new(State::new(channel.session.clone()), shared.policy.clone());
        Self { shared, channel, machine, held: Vec::new() }
    }

    pub(super) fn state(&self) -> &State {
        self.machine.state()
    }

    /// Reads what other writers have appended.
    pub(super) async fn refresh(&mut self) -> Result<(), Error> {
        let Self { shared, channel, machine, .. } = self;
        let log = Log { shared, session: &channel.session };
        let before = machine.state().length();
        if before == 0 {
            *machine = Machine::new(log.state().await?, shared.policy.clone());
        } else {
            log.read(before, |event| machine.observe(&event)).await?;
        }
        if machine.state().length() > before {
            channel.set_announced(machine.state().length());
            channel.publish(|| Feed::Grown(machine.state().length()));
            channel.tell_waiters();
        }
        Ok(())
    }

    /// Does a job that needs no claim.
    pub(super) async fn serve(&mut self, job: Job) {
        match job {
            Job::Deliver(letter, reply_to) => {
                // The sender may have stopped waiting; what it asked for stands all the same.
                reply_to.send(self.deliver(&letter).await).ok();
            }
            Job::CatchUp => {
                if let Err(error) = self.refresh().await {
                    tracing::warn!(session = %self.channel.session, %error, "cannot read the log");
                }
            }
            Job::Wake => {}
        }
    }

    /// Serves errands until `future` is ready.
    pub(super) async fn serve_until<T>(&mut self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        loop {
            tokio::select! {
                biased;
                output = &mut future => return output,
                () = self.channel.bell.notified() => {}
            }
            while let Some(errand) = self.channel.next_errand() {
                self.serve(errand).await;
            }
        }
    }

    /// As [`serve_until`](Self::serve_until), but gives up when the runtime shuts down.
    pub(super) async fn wait_for<T>(&mut self, future: impl Future<Output = T>) -> Option<T> {
        let draining = self.shared.draining.clone();
        self.serve_until(draining.run_until_cancelled(future)).await
    }

    async fn deliver(&mut self, letter: &Letter) -> Result<Reply, Error> {
        for _ in 0..MAX_CONFLICTS {
            self.refresh().await?;
            let lookup = self.look_up(&letter.action).await?;
            let length_before = self.state().length();
            let mut decision = self.machine.decide();
            let input = match decision.act(&letter.action, &lookup, self.shared.now()) {
                Err(Rejection::Stale) => continue,
                Err(Rejection::NoSession) => {
                    return Err(Error::NoSession(self.channel.session.clone()));
                }
                result => result?,
            };
            let write = !decision.events().is_empty();
            let attach = |append: &mut Append| {
                (append.blobs, append.hook) = (letter.blobs.clone(), letter.hook.clone());
            };
            match self.commit(decision, write, attach).await {
                Err(Error::Store(StoreError::Conflict)) => self.resolve_conflict().await?,
                Err(error) => return Err(error),
                Ok(committed) => {
                    if committed.effects.iter().any(|effect| matches!(effect, Effect::Wake)) {
                        self.channel.wake(&self.shared);
                    }
                    return Ok(Reply { input, length_before });
                }
            }
        }
        Err(StoreError::Conflict.into())
    }

    /// After a conflict. If the log has nothing new, it is no longer the log that was read: the
    /// session has been deleted.
    pub(super) async fn resolve_conflict(&mut self) -> Result<(), Error> {
        let before = self.state().length();
        self.refresh().await?;
        if self.state().length() > before {
            return Ok(());
        }
        let session = self.channel.session.clone();
        self.machine = Machine::new(State::new(session.clone()), self.shared.policy.clone());
        Err(Error::NoSession(session))
    }

    async fn look_up(&self, action: &Action) -> Result<Lookup, StoreError> {
        let (shared, session) = (&self.shared, &self.channel.session);
        let mut lookup = Lookup::default();
        match action {
            Action::Admit(abide_domain::Admission { id, .. }) | Action::Cancel(id) => {
                lookup.input = shared.persist(|| shared.store.input(session, id)).await?;
            }
            Action::Answer { id, .. } => {
                lookup.request = shared.persist(|| shared.store.request(id)).await?;
            }
            _ => {}
        }
        Ok(lookup)
    }

    /// Makes `decision` the session's state, after storing it if `write` is set. On an error the
    /// state is as it was.
    pub(super) async fn commit(
        &mut self,
        decision: Decision,
        write: bool,
        complete: impl FnOnce(&mut Append),
    ) -> Result<Committed, Error> {
        let session = &self.channel.session;
        let (mut append, Sequel { machine, events, effects }) = decision
            .seal()
            .map_err(|cause| Error::Unreadable { session: session.clone(), cause })?;
        let mut token = None;
        if write {
            complete(&mut append);
            let append = Arc::new(append);
            token = commit::append(&self.shared, append.clone()).await?;
            self.announce(&append, &events);
        }
        self.machine = machine;
        Ok(Committed { effects, token })
    }

    /// Shows a delta at once, or right after the start of its part has committed.
    pub(super) fn show(&mut self, delta: Delta) {
        if !self.channel.has_subscribers() {
            return;
        }
        let state = self.state();
        let started = delta.kind == DeltaKind::Compaction || delta.part < state.open_parts();
        match state.open_message().filter(|_| started) {
            Some(message) => {
                let delta = Arc::new(Delta { message, ..delta });
                self.channel.publish(|| Feed::Delta(state.length(), delta));
            }
            None => self.held.push(delta),
        }
    }

    fn announce(&mut self, append: &Append, events: &[Event]) {
        self.channel.set_announced(append.next + events.len() as u64);
        if self.channel.has_subscribers() {
            self.publish(&append.events, events);
        }
        // Those who wait are not woken by every step of a long turn.
        let stands_anew = append.changes.iter().any(|change| matches!(change, Change::Session(_)));
        if stands_anew || events.iter().any(|event| ends_a_wait(&event.body)) {
            self.channel.tell_waiters();
        }
    }

    fn publish(&mut self, records: &[Record], events: &[Event]) {
        let mut message = self.state().open_message().unwrap_or_default();
        for (record, event) in records.iter().zip(events) {
            self.channel.publish(|| Feed::Event(Arc::new(record.clone())));
            match &event.body {
                EventBody::StepStarted { .. } => message = event.seq,
                EventBody::TextStarted { part }
                | EventBody::ReasoningStarted { part }
                | EventBody::ToolInputStarted { part, .. } => {
                    for delta in self.held.extract_if(.., |delta| delta.part == *part) {
                        let delta = Arc::new(Delta { message, ..delta });
                        self.channel.publish(|| Feed::Delta(event.seq + 1, delta));
                    }
                }
                _ => {}
            }
        }
    }
}

fn ends_a_wait(event: &EventBody) -> bool {
    matches!(
        event,
        EventBody::TurnEnded { .. }
            | EventBody::PromptCancelled { .. }
            | EventBody::CompactionEnded { .. }
            | EventBody::CompactionFailed { .. }
    )
}
