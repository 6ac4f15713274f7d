//! A run that has to wait before it begins, or that fails to.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use futures_util::FutureExt;

use crate::harness::*;

scenarios![
    interrupt_is_settled_with_no_slot_free,
    session_that_is_deleted_while_it_waits_can_be_made_again,
    session_that_another_process_replaces_runs_as_the_new_one,
    agent_of_a_deleted_session_never_runs_its_namesake,
    receipt_reports_a_failed_run_once,
    relative_directory_is_never_stored,
    waiter_hears_of_a_deletion_while_the_run_waits,
    prompt_that_came_during_a_lost_race_is_run,
    subscriber_does_not_run_on_into_a_namesake,
];

/// A node whose only slot is taken by `s2`, until the gate opens.
async fn full_node(w: &World) -> (Node, Gate) {
    w.script([work("other")]);
    let (node, busy) = (w.node_with(|builder| builder.max_runs(1)).await, w.jobs.hold("other"));
    node.runtime.session("s2").await.unwrap().prompt("other").await.unwrap();
    busy.reached().await;
    (node, busy)
}

/// Takes `waiter` past its first look at the store, so that only news can end its wait.
async fn assert_waits(node: &Node, waiter: &mut (impl Future + Unpin)) {
    for _each_read_of_its_first_look in 0..10 {
        assert!((&mut *waiter).now_or_never().is_none());
        node.session.info().await.unwrap();
    }
}

async fn interrupt_is_settled_with_no_slot_free(w: &World) {
    w.script([calls([("risky", "a")])]);
    let first = w.node().await;
    assert_eq!(first.send("go").await.settled().await.unwrap(), None);
    first.runtime.abort().await;
    let (node, _busy) = full_node(w).await;
    let request = w.session.requests().await.unwrap().remove(0);
    node.runtime.answer(request.id, Answer::Allow, "me").await.unwrap();

    node.session.interrupt().await.unwrap();
    assert_eq!(w.input("go").await.verdict.unwrap().status, OutcomeStatus::Interrupted);
    assert_eq!(w.jobs.runs(), ["other"]);
}

async fn session_that_is_deleted_while_it_waits_can_be_made_again(w: &World) {
    let (node, busy) = full_node(w).await;
    node.send("go").await;
    node.session.delete().await.unwrap();

    node.runtime.session("s1").await.unwrap();
    let receipt = node.send("go").await;
    assert!(receipt.is_new());
    assert_eq!(w.names().await, ["created", "prompt.admitted"]);
    busy.open();
    assert_eq!(receipt.outcome().await.unwrap().text, "done");
}

async fn session_that_another_process_replaces_runs_as_the_new_one(w: &World) {
    let (node, busy) = full_node(w).await;
    node.send("old").await;
    w.session.delete().await.unwrap();
    w.clock.advance(std::time::Duration::from_millis(1));
    w.observer.session("s1").await.unwrap().prompt("new").id("new").await.unwrap();

    busy.open();
    w.until_at_rest().await;
    assert!(w.heard().contains(&vec!["new".into()]) && !w.heard().concat().contains(&"old".into()));
}

async fn agent_of_a_deleted_session_never_runs_its_namesake(w: &World) {
    let resolving = Gate::new();
    let gate = resolving.clone();
    let resolver = move |profile: Arc<Profile>| {
        let tenant = profile.attributes.get("tenant").map_or("old", String::as_str);
        let agent = Agent::new().system(tenant);
        gate.pass().map(|()| Ok(agent))
    };
    let node = w.node_with(|builder| builder.resolver(resolver)).await;
    node.send("old").await;
    resolving.reached().await;
    w.session.delete().await.unwrap();
    let new = w.observer.session("s1").attribute("tenant", "new").await.unwrap();
    new.prompt("new").await.unwrap();

    resolving.open();
    w.until_at_rest().await;
    assert_eq!((system(&w.last_request()), w.requests()), (vec!["new"], 1));
}

async fn receipt_reports_a_failed_run_once(w: &World) {
    let mended = Arc::new(AtomicBool::new(false));
    let is_mended = mended.clone();
    let resolver = move |_| {
        let works = is_mended.load(Ordering::SeqCst);
        async move { if works { Ok(Agent::new()) } else { Err("no key".into()) } }
    };
    let node = w.node_with(|builder| builder.resolver(resolver)).await;
    let receipt = node.send("go").await;
    assert_eq!(receipt.outcome().await.unwrap_err().to_string(), "no key");

    let mut again = Box::pin(receipt.outcome());
    assert_waits(&node, &mut again).await;
    mended.store(true, Ordering::SeqCst);
    node.session.wake().await.unwrap();
    assert_eq!(again.await.unwrap().text, "done");
}

async fn relative_directory_is_never_stored(w: &World) {
    let session = w.observer.session("s2").directory("work").await.unwrap();
    let stored = session.info().await.unwrap().profile.setup.directory.clone();
    assert_eq!(stored, Some(std::env::current_dir().unwrap().join("work")));
    let error = session.configure(|setup| setup.directory = Some("work".into())).await;
    assert_eq!(error.unwrap_err().to_string(), r#"the directory "work" must be absolute"#);
}

async fn waiter_hears_of_a_deletion_while_the_run_waits(w: &World) {
    let (node, _busy) = full_node(w).await;
    let (receipt, mut updates) = (node.send("go").await, node.session.subscribe(2));
    assert_eq!(updates.next().await, Some(Ok(Update::CaughtUp)));
    let mut outcome = Box::pin(receipt.outcome());
    assert_waits(&node, &mut outcome).await;
    node.session.delete().await.unwrap();
    assert_eq!(updates.next().await.unwrap().unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(outcome.await.unwrap_err().kind(), ErrorKind::NotFound);
}

async fn prompt_that_came_during_a_lost_race_is_run(w: &World) {
    w.crash_after("prompted").await;
    let resolving = Gate::new();
    let gate = resolving.clone();
    let resolver = move |_| gate.pass().map(|()| Ok(Agent::new()));
    let slow = w.node_with(|builder| builder.scope(Scope::Requested).resolver(resolver)).await;
    slow.session.wake().await.unwrap();
    resolving.reached().await;
    let quick = w.node().await;
    quick.session.settled().await.unwrap();
    quick.runtime.abort().await;

    slow.send("more").await;
    resolving.open();
    w.until_logged("turn.ended", 2).await;
}

async fn subscriber_does_not_run_on_into_a_namesake(w: &World) {
    let node = w.node().await;
    let mut updates = node.session.subscribe(1);
    assert_eq!(updates.next().await, Some(Ok(Update::CaughtUp)));
    w.session.delete().await.unwrap();
    w.observer.session("s1").await.unwrap();
    node.session.synthetic("Of the new one").await.unwrap();
    assert_eq!(updates.next().await.unwrap().unwrap_err().kind(), ErrorKind::NotFound);
}
