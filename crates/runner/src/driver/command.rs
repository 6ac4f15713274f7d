//! Commits a command. That needs no claim, so any process can do it for any session.

use abide_domain::{
    Action, Admission, CallHistory, EarlierContext, Effect, Firing, Lookup, Rejection, firing_id,
    stored_call_key,
};
use abide_schema::{Message, Seq, Timestamp};
use futures_util::future::BoxFuture;

use super::writer::{Draft, Proposal, SessionWriter};
use crate::{
    Error, cron,
    dispatch::mailbox::{Command, Reply},
    storage::log::{Log, READ_AHEAD_BYTES},
};

pub(super) struct Executed {
    pub(super) reply: Reply,
    /// Whether it may have left work to run.
    pub(super) left_work: bool,
}

/// Boxed, so that a driver has room for a command only while it serves one.
pub(super) fn execute<'a>(
    writer: &'a mut SessionWriter,
    command: &'a Command,
) -> BoxFuture<'a, Result<Executed, Error>> {
    Box::pin(decide_and_commit(writer, command))
}

async fn decide_and_commit(
    writer: &mut SessionWriter,
    command: &Command,
) -> Result<Executed, Error> {
    if let Some(reply) = answer_repeat(writer, &command.action).await? {
        return Ok(Executed { reply, left_work: false });
    }
    // Whoever creates a session has just looked for it, and the append looks again. But a writer
    // that has seen a log must learn of its deletion, even if it read none of its events.
    let creates = matches!(command.action, Action::Create(_) | Action::CreateDefined(..));
    let has_seen_a_log = writer.incarnation().is_some() || writer.state().length() > 0;
    if !creates || has_seen_a_log {
        writer.refresh().await?;
    }
    let mut proposal = CommandProposal { command, reply: Reply::default() };
    let committed = writer.commit(&mut proposal).await?;
    let wakes = committed.effects.iter().any(|effect| matches!(effect, Effect::Wake));
    let left_work = wakes || writer.has_upkeep();
    Ok(Executed { reply: proposal.reply, left_work })
}

/// Answers a repeated prompt from its row, if the state would have to be loaded for it.
async fn answer_repeat(writer: &SessionWriter, action: &Action) -> Result<Option<Reply>, Error> {
    let Action::Admit(admission) = action else { return Ok(None) };
    if writer.state().length() > 0 || writer.shared.states.has(writer.session()) {
        return Ok(None);
    }
    let stored = writer.shared.store.input(writer.session(), &admission.id).await?;
    Ok(stored.filter(|stored| admission.is_answered_by(stored)).map(|stored| Reply {
        length_before: stored.admitted_seq + 1,
        input: Some(stored),
        claimed: Vec::new(),
    }))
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
        let now = shared.now();
        let lookup = look_up(writer, action, now.time).await?;
        let mut decision = writer.machine.decide();
        let input = decision.act(action, &lookup, now);
        let input = input.map_err(|cause| Error::rejected(writer.session(), cause))?;
        let claimed = match action {
            Action::ClaimCalls(request, _) => decision.state().calls_claimed_by(&request.id),
            _ => Vec::new(),
        };
        self.reply = Reply { input, claimed, length_before: writer.state().length() };

        let runs_here = decision.wakes()
            && shared.serves(&decision.state().profile().pool)
            && shared.slots.spare() > 0;
        // A repeated command stores nothing beside its events, whichever events it leads to.
        let is_new = self.reply.input.is_none() || self.reply.admitted();
        let mut draft = Draft { runs_here, ..decision.into() };
        if is_new {
            draft.blobs.clone_from(blobs);
            draft.hook.clone_from(hook);
        }
        Ok(draft)
    }
}

/// What the action needs and the state does not have, or no longer has.
async fn look_up(writer: &SessionWriter, action: &Action, now: Timestamp) -> Result<Lookup, Error> {
    let store = &writer.shared.store;
    let mut lookup = Lookup::default();
    match action {
        Action::Admit(Admission { id, .. }) | Action::Retry(id) | Action::Cancel(id) => {
            lookup.input = store.input(writer.session(), id).await?;
        }
        Action::Answer { id, .. } => {
            lookup.request =
                store.request(&id.within(writer.state().profile().tenant.as_ref())).await?;
        }
        Action::Resolve { key, .. } if writer.state().unsettled_call_with(key).is_none() => {
            lookup = read_call(writer, key, None).await?;
        }
        Action::Report { key, token, .. } if !writer.state().has_claim(token) => {
            lookup = read_call(writer, key, Some(token)).await?;
        }
        Action::FireDeadlines => {
            for schedule in writer.state().schedules().filter(|schedule| schedule.next <= now) {
                let next = cron::next_firing(&schedule.cron, &schedule.timezone, now);
                let firing = Firing {
                    next: next.map_err(Error::unrunnable)?,
                    is_admitted: store
                        .input(writer.session(), &firing_id(schedule)?)
                        .await?
                        .is_some(),
                };
                lookup.firings.insert(schedule.name.clone(), firing);
            }
        }
        _ => {}
    }
    if let Some(to) = writer.state().needs_earlier_context(action) {
        lookup.earlier_context = read_earlier_context(writer, to).await?;
    }
    Ok(lookup)
}

async fn read_earlier_context(writer: &SessionWriter, message: Seq) -> Result<Vec<Message>, Error> {
    let log = Log { shared: &writer.shared, session: writer.session() };
    let mut context = EarlierContext::new(writer.session().clone(), message);
    log.read(0, |event| context.feed(&event)).await?;
    Ok(context.finish())
}

/// What the log says of how a call ended, and of how its claim with `token` did.
async fn read_call(
    writer: &SessionWriter,
    key: &str,
    token: Option<&str>,
) -> Result<Lookup, Error> {
    const PAGE: usize = 64;
    let log = Log { shared: &writer.shared, session: writer.session() };
    let stored_key = stored_call_key(writer.state().profile().tenant.as_ref(), key);
    let found = log
        .shared
        .store
        .find_call(&stored_key)
        .await?
        .filter(|(session, _)| session == log.session);
    let (_, mut next) = found.ok_or_else(|| Rejection::NoCall(key.into()))?;
    let mut history = CallHistory::new(token);
    while !history.has_ended() {
        let page = log.page(next, PAGE, READ_AHEAD_BYTES).await?.records;
        if page.is_empty() {
            break;
        }
        for record in page {
            history.feed(log.decode(&record)?);
            next += 1;
        }
    }
    Ok(history.finish())
}
