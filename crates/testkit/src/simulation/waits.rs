//! Tools that sleep, defer and delegate, and what users and services do about them.

use std::{sync::Arc, time::Duration};

use abide_runner::{Context, ErrorKind, FnTool, SessionId, Task, ToolError, ToolOutput, tool_fn};
use serde_json::Value;

use super::{
    agent::work,
    client::{Visit, call},
    cluster::Cluster,
    link::LocalClock,
};
use crate::lock;

pub(super) const TOOLS: [&str; 6] = ["sleep", "export", "upload", "task", "task", "task"];
/// Short enough to race with callbacks and interrupts.
const CALLBACK_TIME: Duration = Duration::from_secs(2);

pub(super) fn tools(clock: &LocalClock) -> [FnTool; 4] {
    let (sleeper, parent) = (clock.world.clone(), clock.world.clone());
    let sleep =
        move |call: Context, _: Value| std::future::ready(call.sleep(sleeper.millis(0..4000)));
    let task = move |call: Context, _: Value| {
        let mut task = Task::new("Do your share");
        if parent.one_in(4) {
            task = task.timeout(parent.millis(0..3000));
        }
        std::future::ready(call.delegate(if parent.one_in(5) { task.agent("brief") } else { task }))
    };
    let deferring = |name| {
        let clock = clock.clone();
        tool_fn(name, "", move |call, _: Value| submit(clock.clone(), call)).defers(CALLBACK_TIME)
    };
    [
        tool_fn("sleep", "", sleep).repeatable(),
        tool_fn("task", "", task).repeatable().delegates(),
        deferring("export"),
        deferring("upload").repeatable(),
    ]
}

/// The service knows the job before the tool returns, so its callback can come first.
async fn submit(clock: LocalClock, call: Context) -> Result<ToolOutput, ToolError> {
    lock(&clock.world.jobs).push((call.session_id().clone(), call.idempotency_key().into()));
    work(clock, call.clone(), false).await?;
    call.defer()
}

/// Gives one of the latest jobs one of two results, so that some are repeats and some conflicts.
pub(super) fn call_back(cluster: &Arc<Cluster>, _: SessionId) {
    let world = cluster.world.clone();
    let job = lock(&world.jobs).iter().rev().nth(world.number(0..2) as usize).cloned();
    let Some((id, key)) = job.filter(|(id, _)| world.witness.length(id) > 0) else { return };
    let output = if world.one_in(3) { "Partly done" } else { "All done" };
    call(cluster, id.clone(), move |runtime, _| async move {
        let visit = Visit::begin(&world, &id);
        match runtime.resolve(&key, Ok(output)).await {
            Ok(()) if !visit.is_over() => world.witness.acknowledge_result(&id, &key, output),
            // The call was that of an earlier session with this id.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            result => return result,
        }
        Ok(())
    });
}

pub(super) fn prompt_for_later(cluster: &Arc<Cluster>, id: SessionId) {
    let delay = cluster.world.millis(0..5000);
    call(cluster, id, move |_, session| async move {
        session.prompt("Later").after(delay).await.map(drop)
    });
}

pub(super) fn schedule(cluster: &Arc<Cluster>, id: SessionId) {
    let cron = format!("*/{} * * * * *", cluster.world.number(1..4));
    call(cluster, id, move |_, session| async move {
        session.set_schedule("often", &cron, "UTC", "Again").await.map(drop)
    });
}

/// Removes every schedule, so that the work has an end.
pub(super) fn remove_schedules(cluster: &Cluster) {
    let witness = &cluster.world.witness;
    for id in witness.sessions() {
        for name in witness.schedules(&id) {
            call(
                cluster,
                id.clone(),
                |_, session| async move { session.remove_schedule(&name).await },
            );
        }
    }
}
