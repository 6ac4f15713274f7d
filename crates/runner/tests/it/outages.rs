//! A provider that is down for long: waiting it out, ending the wait, and trying a turn again.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use crate::harness::*;

scenarios![
    outage_of_hours_fails_no_prompt,
    outage_past_the_policy_fails_the_prompt,
    few_of_many_waiting_sessions_probe_the_provider,
    resume_ends_a_retry_wait,
    model_switch_ends_a_retry_wait,
    clock_that_is_set_back_does_not_stretch_a_short_wait,
    clock_that_is_set_back_does_not_stretch_a_stored_wait,
    failed_turn_is_retried_once_for_each_id,
    repeatable_call_with_an_unknown_outcome_runs_again_with_its_key,
    usage_of_a_response_survives_a_crash_during_its_tool,
];

const HOUR: Duration = Duration::from_hours(1);

fn overloaded() -> ProviderError {
    ProviderError::new(FailureKind::Transient, "Overloaded")
}

/// A model that fails until the flag is cleared.
fn failing_model() -> (ScriptedProvider, Arc<AtomicBool>) {
    let is_down = Arc::new(AtomicBool::new(true));
    let flag = is_down.clone();
    let reply = move |_: &_| {
        if flag.load(Ordering::SeqCst) { Reply::new().error(overloaded()) } else { "done".into() }
    };
    (ScriptedProvider::responding(reply), is_down)
}

/// Moves the clock from each retry of `s1` to the next, until `done`.
async fn follow_retries(w: &World, node: &Node, done: impl AsyncFn() -> bool) {
    until(async || {
        if let Some(Reason::Retry { at, .. }) = w.info().await.reason {
            w.clock.set(at.max(w.clock.now()));
        }
        node.scan().await;
        done().await
    })
    .await;
}

async fn outage_of_hours_fails_no_prompt(w: &World) {
    let (model, is_down) = failing_model();
    let slow = |policy: &mut Policy| policy.retry_cap = HOUR / 4;
    let node =
        w.node_with(|builder| builder.provider(model).policy(slow).max_outage(HOUR * 6)).await;
    let first = node.send("first").await;
    w.until_logged("retried", 1).await;
    let second = node.queue("second").await;
    follow_retries(w, &node, async || w.clock.now() > Timestamp::EPOCH + HOUR * 3).await;
    until(async || w.info().await.status == Status::Waiting && w.claim().await.is_none()).await;
    assert!(w.info().await.reason.unwrap().to_string().contains("Overloaded"));

    is_down.store(false, Ordering::SeqCst);
    follow_retries(w, &node, async || second.try_outcome().await.unwrap().is_some()).await;
    for receipt in [first, second] {
        assert_eq!(receipt.outcome().await.unwrap().text, "done");
    }
}

async fn outage_past_the_policy_fails_the_prompt(w: &World) {
    let limit = Duration::from_mins(5);
    let node = w.node_with(|builder| builder.provider(failing_model().0).max_outage(limit)).await;
    let receipt = node.send("go").await;
    follow_retries(w, &node, async || receipt.try_outcome().await.unwrap().is_some()).await;
    assert_eq!(failure_kind(&receipt.outcome().await.unwrap()), Some(FailureKind::Transient));
    assert!(w.clock.now() >= Timestamp::EPOCH + limit);
}

async fn few_of_many_waiting_sessions_probe_the_provider(w: &World) {
    const SESSIONS: usize = 30;
    let (model, is_down) = failing_model();
    let steady = |policy: &mut Policy| policy.retry_base = policy.retry_cap;
    let node = w
        .node_with(|builder| builder.provider(model.clone()).policy(steady).max_outage(HOUR))
        .await;
    for n in 0..SESSIONS {
        node.runtime.session(format!("w{n}")).await.unwrap().prompt("go").await.unwrap();
    }
    let count = async |status| {
        let query = SessionQuery::default().status(status);
        w.observer.sessions(&query).await.unwrap().len()
    };
    let next_round = async |status, sessions| {
        w.clock.advance(Duration::from_secs(30));
        until(async || {
            node.scan().await;
            let rows = w.store.sessions(&SessionQuery::default()).await.unwrap();
            let is_due = rows.iter().any(|row| row.due_at.is_some_and(|at| at <= w.clock.now()));
            !is_due && count(status).await == sessions
        })
        .await;
    };
    until(async || count(Status::Waiting).await == SESSIONS).await;

    for round in 1..=3 {
        next_round(Status::Waiting, SESSIONS).await;
        assert_eq!(model.requests().len(), SESSIONS + round);
    }
    is_down.store(false, Ordering::SeqCst);
    w.clock.advance(Duration::from_secs(30));
    until(async || node.scan().await == 0 && count(Status::Idle).await > 1).await;
    // Those that were skipped while the probe was under way follow at their next retry.
    next_round(Status::Idle, SESSIONS + 1).await;
}

/// A node on which `s1` has been told to come back in a day.
async fn told_to_wait(w: &World, wait: Duration) -> (Node, Receipt) {
    w.script([Reply::new().error(overloaded().retry_after(wait))]);
    let other = ScriptedProvider::new(["from the other".into()]).with_origin("scripted/other");
    let node = w.node_with(|builder| builder.model("other", other)).await;
    let receipt = node.send("go").await;
    w.until_logged("retried", 1).await;
    (node, receipt)
}

async fn resume_ends_a_retry_wait(w: &World) {
    let (node, receipt) = told_to_wait(w, HOUR * 24).await;
    node.session.resume().await.unwrap();
    assert_eq!(receipt.outcome().await.unwrap().text, "done");
}

async fn model_switch_ends_a_retry_wait(w: &World) {
    let (node, receipt) = told_to_wait(w, HOUR * 24).await;
    node.session.switch_model(Some("other")).await.unwrap();
    assert_eq!(receipt.outcome().await.unwrap().text, "from the other");
}

/// Sets the clock back an hour during a wait, and returns how long the wait then takes.
async fn wait_after_setting_back(w: &World, wait: Duration) -> Duration {
    w.clock.advance(HOUR * 2);
    let (node, receipt) = told_to_wait(w, wait).await;
    let set_to = Timestamp::EPOCH + HOUR;
    w.clock.set(set_to);
    until(async || {
        w.clock.advance(Duration::from_millis(250));
        node.scan().await;
        receipt.try_outcome().await.unwrap().is_some()
    })
    .await;
    w.clock.now().since(set_to)
}

async fn clock_that_is_set_back_does_not_stretch_a_short_wait(w: &World) {
    assert!(wait_after_setting_back(w, Duration::from_secs(2)).await < HOUR / 2);
}

async fn clock_that_is_set_back_does_not_stretch_a_stored_wait(w: &World) {
    assert!(wait_after_setting_back(w, Duration::from_secs(20)).await < HOUR / 2);
}

async fn failed_turn_is_retried_once_for_each_id(w: &World) {
    w.script([work("a"), Reply::new().fail(FailureKind::Auth, "No")]);
    let node = w.node().await;
    assert_eq!(node.run("go").await.status, OutcomeStatus::Failed);

    let retry = node.session.retry().id("again").await.unwrap();
    assert_eq!((retry.is_new(), retry.outcome().await.unwrap().text.as_str()), (true, "done"));
    assert!(!w.session.retry().id("again").await.unwrap().is_new());
    assert_eq!(
        (user_texts(&w.last_request()), w.jobs.runs()),
        (vec!["go".into()], vec!["a".into()])
    );
    assert_eq!(w.session.outcome("go").await.unwrap().status, OutcomeStatus::Failed);
    assert_eq!(node.session.retry().await.unwrap_err().kind(), ErrorKind::Conflict);
}

async fn repeatable_call_with_an_unknown_outcome_runs_again_with_its_key(w: &World) {
    let keys = Arc::new(std::sync::Mutex::new(Vec::new()));
    let flaky = |name| {
        let keys = keys.clone();
        tool_fn(name, "", move |call: Context, _: Value| {
            let mut keys = keys.lock().unwrap();
            let is_first = !keys.contains(&call.idempotency_key().to_owned());
            keys.push(call.idempotency_key().to_owned());
            let lost = ToolError::UnknownOutcome("The server died.".into());
            std::future::ready(if is_first { Err(lost) } else { Ok("found") })
        })
    };
    w.script([Reply::new().call("pay", json!({})).call("find", json!({}))]);
    let node =
        w.node_with(|builder| builder.tool(flaky("pay")).tool(flaky("find").repeatable())).await;
    node.run("go").await;
    assert_eq!(w.calls().await, ["UnknownOutcome", "found"]);
    assert_eq!(keys.lock().unwrap().len(), 3);
}

async fn usage_of_a_response_survives_a_crash_during_its_tool(w: &World) {
    w.session.configure(|setup| setup.token_budget = Some(1000)).await.unwrap();
    w.script([work("a").usage(5000, 0)]);
    let (node, running) = (w.node().await, w.jobs.hold("a"));
    node.send("go").await;
    running.reached().await;
    w.until_logged("usage.reported", 1).await;
    w.kill(node).await;
    w.recover().await;

    let info = w.info().await;
    assert_eq!((info.usage.input, info.status, w.requests()), (5000, Status::Parked, 1));
}
