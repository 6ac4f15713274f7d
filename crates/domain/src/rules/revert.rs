//! Going back to an earlier message. It changes the conversation, never the log or any file.

use abide_schema::{Message, MessageKind, Seq};

use crate::{
    Decision, EventBody as E, Rejection, State,
    machine::evolve::Rows,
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
    pub(crate) fn stage_revert(&mut self, to: Seq) -> Result<(), Rejection> {
        self.state.check_task_is_open()?;
        if !self.state.is_idle() {
            let message = "the session is working; wait for it, or interrupt it";
            return Err(Rejection::Conflict(message.into()));
        }
        // The state holds only the active context, so no event can bring back what has left it.
        let history = &self.state.context.history;
        if to != START && history.iter().all(|message| message.seq != to) {
            let advice = if history.first().is_some_and(is_summary) {
                "to go back to one that a summary has replaced, fork at it"
            } else {
                "name a prompt or an answer, or 0 to keep none"
            };
            let message = format!("{to} is not a message of the active context; {advice}");
            return Err(Rejection::Invalid(message));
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

    pub(crate) fn commit_revert(&mut self) -> Result<(), Rejection> {
        let to = self.state.revert.ok_or(Rejection::Conflict("no revert is staged".into()))?;
        self.emit(E::RevertCommitted { to });
        Ok(())
    }
}

fn is_summary(message: &Message) -> bool {
    message.body.kind() == MessageKind::Summary
}

impl State {
    /// The summary stays if any message does, however late it was written: it covers only what
    /// precedes the rest.
    pub(crate) fn on_revert_committed(&mut self, to: Seq, rows: &mut Rows) {
        self.revert = None;
        self.failure = None;
        rows.put(|| Change::MessagesReverted(to));
        let history = self.context.history.clone();
        let stays = |message: &&Message| message.seq <= to || (is_summary(message) && to != START);
        if let Some(summary) = history.first().filter(|first| is_summary(first)).filter(stays) {
            let row = MessageRow { seq: summary.seq, kind: MessageKind::Summary, source_seq: None };
            rows.put(|| Change::Message(row));
        }
        self.context.restart(history.iter().filter(stays).cloned());
    }
}
