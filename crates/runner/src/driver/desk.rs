//! Keeps the committed state of one session, and commits decisions on it.

use std::{pin::pin, sync::Arc};

use abide_domain::{
    Action, Decision, Effect, Lookup, Machine, Rejection, Sequel, State,
    ports::{Append, Extent, Incarnation, StoreError, Token},
};
use abide_schema::{Delta, Phase};
use futures_util::FutureExt;

use super::{MAX_CONFLICTS, commit};
use crate::{
    Error,
    channel::{Channel, Feed, Job, Letter, Reply},
    log::Log,
    shared::Shared,
};

pub(super) struct Desk {
    pub(super) shared: Arc<Shared>,
    pub(super) channel: Arc<Channel>,
    pub(super) machine: Machine,
    /// Deltas of parts whose start has not committed. They are shown right after it.
    pub(super) held: Vec<Delta>,
    /// The log that the state is of. Absent while it is empty, and just after the desk has begun it.
    incarnation: Option<Incarnation>,
}

pub(super) struct Committed {
    pub(super) effects: Vec<Effect>,
    pub(super) token: Option<Token>,
}

impl Desk {
    pub(super) fn new(shared: Arc<Shared>, channel: Arc<Channel>) -> Self {
        let machine = Machine::new(State::new(channel.session.clone()), shared.policy.clone());
        Self { shared, channel, machine, held: Vec::new(), incarnation: None }
    }

    pub(super) fn state(&self) -> &State {
        self.machine.state()
    }

    /// Reads what other writers have appended.
    pub(super) async fn refresh(&mut self) -> Result<(), Error> {
        let Self { shared, channel, machine, incarnation, .. } = self;
        let log = Log { shared, session: &channel.session };
        // Before the events: if they are of a later log, the next write is refused.
        let stored = shared.store.extent(log.session).await?;
        let known = machine.state().length();
        if stored.incarnation != *incarnation || (stored.length == 0 && known > 0) {
            let empty = State::new(log.session.clone());
            let state = if stored.length == 0 { empty } else { log.state().await? };
            *machine = Machine::new(state, shared.policy.clone());
            *incarnation = stored.incarnation;
        } else if stored.length > known {
            log.read(known, |event| machine.observe(&event)).await?;
        } else {
            return Ok(());
        }
        let length = machine.state().length();
        channel.set_announced(length);
        channel.publish(|| Feed::Grown(Extent { length, ..stored }));
        channel.tell_waiters();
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
            if let Some(output) = self.serve_unless(&mut future).await {
                return output;
            }
        }
    }

    /// Serves errands while a run waits for something that it needs to begin. Gives up when the
    /// runtime shuts down, and when the session is interrupted or replaced, for it then needs
    /// something else.
    pub(super) async fn wait_for<T>(
        &mut self,
        need: impl Future<Output = T>,
    ) -> Result<Option<T>, Error> {
        let draining = self.shared.draining.clone();
        let incarnation = self.incarnation;
        let mut need = pin!(draining.run_until_cancelled(need));
        if let Some(met) = need.as_mut().now_or_never() {
            return Ok(met);
        }
        let still_needed = |desk: &Self| {
            desk.incarnation == incarnation && desk.state().phase() != Phase::Stopping
        };
        while still_needed(self) {
            if let Some(met) = self.serve_unless(&mut need).await {
                self.refresh().await?;
                return Ok(met.filter(|_| still_needed(self)));
            }
        }
        Ok(None)
    }

    /// Serves the errands of the next bell, unless `future` is ready first.
    async fn serve_unless<T>(&mut self, future: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            output = future => return Some(output),
            () = self.channel.bell.notified() => {}
        }
        while let Some(errand) = self.channel.next_errand() {
            self.serve(errand).await;
        }
        None
    }

    async fn deliver(&mut self, letter: &Letter) -> Result<Reply, Error> {
        // Whoever creates a session has just looked for it, and the append looks again.
        if !matches!(letter.action, Action::Create(_)) || self.state().length() > 0 {
            self.refresh().await?;
        }
        for _ in 0..MAX_CONFLICTS {
            let lookup = self.look_up(&letter.action).await?;
            let length_before = self.state().length();
            let mut decision = self.machine.decide();
            let input = match decision.act(&letter.action, &lookup, self.shared.now()) {
                Err(Rejection::Stale) => {
                    self.refresh().await?;
                    continue;
                }
                Err(Rejection::NoSession) => {
                    return Err(Error::NoSession(self.channel.session.clone()));
                }
                result => result?,
            };
            let reply = Reply { input, length_before };
            let write = !decision.events().is_empty();
            let wakes = decision.wakes();
            let attended = wakes
                && self.shared.serves(&decision.state().profile().pool)
                && self.shared.runs.available_permits() > 0;
            let complete = |append: &mut Append| {
                append.attended = attended;
                if reply.admitted() {
                    append.blobs = letter.blobs.clone();
                    append.hook = letter.hook.clone();
                }
            };
            match self.commit(decision, write, complete).await {
                Err(Error::Store(StoreError::Conflict)) => self.resolve_conflict().await?,
                Err(error) => return Err(error),
                Ok(_) => {
                    if wakes {
                        self.channel.wake(&self.shared);
                    }
                    return Ok(reply);
                }
            }
        }
        Err(StoreError::Conflict.into())
    }

    /// After a conflict. What was meant for a session that has been deleted is not for its namesake.
    pub(super) async fn resolve_conflict(&mut self) -> Result<(), Error> {
        let before = self.incarnation;
        self.refresh().await?;
        if before.is_none() || before == self.incarnation {
            Ok(())
        } else {
            Err(Error::NoSession(self.channel.session.clone()))
        }
    }

    async fn look_up(&self, action: &Action) -> Result<Lookup, StoreError> {
        let shared = &self.shared;
        let session = &self.channel.session;
        let mut lookup = Lookup::default();
        match action {
            Action::Admit(abide_domain::Admission { id, .. }) | Action::Cancel(id) => {
                lookup.input = shared.store.input(session, id).await?;
            }
            Action::Answer { id, .. } => {
                lookup.request = shared.store.request(id).await?;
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
            append.incarnation = self.incarnation;
            complete(&mut append);
            let append = Arc::new(append);
            token = commit::append(&self.shared, append.clone()).await?;
            self.announce(&append, &events);
        }
        self.machine = machine;
        Ok(Committed { effects, token })
    }
}
