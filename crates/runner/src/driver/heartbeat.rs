//! Renews a claim from a task of its own, whatever the tools and the appends are doing.

use std::sync::Arc;

use abide_domain::ports::{Renewal, Token};
use abide_schema::SessionId;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::work::TaskReport;
use crate::shared::Shared;

/// Renews the claim until the handle is dropped.
pub(super) fn start(
    shared: &Arc<Shared>,
    session: SessionId,
    token: Token,
    reports: mpsc::Sender<TaskReport>,
) -> AbortOnDropHandle<()> {
    let period = shared.options.lease / 3;
    let mut next = shared.sleep(period);
    let tasks = &shared.tasks;
    let shared = shared.clone();
    AbortOnDropHandle::new(tasks.spawn(async move {
        loop {
            next.await;
            next = shared.sleep(period);
            let report = match shared.store.renew(&session, token, shared.options.lease).await {
                Ok(Renewal::Renewed) => continue,
                Ok(Renewal::Expired) => TaskReport::LeaseExpired,
                Ok(Renewal::Lost) => TaskReport::ClaimLost,
                Err(error) => {
                    tracing::warn!(%session, %error, "cannot renew the claim");
                    TaskReport::LeaseExpired
                }
            };
            if reports.send(report).await.is_err() {
                return;
            }
        }
    }))
}
