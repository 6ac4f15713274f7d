//! Checkpoints, and loading a state from one.
//!
//! A checkpoint is the state at the start of a context epoch. It only saves time: the log alone
//! gives the same state.

use abide_schema::{Seq, SessionId};

use crate::{CodecError, Record, State, projection::Checkpoint};

/// Raise this with any change to what [`State`] serializes.
const CHECKPOINT_VERSION: u32 = 2;

impl State {
    /// The state that `checkpoint` holds, or `None` if this release cannot read it.
    pub fn restore(checkpoint: &Checkpoint) -> Option<Self> {
        let readable = checkpoint.version == CHECKPOINT_VERSION;
        readable.then(|| serde_json::from_str(&checkpoint.state).ok()).flatten()
    }

    pub(crate) fn checkpoint(&self) -> Option<Checkpoint> {
        if self.unknown_event.is_some() {
            return None;
        }
        let state = serde_json::to_string(self).ok()?;
        Some(Checkpoint { seq: self.length.checked_sub(1)?, version: CHECKPOINT_VERSION, state })
    }
}

/// Builds a session's state from its stored checkpoint and the events after it.
///
/// If the checkpoint is from an older release or is damaged, the whole log is replayed, and the
/// loader makes a checkpoint to store in its place. One from a newer release is left as it is.
#[derive(Debug)]
pub struct Loader {
    state: State,
    /// The last event of the stored checkpoint, if that is to be replaced.
    outdated: Option<Seq>,
    replacement: Option<Checkpoint>,
}

impl Loader {
    /// Starts at `stored` if it can be read, and otherwise before the first event.
    pub fn new(session: SessionId, stored: Option<&Checkpoint>) -> Self {
        let restored = stored.and_then(State::restore);
        let outdated = stored.filter(|it| restored.is_none() && it.version <= CHECKPOINT_VERSION);
        Self {
            state: restored.unwrap_or_else(|| State::new(session)),
            outdated: outdated.map(|checkpoint| checkpoint.seq),
            replacement: None,
        }
    }

    /// The sequence of the event that it needs next.
    pub fn next(&self) -> Seq {
        self.state.length
    }

    /// Takes the next event.
    pub fn feed(&mut self, record: &Record) -> Result<(), CodecError> {
        if let Some(event) = self.state.apply_record(record)? {
            if self.outdated == Some(event.seq) {
                self.replacement = self.state.checkpoint();
            } else if event.begins_epoch() {
                // Another writer has stored a later checkpoint since the outdated one was read.
                self.replacement = None;
            }
        }
        Ok(())
    }

    /// The state, and the checkpoint that should replace the stored one, if any should.
    pub fn finish(self) -> (State, Option<Checkpoint>) {
        let understood = self.state.unknown_event.is_none();
        (self.state, self.replacement.filter(|_| understood))
    }
}

impl From<State> for Loader {
    /// Starts at a state that is already in memory.
    fn from(state: State) -> Self {
        Self { state, outdated: None, replacement: None }
    }
}

#[cfg(test)]
mod tests;
