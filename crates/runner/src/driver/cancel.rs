//! Telling calls to stop, and why.

use std::sync::{Arc, OnceLock};

use abide_domain::ports::CancelReason;
use tokio_util::sync::CancellationToken;

/// Cancels a run's calls together. The first reason stands.
#[derive(Clone, Default)]
pub(super) struct Cancellation {
    token: CancellationToken,
    reason: Arc<OnceLock<CancelReason>>,
}

impl Cancellation {
    pub(super) fn cancel(&self, reason: CancelReason) {
        self.reason.get_or_init(|| reason);
        self.token.cancel();
    }

    /// The cancellation of one call, which can also time out by itself.
    pub(super) fn for_call(&self) -> CallCancellation {
        CallCancellation {
            token: self.token.child_token(),
            run: self.clone(),
            own: OnceLock::new(),
        }
    }
}

pub(super) struct CallCancellation {
    token: CancellationToken,
    run: Cancellation,
    own: OnceLock<CancelReason>,
}

impl CallCancellation {
    pub(super) fn time_out(&self) {
        self.own.get_or_init(|| CancelReason::Timeout);
        self.token.cancel();
    }

    pub(super) async fn cancelled(&self) {
        self.token.cancelled().await;
    }

    pub(super) fn reason(&self) -> Option<CancelReason> {
        self.own.get().or(self.run.reason.get()).copied()
    }
}
