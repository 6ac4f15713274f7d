//! A call that a worker runs. It is offered on a queue and claimed, and the claim then ends once.
//!
//! ```text
//! deferred ──▶ offered ──▶ claimed ──result──▶ settled
//!    ▲            ▲           │ └─────defer──▶ waiting for a callback
//!    │            └─release───┤
//!    └──verdict, or a lost────┘
//!       repeatable call
//! ```
//!
//! A claim is in the log before its worker learns of it, so an unclaimed call has not started.
//! Leases are outside the log: the runner says when a worker is lost.

use std::time::Duration;

use abide_schema::{
    CallStage, ClaimedCall, Failure, FailureKind, PartIndex, ResolvedBy, Timestamp, ToolOutput,
    Wait,
};
use serde::{Deserialize, Serialize};

use crate::{
    Decision, Effect, Event, EventBody as E, GuardVerdict, Lookup, Rejection, State, WorkerClaim,
    ports::{RemoteCall, WorkerLease},
    rules::{call, deadline, definition, guard},
    text::parse_arguments,
};

/// How often a repeatable call is offered again, since it may be what kills its workers.
const MAX_LOST_WORKERS: u32 = 5;
/// How often a call can be claimed and then not started, before it fails.
const MAX_CLAIMS: u32 = 20;

/// A worker's request for calls.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClaimRequest {
    /// Its idempotency key.
    pub id: String,
    /// The worker's name.
    pub worker: Option<String>,
    /// How long a claim lasts without a heartbeat.
    pub lease: Duration,
}

/// News of a claim.
#[derive(Debug, Clone, PartialEq)]
pub enum Report {
    /// What the tool is doing. It is the only report that does not end the claim.
    Progress(String),
    /// The call's output, or its error.
    Result(Result<ToolOutput, Failure>),
    /// A callback gives the result, within this long or else the time that the tool has declared.
    Defer(Option<Duration>),
    /// The end of the guard stage.
    Verdict(GuardVerdict),
    /// The worker has not started, and will not.
    Release,
    /// The lease is over, or the worker is known to be dead.
    Lost,
}

/// What the log knows of a remote call's latest offer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Offer {
    time: Timestamp,
    /// How long it may wait for a worker, and then run.
    timeout: Option<Duration>,
    /// The latest claim with its time. The call's state says whether it still stands.
    claim: Option<(WorkerClaim, Timestamp)>,
    /// How often the call has been claimed, in all its offers.
    claims: u32,
}

/// A call that waits for a worker.
struct OfferedCall<'a> {
    part: PartIndex,
    key: &'a str,
    tool: &'a str,
    arguments: &'a str,
    queue: &'a str,
    stage: CallStage,
    offer: &'a Offer,
}

impl OfferedCall<'_> {
    fn claim(&self) -> Option<&WorkerClaim> {
        self.offer.claim.as_ref().map(|(claim, _)| claim)
    }
}

impl Decision {
    pub(crate) fn offer(
        &mut self,
        part: PartIndex,
        queue: String,
        stage: CallStage,
        timeout: Option<Duration>,
    ) {
        let deadline = timeout.map(|limit| deadline::after(self.now.time, limit));
        self.emit(E::ToolOffered { part, queue, stage, deadline });
    }

    /// Claims those of the calls with these keys that are still on offer.
    pub(crate) fn claim_calls(&mut self, request: &ClaimRequest, keys: &[String]) {
        for key in keys {
            let Some(call) = self.live_call(key).filter(|call| call.claim().is_none()) else {
                continue;
            };
            let part = call.part;
            let deadline = call.offer.timeout.map(|limit| deadline::after(self.now.time, limit));
            let claim = WorkerClaim {
                request: request.id.clone(),
                worker: request.worker.clone(),
                token: format!("{:032x}", self.unique_bits()),
                lease_ms: request.lease.as_millis().try_into().unwrap_or(u64::MAX),
            };
            self.emit(E::ToolClaimed { part, claim, deadline });
        }
    }

    /// Takes a report from the claim with `token`. Once that claim is over, only a repeat of the
    /// report that ended it is accepted.
    pub(crate) fn take_report(
        &mut self,
        key: &str,
        token: &str,
        report: &Report,
        lookup: &Lookup,
    ) -> Result<(), Rejection> {
        let held = self.live_call(key).filter(|it| it.claim().is_some_and(|it| it.token == token));
        let Some(OfferedCall { part, stage, .. }) = held else {
            return match (report, &lookup.claim_end) {
                (Report::Lost, _) | (Report::Defer(_), Some(Report::Defer(_))) => Ok(()),
                (_, Some(end)) if end == report => {
                    self.effects.push(Effect::Wake);
                    Ok(())
                }
                _ => Err(Rejection::ResultConflict(key.into())),
            };
        };
        match (stage, report) {
            (_, Report::Progress(text)) => self.record_progress(part, text),
            (_, Report::Release) | (CallStage::Guard, Report::Lost) => self.offer_again(key),
            (CallStage::Guard, Report::Verdict(GuardVerdict { permission, reason })) => {
                self.emit(E::ToolGuarded {
                    part,
                    verdict: *permission,
                    reason: reason.clone(),
                    by_worker: true,
                });
                self.effects.push(Effect::Wake);
            }
            (CallStage::Guard, _) => {
                let message = format!("the call {key} needs a verdict before it can run");
                return Err(Rejection::Conflict(message));
            }
            (_, Report::Verdict(_)) => {
                let message = format!("the call {key} was claimed to be run, and needs a result");
                return Err(Rejection::Conflict(message));
            }
            (_, Report::Result(result)) => self.resolve(part, result.clone(), ResolvedBy::Worker),
            (_, Report::Defer(limit)) => {
                let undeclared = || Rejection::Conflict("the call's tool does not defer".into());
                let on = self.callback_from_worker(part, *limit).ok_or_else(undeclared)?;
                self.emit(E::ToolSuspended { part, on, cut_off: false });
            }
            (_, Report::Lost) => self.recover_remote_call(part),
        }
        Ok(())
    }

    /// The call, unless its time is up. The log may not have the expiry yet.
    fn live_call(&self, key: &str) -> Option<OfferedCall<'_>> {
        let call = self.state.offered_calls().find(|call| call.key == key)?;
        (!self.is_past_deadline(call.part)).then_some(call)
    }

    /// For a claim that has had no effect.
    fn offer_again(&mut self, key: &str) {
        let Some(OfferedCall { part, queue, stage, offer, .. }) = self.live_call(key) else {
            return;
        };
        if offer.claims < MAX_CLAIMS {
            self.offer(part, queue.into(), stage, offer.timeout);
        } else {
            let why = format!("workers claimed it {MAX_CLAIMS} times, and none started it.");
            let error = self.state.unless_cut_off(part, guard::denied(&why));
            self.resolve(part, Err(error), ResolvedBy::LostWorker);
        }
    }

    /// The worker may have run the call. It is repeated only if its tool was repeatable when it was
    /// called, and still is.
    fn recover_remote_call(&mut self, part: PartIndex) {
        let state = &self.state;
        let tool = state.open_call(part).and_then(|call| state.remote_tool(&call.name));
        let may_repeat = tool.is_some_and(|tool| tool.repeatable)
            && state
                .call_record(part)
                .is_some_and(|record| record.repeatable && record.cut_offs < MAX_LOST_WORKERS);
        if may_repeat {
            self.emit(E::ToolRetried { part, cause: "Its worker was lost.".into() });
            self.effects.push(Effect::Wake);
        } else if let Some(on) = self.callback_from_worker(part, None) {
            self.emit(E::ToolSuspended { part, on, cut_off: true });
        } else {
            self.resolve(part, Err(call::unknown_outcome()), ResolvedBy::LostWorker);
        }
    }

    fn callback_from_worker(&self, part: PartIndex, limit: Option<Duration>) -> Option<Wait> {
        let tool = self.state.remote_tool(&self.state.open_call(part)?.name);
        self.callback_within(part, limit.unwrap_or_else(|| definition::callback_timeout(tool)))
    }
}

/// What the model is told of a call whose worker did not come, or did not finish, in time.
pub(crate) fn timed_out(stage: CallStage, claimed: bool) -> Failure {
    let message = match (stage, claimed) {
        (CallStage::Run, true) => {
            format!("The call ran past its time limit.\n{}", call::unknown_outcome())
        }
        (_, true) => "The call was not run: its guard gave no verdict in time.".into(),
        (_, false) => "The call was not run: no worker took it within its time limit.".into(),
    };
    Failure::new(FailureKind::Timeout, message)
}

impl State {
    /// An interrupt has already won against every worker.
    fn offered_calls(&self) -> impl Iterator<Item = OfferedCall<'_>> {
        self.waits().filter(|_| !self.stopping).filter_map(|(part, wait)| {
            let Wait::Worker { queue, stage, .. } = wait else { return None };
            let call = self.open_call(part)?;
            let record = self.call_record(part)?;
            Some(OfferedCall {
                part,
                key: &record.key,
                tool: &call.name,
                arguments: &call.arguments,
                queue,
                stage: *stage,
                offer: record.offer.as_ref()?,
            })
        })
    }

    /// The calls that the request with this id has claimed, and that it still holds.
    pub fn calls_claimed_by(&self, request: &str) -> Vec<ClaimedCall> {
        let claimed = |call: OfferedCall| {
            let token = call.claim().filter(|claim| claim.request == request)?.token.clone();
            let session = self.profile.id.clone();
            let mut claimed =
                ClaimedCall::new(call.key.into(), call.stage, session, call.tool.into(), token);
            claimed.input = parse_arguments(call.arguments).ok()?;
            claimed.tenant.clone_from(&self.profile.tenant);
            claimed.attributes.clone_from(&self.profile.attributes);
            Some(claimed)
        };
        self.offered_calls().filter_map(claimed).collect()
    }

    /// Whether the claim with `token` stands, as far as the log says.
    pub fn has_claim(&self, token: &str) -> bool {
        self.offered_calls().any(|call| call.claim().is_some_and(|claim| claim.token == token))
    }

    /// What a store must know for workers to find the session's calls, and to renew their claims.
    pub(crate) fn remote_calls(&self) -> Vec<RemoteCall> {
        let row = |call: OfferedCall| RemoteCall {
            session: self.profile.key(),
            key: call.key.into(),
            pool: self.profile.pool.clone(),
            queue: call.queue.into(),
            tool: call.tool.into(),
            offered_at: call.offer.time,
            lease: call
                .offer
                .claim
                .clone()
                .map(|(claim, renewed_at)| WorkerLease { claim, renewed_at }),
        };
        self.offered_calls().map(row).collect()
    }

    pub(crate) fn on_offered(&mut self, event: &Event, part: PartIndex, end: Option<Timestamp>) {
        if let Some(record) = self.call_record_mut(part) {
            record.offer = Some(Offer {
                time: event.time,
                timeout: end.map(|end| end.since(event.time)),
                claim: None,
                claims: record.offer.as_ref().map_or(0, |earlier| earlier.claims),
            });
        }
    }

    pub(crate) fn on_claimed(&mut self, event: &Event, part: PartIndex, claim: &WorkerClaim) {
        if let Some(offer) = self.call_record_mut(part).and_then(|record| record.offer.as_mut()) {
            offer.claim = Some((claim.clone(), event.time));
            offer.claims = offer.claims.saturating_add(1);
        }
    }
}

#[cfg(test)]
mod tests;
