//! A call that holds no task, and whose result comes from a time, a callback, a child or a worker.
//!
//! The resolution is the call's result, and needs no claim. A result, a deadline and an interrupt
//! can race: the first to commit wins, but a result never comes after its deadline.

use std::time::Duration;

use abide_schema::{
    Blob, CallStage, CallState, Failure, FailureKind, PartIndex, Profile, ResolvedBy, Seq, Tenant,
    Timestamp, ToolOutput, Wait,
};

use crate::{
    Decision, Effect, Event, EventBody as E, Lookup, Rejection, State,
    machine::run::Run,
    ports::Suspension,
    rules::{call, deadline, limits, worker},
    text::spill,
};

pub(crate) type StoredResult = Result<ToolOutput, Failure>;

impl Decision {
    /// Suspends a call as its tool has asked, or says what the model is to be told instead.
    pub(crate) fn suspend_call(
        &mut self,
        run: &Run,
        part: PartIndex,
        suspension: &Suspension,
    ) -> Result<(), Failure> {
        let now = self.now.time;
        let on = match suspension {
            Suspension::For(duration) => Wait::time(deadline::after(now, *duration)),
            Suspension::Until(time) => Wait::time(deadline::after(now, time.since(now))),
            Suspension::Callback(limit) => self.callback(run, part, *limit).ok_or_else(|| {
                let message =
                    "The tool deferred its result without having declared that it defers.";
                Failure::new(FailureKind::Tool, message)
            })?,
            Suspension::Child(task) => return self.request_child(run, part, task),
        };
        self.emit(E::ToolSuspended { part, on, cut_off: false });
        Ok(())
    }

    /// A deferring tool that was cut off may have started its work. Waiting for the callback gives
    /// a better result than "outcome unknown". Returns whether the call now waits.
    pub(crate) fn await_possible_callback(&mut self, run: &Run, part: PartIndex) -> bool {
        let Some(on) = self.callback(run, part, None) else { return false };
        self.emit(E::ToolSuspended { part, on, cut_off: true });
        true
    }

    /// The tool must have declared that it defers when it was called, and must still.
    fn callback(&self, run: &Run, part: PartIndex, limit: Option<Duration>) -> Option<Wait> {
        self.callback_within(part, limit.or(self.tool_of(run, part)?.defers)?)
    }

    pub(crate) fn callback_within(&self, part: PartIndex, limit: Duration) -> Option<Wait> {
        let record = self.state.call_record(part).filter(|record| record.defers)?;
        let deadline = deadline::after(self.now.time, limit);
        Some(Wait::callback(record.key.clone(), deadline))
    }

    pub(crate) fn resolve_by_callback(
        &mut self,
        key: &str,
        result: &StoredResult,
        lookup: &Lookup,
    ) -> Result<(), Rejection> {
        match self.state.unsettled_call_with(key) {
            Some(part) if self.state.stopping || self.is_past_deadline(part) => {
                return Err(Rejection::ResultConflict(key.into()));
            }
            Some(part) => {
                self.state.check_takes_callback(part, key)?;
                self.resolve(part, result.clone(), ResolvedBy::Callback);
            }
            None if lookup.callback.as_ref() == Some(result) => self.effects.push(Effect::Wake),
            None => return Err(Rejection::ResultConflict(key.into())),
        }
        Ok(())
    }

    /// The log may not have the expiry yet.
    pub(crate) fn is_past_deadline(&self, part: PartIndex) -> bool {
        match self.state.open_call(part).and_then(|call| call.state.wait()) {
            Some(
                Wait::Callback { deadline, .. } | Wait::Worker { deadline: Some(deadline), .. },
            ) => *deadline <= self.now.time,
            _ => false,
        }
    }

    /// Ends a wait whose deadline has come.
    pub(crate) fn resolve_by_deadline(&mut self, part: PartIndex, wait: &Wait) {
        let cut_off = self.state.call_record(part).is_some_and(|record| record.cut_offs > 0);
        let (result, by) = match wait {
            Wait::Time { until, .. } if *until > self.now.time => {
                let left = until.since(self.now.time).as_secs();
                let text = format!("A message from the user ended the wait {left} seconds early.");
                (Ok(text.into()), ResolvedBy::Prompt)
            }
            Wait::Time { .. } => (Ok("The wait is over.".into()), ResolvedBy::Deadline),
            _ if cut_off => (Err(call::unknown_outcome()), ResolvedBy::Deadline),
            Wait::Worker { stage, claimed, .. } => {
                (Err(worker::timed_out(*stage, *claimed)), ResolvedBy::Deadline)
            }
            _ => {
                let message = "No result came within the call's time limit. What it started may \
                               still take effect.";
                (Err(Failure::new(FailureKind::Timeout, message)), ResolvedBy::Deadline)
            }
        };
        self.resolve(part, result, by);
    }

    pub(crate) fn resolve(&mut self, part: PartIndex, result: StoredResult, by: ResolvedBy) {
        self.emit(match result {
            Ok(output) => E::ToolSuccess { part, output, opaque: None, by: Some(by) },
            Err(error) => E::ToolFailed { part, error, opaque: None, by: Some(by) },
        });
        self.effects.push(Effect::Wake);
    }
}

/// What the model is told of a suspended call that `cause` ends.
pub(crate) fn cut_short(wait: &Wait, cause: &Failure) -> Failure {
    let what = match wait {
        Wait::Callback { .. } => {
            "The call was waiting for its result. What it started may still take effect."
        }
        Wait::Child { .. } => "The sub-agent's answer will not arrive.",
        Wait::Worker { stage: CallStage::Run, claimed: true, .. } => {
            return call::unknown_outcome();
        }
        Wait::Worker { .. } => "The call was not run.",
        _ => "The wait did not run its course.",
    };
    Failure::new(cause.kind, format!("{what} {cause}"))
}

/// A callback's output or error as the log holds it, and the blob for a long one.
pub fn callback_result(
    result: Result<String, String>,
) -> Result<(StoredResult, Option<Blob>), Rejection> {
    let is_output = result.is_ok();
    let (Ok(mut text) | Err(mut text)) = result;
    limits::check_result(&text)?;
    let blob = spill(&mut text);
    Ok((if is_output { Ok(text.into()) } else { Err(Failure::new(FailureKind::Tool, text)) }, blob))
}

/// The keys that a store must be able to find a session by. Those of a copied log stay with the
/// session that it was copied from.
pub(crate) fn call_keys(session: &Profile, events: &[Event]) -> Vec<(String, Seq)> {
    let own = events.iter().rev().take_while(|event| !matches!(event.body, E::Detached { .. }));
    let keys = own.filter_map(|event| match &event.body {
        E::ToolCalled { key, defers, remote, .. } if *defers || *remote => {
            Some((stored_call_key(session.tenant.as_ref(), key), event.seq))
        }
        _ => None,
    });
    keys.collect()
}

/// A call's key as a store has it, so that no tenant can look up another's.
pub fn stored_call_key(tenant: Option<&Tenant>, key: &str) -> String {
    tenant.map_or_else(|| key.to_owned(), |tenant| format!("{tenant}/{key}"))
}

impl State {
    /// The suspended calls of the open step.
    pub(crate) fn waits(&self) -> impl Iterator<Item = (PartIndex, &Wait)> {
        let calls = self.step.iter().flat_map(|step| step.unsettled());
        calls.filter_map(|(part, call)| Some((part, call.state.wait()?)))
    }

    /// When a wait ends by itself. A child keeps its own deadline.
    pub(crate) fn deadline_of(&self, wait: &Wait) -> Option<Timestamp> {
        match wait {
            Wait::Time { .. } if self.has_steering_prompt() => Some(Timestamp::EPOCH),
            Wait::Time { until: at, .. } | Wait::Callback { deadline: at, .. } => Some(*at),
            Wait::Worker { deadline, .. } => *deadline,
            _ => None,
        }
    }

    /// The call with this idempotency key, while it has no result.
    pub fn unsettled_call_with(&self, key: &str) -> Option<PartIndex> {
        let mut parts = self.step.iter().flat_map(|step| step.unsettled()).map(|(part, _)| part);
        parts.find(|part| self.call_record(*part).is_some_and(|record| record.key == key))
    }

    /// A key is no secret, so it must not give a result to a call that nobody has approved.
    fn check_takes_callback(&self, part: PartIndex, key: &str) -> Result<(), Rejection> {
        let record = self.call_record(part).filter(|record| record.defers || record.remote);
        let record = record.ok_or_else(|| Rejection::NoCall(key.into()))?;
        let has_started = match self.open_call(part).map(|call| &call.state) {
            Some(CallState::Running) => true,
            Some(CallState::Suspended { on }) => match on {
                Wait::Callback { .. }
                | Wait::Worker { stage: CallStage::Run, claimed: true, .. } => true,
                Wait::Worker { .. } => record.cut_offs > 0,
                _ => false,
            },
            _ => record.cut_offs > 0,
        };
        if record.defers && has_started {
            return Ok(());
        }
        Err(Rejection::Conflict(format!("the call {key} does not wait for a callback")))
    }

    pub(crate) fn was_called_back(&self, part: PartIndex) -> bool {
        self.call_record(part).is_some_and(|it| it.resolved_by == Some(ResolvedBy::Callback))
    }

    pub(crate) fn on_resolved(&mut self, part: PartIndex, by: Option<ResolvedBy>) {
        if let Some(record) = self.call_record_mut(part) {
            record.resolved_by = by;
        }
    }
}

#[cfg(test)]
mod tests;
