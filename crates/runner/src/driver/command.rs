//! Commits a user's command. That needs no claim, so any process can do it for any session.

use abide_domain::{Action, Admission, Effect, Lookup, ports::StoreError};

use super::writer::{Draft, Proposal, SessionWriter};
use crate::{
    Error,
    dispatch::mailbox::{Command, Reply},
};

pub(super) struct Executed {
    pub(super) reply: Reply,
    /// Whether it may have left work to run.
    pub(super) left_work: bool,
}

pub(super) async fn execute(
    writer: &mut SessionWriter,
    command: &Command,
) -> Result<Executed, Error> {
    // Whoever creates a session has just looked for it, and the append looks again.
    if !matches!(command.action, Action::Create(_)) || writer.state().length() > 0 {
        writer.refresh().await?;
    }
    let mut proposal = CommandProposal { command, reply: Reply::default() };
    let committed = writer.commit(&mut proposal).await?;
    let left_work = committed.effects.iter().any(|effect| matches!(effect, Effect::Wake));
    Ok(Executed { reply: proposal.reply, left_work })
}

struct CommandProposal<'a> {
    command: &'a Command,
    /// The reply that goes with the last draft.
    reply: Reply,
}

impl Proposal for CommandProposal<'_> {
    async fn draft(&mut self, writer: &SessionWriter) -> Result<Draft, Error> {
        let Command { action, blobs, hook } = self.command;
        let shared = &writer.shared;
        let lookup = look_up(writer, action).await?;
        let mut decision = writer.machine.decide();
        let input = decision.act(action, &lookup, shared.now());
        let input = input.map_err(|cause| Error::rejected(writer.session(), cause))?;
        self.reply = Reply { input, length_before: writer.state().length() };

        let runs_here = decision.wakes()
            && shared.serves(&decision.state().profile().pool)
            && shared.slots.spare() > 0;
        let mut draft = Draft { runs_here, ..decision.into() };
        if self.reply.admitted() {
            draft.blobs.clone_from(blobs);
            draft.hook.clone_from(hook);
        }
        Ok(draft)
    }
}

/// The stored row that the action names. The state no longer has it once it is settled.
async fn look_up(writer: &SessionWriter, action: &Action) -> Result<Lookup, StoreError> {
    let store = &writer.shared.store;
    let mut lookup = Lookup::default();
    match action {
        Action::Admit(Admission { id, .. }) | Action::Retry(id) | Action::Cancel(id) => {
            lookup.input = store.input(writer.session(), id).await?;
        }
        Action::Answer { id, .. } => lookup.request = store.request(id).await?,
        _ => {}
    }
    Ok(lookup)
}
