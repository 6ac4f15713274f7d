//! Sessions that were running at several crashes: when they go on together, and when in turns.

use std::time::Duration;

use crate::harness::*;

scenarios![
    sessions_go_on_together_after_two_crashes,
    sessions_go_on_together_after_a_crash_and_a_deploy,
    sessions_go_on_together_after_a_crash_and_an_approval,
    suspects_take_their_first_step_one_at_a_time,
    slow_suspect_holds_the_others_up_for_a_minute,
    waiting_suspect_holds_no_slot_and_shows_why,
    session_that_kills_its_process_is_parked_without_its_neighbour,
];

const SESSIONS: [&str; 2] = ["s1", "s2"];

/// The next two requests each wait at a gate.
fn hold_two_requests(w: &World) -> [Gate; 2] {
    let gates = [Gate::new(), Gate::new()];
    w.script([&gates[0], &gates[1]].map(|gate| Reply::new().wait(gate).text("done")));
    gates
}

/// Starts a node, and returns once it has both sessions' requests open at the same time.
async fn run_both_together(w: &World) -> Node {
    let (gates, node) = (hold_two_requests(w), w.node().await);
    tokio::join!(gates[0].reached(), gates[1].reached());
    node
}

/// Prompts both sessions, and kills this many nodes in the middle of their requests.
async fn crash(w: &World, times: usize) {
    for id in SESSIONS {
        w.observer.session(id).await.unwrap().prompt(id).id("go").await.unwrap();
    }
    for _ in 0..times {
        w.kill(run_both_together(w).await).await;
    }
}

async fn sessions_go_on_together_after_two_crashes(w: &World) {
    crash(w, 2).await;
    assert_eq!(run_both_together(w).await.runtime.active().len(), 2);
}

async fn sessions_go_on_together_after_a_crash_and_a_deploy(w: &World) {
    crash(w, 2).await;
    for _ in 0..3 {
        run_both_together(w).await.runtime.shutdown(Duration::ZERO).await;
    }
    assert_eq!(run_both_together(w).await.runtime.active().len(), 2);
}

async fn sessions_go_on_together_after_a_crash_and_an_approval(w: &World) {
    crash(w, 2).await;
    w.script([calls([("risky", "a")]), calls([("risky", "b")])]);
    let (node, running) = (w.node().await, ["a", "b"].map(|job| w.jobs.hold(job)));
    let pending = async || w.observer.requests(&RequestQuery::default()).await.unwrap();
    until(async || pending().await.len() == 2 && node.runtime.active().is_empty()).await;

    for request in pending().await {
        node.runtime.answer(request.id, Answer::Allow, "me").await.unwrap();
    }
    tokio::join!(running[0].reached(), running[1].reached());
    assert_eq!(node.runtime.active().len(), 2);
}

/// Two sessions that were running at three crashes. One is at the first gate, and the other waits.
async fn two_suspects(w: &World, max_runs: usize) -> ([Gate; 2], Node) {
    crash(w, 3).await;
    let gates = hold_two_requests(w);
    let node = w.node_with(|builder| builder.max_runs(max_runs)).await;
    gates[0].reached().await;
    until(async || reasons(&node).await.contains(&Some(Reason::Isolated))).await;
    (gates, node)
}

async fn reasons(node: &Node) -> Vec<Option<Reason>> {
    let sessions = node.runtime.sessions(&SessionQuery::default()).await.unwrap();
    sessions.into_iter().map(|session| session.reason).collect()
}

async fn suspects_take_their_first_step_one_at_a_time(w: &World) {
    let (gates, node) = two_suspects(w, 10).await;
    assert_eq!((node.runtime.active().len(), gates[1].is_reached()), (1, false));
    gates.iter().for_each(Gate::open);
    for id in SESSIONS {
        assert_eq!(node.runtime.find(id).await.unwrap().outcome("go").await.unwrap().text, "done");
    }
}

async fn slow_suspect_holds_the_others_up_for_a_minute(w: &World) {
    let (gates, node) = two_suspects(w, 10).await;
    w.clock.advance(Duration::from_secs(59));
    assert!(reasons(&node).await.contains(&Some(Reason::Isolated)) && !gates[1].is_reached());
    w.clock.advance(Duration::from_secs(1));
    gates[1].reached().await;
}

async fn waiting_suspect_holds_no_slot_and_shows_why(w: &World) {
    let (gates, node) = two_suspects(w, 2).await;
    gates[1].open();
    let new = node.runtime.session("s3").await.unwrap().prompt("new").await.unwrap();
    assert_eq!(new.outcome().await.unwrap().text, "done");
    assert!(reasons(&node).await.contains(&Some(Reason::Isolated)));
}

async fn session_that_kills_its_process_is_parked_without_its_neighbour(w: &World) {
    crash(w, 3).await;
    let status = async |id| w.observer.find(id).await.unwrap().info().await.unwrap().status;
    while status("s1").await != Status::Parked {
        // Every request of `s1` is fatal, and those of `s2` are answered.
        let fatal = Gate::new();
        let gate = fatal.clone();
        let model = ScriptedProvider::responding(move |request| match &*user_texts(request)[0] {
            "s1" => Reply::new().wait(&gate),
            _ => "done".into(),
        });
        let node = w.node_with(|builder| builder.provider(model)).await;
        until(async || fatal.is_reached() || status("s1").await == Status::Parked).await;
        w.kill(node).await;
    }
    let node = w.node().await;
    let neighbour = node.runtime.find("s2").await.unwrap();
    assert_eq!(neighbour.outcome("go").await.unwrap().text, "done");
}
