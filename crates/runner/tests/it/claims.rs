//! One owner drives a session, and a stale one cannot write.

use std::time::Duration;

use crate::harness::*;

scenarios![
    finished_run_clears_claim,
    shutdown_preserves_claim,
    shutdown_lets_a_running_call_finish,
    second_owner_never_starts_on_live_claim,
    second_owner_never_overwrites_expired_claim,
    owner_never_reenters_uncertain_claim,
    heartbeat_uses_current_clock,
    heartbeat_never_revives_expired_claim,
    cancellation_settles_before_successor,
    stale_owner_cannot_append,
    sleep_without_rival_keeps_tool_result,
];

const BEAT: Duration = Duration::from_secs(10);

/// A node whose call `a` is running, and the gate that lets it return.
async fn mid_call(w: &World) -> (Node, Gate) {
    w.script([work("a")]);
    let (node, running) = (w.node().await, w.jobs.hold("a"));
    node.session.prompt("go").await.unwrap();
    running.reached().await;
    (node, running)
}

/// Moves the clock to the next heartbeat, and returns the expiry that it sets.
async fn beat(w: &World) -> i64 {
    let (before, due) = (w.claim().await.unwrap().expires_at, w.clock.now() + BEAT);
    until(async || w.clock.deadlines().contains(&due)).await;
    w.clock.set(due);
    until(async || w.claim().await.unwrap().expires_at != before).await;
    w.claim().await.unwrap().expires_at.0
}

async fn attempts(w: &World) -> Vec<u32> {
    w.rows().await.recoveries.values().map(|recovery| recovery.attempt).collect()
}

async fn finished_run_clears_claim(w: &World) {
    let (node, _running) = mid_call(w).await;
    assert!(w.claim().await.unwrap().live);
    node.session.interrupt().await.unwrap();
    assert_eq!(w.claim().await, None);
    node.run("again").await;
    assert_eq!(w.claim().await, None);
}

async fn shutdown_preserves_claim(w: &World) {
    let (node, _running) = mid_call(w).await;
    node.runtime.shutdown(Duration::ZERO).await;
    assert!(!w.claim().await.unwrap().live);
    assert_eq!(node.session.prompt("late").await.unwrap_err(), Error::ShutDown);
    drop(w.recover().await);
    assert_eq!(attempts(w).await, [0]);

    drop(mid_call(w).await);
    assert!(w.claim().await.is_some());
    w.clock.advance(LEASE);
    w.recover().await;
    assert_eq!(attempts(w).await, [0, 1]);
    assert_eq!(w.calls().await, ["UnknownOutcome"; 2]);
}

async fn shutdown_lets_a_running_call_finish(w: &World) {
    w.script([calls([("serial", "a"), ("serial", "b")])]);
    let (node, running) = (w.node().await, w.jobs.hold("a"));
    node.send("go").await;
    running.reached().await;
    tokio::join!(biased; node.runtime.shutdown(LEASE), async { running.open() });
    assert_eq!(w.calls().await, ["did a", "Deferred"]);

    w.recover().await;
    assert_eq!(results(&w.last_request()), ["did a", "did b"]);
    assert_eq!(user_texts(&w.last_request()), ["go"]);
}

async fn second_owner_never_starts_on_live_claim(w: &World) {
    let (_owner, running) = mid_call(w).await;
    let (rival, token) = (w.node().await, w.claim().await.unwrap().token);
    for _ in 0..9 {
        beat(w).await;
        assert_eq!(rival.scan().await, 0);
        rival.session.wake().await.unwrap();
    }
    assert_eq!(w.claim().await.unwrap().token, token);
    running.open();
    w.until_at_rest().await;
    assert_eq!((attempts(w).await, w.jobs.runs().len(), w.requests()), (vec![], 1, 2));
}

async fn second_owner_never_overwrites_expired_claim(w: &World) {
    use abide_domain::ports::{Afterwards, Append, Fence, Grip, Lease, OwnerId};

    w.script([work("a")]);
    w.crash_during("a").await;
    let expired = w.claim().await.unwrap();
    let lease = Lease { now: w.clock.now(), duration: LEASE };
    let grip = Grip::Take { owner: OwnerId(7), lease, replacing: None };
    let mut plain = Append::new(w.session.id().clone(), w.info().await.head + 1);
    plain.fence = Some(Fence { grip, afterwards: Afterwards::Keep });
    assert_eq!(w.store.append(plain.into()).await, Err(StoreError::Claimed));

    let (node, recovery) =
        (w.node_with(|builder| builder.scope(Scope::Requested)).await, Gate::new());
    node.store.once(Trigger::Event("recovery.planned"), Fault::Stall(recovery.clone()));
    node.send("more").await;
    recovery.reached().await;
    assert_eq!(w.claim().await, Some(expired));
    recovery.open();
    w.until_at_rest().await;
    assert_eq!((attempts(w).await, w.claim().await), (vec![1], None));
}

async fn owner_never_reenters_uncertain_claim(w: &World) {
    w.script([work("a")]);
    let node = w.node().await;
    node.store.always(Trigger::Event("tool.success"), Fault::Refuse);
    node.send("go").await.outcome().await.unwrap_err();
    let uncertain = w.claim().await.unwrap();
    assert_eq!((w.info().await.phase, uncertain.live), (Phase::Unknown, true));

    node.store.heal();
    node.session.resume().await.unwrap();
    assert_eq!((attempts(w).await, w.calls().await), (vec![1], vec!["UnknownOutcome".into()]));
    assert_eq!(user_texts(&w.last_request()), ["go", RESTART, "continue"]);
}

async fn heartbeat_uses_current_clock(w: &World) {
    let _held = mid_call(w).await;
    let first = w.claim().await.unwrap().expires_at.0;
    assert_eq!([first, beat(w).await, beat(w).await], [30_000, 40_000, 50_000]);
}

async fn heartbeat_never_revives_expired_claim(w: &World) {
    let _held = mid_call(w).await;
    w.database.execute("UPDATE session_execution SET expires_at = 0").await;
    w.clock.advance(BEAT);
    until(async || w.clock.deadlines().contains(&(w.clock.now() + BEAT))).await;
    assert_eq!(w.claim().await.unwrap().expires_at, Timestamp(0));
}

async fn cancellation_settles_before_successor(w: &World) {
    let cleaning = w.jobs.hold_clean_up("a");
    let (node, _running) = mid_call(w).await;
    let successor = async {
        cleaning.reached().await;
        let receipt = node.send("next").await;
        node.session.wake().await.unwrap();
        assert_eq!((w.requests(), w.info().await.phase), (1, Phase::Stopping));
        cleaning.open();
        receipt.outcome().await.unwrap()
    };
    let (interrupted, outcome) = tokio::join!(node.session.interrupt(), successor);

    assert_eq!((interrupted, outcome.status), (Ok(()), OutcomeStatus::Completed));
    assert_eq!(w.heard(), [vec!["go"], vec!["go", "next"]]);
    assert_eq!((w.calls().await, w.claim().await), (vec!["Interrupted".into()], None));
}

async fn stale_owner_cannot_append(w: &World) {
    w.script([calls([("work", "a"), ("work", "b")])]);
    let (a, b, cancelled) = (w.jobs.hold("a"), w.jobs.hold("b"), w.jobs.hold_clean_up("b"));
    let stale = w.node().await;
    stale.send("go").await;
    tokio::join!(a.reached(), b.reached());
    let paused = Gate::new();
    stale.store.once(Trigger::Event("tool.success"), Fault::Stall(paused.clone()));
    a.open();
    paused.reached().await;
    w.database.execute("UPDATE session_execution SET expires_at = 0").await;
    let _successor = w.recover().await;
    let log = w.log().await;

    paused.open();
    cancelled.reached().await;
    cancelled.open();
    until(async || stale.runtime.active().is_empty()).await;
    assert_eq!(w.log().await, log);
    assert_eq!((w.calls().await, w.requests()), (vec!["UnknownOutcome".to_owned(); 2], 2));
}

async fn sleep_without_rival_keeps_tool_result(w: &World) {
    let (_node, running) = mid_call(w).await;
    w.clock.advance(Duration::from_secs(3600));
    until(async || w.clock.deadlines().contains(&(w.clock.now() + BEAT))).await;
    running.open();
    w.until_at_rest().await;

    assert_eq!(results(&w.last_request()), ["did a"]);
    // If the result commits before the failed renewal is reported, the run needs no hand-over.
    assert!(matches!(attempts(w).await[..], [] | [0]));
    assert_eq!(w.info().await.status, Status::Idle);
}
