//! Failed requests: which are sent again, and when.

use std::time::Duration;

use crate::harness::*;

scenarios![
    transient_errors_back_off_and_give_up,
    retry_after_of_zero_is_floored,
    long_wait_is_a_durable_timer_without_a_claim,
    long_wait_can_be_interrupted,
    transient_failure_after_output_goes_on_in_a_new_step,
    auth_and_quota_errors_are_not_retried,
    refused_reasoning_is_dropped_for_good_and_once,
    refused_images_give_way_to_notes,
    silent_provider_can_be_interrupted,
];

const FIVE_HOURS: Duration = Duration::from_secs(5 * 3600);

fn overloaded() -> ProviderError {
    ProviderError::new(FailureKind::Transient, "Overloaded")
}

async fn transient_errors_back_off_and_give_up(w: &World) {
    (0..7).for_each(|_| w.model.push(Reply::new().error(overloaded())));
    let capped = |policy: &mut Policy| policy.retry_cap = Duration::from_secs(3);
    let node = w.node_with(|builder| builder.policy(capped)).await;
    let receipt = node.send("go").await;
    for (attempt, longest) in (1..).zip([500, 1000, 2000, 3000, 3000]) {
        w.until_logged("retried", attempt).await;
        let wait = w.reach_retry().await.as_millis();
        assert!((longest / 2..=longest).contains(&wait), "{wait} ms before retry {attempt}");
    }
    assert_eq!(failure_kind(&receipt.outcome().await.unwrap()), Some(FailureKind::Transient));
    assert_eq!((w.heard(), w.count("step.started").await), (vec![vec!["go".to_owned()]; 6], 1));
}

async fn retry_after_of_zero_is_floored(w: &World) {
    w.script([Reply::new().error(overloaded().retry_after(Duration::ZERO))]);
    let receipt = w.node().await.send("go").await;
    assert_eq!(w.reach_retry().await, Duration::from_millis(100));
    assert_eq!(receipt.outcome().await.unwrap().text, "done");
}

async fn long_wait_is_a_durable_timer_without_a_claim(w: &World) {
    w.script([Reply::new().error(overloaded().retry_after(FIVE_HOURS))]);
    w.crash_after("retried").await;
    let (node, at) = (w.node().await, Timestamp::EPOCH + FIVE_HOURS);
    assert_eq!(w.info().await.reason, Some(Reason::Retry { at, error: overloaded().failure }));
    assert_eq!((w.claim().await, node.scan().await), (None, 0));

    w.clock.set(at);
    w.until_at_rest().await;
    assert_eq!((w.heard(), w.count("recovery.planned").await), (vec![vec!["go".to_owned()]; 2], 0));
}

async fn long_wait_can_be_interrupted(w: &World) {
    w.script([Reply::new().error(overloaded().retry_after(FIVE_HOURS))]);
    let node = w.node().await;
    let receipt = node.send("go").await;
    w.until_logged("retried", 1).await;
    node.session.interrupt().await.unwrap();
    assert_eq!(receipt.outcome().await.unwrap().status, OutcomeStatus::Interrupted);
    assert_eq!(node.run("now").await.text, "done");
}

async fn transient_failure_after_output_goes_on_in_a_new_step(w: &World) {
    w.script([Reply::new().text("Partial").error(overloaded())]);
    let receipt = w.node().await.send("go").await;
    w.reach_retry().await;

    assert_eq!(receipt.outcome().await.unwrap().text, "done");
    let finishes: Vec<_> = w.assistants().await.iter().map(|step| step.finish).collect();
    assert_eq!(finishes, [Some(Finish::Error), Some(Finish::Stop)]);
    assert_eq!(user_texts(&w.last_request()), ["go", "continue"]);
}

async fn auth_and_quota_errors_are_not_retried(w: &World) {
    let node = w.node().await;
    for (prompt, kind) in [("auth", FailureKind::Auth), ("quota", FailureKind::Quota)] {
        w.script([Reply::new().fail(kind, "No")]);
        assert_eq!(failure_kind(&node.run(prompt).await), Some(kind));
    }
    assert_eq!((w.requests(), w.count("retried").await), (2, 0));
}

async fn refused_reasoning_is_dropped_for_good_and_once(w: &World) {
    let refusal =
        ProviderError::new(FailureKind::InvalidRequest, "Bad signature").refusing_reasoning();
    let refused = || Reply::new().error(refusal.clone());
    w.script([Reply::new().reasoning("Hmm", json!("sig")).text("one"), refused(), "two".into()]);
    let node = w.node().await;
    node.run("first").await;
    assert_eq!(node.run("second").await.text, "two");
    w.kill(node).await;

    w.script([refused(), refused()]);
    assert_eq!(failure_kind(&w.node().await.run("third").await), Some(FailureKind::InvalidRequest));
    let reasons =
        |request: &_| blocks(request).iter().any(|block| matches!(block, Block::Reasoning { .. }));
    let sent: Vec<bool> = w.model.requests().iter().map(reasons).collect();
    assert_eq!(sent, [false, true, false, false, false]);
}

async fn refused_images_give_way_to_notes(w: &World) {
    let refusal = ProviderError::new(FailureKind::InvalidRequest, "No vision").refusing_images();
    w.script([Reply::new().error(refusal)]);
    let node = w.node().await;
    let receipt = node.session.prompt("Look").image("image/png", *b"pixels").await.unwrap();
    assert_eq!(receipt.outcome().await.unwrap().text, "done");
    w.kill(node).await;
    w.node().await.run("later").await;

    let Some(Item::User { text, images, .. }) = w.last_request().items().next() else { panic!() };
    assert_eq!((&*text, images), ("Look\n[An image is left out: the model refused it.]", vec![]));
}

async fn silent_provider_can_be_interrupted(w: &World) {
    w.script([Reply::new().stall()]);
    let node = w.node().await;
    let receipt = node.send("go").await;
    until(async || w.requests() == 1).await;
    node.session.interrupt().await.unwrap();
    let outcome = receipt.outcome().await.unwrap();
    assert_eq!((outcome.status, outcome.message), (OutcomeStatus::Interrupted, None));
}
