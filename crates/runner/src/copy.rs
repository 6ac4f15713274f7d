//! Whole logs: replay, import, fork and delete.

use std::sync::Arc;

use abide_domain::{
    Decision, Event, Machine, Record, Rejection, State, check_log, evolve,
    ports::{MessageQuery, StoreError},
};
use abide_schema::{Blob, Seq, SessionId};

use crate::{Error, Runtime, Session, driver};

/// How far an imported log is believed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trust {
    /// It is data. The session loses its directory, settings, budget and agent.
    #[default]
    Data,
    /// It is your own, as when moving between stores. The session keeps them.
    Own,
}

/// What copying a log in did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Copied {
    /// The session.
    pub session: Session,
    /// How many of the log's events were new to the store.
    pub new_events: usize,
}

impl Runtime {
    /// Stores a session's log exactly as it is, with its pool, its set-up and any work that it
    /// owes. Give it only logs that you trust.
    ///
    /// Events that the store already has change nothing. A gap, or an event that differs from the
    /// stored one, is [`Error::InvalidLog`], and nothing is stored.
    pub async fn replay(&self, log: &[Record]) -> Result<Copied, Error> {
        self.copy_in(log, Vec::new(), |_| {}).await
    }

    /// As [`replay`](Self::replay), for a log from elsewhere and its blobs. In the same
    /// transaction, open calls are failed, pending input loses its intent, permissions are
    /// withdrawn, and the session joins this runtime's pool. So it starts no work.
    pub async fn import(
        &self,
        log: &[Record],
        blobs: Vec<Blob>,
        trust: Trust,
    ) -> Result<Copied, Error> {
        let detach = |decision: &mut Decision| {
            let own = (trust == Trust::Own).then(|| decision.state().profile().clone());
            decision.detach(own.as_deref(), self.shared.now());
        };
        self.copy_in(log, blobs, detach).await
    }

    async fn copy_in(
        &self,
        log: &[Record],
        blobs: Vec<Blob>,
        finish: impl FnOnce(&mut Decision),
    ) -> Result<Copied, Error> {
        let decode = |(index, record): (usize, &Record)| {
            let invalid = |cause: abide_domain::CodecError| Rejection::Invalid(cause.to_string());
            record.decode().map_err(|cause| Error::InvalidLog { index, cause: invalid(cause) })
        };
        let events: Vec<Event> = log.iter().enumerate().map(decode).collect::<Result<_, _>>()?;
        let id = check_log(&events).map_err(|(index, cause)| Error::InvalidLog { index, cause })?;
        let session = Session::new(self.clone(), id);
        let state = session.state_if_prefix_agrees(&events).await?;
        let new_events = events.len().saturating_sub(state.length() as usize);
        if new_events > 0 {
            let shared = &self.shared;
            let claim =
                shared.persist(|| shared.store.claim(session.id(), shared.clock.now())).await?;
            if claim.is_some_and(|claim| claim.live) {
                return Err(StoreError::Claimed.into());
            }
            let mut decision = Machine::new(state, shared.policy.clone()).decide();
            decision.replay(&events);
            drop(events);
            finish(&mut decision);
            session.store_copy(decision, blobs).await?;
        }
        Ok(Copied { session, new_events })
    }
}

impl Session {
    /// Copies the conversation into a new session: up to and including the message `at`, or all of
    /// it. The fork has this session's set-up, but none of its pending input, running calls or
    /// permissions. With no `id`, it gets a new one.
    pub async fn fork(&self, at: Option<Seq>, id: Option<&str>) -> Result<Session, Error> {
        let shared = &self.runtime.shared;
        let id = id.map_or_else(|| Ok(SessionId::from_bits((shared.entropy)())), str::parse)?;
        let parent = self.row().await?.details.profile;
        if let Some(at) = at {
            let query =
                MessageQuery { after: at.checked_sub(1), limit: 1, ..MessageQuery::default() };
            let found = shared.persist(|| shared.store.messages(self.id(), &query)).await?;
            if found.first().is_none_or(|message| message.seq != at) {
                let message = format!("the session {} has no message {at}", self.id());
                return Err(Rejection::Invalid(message).into());
            }
        }
        let fork = Session::new(self.runtime.clone(), id);
        let mut policy = abide_domain::Policy::clone(&shared.policy);
        policy.pool.clone_from(&parent.pool);
        let mut decision = Machine::new(fork.log().state().await?, Arc::new(policy)).decide();
        decision.fork(&parent, self.log().all().await?, at, shared.now())?;
        let mut blobs = Vec::new();
        for id in shared.persist(|| shared.store.blob_ids(self.id())).await? {
            blobs.extend(self.blob(&id).await?);
        }
        fork.store_copy(decision, blobs).await?;
        Ok(fork)
    }

    /// Deletes the session for good, with the blobs that no other session has. It fails while a
    /// runtime is running the session.
    pub async fn delete(&self) -> Result<(), Error> {
        let shared = &self.runtime.shared;
        let heads = shared.persist(|| shared.store.heads(std::slice::from_ref(self.id()))).await?;
        let (_, head) = heads.first().ok_or_else(|| Error::NoSession(self.id().clone()))?;
        match shared.store.delete(self.id(), head + 1, shared.clock.now()).await {
            Err(StoreError::Claimed | StoreError::Conflict) => {
                let message = format!("the session {} is in use; interrupt it first", self.id());
                return Err(Rejection::Conflict(message).into());
            }
            result => result?,
        }
        shared.setbacks.clear(self.id());
        self.announce(0);
        Ok(())
    }

    /// The stored state, if the stored log and `events` agree as far as both go.
    async fn state_if_prefix_agrees(&self, events: &[Event]) -> Result<State, Error> {
        let (mut state, mut diverges) = (State::new(self.id().clone()), None);
        let compare = |stored: Event| {
            let index = stored.seq as usize;
            if events.get(index).is_some_and(|event| *event != stored) {
                diverges.get_or_insert(index);
            }
            evolve(&mut state, &stored);
        };
        self.log().read(0, compare).await?;
        let Some(index) = diverges else { return Ok(state) };
        let message = format!("the stored session {} has a different event {index}", self.id());
        Err(Error::InvalidLog { index, cause: Rejection::Conflict(message) })
    }

    async fn store_copy(&self, decision: Decision, blobs: Vec<Blob>) -> Result<(), Error> {
        let shared = &self.runtime.shared;
        if shared.draining.is_cancelled() {
            return Err(Error::ShutDown);
        }
        let (mut append, sequel) = decision
            .seal()
            .map_err(|cause| Error::Unreadable { session: self.id().clone(), cause })?;
        let length = sequel.machine.state().length();
        drop(sequel);
        append.blobs = blobs;
        driver::append(shared, Arc::new(append)).await?;
        self.announce(length);
        Ok(())
    }

    fn announce(&self, length: Seq) {
        if let Some(channel) = self.runtime.shared.hub.find(self.id()) {
            channel.observe(length);
        }
    }
}
