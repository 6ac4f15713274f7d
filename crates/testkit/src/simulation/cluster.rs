//! The processes of a simulation, from their start to their death.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use abide_runner::{Agent, Error, Runtime, SessionId};
use tokio::task::JoinHandle;

use super::{
    agent::{self, Disk, Model, Weather},
    client::{Follower, Waiter},
    link::{LocalClock, Network},
    waits, workers,
    world::World,
};
use crate::{
    FaultStore, Promise, Violation,
    checks::{WatchedProvider, WatchedTool},
    lock,
};

pub(super) struct Cluster {
    pub(super) world: Arc<World>,
    size: usize,
    /// The dead stay, since a machine that is lost gives no proof of its death.
    processes: Mutex<Vec<Arc<Process>>>,
    starts: Mutex<Vec<JoinHandle<()>>>,
    calls: Mutex<Vec<JoinHandle<()>>>,
}

pub(super) struct Process {
    pub(super) runtime: Runtime,
    pub(super) store: FaultStore,
    pub(super) network: Arc<Network>,
    /// One a session: Tokio wakes the waiters of one channel in an order that no seed controls.
    pub(super) waiters: Mutex<BTreeMap<SessionId, Waiter>>,
    pub(super) followers: Mutex<Vec<Follower>>,
}

impl Cluster {
    pub(super) fn new(world: &Arc<World>) -> Arc<Self> {
        let size = world.number(1..4) as usize;
        Arc::new(Self {
            world: world.clone(),
            size,
            processes: Default::default(),
            starts: Default::default(),
            calls: Default::default(),
        })
    }

    pub(super) fn living(&self) -> Vec<Arc<Process>> {
        lock(&self.processes).iter().filter(|it| !it.store.has_crashed()).cloned().collect()
    }

    pub(super) fn any_process(&self) -> Option<Arc<Process>> {
        self.world.pick(&self.living())
    }

    /// A process that is running a session, which is where a mishap does most harm.
    pub(super) fn any_owner(&self) -> Option<Arc<Process>> {
        let mut owners = self.living();
        owners.retain(|process| !process.runtime.active().is_empty());
        self.world.pick(&owners)
    }

    /// Starts a process for each that is missing.
    pub(super) fn replenish(self: &Arc<Self>) {
        let mut starts = lock(&self.starts);
        starts.retain(|start| !start.is_finished());
        for _ in self.living().len() + starts.len()..self.size {
            let cluster = self.clone();
            starts.push(tokio::spawn(async move {
                match Process::start(&cluster.world).await {
                    Ok(process) => lock(&cluster.processes).push(Arc::new(process)),
                    Err(error) => cluster
                        .world
                        .witness
                        .note(Promise::Progress.demand(error.is_retryable(), error)),
                }
            }));
        }
    }

    /// Ends every fault. Half the time no process is left that knows of the current work.
    pub(super) fn heal(self: &Arc<Self>) {
        self.world.heal();
        let restart = self.world.one_in(2);
        for process in self.living() {
            process.store.heal();
            if restart {
                process.store.crash();
            }
        }
        self.replenish();
    }

    /// Runs a user's call, which must end once the faults have.
    pub(super) fn spawn(&self, call: impl Future<Output = ()> + Send + 'static) {
        lock(&self.calls).push(tokio::spawn(call));
    }

    pub(super) fn has_calls_in_flight(&self) -> bool {
        !lock(&self.calls).iter().all(JoinHandle::is_finished)
    }

    /// Whoever waits in a living process has heard all that there is to hear.
    pub(super) fn check_clients(&self) -> Result<(), Violation> {
        self.living().iter().try_for_each(|process| {
            lock(&process.waiters).values().try_for_each(Waiter::check)?;
            lock(&process.followers).iter().try_for_each(Follower::check)
        })
    }
}

impl Process {
    async fn start(world: &Arc<World>) -> Result<Self, Error> {
        let process = world.count("process: start") as usize;
        let network = Arc::new(Network {
            world: world.clone(),
            process,
            down_until: Mutex::default(),
            shaken: Default::default(),
        });
        let store = FaultStore::new(world.store.clone()).through(network.clone());
        let skew = world.millis(0..1500) * u32::from(world.one_in(4));
        let clock = LocalClock { world: world.clone(), store: store.clone(), skew };
        let model = |origin| WatchedProvider {
            provider: Model { clock: clock.clone(), origin },
            witness: world.witness.clone(),
        };
        let entropy = world.clone();
        let mut builder = Runtime::builder(store.clone())
            .provider(model("first"))
            .model("second", model("second"))
            .agent("brief", Agent::new().max_steps(2))
            .agent(workers::AGENT, Agent::new())
            .context(Weather(clock.clone()))
            .files(Disk(clock.clone()))
            .context_window(if world.seed.is_multiple_of(2) { 230 } else { 1000 })
            .policy(|policy| {
                policy.max_recoveries = 3;
                policy.max_retries = 2;
                policy.fallback_for = Duration::from_secs(2);
                policy.max_depth = 3;
                policy.max_children = 2;
                policy.max_descendants = 8;
                policy.approval_timeout = (world.seed % 5 == 4).then_some(Duration::from_secs(3));
                policy.max_outage = world.seed.is_multiple_of(3).then_some(Duration::from_secs(90));
            })
            .lease(Duration::from_secs(3))
            .poll_interval(Duration::from_millis(900))
            .cancel_grace(Duration::from_millis(500))
            .max_runs(if world.hold().is_none() && world.one_in(8) { 1 } else { 100 })
            .entropy(move || entropy.bits())
            .clock(clock.clone());
        if world.seed % 4 == 1 {
            builder = builder.fallback(model("spare")).guard(agent::guard(&clock));
        }
        for tool in agent::tools(&clock).into_iter().chain(waits::tools(&clock)) {
            builder = builder.tool(WatchedTool { tool, witness: world.witness.clone(), process });
        }
        let runtime = builder.start().await?;
        if world.one_in(2) {
            // Its death will be known at once, and not only when its leases end.
            let store = store.clone();
            let runtime = runtime.clone();
            tokio::spawn(async move {
                store.crashed().await;
                runtime.abort().await;
            });
        }
        Ok(Self {
            runtime,
            store,
            network,
            waiters: Default::default(),
            followers: Default::default(),
        })
    }

    /// Makes a call on this process. Its caller hears nothing if the process dies first.
    pub(super) async fn serve<T>(
        &self,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        tokio::select! {
            biased;
            () = self.store.crashed() => Err(Error::ShutDown),
            result = call => result,
        }
    }
}
