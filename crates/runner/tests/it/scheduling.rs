//! When each input enters the conversation.

use std::time::Duration;

use crate::harness::*;

scenarios![
    steer_joins_next_step,
    queue_waits_for_idle,
    steers_precede_next_queued_input,
    idle_wake_promotes_first_queued_input,
    interrupt_keeps_pending_input,
    last_allowed_step_forbids_tools,
    steer_resets_step_allowance,
    failed_promotion_is_recovered,
    listener_failure_never_strands_promotion,
    concurrent_resumes_share_one_run,
    runs_beyond_the_limit_wait_their_turn,
];

async fn steer_joins_next_step(w: &World) {
    w.script([work("a")]);
    let (node, running) = (w.node().await, w.jobs.hold("a"));
    let first = node.send("go").await;
    running.reached().await;
    let second = node.send("left").await;
    w.session.prompt("right").await.unwrap();
    running.open();

    assert_eq!(first.outcome().await.unwrap(), second.outcome().await.unwrap());
    assert_eq!(w.heard(), [vec!["go"], vec!["go", "left", "right"]]);
}

async fn queue_waits_for_idle(w: &World) {
    w.script([work("a"), "one".into(), "two".into(), "three".into()]);
    let (node, running) = (w.node().await, w.jobs.hold("a"));
    let first = node.send("go").await;
    running.reached().await;
    let receipts = [first, node.queue("q1").await, node.queue("q2").await];
    running.open();

    for (receipt, answer) in receipts.iter().zip(["one", "two", "three"]) {
        assert_eq!(receipt.outcome().await.unwrap().text, answer);
    }
    assert_eq!(w.heard(), [vec!["go"], vec!["go"], vec!["go", "q1"], vec!["go", "q1", "q2"]]);
}

async fn steers_precede_next_queued_input(w: &World) {
    let (node, answering) = (w.node().await, Gate::new());
    w.script([Reply::new().wait(&answering).text("one")]);
    node.queue("q1").await;
    answering.reached().await;
    let last = node.queue("q2").await;
    node.send("s1").await;
    node.send("s2").await;
    answering.open();

    last.outcome().await.unwrap();
    assert_eq!(w.heard(), [vec!["q1"], vec!["q1", "s1", "s2"], vec!["q1", "s1", "s2", "q2"]]);
}

async fn idle_wake_promotes_first_queued_input(w: &World) {
    let node = w.node().await;
    for text in ["q1", "q2"] {
        node.session.prompt(text).id(text).queue().resume(false).await.unwrap();
    }
    node.session.wake().await.unwrap();
    w.until_at_rest().await;
    assert_eq!(w.heard(), [vec!["q1"], vec!["q1", "q2"]]);
}

async fn interrupt_keeps_pending_input(w: &World) {
    w.script([work("a")]);
    let (node, running) = (w.node().await, w.jobs.hold("a"));
    let first = node.send("go").await;
    running.reached().await;
    let steer = node.send("steer").await;
    node.queue("queued").await;
    node.session.interrupt().await.unwrap();

    assert_eq!(first.outcome().await.unwrap().status, OutcomeStatus::Interrupted);
    assert_eq!(steer.settled().await.unwrap(), None);
    let inbox = w.session.inbox().await.unwrap();
    assert_eq!(inbox.iter().map(|input| input.wake_pending).collect::<Vec<_>>(), [false, false]);
    assert_eq!((node.scan().await, w.requests()), (0, 1));

    node.session.resume().await.unwrap();
    assert_eq!(w.heard()[1..], [vec!["go", "steer"], vec!["go", "steer", "queued"]]);
}

fn forbids_tools(w: &World) -> Vec<bool> {
    let requests = w.model.requests();
    assert!(requests.iter().all(|request| !request.tools.is_empty()));
    requests.iter().map(|request| request.forbid_tools).collect()
}

async fn last_allowed_step_forbids_tools(w: &World) {
    w.script([work("a"), work("b")]);
    let outcome = w.node_with(|builder| builder.max_steps(2)).await.run("go").await;

    assert_eq!(forbids_tools(w), [false, true]);
    assert_eq!(w.jobs.runs(), ["a"]);
    assert_eq!(w.calls().await, ["did a", "StepLimit"]);
    assert_eq!(failure_kind(&outcome), Some(FailureKind::StepLimit));
}

async fn steer_resets_step_allowance(w: &World) {
    w.script([work("a"), work("b")]);
    let (node, running) = (w.node_with(|builder| builder.max_steps(2)).await, w.jobs.hold("a"));
    node.send("go").await;
    running.reached().await;
    let steer = node.send("more").await;
    running.open();

    assert_eq!(steer.outcome().await.unwrap().status, OutcomeStatus::Completed);
    assert_eq!(forbids_tools(w), [false, false, true]);
    assert_eq!(w.jobs.runs(), ["a", "b"]);
}

async fn failed_promotion_is_recovered(w: &World) {
    w.crash_after("prompted").await;
    let node = w.recover().await;
    assert_eq!(w.heard(), [["go", "continue"]]);

    node.store.once(Trigger::Event("prompted"), Fault::Refuse);
    assert_eq!(node.send("again").await.outcome().await.unwrap_err().kind(), ErrorKind::Store);
    until(async || {
        w.clock.advance(Duration::from_secs(1));
        w.input("again").await.verdict.is_some()
    })
    .await;
    assert_eq!(w.heard()[1..], [["go", "continue", "again"]]);
    assert_eq!(w.count("prompted").await, 2);
}

async fn listener_failure_never_strands_promotion(w: &World) {
    let node = w.node().await;
    let mut updates = node.session.subscribe(0);
    let listener = tokio::spawn(async move {
        while let Some(update) = updates.next().await {
            assert!(!matches!(update, Ok(Update::Event(event)) if event.name() == "prompted"));
        }
    });
    let answering = Gate::new();
    w.script([Reply::new().wait(&answering).text("done")]);
    let receipt = node.send("go").await;
    assert!(listener.await.unwrap_err().is_panic());
    answering.open();
    assert_eq!(receipt.outcome().await.unwrap().text, "done");
}

async fn concurrent_resumes_share_one_run(w: &World) {
    let (node, gates) = (w.node().await, [Gate::new(), Gate::new()]);
    w.script([&gates[0], &gates[1]].map(|gate| Reply::new().wait(gate).text("done")));
    let other = node.runtime.session("s2").await.unwrap();
    for session in [&node.session, &other] {
        session.prompt("go").resume(false).await.unwrap();
    }
    let both_stream_at_once = async {
        tokio::join!(gates[0].reached(), gates[1].reached());
        gates.iter().for_each(Gate::open);
    };
    let session = &node.session;
    let (first, second, other, ()) =
        tokio::join!(session.resume(), session.resume(), other.resume(), both_stream_at_once);

    assert_eq!(first.unwrap(), second.unwrap());
    assert_eq!((other.unwrap().status, w.requests()), (Status::Idle, 2));
}

async fn runs_beyond_the_limit_wait_their_turn(w: &World) {
    w.script([work("a")]);
    let (node, running) = (w.node_with(|builder| builder.max_runs(1)).await, w.jobs.hold("a"));
    node.send("first").await;
    running.reached().await;
    let other = node.runtime.session("s2").await.unwrap();
    other.prompt("second").await.unwrap();
    let waiting = other.prompt("third").await.unwrap();
    assert_eq!(node.runtime.active(), [w.session.id().clone()]);

    running.open();
    waiting.outcome().await.unwrap();
    assert_eq!(w.heard(), [vec!["first"], vec!["first"], vec!["second", "third"]]);
}
