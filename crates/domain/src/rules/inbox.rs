//! Admission, intent and promotion. A prompt is admitted once, and runs only if it has intent.
//! A prompt for later gets its intent at its time.

use std::{collections::BTreeMap, sync::Arc};

use abide_schema::{
    Delivery, Input, Message, MessageBody, OutcomeStatus, Prompt, PromptId, Timestamp, Verdict,
};

use crate::{
    Admission, Decision, Effect, Event, EventBody as E, Lookup, Rejection, State,
    machine::evolve::Rows, projection::Change, text::headline,
};

const TITLE_CHARACTERS: usize = 80;
/// The most text in one inbox, all of which a driver holds in memory.
const MAX_INBOX_BYTES: usize = 64 << 20;

impl Admission {
    /// Whether it only repeats `stored`, which has left the inbox. Then it changes nothing whatever
    /// the state is, and `stored` is its answer.
    pub fn is_answered_by(&self, stored: &Input) -> bool {
        self.repeats(stored) && !stored.is_pending() && !stored.wake_pending
    }

    fn repeats(&self, old: &Input) -> bool {
        asks_the_same(&old.prompt, &self.prompt) && old.delivery == self.delivery
    }
}

impl Decision {
    pub(crate) fn admit(&mut self, new: &Admission, lookup: &Lookup) -> Result<Input, Rejection> {
        let Admission { id, prompt, delivery, resume } = new.clone();
        match self.state.input(&id, lookup)? {
            Some(old) if !new.repeats(old) => return Err(Rejection::PromptConflict(id)),
            Some(old) if resume && self.state.is_only_recorded(old) => {
                self.check_takes_input()?;
                self.emit(E::ExecutionRequested { id });
            }
            Some(_) => {}
            None => {
                self.check_room(&prompt)?;
                if prompt.at.is_some() {
                    self.state.check_is_root("take a prompt for later")?;
                }
                self.check_takes_input()?;
                // A child's work ends with its task, so such a prompt would never run.
                if delivery == Delivery::Queue {
                    self.state.check_is_root("take a queued prompt")?;
                }
                self.emit(E::PromptAdmitted { id, prompt, delivery, request_execution: resume });
            }
        }
        let input = self.state.input(&new.id, lookup)?.ok_or(Rejection::Stale)?.clone();
        if input.wake_pending {
            self.effects.push(Effect::Wake);
        }
        Ok(input)
    }

    pub(crate) fn check_takes_input(&self) -> Result<(), Rejection> {
        self.check_no_revert().and_then(|()| self.state.check_task_is_open())
    }

    fn check_room(&self, prompt: &Prompt) -> Result<(), Rejection> {
        let inbox = &self.state.inbox;
        let bytes: usize = inbox.iter().map(|input| input.prompt.text.len()).sum();
        if inbox.len() >= self.policy.max_pending || bytes + prompt.text.len() > MAX_INBOX_BYTES {
            return Err(Rejection::InboxFull(inbox.len()));
        }
        Ok(())
    }

    /// The returned input says whether the cancellation or the promotion came first.
    pub(crate) fn cancel(&mut self, id: &PromptId, lookup: &Lookup) -> Result<Input, Rejection> {
        let input = self.state.input(id, lookup)?.ok_or_else(|| Rejection::NoPrompt(id.clone()))?;
        let mut input = input.clone();
        if input.is_pending() {
            mark_cancelled(&mut input, self.state.length);
            self.emit(E::PromptCancelled { id: id.clone() });
            self.cancel_input_after_task();
        }
        Ok(input)
    }

    pub(crate) fn resume(&mut self) -> Result<(), Rejection> {
        self.check_takes_input()?;
        for id in self.state.pending_ids(|input| self.state.is_only_recorded(input)) {
            self.emit(E::ExecutionRequested { id });
        }
        if self.state.parked.is_some() && !self.state.awaits_budget() {
            self.emit(E::Unparked {});
        }
        self.end_wait();
        self.effects.push(Effect::Wake);
        Ok(())
    }

    /// Promotes every steer that has intent. With none, and no turn under way, it promotes the
    /// oldest queued input that has.
    pub(crate) fn promote(&mut self) {
        let mut ids =
            self.state.pending_ids(|input| input.wake_pending && input.delivery == Delivery::Steer);
        if ids.is_empty() && !self.state.turn.needs_request {
            let oldest = self.state.inbox.iter().find(|input| input.wake_pending);
            ids.extend(oldest.map(|input| input.id.clone()));
        }
        for id in ids {
            self.emit(E::Prompted { id, prompt: None, delivery: None });
        }
    }
}

/// A client that sends a prompt for "in an hour" again names a later time, and is in another
/// trace. The first ones stand.
fn asks_the_same(first: &Prompt, second: &Prompt) -> bool {
    let mut second = second.clone();
    second.at = first.at;
    second.traceparent.clone_from(&first.traceparent);
    *first == second
}

fn mark_cancelled(input: &mut Input, seq: abide_schema::Seq) {
    input.cancelled_seq = Some(seq);
    input.wake_pending = false;
    input.verdict = Some(Verdict::new(OutcomeStatus::Cancelled, None, None));
}

/// Gives `input` the intent to run, or has it wait in `delayed` for its time.
fn give_intent(input: &mut Input, now: Timestamp, delayed: &mut BTreeMap<PromptId, Timestamp>) {
    match input.prompt.at.filter(|at| *at > now) {
        Some(at) => drop(delayed.insert(input.id.clone(), at)),
        None => {
            delayed.remove(&input.id);
            input.wake_pending = true;
        }
    }
}

pub(crate) fn put(input: &Input, rows: &mut Rows) {
    rows.put(|| Change::Input(Box::new(input.clone())));
}

impl State {
    /// The input with this id: from the state while it has no outcome, and then from its row.
    pub(crate) fn input<'a>(
        &'a self,
        id: &PromptId,
        lookup: &'a Lookup,
    ) -> Result<Option<&'a Input>, Rejection> {
        match (self.open_input(id), &lookup.input) {
            (Some(open), _) => Ok(Some(open)),
            (None, Some(row)) if row.verdict.is_none() => Err(Rejection::Stale),
            (None, row) => Ok(row.as_ref()),
        }
    }

    /// Whether it is in the inbox, and is to run neither now nor later.
    pub(crate) fn is_only_recorded(&self, input: &Input) -> bool {
        input.is_pending() && !input.wake_pending && !self.delayed.contains_key(&input.id)
    }

    pub(crate) fn open_input(&self, id: &PromptId) -> Option<&Input> {
        self.inbox.iter().chain(&self.turn.inputs).find(|input| input.id == *id)
    }

    pub(crate) fn has_steering_prompt(&self) -> bool {
        self.inbox.iter().any(|input| input.wake_pending && input.delivery == Delivery::Steer)
    }

    pub(crate) fn pending_ids(&self, wanted: impl Fn(&Input) -> bool) -> Vec<PromptId> {
        self.inbox.iter().filter(|input| wanted(input)).map(|input| input.id.clone()).collect()
    }

    fn take_pending(&mut self, id: &PromptId) -> Option<Input> {
        let index = self.inbox.iter().position(|input| input.id == *id)?;
        self.delayed.remove(id);
        Some(self.inbox.remove(index))
    }

    pub(crate) fn on_admitted(
        &mut self,
        event: &Event,
        id: &PromptId,
        prompt: &Arc<Prompt>,
        delivery: Delivery,
        wake_pending: bool,
        rows: &mut Rows,
    ) {
        if self.open_input(id).is_some() {
            return;
        }
        self.title.get_or_insert_with(|| headline(&prompt.text, TITLE_CHARACTERS).into());
        let mut input = Input::new(id.clone(), prompt.clone(), delivery, event.seq, event.time);
        if wake_pending {
            give_intent(&mut input, event.time, &mut self.delayed);
        }
        put(&input, rows);
        self.inbox.push(input);
    }

    pub(crate) fn on_execution_requested(&mut self, event: &Event, id: &PromptId, rows: &mut Rows) {
        if let Some(input) = self.inbox.iter_mut().find(|input| input.id == *id) {
            give_intent(input, event.time, &mut self.delayed);
            put(input, rows);
        }
    }

    pub(crate) fn withdraw_intent(&mut self, rows: &mut Rows) {
        for input in self.inbox.iter_mut().filter(|input| input.wake_pending) {
            input.wake_pending = false;
            put(input, rows);
        }
    }

    pub(crate) fn on_prompted(&mut self, event: &Event, id: &PromptId, rows: &mut Rows) {
        let Some(mut input) = self.take_pending(id) else { return };
        input.promoted_seq = Some(event.seq);
        input.wake_pending = false;
        put(&input, rows);
        if !input.is_retry() {
            let body = MessageBody::user(id.clone(), input.prompt.clone());
            let source = Some(input.admitted_seq).filter(|seq| *seq != event.seq);
            self.push_message(Message::new(event.seq, event.time, body), source, rows);
        }
        self.turn.join(input);
    }

    pub(crate) fn on_cancelled(&mut self, event: &Event, id: &PromptId, rows: &mut Rows) {
        if let Some(mut input) = self.take_pending(id) {
            mark_cancelled(&mut input, event.seq);
            put(&input, rows);
            self.on_input_ended(event, &input, 0, rows);
        }
    }
}

#[cfg(test)]
mod tests;
