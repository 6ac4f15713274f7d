//! A guard's verdict on a call. It is in the log before any person is asked, and can only add to
//! what the rules demand.

use abide_schema::{Failure, FailureKind, PartIndex, Permission};
use serde::{Deserialize, Serialize};

use crate::State;

/// What a guard has said about a call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GuardVerdict {
    /// Whether it may run.
    pub permission: Permission,
    /// Why.
    pub reason: Option<String>,
}

impl GuardVerdict {
    /// What the model is told, if the guard has refused the call.
    pub(crate) fn denial(&self) -> Option<Failure> {
        let is_denied = !matches!(self.permission, Permission::Allow | Permission::Ask);
        is_denied.then(|| denied(self.reason.as_deref().unwrap_or("a guard refused it.")))
    }

    /// Whether a person must approve this very call, whatever they have allowed for the session.
    pub(crate) fn asks(&self) -> bool {
        self.permission == Permission::Ask
    }
}

pub(crate) fn denied(why: &str) -> Failure {
    Failure::new(FailureKind::Denied, format!("The call was not run: {why}"))
}

impl State {
    pub(crate) fn on_guarded(&mut self, part: PartIndex, verdict: GuardVerdict) {
        if let Some(record) = self.call_record_mut(part) {
            record.verdict = Some(verdict);
        }
    }

    /// Why a guard has a person decide on this call.
    pub(crate) fn reason_for_asking(&self, part: PartIndex) -> Option<String> {
        self.call_record(part)?.verdict.as_ref().filter(|it| it.asks())?.reason.clone()
    }
}
