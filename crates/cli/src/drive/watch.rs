//! Following a session for a person.

use std::{collections::BTreeMap, time::Duration};

use abide_runner::{
    CodecError, EventBody, MessageKind, MessageQuery, Runtime, Seq, Session, SessionId,
    Subscription, Update,
};
use tokio::time::{Instant, sleep_until};

use super::children;
use crate::{
    error::{Error, Result},
    terminal::Safe,
    view::narrator::{Narrator, Piece},
};

/// How often it looks at the session's sub-agents, while there are any.
const CHILD_INTERVAL: Duration = Duration::from_millis(300);

/// What a session does from now on, whichever process runs it.
#[derive(Debug)]
pub(crate) struct Watch {
    runtime: Runtime,
    session: Session,
    updates: Subscription,
    pub(crate) narrator: Narrator,
    /// The last event that has been told.
    pub(crate) head: Seq,
    /// When it next looks at the sub-agents. Absent while there are none.
    next_look: Option<Instant>,
    /// What it has last told of each.
    progress: BTreeMap<SessionId, Safe>,
}

impl Watch {
    pub(crate) async fn start(runtime: &Runtime, session: &Session) -> Result<Self> {
        let info = session.info().await?;
        let head = info.head;
        let kind = Some(MessageKind::Assistant);
        let after = Some(head + 1);
        let query = MessageQuery::default().kind(kind).after(after).newest_first(true).limit(1);
        Ok(Self {
            runtime: runtime.clone(),
            session: session.clone(),
            narrator: Narrator::after(session.messages(&query).await?.first()),
            updates: session.subscribe(head + 1),
            head,
            next_look: (!info.children.is_empty()).then(Instant::now),
            progress: BTreeMap::new(),
        })
    }

    /// Whether the session can change without an event of its own.
    pub(crate) fn has_children(&self) -> bool {
        self.next_look.is_some()
    }

    /// What the next update has to show, which may be nothing. Dropping this future loses nothing.
    pub(crate) async fn next(&mut self) -> Result<Vec<Piece>> {
        let update = tokio::select! {
            biased;
            update = self.updates.next() => update,
            () = sleep_until(self.next_look.unwrap_or_else(Instant::now)), if self.next_look.is_some() => {
                return self.look_at_children().await;
            }
        };
        Ok(match update.unwrap_or(Err(abide_runner::Error::ShutDown))? {
            Update::Event(record) => {
                self.head = record.seq;
                match record.decode() {
                    Ok(event) => {
                        if matches!(event.body, EventBody::ChildStarted { .. }) {
                            self.next_look = Some(Instant::now());
                        }
                        self.narrator.event(event)
                    }
                    // A newer release wrote it, and this one has no way to show it.
                    Err(CodecError::UnknownType { .. }) => Vec::new(),
                    Err(error) => return Err(Error::failed(error)),
                }
            }
            Update::Delta(delta) => self.narrator.delta(&delta),
            _ => Vec::new(),
        })
    }

    async fn look_at_children(&mut self) -> Result<Vec<Piece>> {
        let awaited = self.session.info().await?.children;
        let has_children = !awaited.is_empty();
        let descendants = children::unfinished(&self.runtime, awaited).await?;
        self.next_look = has_children.then(|| Instant::now() + CHILD_INTERVAL);
        let now = Vec::from_iter(
            descendants.iter().map(|it| (it.info.profile.id.clone(), it.progress())),
        );
        let before = std::mem::replace(&mut self.progress, now.iter().cloned().collect());
        let changed = now.into_iter().filter(|(id, line)| before.get(id) != Some(line));
        Ok(self.narrator.aside(changed.map(|(_, line)| line)))
    }
}
