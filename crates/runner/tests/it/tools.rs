//! Local calls: each starts behind its event, and is settled before its step is.

use std::time::Duration;

use serde_json::Value;

use crate::harness::*;

scenarios![
    local_tools_start_eagerly,
    failed_step_never_safe_while_tool_finalizes,
    tool_faults_reach_the_model,
    failed_result_append_retries_the_append,
    cancellation_settles_despite_publication_failure,
    interrupt_reaches_an_owner_in_another_process,
    call_that_ignores_cancellation_is_dropped,
    cut_off_arguments_never_run,
    long_output_is_bounded_and_kept_as_a_blob,
    tool_knows_its_session_and_reports_progress,
];

async fn local_tools_start_eagerly(w: &World) {
    let (streaming, commit) = (Gate::new(), Gate::new());
    w.script([calls([("work", "a"), ("work", "b")]).wait(&streaming)]);
    let (node, a, b) = (w.node().await, w.jobs.hold("a"), w.jobs.hold("b"));
    node.store.once(Trigger::Event("tool.called"), Fault::Stall(commit.clone()));
    let receipt = node.send("go").await;
    commit.reached().await;
    assert_eq!((w.count("tool.called").await, w.jobs.runs()), (0, vec![]));

    commit.open();
    tokio::join!(a.reached(), b.reached());
    streaming.open();
    b.open();
    w.until_logged("tool.success", 1).await;
    assert_eq!((w.count("step.ended").await, w.requests()), (0, 1));

    a.open();
    receipt.outcome().await.unwrap();
    assert_eq!(results(&w.last_request()), ["did a", "did b"]);
}

async fn failed_step_never_safe_while_tool_finalizes(w: &World) {
    let failing = Gate::new();
    w.script([work("a").wait(&failing).fail(FailureKind::Unknown, "Provider unavailable")]);
    let node = w
        .bare_node(|builder| builder.tool(w.jobs.tool("work").timeout(Duration::from_secs(1))))
        .await;
    let (running, cleaning) = (w.jobs.hold("a"), w.jobs.hold_clean_up("a"));
    let receipt = node.send("go").await;
    running.reached().await;
    w.clock.advance(Duration::from_secs(1));
    cleaning.reached().await;
    failing.open();
    // The owner takes in all that is ready before it serves a letter.
    node.session.prompt("later").resume(false).await.unwrap();
    assert_eq!((w.info().await.phase, w.count("step.failed").await), (Phase::Unknown, 0));

    cleaning.open();
    assert_eq!(receipt.outcome().await.unwrap().status, OutcomeStatus::Failed);
    assert_eq!((w.info().await.phase, w.calls().await), (Phase::Safe, vec!["Timeout".into()]));
}

async fn tool_faults_reach_the_model(w: &World) {
    let fails =
        tool_fn("fails", "", |_, _: Value| async { Err::<String, _>(ToolError::new("no stock")) });
    let panics = tool_fn::<_, String, _>("panics", "", |_, _: Value| async { panic!("a bug") });
    let slow = w.jobs.tool("slow").timeout(Duration::from_secs(1));
    let node = w.node_with(|builder| builder.tool(fails).tool(panics).tool(slow)).await;
    let faulty =
        [("missing", "x"), ("fails", "x"), ("panics", "x"), ("slow", "slow"), ("work", "sibling")];
    w.script([calls(faulty).call("work", json!({ "job": [7] })).call("work", json!([]))]);
    let running = w.jobs.hold("slow");
    let receipt = node.send("go").await;
    running.reached().await;
    w.clock.advance(Duration::from_secs(1));

    assert_eq!(receipt.outcome().await.unwrap().text, "done");
    let kinds =
        ["InvalidCall", "Tool", "Tool", "Timeout", "did sibling", "InvalidCall", "InvalidCall"];
    assert_eq!(w.calls().await, kinds);
    let hints =
        ["no tool `missing`", "no stock", "a bug", "time limit", "did", "a string", "JSON object"];
    for (result, hint) in results(&w.last_request()).iter().zip(hints) {
        assert!(result.contains(hint), "{result}");
    }
}

async fn failed_result_append_retries_the_append(w: &World) {
    w.script([work("a")]);
    let (node, retry) = (w.node().await, Gate::new());
    for fault in [Fault::Unavailable, Fault::Stall(retry.clone())] {
        node.store.once(Trigger::Event("tool.success"), fault);
    }
    let receipt = node.send("go").await;
    retry.reached().await;
    assert_eq!((w.count("tool.success").await, w.requests()), (0, 1));
    retry.open();
    receipt.outcome().await.unwrap();

    w.script([work("b")]);
    for event in ["prompt.admitted", "prompted", "tool.called", "tool.success", "turn.ended"] {
        node.store.once(Trigger::Event(event), Fault::CommitThenFail);
    }
    node.run("again").await;
    assert_eq!((w.jobs.runs(), w.count("tool.success").await), (vec!["a".into(), "b".into()], 2));
    assert_eq!((w.requests(), w.count("recovery.planned").await), (4, 0));
}

async fn cancellation_settles_despite_publication_failure(w: &World) {
    let node = w.node().await;
    let already_failed = work("b").fail(FailureKind::Unknown, "Provider unavailable");
    for (job, reply, requests) in [("a", work("a"), 1), ("b", already_failed, 2)] {
        w.script([reply]);
        let running = w.jobs.hold(job);
        node.send(job).await;
        running.reached().await;
        w.database.refuse("interrupt.requested").await;
        assert_eq!(node.session.interrupt().await.unwrap_err().kind(), ErrorKind::Store);
        w.database.stop_refusing().await;

        w.database.refuse("tool.failed").await;
        node.session.interrupt().await.unwrap();
        assert_eq!((w.claim().await, w.info().await.phase), (None, Phase::Stopping));
        w.database.stop_refusing().await;

        node.session.resume().await.unwrap();
        assert_eq!(node.session.outcome(job).await.unwrap().status, OutcomeStatus::Interrupted);
        assert_eq!((w.info().await.phase, w.requests()), (Phase::Safe, requests));
    }
    assert_eq!(w.calls().await, ["UnknownOutcome"; 2]);
}

async fn interrupt_reaches_an_owner_in_another_process(w: &World) {
    let silent = Gate::new();
    w.script([Reply::new()
        .item(StreamItem::TextStart { id: "t".into() })
        .item(StreamItem::Delta { id: "t".into(), text: "Part".into() })
        .wait(&silent)]);
    let node = w.node().await;
    let receipt = node.send("go").await;
    silent.reached().await;
    let polls = async {
        w.until_logged("interrupt.requested", 1).await;
        w.clock.advance(Duration::from_millis(250));
    };
    tokio::join!(w.session.interrupt(), polls).0.unwrap();

    let outcome = receipt.outcome().await.unwrap();
    assert_eq!((outcome.status, outcome.text.as_str()), (OutcomeStatus::Interrupted, "Part"));
}

async fn call_that_ignores_cancellation_is_dropped(w: &World) {
    w.script([work("a")]);
    let (node, running, cleaning) = (w.node().await, w.jobs.hold("a"), w.jobs.hold_clean_up("a"));
    node.send("go").await;
    running.reached().await;
    let grace_runs_out = async {
        cleaning.reached().await;
        w.clock.advance(Duration::from_secs(5));
    };
    tokio::join!(node.session.interrupt(), grace_runs_out).0.unwrap();
    assert_eq!((w.calls().await, w.claim().await), (vec!["UnknownOutcome".into()], None));
}

async fn cut_off_arguments_never_run(w: &World) {
    let start = StreamItem::CallStart { id: "c".into(), name: "work".into(), hosted: false };
    let cut = |text: &str| {
        let delta = StreamItem::Delta { id: "c".into(), text: text.into() };
        Reply::new().item(start.clone()).item(delta).finish(Finish::Length)
    };
    w.script([cut(r#"{"job": "a"#), cut(r#"{"job": "a"}"#), cut("{")]);
    let outcome = w.node().await.run("go").await;

    assert_eq!((w.jobs.runs(), w.requests()), (vec![], 3));
    assert_eq!(failure_kind(&outcome), Some(FailureKind::OutputLimit));
    let Block::Call { input, is_error, output, .. } = &blocks(&w.last_request())[0] else {
        panic!()
    };
    assert!(input.is_empty() && *is_error && output.contains("cut off"));
}

async fn long_output_is_bounded_and_kept_as_a_blob(w: &World) {
    let job = "é".repeat(100_000);
    w.script([work(&job)]);
    w.node().await.run("go").await;

    let result = results(&w.last_request()).remove(0);
    assert!(result.len() <= ToolOutput::INLINE_BYTES);
    let id = result.split_once("blob:").unwrap().1[..64].parse().unwrap();
    assert_eq!(
        w.session.blob(&id).await.unwrap().unwrap().bytes(),
        format!("did {job}").as_bytes()
    );
}

async fn tool_knows_its_session_and_reports_progress(w: &World) {
    let reported = Gate::new();
    let gate = reported.clone();
    let whoami = tool_fn("whoami", "", move |call: Context, _: Value| {
        let gate = gate.clone();
        async move {
            (1..=3).for_each(|n| call.progress(format!("{n} of 3")));
            gate.pass().await;
            let todo = Todo::new("Tell them", TodoStatus::Pending);
            let text = format!("{} of {}", call.session_id(), call.attributes()["tenant"]);
            Ok(ToolOutput::from(text).with_todos(vec![todo]))
        }
    });
    w.script([calls([("whoami", "")])]);
    let node = w.node_with(|builder| builder.tool(whoami)).await;
    let session = node.runtime.session("s2").attribute("tenant", "acme").await.unwrap();
    let receipt = session.prompt("go").await.unwrap();
    reported.reached().await;
    reported.open();
    receipt.outcome().await.unwrap();

    assert_eq!(results(&w.last_request()), ["s2 of acme"]);
    assert_eq!(session.todos().await.unwrap()[0].text, "Tell them");
    let log = session.events(0, 100).await.unwrap();
    assert_eq!(log.iter().filter(|record| record.name() == "tool.progress").count(), 1);
}
