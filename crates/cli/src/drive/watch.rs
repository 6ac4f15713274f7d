//! Following a session for a person.

use abide_runner::{CodecError, MessageKind, MessageQuery, Seq, Session, Subscription, Update};

use crate::{
    error::{Error, Result},
    view::narrator::{Narrator, Piece},
};

/// What a session does from now on, whichever process runs it.
#[derive(Debug)]
pub(crate) struct Watch {
    updates: Subscription,
    pub(crate) narrator: Narrator,
    /// The last event that has been told.
    pub(crate) head: Seq,
}

impl Watch {
    pub(crate) async fn start(session: &Session) -> Result<Self> {
        let head = session.info().await?.head;
        let kind = Some(MessageKind::Assistant);
        let after = Some(head + 1);
        let query = MessageQuery::default().kind(kind).after(after).newest_first(true).limit(1);
        let narrator = Narrator::after(session.messages(&query).await?.first());
        Ok(Self { updates: session.subscribe(head + 1), narrator, head })
    }

    /// What the next update has to show, which may be nothing. Dropping this future loses nothing.
    pub(crate) async fn next(&mut self) -> Result<Vec<Piece>> {
        Ok(match self.updates.next().await.unwrap_or(Err(abide_runner::Error::ShutDown))? {
            Update::Event(record) => {
                self.head = record.seq;
                match record.decode() {
                    Ok(event) => self.narrator.event(event),
                    // A newer release wrote it, and this one has no way to show it.
                    Err(CodecError::UnknownType { .. }) => Vec::new(),
                    Err(error) => return Err(Error::failed(error)),
                }
            }
            Update::Delta(delta) => self.narrator.delta(&delta),
            _ => Vec::new(),
        })
    }
}
