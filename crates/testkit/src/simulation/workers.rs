//! Workers, which claim calls through any process. They die, pause and lose responses.

use std::{sync::Arc, time::Duration};

use abide_runner::{
    CallClaim, CallStage, ClaimedCall, Clock, Definition, EffectClass, Error, ErrorKind,
    OpenSession, Permission, RemoteTool, Runtime, SessionId, SubagentDefinition,
};
use futures_util::future::join_all;
use serde_json::Map;

use super::{
    client::{Visit, call},
    cluster::Cluster,
    world::World,
};
use crate::{Promise, checks::ProcessId, lock};

pub(super) const TOOLS: [&str; 6] = ["pay", "pay", "find", "screen", "render", "helper"];
/// The agent that gives a session with a definition the runtime's tools too.
pub(super) const AGENT: &str = "whole";
const WORKERS: usize = 2;
const LEASE: Duration = Duration::from_secs(2);
const HEARTBEAT: Duration = Duration::from_millis(600);
const RETRY_PAUSE: Duration = Duration::from_millis(300);
/// A worker is none of the runtimes.
const PROCESS: ProcessId = ProcessId::MAX;

fn definition(system: &str) -> Definition {
    let [pay, mut find, mut screen, mut render] =
        ["pay", "find", "screen", "render"].map(|name| RemoteTool::new(name, "", Map::new()));
    find.repeatable = true;
    find.timeout_ms = Some(6000);
    screen.guarded = true;
    render.defers = true;
    render.callback_timeout_ms = Some(2000);
    let mut helper = SubagentDefinition::new("helper", "");
    helper.tools = vec!["pay".into(), "find".into()];
    helper.input_schema = Some(Map::new());
    let mut definition = Definition::new([pay, find, screen, render]);
    definition.subagents.push(helper);
    definition.system = Some(system.into());
    definition
}

/// Begins to open a session, which has a definition if the world has workers.
pub(super) fn open(world: &World, runtime: &Runtime, id: &SessionId) -> OpenSession {
    let open = runtime.session(id);
    if world.has_workers() { open.agent(AGENT).definition(definition("Be kind")) } else { open }
}

pub(super) fn redefine(cluster: &Arc<Cluster>, id: SessionId) {
    let mut definition = definition("Be quick");
    if cluster.world.one_in(3) {
        definition.tools.pop();
    }
    call(cluster, id, |_, session| async move { session.define(definition).await });
}

/// Starts the workers, which last as long as the simulation.
pub(super) fn start(cluster: &Arc<Cluster>) {
    for number in (0..WORKERS).filter(|_| cluster.world.has_workers()) {
        let cluster = cluster.clone();
        tokio::spawn(async move {
            for life in 0.. {
                Worker { cluster: &cluster, name: format!("w{number}.{life}") }.live().await;
            }
        });
    }
}

struct Worker<'a> {
    cluster: &'a Cluster,
    name: String,
}

/// The worker has died, and all its calls with it.
struct Died;

impl Worker<'_> {
    async fn live(&self) {
        let world = &self.cluster.world;
        for request in 0.. {
            let id = format!("{}.{request}", self.name);
            let claim = |runtime: Runtime| {
                let claim = runtime.claim_calls(&id).worker(&self.name).limit(3).lease(LEASE);
                claim.wait(Duration::from_secs(5)).into_future()
            };
            let calls = self.request(claim).await.unwrap_or_default();
            let ends = join_all(calls.iter().map(|call| self.serve(call))).await;
            if ends.iter().any(Result::is_err) {
                break;
            }
        }
        if world.one_in(2) {
            world.count("worker: proven dead");
            self.request(|runtime| async move { runtime.end_claims_of(&self.name).await }).await;
        }
    }

    async fn serve(&self, call: &ClaimedCall) -> Result<(), Died> {
        let world = &self.cluster.world;
        let visit = Visit::begin(world, &call.session);
        if call.stage == CallStage::Guard {
            self.work(call).await?;
            let verdicts =
                [Permission::Allow, Permission::Allow, Permission::Ask, Permission::Deny];
            let verdict = world.pick(&verdicts).unwrap_or(Permission::Deny);
            self.report(call, |claim| async move {
                claim
                    .verdict(abide_runner::GuardVerdict::new(verdict, Some("Why not".into())))
                    .await
            })
            .await;
            return Ok(());
        }
        if world.one_in(10) {
            world.count("worker: call released");
            self.report(call, |claim| async move { claim.release().await }).await;
            return Ok(());
        }
        let effect =
            if call.tool == "find" { EffectClass::Repeatable } else { EffectClass::Unsafe };
        world.witness.begin_call(PROCESS, &call.session, &call.id, effect);
        if call.tool == "render" {
            lock(&world.jobs).push((call.session.clone(), call.id.clone()));
        }
        self.work(call).await?;
        if call.tool == "render" {
            self.report(call, |claim| async move { claim.defer(None).await }).await;
            return Ok(());
        }
        let output = &format!("Done under {}", call.token);
        let taken = self.report(call, |claim| async move { claim.finish(Ok(output)).await }).await;
        world.count(if taken.is_some() {
            "worker: result taken"
        } else {
            "worker: result refused"
        });
        if taken.is_some() && !visit.is_over() {
            world.witness.acknowledge_result(&call.session, &call.id, output);
        }
        Ok(())
    }

    /// Takes a while, with heartbeats. It goes on after a cancellation, as a careless tool would.
    async fn work(&self, call: &ClaimedCall) -> Result<(), Died> {
        let world = &self.cluster.world;
        self.sleep(world.millis(0..200)).await;
        for _ in 0..if world.one_in(4) { world.number(1..6) } else { 0 } {
            let progress = world.one_in(2).then_some("Working");
            self.report(call, |claim| async move { claim.heartbeat(progress).await }).await;
            self.sleep(HEARTBEAT).await;
        }
        if world.strikes("worker: pause", 12) {
            self.sleep(world.millis(1000..8000)).await;
        }
        if world.strikes("worker: death", 12) { Err(Died) } else { Ok(()) }
    }

    async fn report<T, Fut>(&self, call: &ClaimedCall, send: impl Fn(CallClaim) -> Fut) -> Option<T>
    where
        Fut: Future<Output = Result<T, Error>>,
    {
        let send = &send;
        self.request(|runtime| async move {
            send(runtime.find_claim(&call.id, &call.token).await?).await
        })
        .await
    }

    /// Repeats a request until an answer arrives. `None` is a refusal.
    async fn request<T, Fut>(&self, send: impl Fn(Runtime) -> Fut) -> Option<T>
    where
        Fut: Future<Output = Result<T, Error>>,
    {
        let world = &self.cluster.world;
        loop {
            if let Some(process) = self.cluster.any_process() {
                match process.serve(send(process.runtime.clone())).await {
                    Ok(_) if world.strikes("worker: response lost", 10) => {}
                    Ok(answer) => return Some(answer),
                    Err(error) => match error.kind() {
                        ErrorKind::Unavailable | ErrorKind::Store => {}
                        ErrorKind::Conflict | ErrorKind::NotFound => return None,
                        _ => world.witness.note(Err(Promise::Progress.broken(error))),
                    },
                }
            }
            self.sleep(RETRY_PAUSE).await;
        }
    }

    async fn sleep(&self, duration: Duration) {
        self.cluster.world.clock.sleep(duration).await;
    }
}
