//! All rows of a session, from its log alone.

use abide_schema::{Seq, SessionId};

use crate::{
    Event, State,
    machine::evolve::{Rows, project},
    projection::Change,
};

/// Computes all rows of a session from its log, one event at a time.
#[derive(Debug)]
pub struct Rebuild {
    state: State,
    changes: Vec<Change>,
}

impl Rebuild {
    /// Starts before the first event.
    pub fn new(session: SessionId) -> Self {
        Self { state: State::new(session), changes: Vec::new() }
    }

    /// How many events it has taken.
    pub fn length(&self) -> Seq {
        self.state.length
    }

    /// Takes the next event.
    pub fn feed(&mut self, event: &Event) {
        project(&mut self.state, event, &mut Rows(Some(&mut self.changes)));
    }

    /// The changes that fill empty tables.
    pub fn finish(self) -> Vec<Change> {
        let session = self.state.row().map(|row| Change::Session(Box::new(row)));
        session.into_iter().chain(self.changes).collect()
    }
}
