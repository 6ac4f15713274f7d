//! Sessions that a newer release of Abide has written to.
//!
//! This release can read such a session, but cannot know what the new events or settings demand.
//! So it starts no work there. If it is already running the session, it lets its response and its
//! calls finish, records them, and hands over.

use crate::{CodecError, Event, Record, Rejection, State, evolve};

impl State {
    /// Applies the next stored event, and returns it. One of an unknown type is only noted.
    pub(crate) fn apply_record(&mut self, record: &Record) -> Result<Option<Event>, CodecError> {
        match record.decode() {
            Ok(event) => {
                evolve(self, &event);
                Ok(Some(event))
            }
            Err(unknown @ CodecError::UnknownType { .. }) => {
                self.length = record.seq.saturating_add(1);
                self.unknown_event.get_or_insert(unknown);
                Ok(None)
            }
            Err(malformed) => Err(malformed),
        }
    }

    /// Refuses a state that lacks some events of its log. No decision on it can be trusted.
    pub fn check_complete(&self) -> Result<(), Rejection> {
        self.unknown_event.clone().map_or(Ok(()), |cause| Err(Rejection::Unreadable(cause)))
    }

    /// Refuses to run a session with an unknown event or an unknown setting. The setting could be
    /// a restriction, and ignoring it would lift that.
    pub(crate) fn check_supported(&self) -> Result<(), Rejection> {
        self.check_complete()?;
        match self.profile.setup.unknown.keys().next() {
            None => Ok(()),
            Some(name) => Err(Rejection::Unrunnable(format!(
                "the session has the setting {name:?}, which needs a newer version of Abide"
            ))),
        }
    }
}

#[cfg(test)]
mod tests;
