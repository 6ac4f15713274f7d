//! More work than run slots: the oldest accepted work goes first.

use std::time::Duration;

use crate::harness::*;

scenarios![
    stored_work_goes_before_a_new_prompt,
    recovery_goes_before_a_new_prompt,
    busy_session_gives_up_its_slot_between_turns,
    queued_session_shows_why_it_waits,
];

/// Admits a prompt through `runtime`, later than all before it.
async fn prompt(w: &World, runtime: &Runtime, session: &str) -> Receipt {
    w.clock.advance(Duration::from_millis(1));
    runtime.session(session).await.unwrap().prompt(session).await.unwrap()
}

/// The first prompt of each request's session, in the order of the requests.
fn served(w: &World) -> Vec<String> {
    w.heard().into_iter().map(|texts| texts[0].clone()).collect()
}

/// A node with one slot, whose first request waits at the gate.
async fn node_with_one_slot(w: &World) -> (Node, Gate) {
    let first = Gate::new();
    w.script([Reply::new().wait(&first).text("done")]);
    (w.node_with(|builder| builder.max_runs(1)).await, first)
}

async fn stored_work_goes_before_a_new_prompt(w: &World) {
    for session in ["z", "y", "x"] {
        prompt(w, &w.observer, session).await;
    }
    let (node, first) = node_with_one_slot(w).await;
    let new = prompt(w, &node.runtime, "a").await;
    first.open();
    new.outcome().await.unwrap();
    assert_eq!(served(w), ["z", "y", "x", "a"]);
}

async fn recovery_goes_before_a_new_prompt(w: &World) {
    let crashing = w.node().await;
    for (count, session) in (1..).zip(["z", "y"]) {
        w.script([Reply::new().stall()]);
        prompt(w, &crashing.runtime, session).await;
        until(async || w.requests() == count).await;
    }
    w.kill(crashing).await;

    let (node, first) = node_with_one_slot(w).await;
    let new = prompt(w, &node.runtime, "a").await;
    first.open();
    new.outcome().await.unwrap();
    assert_eq!(served(w)[2..], ["z", "y", "a"]);
}

async fn busy_session_gives_up_its_slot_between_turns(w: &World) {
    let (node, first) = node_with_one_slot(w).await;
    node.send("s1").await;
    first.reached().await;
    prompt(w, &node.runtime, "older").await;
    w.clock.advance(Duration::from_millis(1));
    let younger = node.queue("younger").await;
    first.open();
    younger.outcome().await.unwrap();
    assert_eq!(served(w), ["s1", "older", "s1"]);
}

async fn queued_session_shows_why_it_waits(w: &World) {
    let (node, first) = node_with_one_slot(w).await;
    node.send("s1").await;
    first.reached().await;
    prompt(w, &node.runtime, "s2").await;

    for runtime in [&node.runtime, &w.observer] {
        let reason = async |id| runtime.find(id).await.unwrap().info().await.unwrap().reason;
        assert_eq!((reason("s1").await, reason("s2").await), (None, Some(Reason::Queued)));
    }
}
