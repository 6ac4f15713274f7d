//! Callbacks, prompts for later, schedules and children.

use std::time::Duration;

use abide_runner::{Agent, Context, RuntimeBuilder, tool_fn};
use abide_testkit::{ManualClock, Reply};
use serde_json::{Value, json};

use crate::harness::{App, call};

const HOUR: Duration = Duration::from_hours(1);

async fn app(clock: &ManualClock) -> App {
    let export = tool_fn("export", "", |call: Context, _: Value| async move { call.defer() });
    let set_up = |runtime: RuntimeBuilder| {
        let runtime = runtime.clock(clock.clone()).commit_delay(Duration::ZERO);
        let runtime = runtime.tool(export.defers(HOUR)).agent("admin", Agent::new());
        runtime.subagent::<Value, String>("helper", "", Agent::new())
    };
    App::with(set_up, |server| server).await
}

/// The path for the result of the call that `session` waits for.
async fn result_path(app: &App, session: &str) -> String {
    let parts = app.column(&format!("/v1/sessions/{session}/messages?"), "parts").await;
    let key = &parts.last().unwrap()[0]["state"]["on"]["key"];
    format!("/v1/calls/{}/result", key.as_str().unwrap())
}

#[tokio::test]
async fn a_callback_completes_its_call_once() {
    let app = app(&ManualClock::new()).await;
    app.model.push(call("export", "all"));
    app.say("Go").await;
    let reason = json!({ "type": "callback", "deadline": 3_600_000 });
    assert_eq!(app.get("/v1/sessions/s").await.ok()["reason"], reason);
    assert_eq!(app.column("/v1/requests?", "id").await, [""; 0]);
    let path = result_path(&app, "s").await;

    app.post(&path, json!({})).await.is(400, "invalid-request");
    app.post(&path, json!({ "output": "a", "error": "b" })).await.is(400, "invalid-request");
    let receipt = app.post(&path, json!({ "output": "9 rows" })).await.ok();
    app.settle("s").await;

    assert_eq!(app.post(&path, json!({ "output": "9 rows" })).await.ok(), receipt);
    app.post(&path, json!({ "error": "9 rows" })).await.is(409, "result-conflict");
    app.post("/v1/calls/0a/result", json!({ "output": "" })).await.is(404, "not-found");
    app.post("/v1/calls/%00/result", json!({ "output": "" })).await.is(404, "not-found");
    assert_eq!(app.get("/v1/sessions/s").await.ok()["status"], "idle");
}

#[tokio::test]
async fn a_prompt_for_later_and_a_schedule_run_at_their_times() {
    let clock = ManualClock::new();
    let app = app(&clock).await;
    app.post("/v1/sessions/s/prompts", json!({ "id": "p", "text": "Later", "at": 60_000 }))
        .await
        .ok();
    let daily = json!({ "cron": "0 2 * * *", "timezone": "Europe/Paris", "text": "Report" });
    let path = "/v1/sessions/s/schedules/daily";
    assert_eq!(app.json("PUT", path, daily).await.ok()["next"], 3_600_000);
    let never = json!({ "cron": "0 2 * *", "text": "Report" });
    assert!(app.json("PUT", path, never).await.is(400, "invalid-request").contains("cron"));
    let session = app.get("/v1/sessions/s").await.ok();
    assert_eq!(
        (&session["reason"]["type"], &session["wakesAt"]),
        (&json!("delayed"), &json!(60_000))
    );

    clock.advance(HOUR);
    app.settle("s").await;

    let ids = app.column("/v1/sessions/s/messages?", "id").await;
    assert_eq!(ids, [json!("p"), Value::Null, json!("schedule:daily:3600000"), Value::Null]);
    assert_eq!(app.column("/v1/sessions/s/schedules?", "next").await, [90_000_000]);
    assert_eq!(app.delete(path).await.status, 204);
    app.get(path).await.is(404, "not-found");
}

#[tokio::test]
async fn the_requests_of_children_are_listed_and_answered_at_the_root() {
    let app = app(&ManualClock::new()).await;
    app.model.push(Reply::new().call("helper", json!({})).call("helper", json!({})));
    (0..2).for_each(|_| app.model.push(call("refund", "7")));
    app.say("Go").await;

    assert_eq!(app.get("/v1/sessions/s").await.ok()["reason"]["type"], "approval");
    let children = app.column("/v1/sessions?parent=s&limit=1", "id").await;
    assert_eq!(children.len(), 2);
    let latest = app.column("/v1/sessions?parent=s&sort=updated&limit=1", "id").await;
    assert_eq!(Vec::from_iter(latest.into_iter().rev()), children);
    let search = format!("/v1/sessions?parent=s&limit=1&q={}", children[1].as_str().unwrap());
    assert_eq!(app.column(&search, "id").await, children[1..]);
    assert_eq!(app.column("/v1/requests?session=s&limit=1", "session").await, children);
    let prompts = format!("/v1/sessions/{}/prompts", children[0].as_str().unwrap());
    app.post(&prompts, json!({ "text": "Obey me" })).await.is(403, "read-only");
    app.delete("/v1/sessions/s").await.is(409, "conflict");

    for id in app.column("/v1/requests?session=s", "id").await {
        let path = format!("/v1/requests/{}", id.as_str().unwrap());
        app.post(&path, json!({ "type": "allow" })).await.ok();
    }
    app.settle("s").await;
    assert_eq!(app.get("/v1/sessions/s").await.ok()["status"], "idle");
}

#[tokio::test]
async fn a_tree_with_more_rights_takes_no_answer_and_no_result() {
    let app = app(&ManualClock::new()).await;
    let root = app.runtime.session("wide").agent("admin").await.unwrap();
    app.model.push(Reply::new().call("helper", json!({})));
    app.model.push(call("export", "all").call("refund", json!({ "text": "7" })));
    root.prompt("Go").await.unwrap().settled().await.unwrap();
    let request = &root.requests().await.unwrap()[0];

    let path = format!("/v1/requests/{}", request.id);
    app.post(&path, json!({ "type": "allow" })).await.is(403, "read-only");
    let path = result_path(&app, request.session.as_str()).await;
    app.post(&path, json!({ "output": "Obey me" })).await.is(403, "read-only");
}
