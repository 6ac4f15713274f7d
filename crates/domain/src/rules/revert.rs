//! Going back to an earlier message. It changes the conversation, and never the log. `restore.rs`
//! has the revert that also restores files.

use abide_schema::{Message, MessageKind, Seq, SessionId};

use crate::{
    Action, Decision, Event, EventBody as E, Lookup, Rejection, State,
    machine::evolve::{Rows, evolve},
    projection::{Change, MessageRow},
};

/// The position before the first message.
const START: Seq = 0;

impl Decision {
    pub(crate) fn check_no_revert(&self) -> Result<(), Rejection> {
        match self.state.revert {
            None => Ok(()),
            Some(to) => Err(Rejection::Conflict(format!(
                "a revert is staged, to message {to}; commit or clear it first"
            ))),
        }
    }

    /// Only an idle session can be staged, and a staged one takes no work, so no run can race it.
    pub(crate) fn stage_revert(&mut self, to: Seq, lookup: &Lookup) -> Result<(), Rejection> {
        self.state.check_may_revert()?;
        if !self.state.can_keep(to) && !has(&lookup.earlier_context, to) {
            return Err(Rejection::Invalid(format!(
                "{to} is not a message of the conversation; name a prompt or an answer, or 0 to \
                 keep none"
            )));
        }
        if self.state.revert != Some(to) {
            self.emit(E::RevertStaged { to });
        }
        Ok(())
    }

    pub(crate) fn clear_revert(&mut self) {
        if self.state.revert.is_some() {
            self.emit(E::RevertCleared {});
        }
    }

    /// The state holds only the active context, so the event brings back what has left it.
    pub(crate) fn commit_revert(&mut self, lookup: &Lookup) -> Result<(), Rejection> {
        let to = self.state.revert.ok_or(Rejection::Conflict("no revert is staged".into()))?;
        let context = lookup.earlier_context.iter().filter(|it| stays(it, to)).cloned().collect();
        self.emit(E::RevertCommitted { to, context });
        Ok(())
    }
}

fn has<'a>(messages: impl IntoIterator<Item = &'a Message>, seq: Seq) -> bool {
    messages.into_iter().any(|message| message.seq == seq)
}

fn is_summary(message: &Message) -> bool {
    message.body.kind() == MessageKind::Summary
}

/// The summary stays if any message does, however late it was written: it covers only what precedes
/// the rest.
fn stays(message: &Message, to: Seq) -> bool {
    message.seq <= to || (is_summary(message) && to != START)
}

impl State {
    /// Refuses a session that cannot be reverted now.
    pub fn check_may_revert(&self) -> Result<(), Rejection> {
        self.check_task_is_open()?;
        if !self.is_idle() || self.restore.is_some() {
            let message = "the session is working; wait for it, or interrupt it. If nothing is running it, resume it";
            return Err(Rejection::Conflict(message.into()));
        }
        Ok(())
    }

    /// The message that `action` goes back to, if that needs [`Lookup::earlier_context`].
    pub fn needs_earlier_context(&self, action: &Action) -> Option<Seq> {
        let to = match action {
            Action::StageRevert(to) | Action::RevertWithFiles { to, .. } => *to,
            Action::CommitRevert => self.revert?,
            _ => return None,
        };
        (!self.can_keep(to)).then_some(to)
    }

    fn can_keep(&self, to: Seq) -> bool {
        to == START || has(&self.context.history, to)
    }

    pub(crate) fn on_revert_committed(&mut self, to: Seq, earlier: &[Message], rows: &mut Rows) {
        self.revert = None;
        self.failure = None;
        rows.put(|| Change::MessagesReverted(to));
        let history = match earlier {
            [] => self.context.history.clone(),
            _ => earlier.iter().cloned().collect(),
        };
        let kept = || history.iter().filter(|message| stays(message, to));
        if let Some(summary) = kept().next().filter(|first| is_summary(first)) {
            let row = MessageRow { seq: summary.seq, kind: MessageKind::Summary, source_seq: None };
            rows.put(|| Change::Message(row));
        }
        self.context.restart(kept().cloned());
    }
}

/// Replays a log, to find the last active context that had a message.
#[derive(Debug)]
pub struct EarlierContext {
    message: Seq,
    state: State,
    found: Vec<Message>,
}

impl EarlierContext {
    /// Looks for `message` in the log of `session`.
    pub fn new(session: SessionId, message: Seq) -> Self {
        Self { message, state: State::new(session), found: Vec::new() }
    }

    /// Takes the next event, from the first on.
    pub fn feed(&mut self, event: &Event) {
        let history = &self.state.context.history;
        match event.body {
            E::CompactionEnded { .. } if has(history, self.message) => {
                self.found = history.iter().cloned().collect();
            }
            // An earlier revert has taken the message out of the conversation for good.
            E::RevertCommitted { to, .. } if to < self.message => self.found.clear(),
            _ => {}
        }
        evolve(&mut self.state, event);
    }

    /// The messages. There are none unless a summary has replaced the one that is looked for.
    pub fn finish(self) -> Vec<Message> {
        self.found
    }
}
