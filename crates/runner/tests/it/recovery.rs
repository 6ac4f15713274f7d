//! Carrying on after a crash.

use abide_domain::projection::RecoveryRow;

use crate::harness::*;

scenarios![
    settled_tool_step_recovers_once,
    recovery_redrives_only_its_continuation,
    leftover_tools_fail_before_continuing,
    repeatable_tool_reruns_with_same_key,
    deferred_call_runs_at_most_once,
    crash_never_undoes_an_interrupt,
    session_is_left_to_a_runtime_that_can_run_it,
    continuation_forges_no_assistant,
    invalid_continuation_is_quarantined,
    superseded_recovery_never_promotes,
    quarantined_continuation_never_steers,
    racing_recoveries_leave_no_stray_input,
    scan_wakes_a_session_that_is_taking_a_letter,
    crash_loop_parks_session,
    policy_can_omit_the_continuation_or_leave_crashes_to_a_person,
];

async fn recoveries(w: &World) -> Vec<RecoveryRow> {
    w.rows().await.recoveries.into_values().collect()
}

async fn settled_tool_step_recovers_once(w: &World) {
    w.script([work("a")]);
    w.crash_after("step.ended").await;
    let before = w.session.transcript().await.unwrap();
    assert_eq!(w.info().await.phase, Phase::Continue);
    assert_eq!(w.recover().await.scan().await, 0);

    assert_eq!(w.heard(), [vec!["go"], vec!["go", "continue"]]);
    assert_eq!(w.jobs.runs(), ["a"]);
    assert_eq!(w.session.transcript().await.unwrap()[..2], before);
    assert_eq!(recoveries(w).await.len(), 1);
}

async fn recovery_redrives_only_its_continuation(w: &World) {
    w.session.prompt("unrelated").id("unrelated").resume(false).await.unwrap();
    w.script([work("a")]);
    w.crash_during("a").await;
    let node = w.recover().await;

    assert_eq!(user_texts(&w.last_request()), ["go", RESTART, "continue"]);
    assert!(results(&w.last_request())[0].contains("may or may not have taken effect"));
    assert!(!recoveries(w).await[0].wake_pending);
    w.rebuild().await;
    assert!(!recoveries(w).await[0].wake_pending);
    assert_eq!(node.run("later").await.text, "done");
    assert_eq!(user_texts(&w.last_request()), ["go", RESTART, "continue", "later"]);
    assert!(w.input("unrelated").await.is_pending());
}

async fn leftover_tools_fail_before_continuing(w: &World) {
    let pending = StreamItem::CallStart { id: "c".into(), name: "work".into(), hosted: false };
    let open = Reply::new().item(pending).hosted_call("srv_1", "web_search", json!({}));
    w.script([open.call("work", json!({ "job": "a" })).stall()]);
    w.crash_during("a").await;
    assert_eq!(w.calls().await, ["Pending", "Running", "Running"]);

    let asked = Gate::new();
    w.script([Reply::new().wait(&asked)]);
    let _node = w.node().await;
    asked.reached().await;
    assert_eq!(w.calls().await, ["Restart", "Restart", "UnknownOutcome"]);
    assert_eq!(w.jobs.runs(), ["a"]);
}

async fn repeatable_tool_reruns_with_same_key(w: &World) {
    w.script([calls([("work", "a"), ("look", "b")])]);
    let _running = w.jobs.hold("a");
    w.crash_during("b").await;
    w.recover().await;

    let (once, twice) = (w.jobs.keys("a"), w.jobs.keys("b"));
    assert_eq!((once.len(), twice.len()), (1, 2));
    assert!(twice[0] == twice[1] && twice[0] != once[0]);
    assert_eq!(w.calls().await, ["UnknownOutcome", "did b"]);
}

async fn deferred_call_runs_at_most_once(w: &World) {
    w.script([calls([("serial", "a"), ("serial", "b"), ("serial", "c")])]);
    w.crash_after("tool.started").await;
    assert_eq!(w.calls().await, ["did a", "Running", "Deferred"]);
    w.recover().await;
    assert_eq!(w.calls().await, ["did a", "UnknownOutcome", "did c"]);
    assert_eq!(w.jobs.runs(), ["a", "c"]);
}

async fn crash_never_undoes_an_interrupt(w: &World) {
    w.script([calls([("look", "a")])]);
    let (node, running) = (w.node().await, w.jobs.hold("a"));
    node.send("go").await;
    running.reached().await;
    node.store.once(Trigger::Event("interrupt.requested"), Fault::CrashAfter);
    tokio::select! {
        _ = node.session.interrupt() => panic!("a dead process answered"),
        () = node.store.crashed() => w.kill(node).await,
    }
    w.recover().await;

    assert_eq!(w.session.outcome("go").await.unwrap().status, OutcomeStatus::Interrupted);
    assert_eq!((w.requests(), w.jobs.runs().len(), w.claim().await), (1, 1, None));
}

async fn session_is_left_to_a_runtime_that_can_run_it(w: &World) {
    w.script([work("a")]);
    w.crash_during("a").await;
    let (log, claim) = (w.log().await, w.claim().await);
    let reason = async |node: Node| {
        assert_eq!(node.session.settled().await.unwrap_err().kind(), ErrorKind::Unrunnable);
        until(async || node.runtime.active().is_empty()).await;
        assert_eq!(node.scan().await, 0);
        node.session.info().await.unwrap().reason.unwrap().to_string()
    };

    let other_pool = w.node_with(|builder| builder.pool("other")).await;
    other_pool.session.wake().await.unwrap();
    assert_eq!(other_pool.scan().await, 0);
    assert!(reason(w.bare_node(|builder| builder).await).await.contains("`work`"));
    let rename = |to| {
        format!(
            "UPDATE event SET type = 'session.next.tool.called.{to}' WHERE type LIKE '%tool.called%'"
        )
    };
    w.database.execute(&rename(2)).await;
    assert!(reason(w.node().await).await.contains("newer version"));
    w.database.execute(&rename(1)).await;
    assert_eq!((w.log().await, w.claim().await), (log, claim));

    w.session.switch_agent(Some("expert")).await.unwrap();
    assert!(reason(w.node().await).await.contains("`expert`"));
    let _able = w.node_with(|builder| builder.agent("expert", Agent::new())).await;
    // On PostgreSQL the first runtime to find it has reserved it for this long.
    w.clock.advance(std::time::Duration::from_secs(1));
    w.until_at_rest().await;
    assert_eq!(recoveries(w).await.iter().map(|row| row.attempt).collect::<Vec<_>>(), [1]);
}

async fn continuation_forges_no_assistant(w: &World) {
    w.crash_after("prompted").await;
    w.recover().await;
    let transcript = w.session.transcript().await.unwrap();
    let kinds: Vec<_> = transcript.iter().map(|message| message.body.kind()).collect();
    assert_eq!(kinds, [MessageKind::User, MessageKind::Synthetic, MessageKind::Assistant]);
    assert_eq!(blocks(&w.last_request()), []);
}

fn plan(session: &str, text: &str) -> EventBody {
    let continuation = json!({ "session": session, "text": text });
    body(
        "recovery.planned",
        json!({ "attempt": 1, "phase": Phase::Continue, "rerun": [], "continuation": continuation }),
    )
}

async fn invalid_continuation_is_quarantined(w: &World) {
    for invalid in [plan("s2", "continue"), plan("s1", " ")] {
        w.write([invalid]).await;
        w.recover().await;
        let row = recoveries(w).await.pop().unwrap();
        assert_eq!(row.recovery_error.as_deref(), Some("Invalid recovery continuation input"));
        assert_eq!((row.wake_pending, w.requests()), (false, 0));
    }
}

async fn superseded_recovery_never_promotes(w: &World) {
    let started = body("step.started", json!({ "origin": "scripted/model", "last": false }));
    let ended = body("step.ended", json!({ "finish": Finish::Stop, "usage": Usage::default() }));
    w.write([plan("s1", "continue"), started, ended]).await;
    w.recover().await;

    assert!(recoveries(w).await[0].recovery_error.as_ref().unwrap().contains("superseded"));
    assert_eq!((w.count("recovery.continued").await, w.requests()), (0, 0));
}

async fn quarantined_continuation_never_steers(w: &World) {
    w.write([plan("s2", "stray")]).await;
    let node = w.recover().await;
    w.rebuild().await;
    node.session.resume().await.unwrap();
    node.run("go").await;
    assert_eq!(w.heard(), [["go"]]);
}

async fn racing_recoveries_leave_no_stray_input(w: &World) {
    w.script([work("a")]);
    w.crash_during("a").await;
    let mut racers = Vec::new();
    for _ in 0..2 {
        let (node, deciding) =
            (w.node_with(|builder| builder.scope(Scope::Requested)).await, Gate::new());
        node.store.once(Trigger::Event("recovery.planned"), Fault::Stall(deciding.clone()));
        node.session.wake().await.unwrap();
        deciding.reached().await;
        racers.push((node, deciding));
    }
    w.session.prompt("meanwhile").await.unwrap();
    racers.iter().for_each(|(_, deciding)| deciding.open());
    w.until_at_rest().await;
    until(async || racers.iter().all(|(node, _)| node.runtime.active().is_empty())).await;

    assert_eq!(w.heard()[1..], [["go", RESTART, "continue", "meanwhile"]]);
    assert_eq!((recoveries(w).await.len(), w.rows().await.inputs.len()), (1, 2));
}

async fn scan_wakes_a_session_that_is_taking_a_letter(w: &World) {
    let (node, admitting) = (w.node().await, Gate::new());
    node.store.once(Trigger::Event("prompt.admitted"), Fault::Stall(admitting.clone()));
    let scan_meanwhile = async {
        admitting.reached().await;
        w.session.prompt("go").await.unwrap();
        node.scan().await;
        admitting.open();
    };
    let recorded = node.session.prompt("recorded").resume(false).into_future();
    tokio::join!(recorded, scan_meanwhile).0.unwrap();
    w.until_at_rest().await;
    assert_eq!(w.heard(), [["go"]]);
}

async fn crash_loop_parks_session(w: &World) {
    w.script([work("poison")]);
    w.crash_during("poison").await;
    for _ in 0..5 {
        w.script([work("poison")]);
        let fatal = w.jobs.hold("poison");
        let node = w.node().await;
        fatal.reached().await;
        w.kill(node).await;
    }
    let node = w.recover().await;
    let info = w.info().await;
    assert_eq!(
        (info.status, info.reason),
        (Status::Parked, Some(Reason::CrashLoop { attempts: 5 }))
    );
    assert_eq!((w.jobs.runs().len(), w.claim().await, node.scan().await), (6, None, 0));

    let neighbour = node.runtime.session("s2").await.unwrap();
    assert_eq!(neighbour.prompt("go").await.unwrap().outcome().await.unwrap().text, "done");
    assert_eq!(node.session.resume().await.unwrap().status, Status::Idle);
}

async fn policy_can_omit_the_continuation_or_leave_crashes_to_a_person(w: &World) {
    w.script([work("a")]);
    w.crash_after("step.ended").await;
    let cautious = |policy: &mut Policy| (policy.max_recoveries, policy.continuation) = (0, None);
    let node = w.node_with(|builder| builder.policy(cautious)).await;
    assert_eq!(node.session.settled().await.unwrap().status, Status::Parked);

    assert_eq!(node.session.resume().await.unwrap().status, Status::Idle);
    assert_eq!(w.heard(), [["go"], ["go"]]);
}
