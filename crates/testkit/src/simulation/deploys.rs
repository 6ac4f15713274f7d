//! Demands timely progress: after one or two crashes, and after any wait or deploy, all sessions go
//! on together.
//!
//! Every request and call is held open meanwhile, so a session that waits for another never runs.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use abide_runner::{FailureKind, ProviderError, SessionId};
use serde_json::json;

use super::{Simulation, client};
use crate::{Gate, Promise, Reply, Violation, lock};

const SESSIONS: usize = 4;
const MOVES: usize = 4;
const MAX_CRASHES: usize = 2;
/// Long enough for a run to end and leave a timer.
const RETRY_WAIT: Duration = Duration::from_secs(6);
const AFTER_RETRY: &str = "timely: a retry wait";
/// A lease, the clocks' skew and a poll, with some to spare.
const TIMELY: Duration = Duration::from_secs(7);

/// Holds requests and calls until it is released with the reply that the requests then get.
#[derive(Default)]
pub(super) struct Hold {
    gate: Gate,
    reply: Mutex<Reply>,
}

impl Hold {
    pub(super) async fn pass(self: Arc<Self>) -> Reply {
        self.gate.pass().await;
        lock(&self.reply).clone()
    }
}

impl Simulation {
    /// The world must be healed and at rest.
    pub(super) async fn check_deploys(&self) -> Result<(), Violation> {
        let cluster = &self.cluster;
        let world = &cluster.world;
        self.release(Reply::new(), Some(Arc::default()));
        // The new processes have a slot for each session.
        cluster.living().iter().for_each(|process| process.store.crash());
        cluster.replenish();
        let name = |number| format!("seed{}-deploy{number}", world.seed).parse().ok();
        let sessions: Vec<SessionId> = (0..SESSIONS).filter_map(name).collect();
        for session in &sessions {
            cluster.spawn(client::prompt(cluster.clone(), session.clone(), 1, true));
        }
        self.demand_all_running(&sessions, "their prompts").await?;

        let mut crashes = 0;
        for _ in 0..MOVES {
            let cause = match world.number(0..5) {
                0 | 1 if crashes < MAX_CRASHES => {
                    crashes += 1;
                    cluster.living().iter().for_each(|process| process.store.crash());
                    "timely: a crash"
                }
                2 => {
                    self.release(Reply::new().call("deploy", json!({})), Some(Arc::default()));
                    self.pass(Duration::from_secs(1)).await?;
                    client::unblock_sessions(cluster).await;
                    "timely: an approval"
                }
                // After more errors in a row, only a few sessions would be let through.
                3 if world.times(AFTER_RETRY) == 0 => {
                    let error = ProviderError::new(FailureKind::Transient, "A simulated fault");
                    let reply = Reply::new().error(error.retry_after(RETRY_WAIT));
                    self.release(reply, Some(Arc::default()));
                    self.pass(RETRY_WAIT).await?;
                    AFTER_RETRY
                }
                _ => {
                    for process in cluster.living() {
                        tokio::spawn(async move {
                            process.runtime.shutdown(Duration::ZERO).await;
                            process.store.crash();
                        });
                    }
                    self.pass(Duration::from_secs(1)).await?;
                    "timely: a deploy"
                }
            };
            world.count(cause);
            cluster.replenish();
            self.demand_all_running(&sessions, cause).await?;
        }
        self.release("Done".into(), None);
        Ok(())
    }

    /// Lets go of all that is held, and has `next` hold what comes later.
    fn release(&self, reply: Reply, next: Option<Arc<Hold>>) {
        if let Some(hold) = self.cluster.world.replace_hold(next) {
            *lock(&hold.reply) = reply;
            hold.gate.open();
        }
    }

    async fn demand_all_running(
        &self,
        sessions: &[SessionId],
        cause: &str,
    ) -> Result<(), Violation> {
        self.pass(TIMELY).await?;
        let processes = self.cluster.living();
        let running = Vec::from_iter(processes.iter().flat_map(|it| it.runtime.active()));
        let late = sessions.iter().find(|session| !running.contains(session));
        let fault = format_args!("{late:?} is not running {TIMELY:?} after `{cause}`");
        Promise::Progress.demand(late.is_none(), fault)
    }
}
