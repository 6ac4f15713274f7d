//! The scripts with waits and children.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use abide_runner::{
    Answer, BoxError, CallState, Context, FailureKind, FnTool, MessageBody, MessageKind, Runtime,
    Session, Task, Timestamp, tool_fn,
};
use serde_json::Value;

use super::{agent, ensure, has_its_answer, reply, tool};
use crate::{Scenario, lock};

const HOUR: Duration = Duration::from_hours(1);

fn sleep() -> FnTool {
    tool_fn("sleep", "", |call: Context, _: Value| async move { call.sleep(24 * HOUR) })
        .repeatable()
}

fn delegate(name: &str, task: Task) -> FnTool {
    let run = move |call: Context, _: Value| std::future::ready(call.delegate(task.clone()));
    tool_fn(name, "", run).repeatable().delegates()
}

/// How each call of `tool` ended, leaving out those that a crash cut off before they could start.
async fn results(
    session: &Session,
    tool: &str,
) -> Result<Vec<Result<String, FailureKind>>, BoxError> {
    let mut results = Vec::new();
    for message in session.transcript().await? {
        let MessageBody::Assistant(step) = message.body else { continue };
        for call in step.calls().filter(|call| call.name == tool) {
            match &call.state {
                CallState::Completed { output } => results.push(Ok(output.text.clone())),
                CallState::Failed { error } if error.kind == FailureKind::Restart => {}
                CallState::Failed { error } => results.push(Err(error.kind)),
                _ => return Err("a call has no result".into()),
            }
        }
    }
    Ok(results)
}

pub async fn sleeps_and_expiries_survive_any_crash() -> Scenario {
    let check = async |_, session: Session| {
        let denied =
            results(&session, "expiring").await?.iter().all(|it| *it == Err(FailureKind::Denied));
        ensure(denied, "a call that nobody approved was not denied")?;
        ensure(results(&session, "sleep").await?.iter().all(Result::is_ok), "a sleep failed")
    };
    agent(reply)
        .tool(sleep())
        .tool(tool("expiring").needs_approval().approval_timeout(HOUR))
        .prompt("Use sleep expiring")
        .prompt("Use sleep")
        .while_waiting()
        .prompt("Wake up")
        .act(check)
        .act(has_its_answer)
}

pub async fn callbacks_survive_any_crash() -> Scenario {
    let jobs = Arc::new(Mutex::new(BTreeSet::new()));
    let (submitted, known) = (jobs.clone(), jobs.clone());
    let export = tool_fn("export", "", move |call: Context, _: Value| {
        lock(&submitted).insert(call.idempotency_key().to_owned());
        async move { call.defer() }
    });
    let forgotten = tool_fn("forgotten", "", |call: Context, _: Value| async move { call.defer() });
    let check = async move |_, session: Session| {
        let done = results(&session, "export").await?.into_iter().flatten().count();
        ensure(done == lock(&jobs).len(), "a job was submitted, and its result is not the call's")?;
        let timed_out = results(&session, "forgotten").await?.iter().all(Result::is_err);
        ensure(timed_out, "a call succeeded with no callback")
    };
    agent(reply)
        .tool(export.defers(HOUR))
        .tool(forgotten.defers(HOUR))
        .calling_back(move |key| lock(&known).contains(key).then(|| Ok("Exported".into())))
        .prompt("Use export forgotten")
        .act(check)
        .act(has_its_answer)
}

pub async fn prompts_for_later_and_schedules_survive_any_crash() -> Scenario {
    let set_up = async |_, session: Session| {
        session.set_schedule("daily", "0 9 * * *", "UTC", "Report").await?;
        session.prompt("Later").id("later").at(Timestamp::EPOCH + HOUR).await?;
        Ok(())
    };
    let check = async |_, session: Session| {
        let transcript = session.transcript().await?;
        let prompts = transcript.iter().filter(|it| it.body.kind() == MessageKind::User).count();
        ensure(prompts == 2, "three missed firings and a prompt for later are not two prompts")
    };
    agent(reply).act(set_up).pass_time(72 * HOUR).act(check).act(has_its_answer)
}

fn tree() -> Scenario {
    agent(reply)
        .tool(sleep())
        .tool(delegate("manager", Task::new("Use worker")))
        .tool(delegate("worker", Task::new("Use deploy")))
        .tool(delegate("hurried", Task::new("Use sleeper").timeout(HOUR)))
        .tool(delegate("sleeper", Task::new("Use sleep")))
        .configure(|runtime| runtime.max_runs(1))
}

/// Each call has begun one child, and each child's answer is its call's result.
async fn has_all_answers(runtime: Runtime, session: Session) -> Result<(), BoxError> {
    let mut parent = Some(session);
    for tool in ["manager", "worker"] {
        let Some(session) = parent.take() else { break };
        let children = session.children(None, 9).await?;
        let answers = vec![Ok("Done".to_owned()); children.len()];
        ensure(results(&session, tool).await? == answers, "the calls and the children differ")?;
        if let Some(child) = children.first() {
            parent = Some(runtime.find(&child.profile.id).await?);
        }
    }
    Ok(())
}

pub async fn a_tree_survives_any_crash() -> Scenario {
    tree().answering(|_| Answer::Allow).prompt("Use manager").act(has_all_answers)
}

pub async fn the_interrupt_of_a_tree_survives_any_crash() -> Scenario {
    let check = async |runtime: Runtime, session: Session| {
        let slept = results(&session, "sleeper").await?.iter().any(Result::is_ok);
        let requests = runtime.requests(&Default::default()).await?;
        ensure(requests.is_empty() && !slept, "a child went on after the interrupt")
    };
    tree().prompt("Use sleeper worker").while_waiting().interrupt().act(check)
}

pub async fn the_deadline_of_a_child_survives_any_crash() -> Scenario {
    let check = async |_, session: Session| {
        for child in session.children(None, 9).await? {
            ensure(
                child.time_updated < Timestamp::EPOCH + 2 * HOUR,
                "a child outlived its deadline",
            )?;
        }
        Ok(())
    };
    tree().prompt("Use hurried").act(check).act(has_its_answer)
}
