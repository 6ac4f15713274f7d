//! A prompt is admitted once, and runs only with intent.

use futures_util::future::join_all;

use crate::harness::*;

scenarios![
    admission_precedes_promotion,
    prompt_runs_unless_resume_is_false,
    resume_runs_recorded_input,
    intent_commits_before_wake,
    exact_retry_returns_same_receipt,
    concurrent_retries_admit_once,
    retry_of_promoted_prompt_never_wakes,
    retry_upgrades_admit_only_once,
    conflicting_retry_changes_nothing,
    retry_matches_prompt_without_admission,
    outcome_belongs_to_its_prompt,
    promotion_clears_intent,
    cancelled_input_is_never_promoted,
    bad_prompts_are_refused_and_leave_nothing,
];

async fn admission_precedes_promotion(w: &World) {
    let (node, promotion) = (w.node().await, Gate::new());
    node.store.once(Trigger::Event("prompted"), Fault::Stall(promotion.clone()));
    let receipt = node.send("go").await;
    promotion.reached().await;
    assert_eq!(w.session.inbox().await.unwrap(), [receipt.input().clone()]);
    assert_eq!(w.session.transcript().await.unwrap(), []);

    promotion.open();
    receipt.outcome().await.unwrap();
    assert_eq!(w.session.inbox().await.unwrap(), []);
    assert_eq!(w.session.transcript().await.unwrap()[0].body.kind(), MessageKind::User);
}

async fn prompt_runs_unless_resume_is_false(w: &World) {
    let node = w.node().await;
    node.session.prompt("recorded").id("recorded").resume(false).await.unwrap();
    assert_eq!(node.scan().await, 0);
    node.run("default").await;
    node.session.prompt("explicit").resume(true).await.unwrap().outcome().await.unwrap();

    assert_eq!(w.heard(), [vec!["default"], vec!["default", "explicit"]]);
    assert!(w.input("recorded").await.is_pending());
    assert_eq!(w.info().await.status, Status::Idle);
}

async fn resume_runs_recorded_input(w: &World) {
    let node = w.node().await;
    node.session.prompt("recorded").resume(false).await.unwrap();
    node.store.once(Trigger::Event("prompt.execution.requested"), Fault::CrashAfter);
    tokio::select! {
        _ = node.session.resume() => panic!("a dead process answered"),
        () = node.store.crashed() => w.kill(node).await,
    }

    let answering = Gate::new();
    w.script([Reply::new().wait(&answering).text("done")]);
    let node = w.node().await;
    answering.reached().await;
    assert_eq!(node.runtime.active(), [w.session.id().clone()]);
    answering.open();
    assert_eq!(node.session.resume().await.unwrap().status, Status::Idle);
    assert_eq!(w.heard(), [["recorded"]]);
    assert_eq!(w.count("prompt.admitted").await, 1);
}

async fn intent_commits_before_wake(w: &World) {
    let (node, committed) = (w.node().await, Gate::new());
    node.store.once(Trigger::Event("prompt.admitted"), Fault::CommitThenStall(committed.clone()));
    let look = async {
        committed.reached().await;
        assert_eq!(w.names().await, ["created", "prompt.admitted"]);
        assert!(w.input("go").await.wake_pending);
        assert_eq!((node.runtime.active(), w.requests()), (vec![], 0));
        committed.open();
    };
    let (outcome, ()) = tokio::join!(node.run("go"), look);
    assert_eq!(outcome.text, "done");
}

async fn exact_retry_returns_same_receipt(w: &World) {
    let first = w.session.prompt("go").id("go").await.unwrap();
    assert!(w.wakes(admission("go", true), "go").await);
    let node = w.node_with(|builder| builder.scope(Scope::Requested)).await;
    let second = node.send("go").await;

    assert_eq!((first.is_new(), second.is_new()), (true, false));
    assert_eq!(first.input().admitted_seq, second.input().admitted_seq);
    assert_eq!(second.outcome().await.unwrap().text, "done");
    assert_eq!(
        (w.count("prompt.admitted").await, w.count("prompt.execution.requested").await),
        (1, 0)
    );
}

async fn concurrent_retries_admit_once(w: &World) {
    let nodes = [w.node().await, w.node().await];
    let receipts = join_all((0..20).map(|n| nodes[n % 2].send("go"))).await;
    w.until_at_rest().await;

    assert_eq!(receipts.iter().filter(|receipt| receipt.is_new()).count(), 1);
    assert_eq!((w.count("prompt.admitted").await, w.rows().await.inputs.len()), (1, 1));
    assert_eq!(w.heard(), [["go"]]);
}

async fn retry_of_promoted_prompt_never_wakes(w: &World) {
    let node = w.node().await;
    let outcome = node.run("go").await;
    let log = w.log().await;

    assert!(!w.wakes(admission("go", true), "go").await);
    assert_eq!(node.run("go").await, outcome);
    assert_eq!((w.log().await, w.requests()), (log, 1));
}

async fn retry_upgrades_admit_only_once(w: &World) {
    for resume in [false, false, true, true, false] {
        w.session.prompt("go").id("go").resume(resume).await.unwrap();
    }
    assert_eq!(w.names().await, ["created", "prompt.admitted", "prompt.execution.requested"]);
    assert!(w.input("go").await.wake_pending);
}

async fn conflicting_retry_changes_nothing(w: &World) {
    w.session.prompt("other").id("go").resume(false).await.unwrap();
    let log = w.log().await;
    for _before_and_after_a_restart in 0..2 {
        let node = w.node().await;
        for retry in [node.session.prompt("go"), node.session.prompt("other").queue()] {
            let conflict = Rejection::PromptConflict("go".parse().unwrap());
            assert_eq!(retry.id("go").await.unwrap_err(), conflict.into());
        }
        assert!(!w.wakes(admission("go", true), "go").await);
        assert_eq!(node.scan().await, 0);
        w.kill(node).await;
    }
    assert_eq!((w.log().await, w.input("go").await.wake_pending, w.requests()), (log, false, 0));
}

async fn retry_matches_prompt_without_admission(w: &World) {
    for (text, delivery) in [("steered", Delivery::Steer), ("queued", Delivery::Queue)] {
        let (id, prompt) = (text, Prompt::new(text));
        w.write([body("prompted", json!({ "id": id, "prompt": prompt, "delivery": delivery }))])
            .await;
        let log = w.log().await;

        let receipt = w.session.prompt(text).id(text).delivery(delivery).await.unwrap();
        assert_eq!(receipt.input().promoted_seq, Some(log.last().unwrap().seq));
        assert_eq!(w.log().await, log);
    }
    assert_eq!(w.session.transcript().await.unwrap().len(), 2);
}

async fn outcome_belongs_to_its_prompt(w: &World) {
    w.script(["one".into(), "two".into()]);
    let node = w.node().await;
    let outcomes = [node.run("first").await, node.run("second").await];
    w.kill(node).await;

    let node = w.node().await;
    assert_eq!([outcomes[0].text.as_str(), &outcomes[1].text], ["one", "two"]);
    assert_eq!(node.session.outcome("first").await.unwrap(), outcomes[0]);
    assert_eq!(w.session.outcome("second").await.unwrap(), outcomes[1]);
    assert_eq!(node.session.outcome("third").await.unwrap_err().kind(), ErrorKind::NotFound);
}

async fn promotion_clears_intent(w: &World) {
    w.node().await.run("go").await;
    let prompted = w.log().await.into_iter().find(|record| record.name() == "prompted").unwrap();
    let input = w.input("go").await;
    assert_eq!((input.promoted_seq, input.wake_pending), (Some(prompted.seq), false));
}

async fn cancelled_input_is_never_promoted(w: &World) {
    let (node, promotion) = (w.node().await, Gate::new());
    node.store.once(Trigger::Event("prompted"), Fault::Stall(promotion.clone()));
    let wins = node.send("wins").await;
    promotion.reached().await;
    assert!(w.session.cancel("wins").await.unwrap().cancelled_seq.is_some());
    promotion.open();
    assert_eq!(wins.outcome().await.unwrap().status, OutcomeStatus::Cancelled);
    assert!(!w.wakes(admission("wins", true), "wins").await);
    assert_eq!(node.run("wins").await.status, OutcomeStatus::Cancelled);

    let answering = Gate::new();
    w.script([Reply::new().wait(&answering).text("done")]);
    let loses = node.send("loses").await;
    answering.reached().await;
    let input = w.session.cancel("loses").await.unwrap();
    assert!(input.cancelled_seq.is_none() && input.promoted_seq.is_some());
    answering.open();
    assert_eq!(loses.outcome().await.unwrap().status, OutcomeStatus::Completed);
    assert_eq!(w.heard(), [["loses"]]);
}

async fn bad_prompts_are_refused_and_leave_nothing(w: &World) {
    let node = w.node_with(|builder| builder.policy(|policy| policy.max_pending = 1)).await;
    let session = &node.session;
    session.prompt("fills the inbox").resume(false).await.unwrap();
    let refusals = [
        (session.prompt(" \n"), ErrorKind::Invalid),
        (session.prompt("go").id("a/b"), ErrorKind::Invalid),
        (session.prompt("go").output_schema(json!({ "type": 7 })), ErrorKind::Invalid),
        (session.prompt("go").image("text/html", *b"<p>"), ErrorKind::Invalid),
        (session.prompt("x".repeat(Prompt::MAX_BYTES + 1)), ErrorKind::TooLarge),
        (session.prompt("go"), ErrorKind::Overloaded),
    ];
    for (prompt, kind) in refusals {
        assert_eq!(prompt.await.unwrap_err().kind(), kind);
    }
    assert_eq!(w.names().await, ["created", "prompt.admitted"]);
}
