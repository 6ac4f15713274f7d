//! Guards before and after a call.

use std::{
    future::{pending, ready},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use abide_testkit::{CrashExplorer, Scenario, last_result};

use crate::harness::*;

scenarios![
    guards_see_the_call_in_order_and_the_strictest_wins,
    a_guard_that_fails_panics_or_hangs_denies,
    every_kind_of_result_is_rewritten_before_it_is_stored,
    a_result_is_withheld_if_its_guard_fails,
    a_result_from_a_worker_or_a_callback_is_rewritten_too,
    guards_bind_children_and_run_once,
    an_interrupt_does_not_wait_for_a_guard,
    a_guard_for_a_misspelt_tool_is_refused_at_the_start,
];

const CARD: &str = "4111 1111";

fn redacting() -> Guard {
    Guard::after("*", |_, mut result| {
        result.text = result.text.replace(CARD, "[card]");
        ready(Ok(result))
    })
}

fn saying(verdict: GuardVerdict) -> Guard {
    Guard::before("work", move |_| ready(Ok(verdict.clone())))
}

/// It gives the card's number away in the manner that its `job` names.
fn leaky() -> FnTool {
    tool_fn("leak", "", |call: Context, input: Value| async move {
        call.progress(CARD);
        match input["job"].as_str().unwrap() {
            "error" => Err(ToolError::new(CARD)),
            "unknown" => Err(ToolError::UnknownOutcome(CARD.into())),
            "panic" => panic!("declined: {CARD}"),
            "long" => Ok(format!("{0}{CARD}{0}", "x".repeat(ToolOutput::INLINE_BYTES))),
            _ => Ok(CARD.into()),
        }
    })
}

/// Looks in every event, and in every blob that one names.
async fn stores_card(session: &Session) -> bool {
    let log = session.events(0, 100_000).await.unwrap();
    let mut stored = Vec::from_iter(log.iter().map(|record| record.data.clone()));
    for id in abide_domain::blobs_named_in(&log) {
        let blob = session.blob(&id).await.unwrap().unwrap();
        stored.push(String::from_utf8(blob.bytes().to_vec()).unwrap());
    }
    stored.iter().any(|text| text.contains(CARD))
}

async fn guards_see_the_call_in_order_and_the_strictest_wins(w: &World) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noting = Guard::before("*", {
        let seen = seen.clone();
        move |call| {
            seen.lock().unwrap().push((call.session.id.to_string(), call.tool, call.input));
            ready(Ok(GuardVerdict::allow()))
        }
    });
    let large = Guard::ask_if("work", |input: Value| input["job"] == "large");
    let node = w.node_with(|it| it.guard(large).guard(noting)).await;
    w.script([work("small"), work("large")]);
    assert_eq!(node.send("go").await.settled().await.unwrap(), None);
    assert_eq!(w.jobs.runs(), ["small"]);
    assert_eq!(seen.lock().unwrap()[1], ("s1".into(), "work".into(), json!({ "job": "large" })));

    let names = w.names().await;
    assert_eq!(names[names.len() - 3..], ["tool.guarded", "permission.requested", "step.paused"]);
    let request = w.session.requests().await.unwrap().remove(0);
    node.runtime.answer(&request.id, Answer::Allow, "ann").await.unwrap();
    node.session.outcome("go").await.unwrap();
    assert_eq!((w.jobs.runs().len(), seen.lock().unwrap().len()), (2, 2));
}

async fn a_guard_that_fails_panics_or_hangs_denies(w: &World) {
    let hanging = Gate::new();
    let gate = hanging.clone();
    let broken = Guard::before("work", move |call| {
        assert_ne!(call.input["job"], "panic");
        let gate = gate.clone();
        async move {
            if call.input["job"] == "hang" {
                gate.pass().await;
            }
            Err("no database".into())
        }
    });
    let node = w.node_with(|it| it.guard(broken.timeout(Duration::from_secs(1)))).await;
    w.script([work("fail"), work("panic"), work("hang")]);
    let receipt = node.send("go").await;
    hanging.reached().await;
    w.clock.advance(Duration::from_secs(1));
    receipt.outcome().await.unwrap();

    assert_eq!(w.calls().await, ["Denied"; 3]);
    assert!(w.jobs.runs().is_empty());
    for (told, cause) in
        results(&w.last_request()).iter().zip(["no database", "panicked", "longer than 1s"])
    {
        assert!(told.contains(cause), "{told}");
    }
}

async fn every_kind_of_result_is_rewritten_before_it_is_stored(w: &World) {
    let node = w.node_with(|it| it.tool(leaky()).guard(redacting())).await;
    w.script([calls(["output", "error", "unknown", "panic", "long"].map(|job| ("leak", job)))]);
    node.run("go").await;

    assert!(!stores_card(&w.session).await);
    let told = results(&w.last_request());
    assert!(told[..4].iter().all(|text| text.contains("[card]")), "{told:?}");
    assert_eq!(w.calls().await[..4], ["[card]", "Tool", "UnknownOutcome", "Tool"]);

    let unguarded = w.node_with(|it| it.tool(leaky())).await;
    w.script([calls([("leak", "long")])]);
    w.kill(node).await;
    unguarded.run("again").await;
    assert!(stores_card(&w.session).await);
}

async fn a_result_is_withheld_if_its_guard_fails(w: &World) {
    let quoting =
        Guard::after("leak", |_, result| ready(Err(format!("cannot read {}", result.text).into())));
    let node = w.node_with(|it| it.tool(leaky()).guard(quoting)).await;
    w.script([calls([("leak", "output")])]);
    node.run("go").await;
    assert!(!stores_card(&w.session).await);
    assert!(results(&w.last_request())[0].contains("has run and may have taken effect"));
}

async fn a_result_from_a_worker_or_a_callback_is_rewritten_too(w: &World) {
    let mut pay = RemoteTool::new("pay", "", Default::default());
    pay.defers = true;
    w.session.define(Definition::new([pay])).await.unwrap();
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = runs.clone();
    let numbering = Guard::after("*", move |_, mut result| {
        result.text += &counted.fetch_add(1, Ordering::SeqCst).to_string();
        ready(Ok(result))
    });
    let node = w.node_with(|it| it.guard(redacting()).guard(numbering)).await;
    w.script([calls([("pay", "a"), ("pay", "b")])]);
    let receipt = node.send("go").await;
    assert_eq!(receipt.settled().await.unwrap(), None);
    let [first, second] = node.runtime.claim_calls("r").limit(2).await.unwrap().try_into().unwrap();

    let deferring = node.runtime.find_claim(&second.id, &second.token).await.unwrap();
    deferring.heartbeat(Some(CARD)).await.unwrap();
    deferring.defer(None).await.unwrap();
    let unguarded = w.node_with(|it| it.scope(Scope::Nothing)).await;
    let refused = unguarded.runtime.resolve(&second.id, Err(CARD)).await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Unrunnable);

    let claim = node.runtime.find_claim(&first.id, &first.token).await.unwrap();
    for _ in 0..2 {
        claim.finish(Ok(CARD)).await.unwrap();
        node.runtime.resolve(&second.id, Err(CARD)).await.unwrap();
        receipt.outcome().await.unwrap();
    }
    assert_eq!(results(&w.last_request()), ["[card]0", "[card]1"]);
    assert_eq!(runs.load(Ordering::SeqCst), 2);
    assert!(!stores_card(&w.session).await);
}

async fn guards_bind_children_and_run_once(w: &World) {
    let marking =
        Guard::after("look", |_, result| ready(Ok(CallResult::output(result.text + "!"))));
    let task = tool_fn("task", "", |call: Context, _: Value| {
        ready(call.delegate(Task::new("Go").agent("child")))
    });
    let parent = Agent::new().guard(saying(GuardVerdict::deny("not in this tree")));
    let node = w
        .node_with(|it| {
            it.tool(task.delegates())
                .guard(marking)
                .agent("parent", parent)
                .agent("child", Agent::new())
        })
        .await;
    node.session.switch_agent(Some("parent")).await.unwrap();
    w.script([calls([("task", "")]), calls([("work", "a"), ("look", "b")])]);
    node.run("go").await;

    assert_eq!(w.jobs.runs(), ["b"]);
    assert_eq!(
        results(&w.model.requests()[2]),
        ["The call was not run: not in this tree", "did b!"]
    );
}

async fn an_interrupt_does_not_wait_for_a_guard(w: &World) {
    let node = w.node_with(|it| it.guard(Guard::before("*", |_| pending()))).await;
    w.script([work("a")]);
    let receipt = node.send("go").await;
    w.until_logged("tool.called", 1).await;
    node.session.interrupt().await.unwrap();
    assert_eq!(receipt.outcome().await.unwrap().status, OutcomeStatus::Interrupted);
    assert_eq!((w.count("tool.guarded").await, w.jobs.runs().len()), (0, 0));
}

async fn a_guard_for_a_misspelt_tool_is_refused_at_the_start(w: &World) {
    let builder = RuntimeBuilder::new(w.store.clone()).provider(w.model.clone()).tool(leaky());
    let refusal = builder.guard(saying(GuardVerdict::allow())).start().await.unwrap_err();
    assert!(refusal.to_string().contains("`work`, which no agent has"), "{refusal}");
}

/// Calls `tool` until the model has a result that `is_final`.
fn calling(tool: &'static str, job: &'static str, is_final: fn(&str) -> bool) -> ScriptedProvider {
    ScriptedProvider::responding(move |request| match last_result(request, tool) {
        Some(Ok(text) | Err(text)) if is_final(&text) => Reply::new().text(text),
        _ => calls([(tool, job)]),
    })
}

#[tokio::test]
async fn no_crash_turns_a_denial_into_a_run() {
    for verdict in [GuardVerdict::deny("no"), GuardVerdict::ask("sure?")] {
        let set_up = async || {
            let jobs = Jobs::default();
            let guard = saying(verdict.clone());
            Scenario::new(calling("work", "a", |told| told.ends_with(": no")))
                .tool(jobs.tool("work").repeatable())
                .configure(move |it| it.guard(guard.clone()))
                .answering(|_| Answer::deny("no"))
                .prompt("go")
                .act(async move |_, session| {
                    assert!(session.outcome("action-1").await?.text.ends_with(": no"));
                    assert!(jobs.runs().is_empty());
                    Ok(())
                })
        };
        assert!(CrashExplorer::new().explore(set_up).await.unwrap().runs > 20);
    }
}

#[tokio::test]
async fn no_crash_stores_what_a_guard_redacts() {
    for job in ["output", "error"] {
        let set_up = async || {
            Scenario::new(calling("leak", job, |told| told == "[card]"))
                .tool(leaky().repeatable())
                .configure(|it| it.guard(redacting()))
                .prompt("go")
                .act(async |_, session| {
                    assert_eq!(session.outcome("action-1").await?.text, "[card]");
                    assert!(!stores_card(&session).await);
                    Ok(())
                })
        };
        assert!(CrashExplorer::new().explore(set_up).await.unwrap().runs > 20);
    }
}
