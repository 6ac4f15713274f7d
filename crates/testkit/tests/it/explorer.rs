//! The crash explorer on the store in memory, and its reports.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use abide_runner::{Agent, FnTool, MessageKind, OutcomeStatus, Rule, tool_fn};
use abide_testkit::{
    CrashExplorer, MemoryStore, Promise, Reply, Scenario, ScriptedProvider, last_result,
};
use serde_json::{Value, json};

abide_testkit::crash_conformance!(async { (MemoryStore::new(), ()) });

#[test]
fn trees_survive_any_two_crashes() {
    use abide_testkit::conformance::crashes;
    crashes::run(2, crashes::a_tree_survives_any_crash);
    crashes::run(2, crashes::the_interrupt_of_a_tree_survives_any_crash);
    crashes::run(2, crashes::the_deadline_of_a_child_survives_any_crash);
}

async fn greeting() -> Scenario {
    Scenario::new(ScriptedProvider::responding(|_| "Hello".into())).prompt("Hi")
}

/// Calls `count` once, and answers with what it is told.
fn counting_model() -> ScriptedProvider {
    ScriptedProvider::responding(|request| match last_result(request, "count") {
        None => Reply::new().call("count", json!({})),
        Some(result) => format!("{result:?}").into(),
    })
}

fn count(calls: Arc<AtomicUsize>) -> FnTool {
    tool_fn("count", "", move |_, _: Value| {
        let before = calls.fetch_add(1, Ordering::Relaxed);
        async move { Ok(format!("{before} before")) }
    })
}

#[tokio::test]
async fn each_commit_is_crashed_on_both_sides() {
    let explored = CrashExplorer::new().crashes(1).explore(greeting).await.unwrap();
    assert_eq!((explored.commits, explored.runs), (4, 1 + 2 * 4));
    assert!(CrashExplorer::new().explore(greeting).await.unwrap().runs > explored.runs);
}

#[tokio::test]
async fn each_run_has_a_set_up_of_its_own() {
    let set_ups = Cell::new(0);
    let scenario = async || {
        set_ups.set(set_ups.get() + 1);
        greeting().await
    };
    let explored = CrashExplorer::new().crashes(1).explore(scenario).await.unwrap();
    // The last run ends before its crash, which is how the explorer knows that it is the last.
    assert_eq!(set_ups.get(), explored.runs + 1);
}

#[tokio::test]
async fn a_failed_assertion_names_its_boundary_and_shows_the_log() {
    let scenario = async || {
        greeting().await.act(async |_, session| {
            let mut kinds = session.transcript().await?.into_iter().map(|it| it.body.kind());
            assert!(kinds.all(|kind| kind != MessageKind::Synthetic), "continued");
            Ok(())
        })
    };
    let failure = CrashExplorer::new().crashes(1).explore(scenario).await.unwrap_err();
    assert_eq!(failure.violation.promise, Promise::Scenario);
    let report = failure.to_string();
    assert!(report.contains("action 2 failed: continued"), "{report}");
    assert!(report.contains("process 0 crashed after its commit 2"), "{report}");
    assert!(report.contains("recovery.planned"), "{report}");
}

#[tokio::test]
async fn an_agent_brings_its_tools_and_takes_the_scenarios_model() {
    let scenario = async || {
        let own_model = ScriptedProvider::new([]);
        let agent = Agent::new().provider(own_model).tool(count(Arc::default()).repeatable());
        Scenario::new(counting_model()).agent(agent).prompt("Count").act(async |_, session| {
            let text = session.outcome("action-1").await?.text;
            assert_ne!(text, r#"Ok("1 before")"#, "it ran again");
            Ok(())
        })
    };
    CrashExplorer::new().crashes(0).explore(scenario).await.unwrap();
    let failure = CrashExplorer::new().explore(scenario).await.unwrap_err();
    assert!(failure.violation.detail.contains("it ran again"), "{failure}");
}

#[tokio::test]
async fn every_configuration_applies() {
    let scenario = async || {
        Scenario::new(counting_model())
            .tool(count(Arc::default()))
            .configure(|builder| builder.rule(Rule::deny("count")))
            .configure(|builder| builder.system("Count"))
            .prompt("Count")
            .act(async |_, session| Err(session.outcome("action-1").await?.text.into()))
    };
    let failure = CrashExplorer::new().explore(scenario).await.unwrap_err();
    assert!(failure.violation.detail.starts_with("action 2 failed: Err("), "{failure}");
}

#[tokio::test]
async fn an_action_is_not_passed_off_as_midway_when_no_call_can_be_held() {
    let scenario = async || Scenario::new(counting_model()).prompt("Count").interrupt();
    let failure = CrashExplorer::new().explore(scenario).await.unwrap_err();
    assert!(failure.violation.detail.contains("need tools from `tool`"), "{failure}");
}

#[tokio::test]
async fn a_script_may_delete_its_session_and_begin_anew() {
    let scenario = async || {
        let deleted = greeting().await.act(async |_, session| Ok(session.delete().await?));
        deleted.prompt("Again").act(async |_, session| {
            assert_eq!(session.outcome("action-3").await?.text, "Hello");
            assert!(session.receipt("action-1").await.is_err());
            Ok(())
        })
    };
    CrashExplorer::new().crashes(1).explore(scenario).await.unwrap();
}

#[tokio::test]
async fn work_that_never_ends_is_reported() {
    let scenario =
        async || Scenario::new(ScriptedProvider::responding(|_| Reply::new().stall())).prompt("Hi");
    let failure = CrashExplorer::new().patience(Duration::from_millis(20)).explore(scenario).await;
    assert_eq!(failure.unwrap_err().violation.promise, Promise::Progress);
}

#[tokio::test]
async fn a_call_of_an_agents_own_tool_can_be_interrupted() {
    let scenario = async || {
        let agent = Agent::new().tool(count(Arc::default()));
        Scenario::new(counting_model()).agent(agent).prompt("Count").interrupt().act(
            async |_, it| {
                assert_eq!(it.outcome("action-1").await?.status, OutcomeStatus::Interrupted);
                Ok(())
            },
        )
    };
    CrashExplorer::new().crashes(0).explore(scenario).await.unwrap();
}
