//! Callbacks, sleeps, expiries, prompts for later and schedules.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use crate::harness::*;

scenarios![
    a_callback_from_another_process_completes_a_call_after_a_restart,
    a_callback_before_the_suspension_is_kept,
    a_callback_after_a_crash_in_the_tool_beats_an_unknown_outcome,
    a_long_result_is_stored_as_a_blob,
    a_call_can_set_its_own_deadline_for_a_callback,
    a_deadline_passes_while_a_sibling_call_runs,
    a_sleep_holds_no_slot_and_a_steering_prompt_ends_it,
    a_tool_can_tell_why_it_was_cancelled,
    a_question_that_changes_does_not_run_its_tool_again_and_again,
    an_approval_expires_while_no_runtime_is_up,
    a_schedule_fires_once_on_many_nodes,
    a_copy_has_no_waits_schedules_or_keys,
    a_session_without_waits_writes_nothing_about_them,
];

const HOUR: Duration = Duration::from_hours(1);

type Keys = Arc<Mutex<Vec<String>>>;

/// A node with `export`, which notes its key and defers once `gate` is open, and with `sleep`.
async fn node(w: &World, keys: &Keys, gate: &Gate) -> Node {
    let (keys, gate) = (keys.clone(), gate.clone());
    let export = tool_fn("export", "", move |call: Context, _: Value| {
        keys.lock().unwrap().push(call.idempotency_key().into());
        let gate = gate.clone();
        async move {
            gate.pass().await;
            call.defer()
        }
    });
    let sleep =
        tool_fn("sleep", "", |call: Context, _: Value| async move { call.sleep(72 * HOUR) });
    w.node_with(|builder| builder.tool(export.defers(HOUR)).tool(sleep).max_runs(1)).await
}

fn open_gate() -> Gate {
    let gate = Gate::new();
    gate.open();
    gate
}

fn only_key(keys: &Keys) -> String {
    let keys = keys.lock().unwrap();
    assert_eq!(keys.len(), 1, "the tool must run once");
    keys[0].clone()
}

async fn a_callback_from_another_process_completes_a_call_after_a_restart(w: &World) {
    let keys = Keys::default();
    w.script([calls([("export", "")])]);
    let first = node(w, &keys, &open_gate()).await;
    assert_eq!(first.send("go").await.settled().await.unwrap(), None);
    assert_eq!((w.claim().await, w.session.requests().await.unwrap()), (None, Vec::new()));
    w.kill(first).await;
    w.rebuild().await;

    w.observer.resolve(&only_key(&keys), Ok("9 rows")).await.unwrap();
    let second = node(w, &keys, &open_gate()).await;

    assert_eq!(second.session.outcome("go").await.unwrap().text, "done");
    assert_eq!(results(&w.last_request()), ["9 rows"]);
    let key = only_key(&keys);
    assert_eq!(w.observer.resolve(&key, Ok("9 rows")).await, Ok(()));
    let other = w.observer.resolve(&key, Err("9 rows")).await;
    assert_eq!(other, Err(Rejection::ResultConflict(key).into()));
}

async fn a_callback_before_the_suspension_is_kept(w: &World) {
    let (keys, submitted) = (Keys::default(), Gate::new());
    w.script([calls([("export", "")])]);
    let node = node(w, &keys, &submitted).await;
    let receipt = node.send("go").await;
    submitted.reached().await;

    w.observer.resolve(&only_key(&keys), Err("no such table")).await.unwrap();
    submitted.open();

    assert_eq!(receipt.outcome().await.unwrap().text, "done");
    assert_eq!(results(&w.last_request()), ["no such table"]);
    assert_eq!(w.count("recovery.planned").await, 0);
}

async fn a_callback_after_a_crash_in_the_tool_beats_an_unknown_outcome(w: &World) {
    let (keys, submitted) = (Keys::default(), Gate::new());
    w.script([calls([("export", "")])]);
    let first = node(w, &keys, &submitted).await;
    first.send("go").await;
    submitted.reached().await;
    w.kill(first).await;
    let second = node(w, &keys, &open_gate()).await;
    assert_eq!(second.session.settled().await.unwrap().status, Status::Waiting);

    second.runtime.resolve(&only_key(&keys), Ok("9 rows")).await.unwrap();

    second.session.outcome("go").await.unwrap();
    assert_eq!((w.calls().await, keys.lock().unwrap().len()), (vec!["9 rows".into()], 1));
}

async fn a_long_result_is_stored_as_a_blob(w: &World) {
    let (keys, long) = (Keys::default(), "row\n".repeat(50_000));
    w.script([calls([("export", "")])]);
    node(w, &keys, &open_gate()).await.send("go").await.settled().await.unwrap();

    for _ in 0..2 {
        w.observer.resolve(&only_key(&keys), Ok(&long)).await.unwrap();
    }

    let blob = Blob::new(long.into_bytes());
    assert!(w.calls().await[0].contains(blob.id().as_str()));
    assert_eq!(w.session.blob(blob.id()).await.unwrap(), Some(blob));
}

async fn a_deadline_passes_while_a_sibling_call_runs(w: &World) {
    let nap =
        tool_fn(
            "nap",
            "",
            |call: Context, _: Value| async move { call.sleep(Duration::from_secs(2)) },
        );
    w.script([calls([("nap", ""), ("work", "slow")])]);
    let (node, slow) = (w.node_with(|builder| builder.tool(nap)).await, w.jobs.hold("slow"));
    let receipt = node.send("go").await;
    w.until_logged("tool.suspended", 1).await;

    w.clock.advance(Duration::from_secs(2));

    w.until_logged("tool.success", 1).await;
    assert_eq!(w.calls().await, ["The wait is over.", "Running"]);
    slow.open();
    assert_eq!(receipt.outcome().await.unwrap().text, "done");
}

async fn a_sleep_holds_no_slot_and_a_steering_prompt_ends_it(w: &World) {
    w.script([calls([("sleep", "")])]);
    let node = node(w, &Keys::default(), &open_gate()).await;
    node.send("go").await.settled().await.unwrap();
    let until = w.clock.now() + 72 * HOUR;
    let info = w.info().await;
    assert_eq!((info.reason, info.wakes_at), (Some(Reason::Sleep { until }), Some(until)));
    let other = node.runtime.session("other").await.unwrap();
    assert_eq!(other.prompt("Hi").await.unwrap().outcome().await.unwrap().text, "done");

    assert_eq!(node.run("urgent").await.text, "done");

    assert!(results(&w.last_request())[0].contains("259200 seconds early"));
}

async fn a_tool_can_tell_why_it_was_cancelled(w: &World) {
    let (reasons, started) =
        (Arc::new(Mutex::new(Vec::new())), Arc::new(tokio::sync::Notify::new()));
    let (seen, starting) = (reasons.clone(), started.clone());
    let hang = tool_fn("hang", "", move |call: Context, _: Value| {
        let (seen, starting) = (seen.clone(), starting.clone());
        async move {
            assert_eq!(call.cancel_reason(), None);
            starting.notify_one();
            call.cancelled().await;
            seen.lock().unwrap().extend(call.cancel_reason());
            Err::<String, _>(ToolError::new("stopped"))
        }
    });
    let node = w.node_with(|builder| builder.tool(hang.timeout(Duration::from_secs(1)))).await;
    w.script([calls([("hang", "")]), calls([("hang", "")]), calls([("hang", "")])]);

    node.send("go").await;
    started.notified().await;
    w.clock.advance(Duration::from_secs(1));
    started.notified().await;
    node.session.interrupt().await.unwrap();
    node.send("again").await;
    started.notified().await;
    node.runtime.shutdown(Duration::ZERO).await;

    let expected = [CancelReason::Timeout, CancelReason::Interrupt, CancelReason::Shutdown];
    assert_eq!(*reasons.lock().unwrap(), expected);
}

async fn a_question_that_changes_does_not_run_its_tool_again_and_again(w: &World) {
    let runs = Arc::new(Mutex::new(0));
    let counter = runs.clone();
    let fickle = tool_fn("fickle", "", move |call: Context, _: Value| {
        *counter.lock().unwrap() += 1;
        let question = Question::new(format!("Is draft {} fine?", counter.lock().unwrap()));
        async move { call.ask(question).map(str::to_owned) }
    });
    let twice = tool_fn("twice", "", |call: Context, _: Value| async move {
        Ok([call.ask(Question::new("First?"))?, call.ask(Question::new("Second?"))?].concat())
    });
    w.script([calls([("fickle", ""), ("twice", "")])]);
    let node = w.node_with(|builder| builder.tool(fickle).tool(twice)).await;
    let receipt = node.send("go").await;

    while receipt.settled().await.unwrap().is_none() {
        let request = w.session.requests().await.unwrap().remove(0);
        node.runtime.answer(request.id, Answer::text("yes"), "ann").await.unwrap();
    }

    let told = results(&w.last_request());
    assert!(told[0].contains("a different question"), "{told:?}");
    assert_eq!((*runs.lock().unwrap(), told[1].as_str()), (2, "yesyes"));
}

async fn an_approval_expires_while_no_runtime_is_up(w: &World) {
    w.script([calls([("risky", "a")])]);
    let first = w.node_with(|builder| builder.approval_timeout(HOUR)).await;
    assert_eq!(first.send("go").await.settled().await.unwrap(), None);
    let request = w.session.requests().await.unwrap().remove(0);
    w.kill(first).await;
    w.clock.advance(HOUR);

    let late = w.observer.answer(&request.id, Answer::Allow, "ann").await;
    w.recover().await;

    assert_eq!(late, Err(Rejection::AnswerConflict(request.id).into()));
    assert!(results(&w.last_request())[0].contains("expired") && w.jobs.runs().is_empty());
}

async fn a_schedule_fires_once_on_many_nodes(w: &World) {
    let nodes = [w.node().await, w.node().await, w.node().await];
    w.session.set_schedule("daily", "0 9 * * *", "Europe/Paris", "Report").await.unwrap();

    for day in 1..=3 {
        w.clock.set(w.session.schedule("daily").await.unwrap().next);
        futures_util::future::join_all(nodes.iter().map(Node::scan)).await;
        w.until_logged("turn.ended", day).await;
    }

    assert_eq!(user_texts(&w.last_request()), ["Report"; 3]);
    assert_eq!((w.requests(), w.clock.now()), (3, Timestamp::EPOCH + 56 * HOUR));
    let pruned = w.observer.prune(Duration::ZERO, Prune::DryRun).await.unwrap();
    assert_eq!(pruned.deleted, []);
}

async fn a_copy_has_no_waits_schedules_or_keys(w: &World) {
    let keys = Keys::default();
    w.script([calls([("export", ""), ("sleep", "")])]);
    let node = node(w, &keys, &open_gate()).await;
    node.send("go").await.settled().await.unwrap();
    w.session.set_schedule("daily", "@daily", "UTC", "Report").await.unwrap();
    w.session.prompt("Later").after(HOUR).await.unwrap();

    let fork = w.session.fork().id("a-fork").await.unwrap();

    let info = fork.info().await.unwrap();
    assert_eq!((info.status, info.wakes_at), (Status::Idle, None));
    assert_eq!(fork.schedules().await.unwrap(), []);
    w.session.delete().await.unwrap();
    let key = only_key(&keys);
    assert_eq!(w.observer.resolve(&key, Ok("x")).await, Err(Rejection::NoCall(key).into()));
}

async fn a_session_without_waits_writes_nothing_about_them(w: &World) {
    w.script([work("a")]);
    node(w, &Keys::default(), &open_gate()).await.run("go").await;

    let log = w.log().await;
    let data = |name| &log.iter().find(|record| record.name() == name).unwrap().data;
    assert_eq!(*data("tool.called"), format!(r#"{{"part":0,"key":"{}"}}"#, w.jobs.keys("a")[0]));
    assert_eq!(data("tool.success"), r#"{"part":0,"output":{"text":"did a"}}"#);
    assert_eq!((log.len(), w.store.find_call(&w.jobs.keys("a")[0]).await), (15, Ok(None)));
}

async fn a_call_can_set_its_own_deadline_for_a_callback(w: &World) {
    let export =
        tool_fn("export", "", |call: Context, _: Value| async move { call.defer_for(HOUR) });
    w.script([calls([("export", "a")])]);
    let node = w.node_with(|builder| builder.tool(export.defers(24 * HOUR))).await;
    let before = w.clock.now();
    node.send("go").await.settled().await.unwrap();
    let Some(Reason::Callback { deadline, .. }) = node.session.info().await.unwrap().reason else {
        panic!("it does not wait for a callback");
    };
    assert!((before + HOUR..=w.clock.now() + HOUR).contains(&deadline));
}
