//! Keeps the committed state of one session, and commits decisions on it.

use std::{sync::Arc, time::Instant};

use abide_domain::{
    Decision, Effect, Event, Machine, Rejection, State, Transition,
    ports::{Append, CommitHook, Extent, Fence, Incarnation, StoreError, Token},
    projection::{Change, Checkpoint},
};
use abide_schema::{Blob, Delta, SessionId};
use futures_util::future::BoxFuture;

use crate::{
    Error,
    dispatch::channel::{Broadcast, SessionChannel},
    shared::Shared,
    storage::{append::append_once, log::Log},
};

/// How often a decision is made again because another writer was faster.
pub(super) const MAX_CONFLICTS: usize = 256;

/// The driver's view of the session, and its only way to write to it.
///
/// Its machine holds only what has committed. It may be behind the log, which is safe because
/// every append names the log and the length that it was decided on.
pub(super) struct SessionWriter {
    pub(super) shared: Arc<Shared>,
    pub(super) channel: Arc<SessionChannel>,
    pub(super) machine: Machine,
    /// Deltas of parts whose start has not committed. They are published right after it.
    pub(super) held_deltas: Vec<Delta>,
    /// The log that the state is of. Absent while it is empty, and just after this writer began it.
    incarnation: Option<Incarnation>,
}

/// A change that can be decided again, on a newer state, if another writer gets in first.
pub(super) trait Proposal {
    /// Decides on the writer's present state. It must change nothing outside itself.
    async fn draft(&mut self, writer: &SessionWriter) -> Result<Draft, Error>;

    /// Whether it waits for an unavailable store for as long as the runtime lives.
    fn outlasts_outages(&self) -> bool {
        false
    }
}

/// A decision, and what goes into its append besides.
pub(super) struct Draft {
    pub(super) decision: Decision,
    /// With a fence the append is made even if it has no event.
    pub(super) fence: Option<Fence>,
    pub(super) blobs: Vec<Blob>,
    pub(super) hook: Option<CommitHook>,
    /// As [`Append::attended`].
    pub(super) runs_here: bool,
}

impl From<Decision> for Draft {
    fn from(decision: Decision) -> Self {
        Self { decision, fence: None, blobs: Vec::new(), hook: None, runs_here: false }
    }
}

/// What is left of a draft while its session waits for the store.
struct Sealed {
    /// Absent if there is nothing to write.
    append: Option<Arc<Append>>,
    transition: Transition,
}

pub(super) struct Committed {
    pub(super) events: Vec<Event>,
    pub(super) effects: Vec<Effect>,
    /// The token of a claim that the append took.
    pub(super) token: Option<Token>,
}

impl SessionWriter {
    pub(super) fn new(shared: Arc<Shared>, channel: Arc<SessionChannel>) -> Self {
        let machine = Machine::new(State::new(channel.session.clone()), shared.policy.clone());
        Self { shared, channel, machine, held_deltas: Vec::new(), incarnation: None }
    }

    pub(super) fn session(&self) -> &SessionId {
        &self.channel.session
    }

    pub(super) fn state(&self) -> &State {
        self.machine.state()
    }

    pub(super) fn incarnation(&self) -> Option<Incarnation> {
        self.incarnation
    }

    /// Whether this runtime should be running the session now.
    pub(super) fn has_work(&self) -> bool {
        self.is_served() && self.state().is_due(self.shared.clock.now())
    }

    /// Whether this runtime should act on the session's deadlines, or deliver what it owes, now.
    pub(super) fn has_upkeep(&self) -> bool {
        self.is_served() && self.state().needs_upkeep(self.shared.clock.now())
    }

    /// Whether this runtime does the session's work.
    pub(super) fn is_served(&self) -> bool {
        !self.shared.draining.is_cancelled() && self.shared.serves(&self.state().profile().pool)
    }

    /// Reads what other writers have appended.
    pub(super) fn refresh(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        // Boxed, or every commit would have room for loading a state.
        Box::pin(self.read_new_events())
    }

    async fn read_new_events(&mut self) -> Result<(), Error> {
        let Self { shared, channel, machine, incarnation, .. } = self;
        let log = Log { shared, session: &channel.session };
        // Before the events: if they are of a later log, the next write is refused.
        let stored = shared.store.extent(log.session).await?;
        let known = machine.state().length();
        let mut new_checkpoint = None;
        if stored.incarnation != *incarnation || (stored.length == 0 && known > 0) {
            let mut state = State::new(log.session.clone());
            let cached = shared.states.take(log.session, stored.incarnation);
            if let Some(cached) = cached.filter(|cached| cached.length() <= stored.length) {
                state = log.catch_up(cached, stored).await?;
            } else if stored.length > 0 {
                (state, new_checkpoint) = log.load().await?;
            }
            *machine = Machine::new(state, shared.policy.clone());
            *incarnation = stored.incarnation;
        } else if stored.length > known {
            log.read_records(known, |record| machine.observe_record(record)).await?;
        } else {
            return Ok(());
        }
        let length = machine.state().length();
        channel.set_announced(length);
        channel.publish(|| Broadcast::Grown(Extent { length, ..stored }));
        channel.notify_waiters();
        if let Some(checkpoint) = new_checkpoint {
            self.replace_checkpoint(checkpoint).await;
        }
        Ok(())
    }

    /// Leaves the state for the session's next driver.
    pub(super) fn cache_state(&self) {
        if let Some(incarnation) = self.incarnation {
            self.shared.states.put(incarnation, self.state());
        }
    }

    /// If this fails, the next load replays the whole log and tries again.
    async fn replace_checkpoint(&self, checkpoint: Checkpoint) {
        let mut append = Append::new(self.session().clone(), self.state().length());
        append.incarnation = self.incarnation;
        append.changes.push(Change::Checkpoint(checkpoint));
        if let Err(error) = self.shared.store.inner.append(Arc::new(append)).await {
            tracing::debug!(session = %self.session(), %error, "the old checkpoint stays for now");
        }
    }

    /// Decides and commits. After a conflict it reads the new events and decides again. On an error
    /// nothing of the proposal is in the state.
    pub(super) async fn commit(
        &mut self,
        proposal: &mut impl Proposal,
    ) -> Result<Committed, Error> {
        let outlasts_outages = proposal.outlasts_outages();
        let channel = self.channel.clone();
        // Commands are not served meanwhile, and their senders must not wait for ever.
        let keep_trying = move |error: &StoreError| {
            if outlasts_outages {
                channel.refuse_commands(&error.clone().into());
            }
            outlasts_outages
        };
        for _ in 0..MAX_CONFLICTS {
            let result = async {
                let sealed = self.seal(proposal.draft(self).await?)?;
                self.write(sealed, &keep_trying).await
            };
            let result = result.await;
            let is_conflict = matches!(
                result,
                Err(Error::Store(StoreError::Conflict) | Error::Rejected(Rejection::Stale))
            );
            if !is_conflict {
                return result;
            }
            let decided_on = self.incarnation;
            while let Err(error) = self.refresh().await {
                if !matches!(&error, Error::Store(it @ StoreError::Unavailable(_)) if keep_trying(it))
                {
                    return Err(error);
                }
            }
            // A write for a deleted session must not go to a new session with the same id.
            if decided_on.is_some() && decided_on != self.incarnation {
                return Err(Error::NoSession(self.session().clone()));
            }
        }
        Err(StoreError::Conflict.into())
    }

    fn seal(&self, draft: Draft) -> Result<Sealed, Error> {
        let sealed = draft.decision.seal();
        let (mut append, transition) =
            sealed.map_err(|cause| Error::unreadable(self.session(), cause))?;
        let writes = !transition.events.is_empty() || draft.fence.is_some();
        append.incarnation = self.incarnation;
        append.fence = draft.fence;
        append.blobs = draft.blobs;
        append.hook = draft.hook;
        append.attended = draft.runs_here;
        Ok(Sealed { append: writes.then(|| Arc::new(append)), transition })
    }

    async fn write(
        &mut self,
        sealed: Sealed,
        keep_trying: impl Fn(&StoreError) -> bool,
    ) -> Result<Committed, Error> {
        let Transition { machine, events, effects } = sealed.transition;
        let mut token = None;
        if let Some(append) = sealed.append {
            let began = Instant::now();
            token = append_once(&self.shared, append.clone(), keep_trying).await?;
            self.shared.meters.record_commit(&append, &events, began.elapsed());
            self.publish_commit(&append, &events);
        }
        self.machine = machine;
        Ok(Committed { events, effects, token })
    }
}
