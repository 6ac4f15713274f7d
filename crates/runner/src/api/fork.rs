//! Copying a conversation into a new session.

use abide_domain::{Machine, Rejection, blobs_named_in, ports::MessageQuery};
use abide_schema::{Seq, SessionId};
use futures_util::future::BoxFuture;

use crate::{Error, Session};

/// A fork about to be made. Await it for the new session.
#[derive(Debug)]
#[must_use = "the fork is made only when this is awaited"]
pub struct Fork {
    parent: Session,
    at: Option<Seq>,
    id: Option<String>,
}

impl Session {
    /// Begins a copy of the conversation in a new session. The fork has this session's set-up, but
    /// none of its pending input, running calls, children, schedules or permissions.
    pub fn fork(&self) -> Fork {
        Fork { parent: self.clone(), at: None, id: None }
    }
}

impl Fork {
    /// Copies up to and including this message. Default: all of them.
    pub fn at(self, message: impl Into<Option<Seq>>) -> Self {
        Self { at: message.into(), ..self }
    }

    /// The new session's id, which no other may have. Default: a new one.
    pub fn id(self, id: impl AsRef<str>) -> Self {
        Self { id: Some(id.as_ref().to_owned()), ..self }
    }

    async fn make(self) -> Result<Session, Error> {
        let Self { parent, at, id } = self;
        let shared = &parent.runtime.shared;
        let id =
            id.map_or_else(|| Ok(SessionId::from_bits((shared.entropy)())), TryInto::try_into)?;
        let extent = parent.log().extent().await?;
        let profile = parent.row().await?.details.profile;
        if let Some(at) = at {
            check_message(&parent, at).await?;
        }
        let fork = Session::new(parent.runtime.clone(), id);
        let mut decision = Machine::new(fork.log().state().await?, shared.policy.clone()).decide();
        decision.fork(&profile, parent.log().all().await?, at, shared.now())?;
        let mut append = fork.seal(decision)?;
        // What the parent was given after the fork point is not the fork's to read or export.
        for id in blobs_named_in(&append.events) {
            append.blobs.extend(parent.blob(&id).await?);
        }
        parent.log().confirm(extent).await?;
        fork.store_copy(append).await?;
        Ok(fork)
    }
}

impl IntoFuture for Fork {
    type Output = Result<Session, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.make())
    }
}

async fn check_message(session: &Session, seq: Seq) -> Result<(), Error> {
    let query = MessageQuery::default().after(seq.checked_sub(1)).limit(1);
    let found = session.store().messages(session.key(), &query).await?;
    if found.first().is_none_or(|message| message.seq != seq) {
        let message = format!("the session {} has no message {seq}", session.id());
        return Err(Rejection::Invalid(message).into());
    }
    Ok(())
}
