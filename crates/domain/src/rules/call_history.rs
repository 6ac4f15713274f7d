//! Reads what became of a call from the log, so that a repeated result or report can be recognized.

use abide_schema::{PartIndex, ResolvedBy};

use crate::{Event, EventBody as E, GuardVerdict, Lookup, Report};

/// Finds how a call and one of its claims ended, in the events from the one that accepted it on.
#[derive(Debug, Default)]
pub struct CallHistory {
    token: Option<String>,
    part: Option<PartIndex>,
    /// Whether the claim with `token` stands after the events so far.
    is_held: bool,
    has_ended: bool,
    found: Lookup,
}

impl CallHistory {
    /// Also follows the claim with this token, if one is given.
    pub fn new(token: Option<&str>) -> Self {
        Self { token: token.map(Into::into), ..Self::default() }
    }

    /// Takes the next event.
    pub fn feed(&mut self, event: Event) {
        let is_ours = |part| !self.has_ended && self.part == Some(part);
        let report = match event.body {
            E::ToolCalled { part, .. } if self.part.is_none() => {
                self.part = Some(part);
                return;
            }
            E::ToolClaimed { part, claim, .. } if is_ours(part) => {
                self.is_held = self.token == Some(claim.token);
                return;
            }
            E::ToolSuccess { part, output, by, .. } if is_ours(part) => self.end(Ok(output), by),
            E::ToolFailed { part, error, by, .. } if is_ours(part) => self.end(Err(error), by),
            E::ToolGuarded { part, verdict, reason, .. } if is_ours(part) => {
                Report::Verdict(GuardVerdict { permission: verdict, reason })
            }
            E::ToolSuspended { part, cut_off: false, .. } if is_ours(part) => Report::Defer(None),
            E::ToolOffered { part, .. } if is_ours(part) => Report::Release,
            E::ToolSuspended { part, .. } | E::ToolRetried { part, .. } if is_ours(part) => {
                Report::Lost
            }
            _ => return,
        };
        if std::mem::take(&mut self.is_held) {
            self.found.claim_end = Some(report);
        }
    }

    /// Returns the report that the call's end stands for.
    fn end(&mut self, result: super::suspension::StoredResult, by: Option<ResolvedBy>) -> Report {
        self.has_ended = true;
        match by {
            Some(ResolvedBy::Worker) => Report::Result(result),
            // The callback has overtaken the worker's news that one would come.
            Some(ResolvedBy::Callback) => {
                self.found.callback = Some(result);
                Report::Defer(None)
            }
            _ => Report::Lost,
        }
    }

    /// Whether it needs no more events.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// What it has found.
    pub fn finish(self) -> Lookup {
        self.found
    }
}
