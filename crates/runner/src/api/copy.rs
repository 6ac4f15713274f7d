//! Whole logs: replay and import. Each is one append, so it lands whole or not at all.

use std::sync::Arc;

use abide_domain::{
    Decision, Event, LogCheck, Machine, Record, Rejection, State, Trust, evolve,
    ports::{Append, StoreError},
};
use abide_schema::{Blob, Profile, Seq};

use crate::{Error, Runtime, Session, storage::append};

/// What copying a log in did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Copied {
    /// The session.
    pub session: Session,
    /// How many of the log's events were new to the store.
    pub new_events: usize,
}

pub(crate) enum CopyMode {
    Replay,
    Import(Trust),
    ImportAs(Box<Profile>),
}

impl Runtime {
    /// Stores a session's log exactly as it is, with its pool, its set-up and any work that it
    /// owes. Give it only logs that you trust.
    ///
    /// Events that the store already has change nothing. A gap, or an event that differs from the
    /// stored one, is [`Error::InvalidLog`], and nothing is stored.
    pub async fn replay(&self, log: &[Record]) -> Result<Copied, Error> {
        self.copy_in(check(log)?, Vec::new(), CopyMode::Replay).await
    }

    /// As [`replay`](Self::replay), for a log from elsewhere and its blobs. In the same
    /// transaction, open calls are failed, pending input loses its intent, and permissions are
    /// withdrawn. So it starts no work.
    pub async fn import(
        &self,
        log: &[Record],
        blobs: Vec<Blob>,
        trust: Trust,
    ) -> Result<Copied, Error> {
        self.copy_in(check(log)?, blobs, CopyMode::Import(trust)).await
    }

    pub(crate) async fn copy_in(
        &self,
        log: LogCheck,
        blobs: Vec<Blob>,
        how: CopyMode,
    ) -> Result<Copied, Error> {
        let shared = &self.shared;
        blobs.iter().try_for_each(|blob| abide_domain::check_blob("blob", blob))?;
        let (id, events) = log.finish().map_err(|cause| Error::InvalidLog { index: 0, cause })?;
        if let CopyMode::ImportAs(profile) = &how
            && profile.id != id
        {
            let cause = Rejection::Invalid(format!("this is the session {id}, not {}", profile.id));
            return Err(Error::InvalidLog { index: 0, cause });
        }
        let session = Session::new(self.clone(), id);
        let extent = session.store().extent(session.key()).await?;
        let state = session.state_if_prefix_agrees(&events).await?;
        let new_events = events.iter().filter(|event| event.seq >= state.length()).count();
        if new_events > 0 {
            let claim = shared.store.claim(session.key()).await?;
            if claim.is_some_and(|claim| claim.live) {
                return Err(StoreError::Claimed.into());
            }
            // Cutting the log off from its tree would leave a child running, or a parent waiting.
            if let Some(row) = state.row().filter(|_| !matches!(how, CopyMode::Replay)) {
                session.check_no_open_parent_or_child(&row).await?;
            }
            let mut decision = Machine::new(state, shared.policy.clone()).decide();
            match how {
                CopyMode::Replay => decision.replay(events),
                CopyMode::Import(trust) => decision.import(events, trust, shared.now()),
                CopyMode::ImportAs(profile) => decision.import_as(events, &profile, shared.now()),
            }
            let mut append = session.seal(decision)?;
            append.incarnation = extent.incarnation;
            append.blobs = blobs;
            session.store_copy(append).await?;
        }
        Ok(Copied { session, new_events })
    }
}

fn check(log: &[Record]) -> Result<LogCheck, Error> {
    let mut check = LogCheck::default();
    for (index, record) in log.iter().enumerate() {
        check.feed(record).map_err(|cause| Error::InvalidLog { index, cause })?;
    }
    Ok(check)
}

impl Session {
    /// The stored state, if the stored log and `events` agree as far as both go.
    async fn state_if_prefix_agrees(&self, events: &[Event]) -> Result<State, Error> {
        let mut state = State::new(self.key().clone());
        let mut diverges = None;
        let mut theirs = events.iter().enumerate();
        let compare = |stored: Event| {
            if let Some((index, event)) = theirs.next()
                && *event != stored
                && Some(event) != stored.without_credentials().as_ref()
            {
                diverges.get_or_insert(index);
            }
            evolve(&mut state, &stored);
        };
        self.log().read(0, compare).await?;
        let Some(index) = diverges else { return Ok(state) };
        let message = format!(
            "the session {} is already here, with a different event {index}; delete it first, or \
             use another store",
            self.key()
        );
        Err(Error::InvalidLog { index, cause: Rejection::Conflict(message) })
    }

    pub(crate) fn seal(&self, decision: Decision) -> Result<Append, Error> {
        let (append, _) = decision.seal().map_err(|cause| Error::unreadable(self.key(), cause))?;
        Ok(append)
    }

    pub(crate) async fn store_copy(&self, append: Append) -> Result<(), Error> {
        let shared = &self.runtime.shared;
        if shared.draining.is_cancelled() {
            return Err(Error::ShutDown);
        }
        let length = append.length();
        append::append_once(shared, Arc::new(append), |_| false).await?;
        self.announce(length);
        Ok(())
    }

    pub(crate) fn announce(&self, length: Seq) {
        if let Some(channel) = self.runtime.shared.hub.find(self.key()) {
            channel.observe(length);
        }
    }
}
