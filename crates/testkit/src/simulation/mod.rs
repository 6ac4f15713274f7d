//! The real runner in a made-up world, in which a seed decides everything.
//!
//! [`workload`] and [`client`] say what happens, and judge nothing: the witness does.

mod agent;
mod client;
mod cluster;
mod deploys;
mod link;
mod panics;
mod waits;
mod workers;
mod workload;
mod world;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use abide_domain::Record;
use abide_runner::Clock;
use abide_schema::SessionId;
use tokio::sync::Notify;

use self::{cluster::Cluster, world::World};
use crate::{Counterexample, Promise, Violation};

const MOVES: usize = 40;
/// Once all is healed, the work must finish within this many rounds of this length.
const ROUNDS: usize = 300;
const ROUND: Duration = Duration::from_secs(2);

/// A run of the simulation that kept every promise.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Simulated {
    /// Each session's log.
    pub logs: BTreeMap<SessionId, Vec<Record>>,
    /// How often each kind of user action and fault occurred.
    pub occurrences: BTreeMap<&'static str, u64>,
}

/// Runs several runtimes on one store through what `seed` makes up: prompts and their retries,
/// interrupts, approvals, sleeps, callbacks, schedules, children, workers, provider errors, clock
/// jumps, pauses, crashes, shutdowns and store faults.
/// It then ends all faults and demands that the requested work finishes. One seed in four
/// also demands that sessions go on within seconds of crashes, waits and deploys. Each [`Promise`]
/// is checked throughout.
///
/// A seed always gives the same run. It blocks on a Tokio runtime of its own, so call it from a
/// plain `#[test]`. To hear of a task that panics, it wraps the process's panic hook.
///
/// ```
/// let run = abide_testkit::simulate(7).unwrap();
/// assert_eq!(run, abide_testkit::simulate(7).unwrap());
/// ```
pub fn simulate(seed: u64) -> Result<Simulated, Box<Counterexample>> {
    let world = World::new(seed);
    let idle = Arc::new(Notify::new());
    let mut tokio = tokio::runtime::Builder::new_current_thread();
    let on_idle = idle.clone();
    let result = match tokio.on_thread_park(move || on_idle.notify_waiters()).build() {
        Ok(tokio) => panics::forbid(|| {
            tokio.block_on(Simulation { cluster: Cluster::new(&world), idle }.run())
        }),
        Err(error) => Err(Promise::Progress.broken(format_args!("cannot start Tokio: {error}"))),
    };
    let logs = world.witness.logs();
    match world.witness.verdict().and(result) {
        Ok(()) => Ok(Simulated { logs, occurrences: world.occurrences() }),
        Err(violation) => Err(Box::new(Counterexample {
            circumstance: format!("the seed {seed}"),
            violation,
            logs,
        })),
    }
}

struct Simulation {
    cluster: Arc<Cluster>,
    /// Rung when no task can go on.
    idle: Arc<Notify>,
}

impl Simulation {
    async fn run(self) -> Result<(), Violation> {
        let cluster = &self.cluster;
        let world = &self.cluster.world;
        cluster.replenish();
        workers::start(cluster);
        for _ in 0..MOVES {
            self.pass(world.gap()).await?;
            workload::make_move(cluster);
        }
        cluster.heal();
        self.finish().await?;
        if world.one_in(4) {
            self.check_deploys().await?;
            self.finish().await?;
        }
        // Those who wait in another process than the owner's learn at its next poll.
        self.pass(ROUND).await?;
        cluster.check_clients()?;
        world.witness.check_replay().await
    }

    /// Nobody helps a session that is due. One at rest gets what it says that it needs.
    async fn finish(&self) -> Result<(), Violation> {
        let cluster = &self.cluster;
        let world = &self.cluster.world;
        for _ in 0..ROUNDS {
            self.pass(ROUND).await?;
            cluster.replenish();
            waits::remove_schedules(cluster);
            match world.witness.next_due().await.map_err(|it| Promise::Replay.broken(it))? {
                Some(due) => world.clock.set(due.max(world.clock.now())),
                None if cluster.has_calls_in_flight() || world.witness.awaits_worker() => {}
                None => {
                    world.witness.check_rest().await?;
                    if !client::unblock_sessions(cluster).await {
                        return Ok(());
                    }
                }
            }
        }
        Err(Promise::Progress.broken("a session is stuck, long after the last fault"))
    }

    /// Lets time pass, from one deadline to the next, and only while no task can go on.
    async fn pass(&self, duration: Duration) -> Result<(), Violation> {
        let World { clock, witness, .. } = &*self.cluster.world;
        let end = clock.now() + duration;
        loop {
            self.idle.notified().await;
            witness.verdict()?;
            if clock.now() >= end {
                return Ok(());
            }
            clock.set(clock.deadlines().first().map_or(end, |next| end.min(*next)));
        }
    }
}
