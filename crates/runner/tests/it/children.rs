//! Trees of sessions.

use std::time::Duration;

use abide_testkit::{MemoryStore, last_result};
use futures_util::TryStreamExt;

use crate::harness::*;

scenarios![
    a_tree_finishes_in_one_run_slot,
    a_subagent_has_typed_input_and_output,
    a_subagent_with_a_tool_that_its_parent_lacks_is_refused_at_start,
    a_descendants_approval_appears_at_the_root,
    an_interrupt_that_is_recorded_while_nothing_runs_reaches_every_descendant,
    an_interrupt_from_elsewhere_reaches_a_child_that_has_the_only_slot,
    a_runtime_that_is_asked_for_the_root_recovers_its_children,
    a_parked_child_is_its_roots_reason_and_goes_on_with_it,
    a_child_that_cannot_be_run_is_reported_at_the_root,
    a_descendant_starts_nothing_once_its_root_is_interrupted,
    a_tree_is_deleted_and_pruned_whole,
    a_copy_of_a_parent_or_a_child_is_no_part_of_the_tree,
    a_child_that_is_made_again_after_its_deletion_does_nothing,
];

/// For a prompt such as `task task risky`, calls the first word with the rest as its job.
fn model() -> ScriptedProvider {
    ScriptedProvider::responding(|request| {
        let prompt = user_texts(request).remove(0);
        let (tool, job) = prompt.split_once(' ').unwrap_or((&prompt, "leaf"));
        match last_result(request, if tool == "both" { "task" } else { tool }) {
            Some(Ok(result) | Err(result)) => format!("<{result}>").into(),
            None if tool == "both" => calls([("task", job), ("task", job)]),
            None => calls([(tool, job)]),
        }
    })
}

async fn node(w: &World, set_up: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder) -> Node {
    let delegating = |name: &'static str, change: fn(Task) -> Task| {
        let run = move |call: Context, input: Value| async move {
            call.delegate(change(Task::new(input["job"].as_str().unwrap())))
        };
        tool_fn(name, "", run).repeatable().delegates()
    };
    let tools =
        [delegating("task", |task| task), delegating("stranger", |task| task.agent("nobody"))];
    w.node_with(|builder| {
        set_up(tools.into_iter().fold(builder, RuntimeBuilder::tool).provider(model()).max_runs(1))
    })
    .await
}

async fn send(node: &Node, text: &str) -> Receipt {
    node.session.prompt(text).id("go").await.unwrap()
}

/// Every session, oldest first.
async fn all(w: &World) -> Vec<SessionInfo> {
    let mut sessions = w.observer.sessions(&SessionQuery::default()).await.unwrap();
    sessions.reverse();
    sessions
}

async fn until_all_idle(w: &World) {
    until(async || all(w).await.iter().all(|it| it.status == Status::Idle)).await;
}

async fn first_child(w: &World) -> Session {
    let child = w.session.children(None, 1).await.unwrap().remove(0);
    w.observer.find(&child.profile.id).await.unwrap()
}

async fn a_tree_finishes_in_one_run_slot(w: &World) {
    let node = node(w, |builder| builder).await;

    let outcome = send(&node, "both both both work").await.outcome().await.unwrap();

    assert_eq!((outcome.text.as_str(), w.jobs.runs().len()), ("<<<<did leaf>>>>", 8));
    assert_eq!((all(w).await.len(), w.session.children(None, 9).await.unwrap().len()), (15, 2));
    let leaf = w.observer.find(&all(w).await[14].profile.id).await.unwrap();
    assert_eq!(leaf.root().await.unwrap().id(), w.session.id());
    until_all_idle(w).await;
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[allow(dead_code, reason = "only their schemas are used")]
struct Order {
    order: u32,
}

async fn a_subagent_has_typed_input_and_output(w: &World) {
    let clerk =
        ScriptedProvider::new(["Seven".into(), Reply::new().text(r#"{"order": 8}"#).usage(30, 5)]);
    let agent = Agent::new().provider(clerk.clone()).system("Find the next order");
    let node = w.node_with(|builder| builder.subagent::<Order, Order>("clerk", "", agent)).await;
    w.script([Reply::new().call("clerk", json!({ "order": 7 })).call("clerk", json!({}))]);

    node.run("go").await;

    assert_eq!(w.calls().await, [r#"{"order": 8}"#, "InvalidCall"]);
    let asked = &clerk.requests()[0];
    assert!(user_texts(asked)[0].starts_with(r#"{"order":7}"#));
    assert_eq!(
        (system(asked), asked.tools.len()),
        (vec!["Find the next order"], w.jobs.tools().len())
    );
    assert_eq!(w.info().await.child_usage, Usage::new(30, 5));
}

async fn a_subagent_with_a_tool_that_its_parent_lacks_is_refused_at_start(w: &World) {
    let builder = Runtime::builder(MemoryStore::new()).provider(model());
    let builder =
        builder.subagent::<Value, String>("clerk", "", Agent::new().tool(w.jobs.tool("pay")));

    let error = builder.start().await.unwrap_err().to_string();

    assert!(error.contains("`clerk` has the tool `pay`, which its parent lacks"), "{error}");
}

async fn a_descendants_approval_appears_at_the_root(w: &World) {
    let node = node(w, |builder| builder).await;
    let receipt = send(&node, "task task task risky").await;

    assert_eq!(receipt.settled().await.unwrap(), None);

    assert_eq!(w.info().await.reason, Some(Reason::Approval));
    let request = w.session.requests().await.unwrap().remove(0);
    assert_eq!(request.session, all(w).await[3].profile.id);
    node.runtime.answer(request.id, Answer::Allow, "ann").await.unwrap();
    assert_eq!(receipt.settled().await.unwrap().unwrap().text, "<<<<did leaf>>>>");
    until_all_idle(w).await;
}

async fn a_descendant_starts_nothing_once_its_root_is_interrupted(w: &World) {
    let first = node(w, |builder| builder).await;
    send(&first, "task task risky").await.settled().await.unwrap();
    let request = w.session.requests().await.unwrap().remove(0);
    w.kill(first).await;
    w.observer.answer(&request.id, Answer::Allow, "ann").await.unwrap();
    w.session.interrupt().await.unwrap();

    // This runtime is asked only for the grandchild, so nothing passes the interrupt down.
    let second = node(w, |builder| builder.scope(Scope::Requested)).await;
    second.runtime.find(&request.session).await.unwrap().settled().await.unwrap();

    assert_eq!(w.jobs.runs(), [""; 0]);
}

async fn an_interrupt_that_is_recorded_while_nothing_runs_reaches_every_descendant(w: &World) {
    let first = node(w, |builder| builder).await;
    send(&first, "both task risky").await.settled().await.unwrap();
    w.kill(first).await;

    w.session.interrupt().await.unwrap();
    let second = node(w, |builder| builder).await;

    assert_eq!(second.session.outcome("go").await.unwrap().status, OutcomeStatus::Interrupted);
    assert_eq!(w.observer.requests(&RequestQuery::default()).await.unwrap(), []);
    until_all_idle(w).await;
}

async fn an_interrupt_from_elsewhere_reaches_a_child_that_has_the_only_slot(w: &World) {
    let (node, running) = (node(w, |builder| builder).await, w.jobs.hold("leaf"));
    let receipt = send(&node, "task task work").await;
    running.reached().await;

    w.session.interrupt().await.unwrap();
    node.scan().await;

    assert_eq!(receipt.outcome().await.unwrap().status, OutcomeStatus::Interrupted);
    until_all_idle(w).await;
}

async fn a_runtime_that_is_asked_for_the_root_recovers_its_children(w: &World) {
    let (first, running) = (node(w, |builder| builder).await, w.jobs.hold("leaf"));
    send(&first, "task task look").await;
    running.reached().await;
    w.kill(first).await;
    w.observer.session("other").await.unwrap().prompt("work").await.unwrap();

    let second = node(w, |builder| builder.scope(Scope::Requested)).await;
    let receipt = second.session.receipt("go").await.unwrap();
    second.scan().await;

    assert_eq!(receipt.outcome().await.unwrap().text, "<<<did leaf>>>");
    assert_eq!(w.jobs.runs(), ["leaf"; 2]);
}

async fn a_parked_child_is_its_roots_reason_and_goes_on_with_it(w: &World) {
    let (first, running) = (node(w, |builder| builder).await, w.jobs.hold("leaf"));
    send(&first, "task task look").await;
    running.reached().await;
    until(async || all(w).await[..2].iter().all(|it| it.status == Status::Waiting)).await;
    w.kill(first).await;
    let second = node(w, |builder| builder.policy(|policy| policy.max_recoveries = 0)).await;

    let reason = second.session.settled().await.unwrap().reason.unwrap().to_string();

    let parked = &all(w).await[2].profile.id;
    assert!(
        reason.starts_with(&format!("in the sub-agent {parked}, its process died")),
        "{reason}"
    );
    assert_eq!(second.session.resume().await.unwrap().status, Status::Idle);
}

async fn a_child_that_cannot_be_run_is_reported_at_the_root(w: &World) {
    let node = node(w, |builder| builder).await;
    let receipt = send(&node, "task stranger work").await;

    let error = receipt.outcome().await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Unrunnable);
    until(async || {
        node.session
            .info()
            .await
            .unwrap()
            .reason
            .is_some_and(|it| it.to_string().ends_with("no agent named `nobody`"))
    })
    .await;
    node.session.interrupt().await.unwrap();
    until_all_idle(w).await;
}

async fn a_tree_is_deleted_and_pruned_whole(w: &World) {
    let node = node(w, |builder| builder).await;
    send(&node, "task task risky").await.settled().await.unwrap();
    for waiting in all(w).await {
        let refused = w.observer.find(&waiting.profile.id).await.unwrap().delete().await;
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Conflict);
    }
    node.session.interrupt().await.unwrap();
    until_all_idle(w).await;
    w.clock.advance(Duration::from_secs(10));
    w.session.synthetic("Still in use").await.unwrap();
    w.clock.advance(Duration::from_secs(1));

    let prune = async |age| w.observer.prune(age, Prune::DryRun).await.unwrap().deleted.len();
    assert_eq!((prune(Duration::from_secs(5)).await, prune(Duration::ZERO).await), (0, 3));
    w.session.delete().await.unwrap();
    assert_eq!(all(w).await, []);
}

async fn a_copy_of_a_parent_or_a_child_is_no_part_of_the_tree(w: &World) {
    let node = node(w, |builder| builder).await;
    let receipt = send(&node, "task risky").await;
    receipt.settled().await.unwrap();
    let elsewhere =
        Runtime::builder(MemoryStore::new()).scope(Scope::Nothing).start().await.unwrap();

    for original in [w.session.clone(), first_child(w).await] {
        let file: String = original.export().await.unwrap().try_collect().await.unwrap();
        let imported = elsewhere.import_file(file.as_bytes(), Trust::Own).await.unwrap().session;
        for copy in [original.fork().await.unwrap(), imported] {
            let info = copy.info().await.unwrap();
            assert_eq!((info.status, &info.profile.caller), (Status::Idle, &None));
            assert_eq!(copy.children(None, 9).await.unwrap(), []);
        }
    }

    assert_eq!(w.session.stage_revert(0).await.unwrap_err().kind(), ErrorKind::Conflict);
    let request = w.session.requests().await.unwrap().remove(0);
    node.runtime.answer(request.id, Answer::Allow, "ann").await.unwrap();
    assert_eq!(receipt.outcome().await.unwrap().text, "<<did leaf>>");
    w.session.stage_revert(0).await.unwrap();
    w.session.commit_revert().await.unwrap();
    assert_eq!(w.session.children(None, 9).await.unwrap().len(), 1);
    until_all_idle(w).await;
}

async fn a_child_that_is_made_again_after_its_deletion_does_nothing(w: &World) {
    let node = node(w, |builder| builder).await;
    send(&node, "task work").await.outcome().await.unwrap();
    until_all_idle(w).await;
    let child = first_child(w).await;
    let start = child.events(0, 2).await.unwrap();
    child.delete().await.unwrap();

    w.observer.replay(&start).await.unwrap();

    let outcome = node.runtime.find(child.id()).await.unwrap().outcome("task").await.unwrap();
    assert_eq!((outcome.status, w.jobs.runs().len()), (OutcomeStatus::Cancelled, 1));
    until_all_idle(w).await;
}

#[tokio::test]
async fn a_subagent_whose_input_is_no_object_is_refused_at_start() {
    let builder = Runtime::builder(MemoryStore::new()).provider(model());

    let started = builder.subagent::<String, String>("clerk", "", Agent::new()).start().await;

    assert!(started.unwrap_err().to_string().contains("`clerk` must be a struct"));
}
