use abide_runner::{Agent, Blob, ToolOutput};
use abide_testkit::{Gate, Reply, ScriptedProvider};
use axum::body::to_bytes;
use serde_json::{Value, json};

use crate::harness::{App, call, request};

#[tokio::test]
async fn a_session_is_adopted_as_it_is() {
    let app = App::new().await;
    let created =
        app.post("/v1/sessions", json!({ "id": "t", "attributes": { "a": "1" } })).await.ok();
    assert_eq!(
        (&created["status"], &created["attributes"]),
        (&json!("idle"), &json!({ "a": "1" }))
    );
    let again = app.post("/v1/sessions", json!({ "id": "t", "attributes": { "a": "2" } })).await;
    assert_eq!(again.ok(), created);
    assert_eq!(app.get("/v1/sessions/t").await.ok(), created);
}

#[tokio::test]
async fn lists_are_paged_without_a_gap_or_an_empty_last_page() {
    let app = App::new().await;
    for id in ["t", "u", "v"] {
        app.post("/v1/sessions", json!({ "id": id })).await.ok();
    }
    assert_eq!(app.column("/v1/sessions?limit=3", "id").await, ["v", "u", "t", "s"]);
    assert_eq!(app.get("/v1/sessions?limit=4").await.ok()["next"], Value::Null);
    app.say("One").await;
    app.model.push(call("refund", "7"));
    app.say("Two").await;
    assert_eq!(app.column("/v1/sessions?status=waiting", "id").await, ["s"]);

    let mut seqs = app.column("/v1/sessions/s/messages?limit=1", "seq").await;
    assert_eq!(seqs.len(), 4);
    seqs.reverse();
    assert_eq!(app.column("/v1/sessions/s/messages?limit=3&order=desc", "seq").await, seqs);
    let prompts = app.column("/v1/sessions/s/messages?type=user", "prompt").await;
    assert_eq!(prompts, [json!({ "text": "One" }), json!({ "text": "Two" })]);

    let head = app.get("/v1/sessions/s").await.ok()["head"].as_u64().unwrap();
    assert_eq!(app.column("/v1/sessions/s/log?limit=5", "seq").await, Vec::from_iter(0..=head));
}

#[tokio::test]
async fn only_what_is_on_offer_can_be_chosen() {
    let model = |says: &'static str| ScriptedProvider::responding(move |_| says.into());
    let app = App::with(
        |runtime| {
            let models = runtime.model("small", model("Small")).model("large", model("Large"));
            models.agent("billing", Agent::new()).agent("admin", Agent::new())
        },
        |server| server.agents(["billing"]).models(["large"]).default_model("small"),
    )
    .await;
    let offer = app.get("/v1/server").await.ok();
    assert_eq!(
        (&offer["agents"], &offer["models"]),
        (&json!(["billing"]), &json!(["large", "small"]))
    );
    for (field, name) in [("agent", "admin"), ("model", "openai/other")] {
        app.post("/v1/sessions", json!({ field: name })).await.is(400, "not-offered");
        let path = format!("/v1/sessions/s/{field}");
        app.json("PUT", &path, json!({ field: name })).await.is(400, "not-offered");
    }
    let switched = app.json("PUT", "/v1/sessions/s/agent", json!({ "agent": "billing" })).await;
    assert_eq!(switched.ok()["agent"], "billing");
    for choice in [json!("large"), Value::Null] {
        app.json("PUT", "/v1/sessions/s/model", json!({ "model": choice })).await.ok();
        app.say("Who are you?").await;
    }
    let parts = app.column("/v1/sessions/s/messages?type=assistant", "parts").await;
    assert_eq!([&parts[0][0]["text"], &parts[1][0]["text"]], ["Large", "Small"]);
}

#[tokio::test]
async fn a_running_session_must_be_interrupted_before_it_is_deleted() {
    let (app, gate) = (App::new().await, Gate::new());
    app.model.push(Reply::new().text("Working").wait(&gate));
    app.post("/v1/sessions/s/prompts", json!({ "id": "p", "text": "Go" })).await.ok();
    assert_eq!(app.get("/v1/sessions/s").await.ok()["status"], "running");
    gate.reached().await;
    app.delete("/v1/sessions/s").await.is(409, "conflict");

    let stopped = app.send(request("POST", "/v1/sessions/s/interrupt"), ()).await.ok();
    assert_eq!(stopped["status"], "idle");
    assert_eq!(app.get("/v1/sessions/s/prompts/p").await.ok()["outcome"]["status"], "interrupted");
    assert_eq!(app.delete("/v1/sessions/s").await.status, 204);
    app.get("/v1/sessions/s").await.is(404, "not-found");
}

#[tokio::test]
async fn fork_revert_and_compact_rewrite_the_conversation() {
    let app = App::new().await;
    app.say("One").await;
    app.say("Two").await;
    let seqs = app.column("/v1/sessions/s/messages?", "seq").await;

    let fork = app.post("/v1/sessions/s/fork", json!({ "id": "f", "at": seqs[1] })).await.ok();
    assert_eq!(fork["parent"]["session"], "s");
    assert_eq!(app.column("/v1/sessions/f/messages?", "seq").await, seqs[..2]);
    app.post("/v1/sessions/s/fork", json!({ "id": "f" })).await.is(409, "conflict");

    let staged = app.post("/v1/sessions/s/revert", json!({ "to": 0, "stage": true })).await.ok();
    assert_eq!(staged["revert"], 0);
    app.post("/v1/sessions/s/prompts", json!({ "text": "Three" })).await.is(409, "conflict");
    assert_eq!(app.delete("/v1/sessions/s/revert").await.ok()["revert"], Value::Null);
    app.post("/v1/sessions/s/revert", json!({ "to": seqs[1] })).await.ok();
    assert_eq!(app.column("/v1/sessions/s/messages?", "seq").await, seqs[..2]);

    app.say("Three").await;
    app.model.push("A summary");
    app.post("/v1/sessions/s/compact", json!({})).await.ok();
    app.settle("s").await;
    let summaries = app.column("/v1/sessions/s/messages?type=summary", "text").await;
    assert_eq!(summaries, ["A summary"]);
}

#[tokio::test]
async fn a_deleted_cursor_is_not_taken_for_the_end_of_a_list() {
    let app = App::new().await;
    app.post("/v1/sessions", json!({ "id": "t" })).await.ok();
    assert_eq!(app.get("/v1/sessions?limit=1").await.ok()["next"], "t");
    app.delete("/v1/sessions/t").await.ok();
    for path in ["/v1/sessions?cursor=t", "/v1/requests?cursor=gone"] {
        assert!(app.get(path).await.is(409, "conflict").contains("from its start"));
    }
}

#[tokio::test]
async fn a_blob_is_never_served_as_a_page() {
    let app = App::new().await;
    let long = "<script>".repeat(ToolOutput::INLINE_BYTES);
    app.model.push(call("echo", &long));
    app.say("Go").await;
    let id = Blob::new(long.as_bytes()).id().clone();
    let response = app.raw(request("GET", &format!("/v1/sessions/s/blobs/{id}")), ()).await;
    assert_eq!(response.headers()["content-type"], "application/octet-stream");
    assert_eq!(response.headers()["x-content-type-options"], "nosniff");
    assert_eq!(to_bytes(response.into_body(), usize::MAX).await.unwrap(), long);

    app.post("/v1/sessions", json!({ "id": "t" })).await.ok();
    app.get(&format!("/v1/sessions/t/blobs/{id}")).await.is(404, "not-found");
}

#[tokio::test]
async fn a_session_begins_with_messages_and_a_budget_and_is_found_by_attribute() {
    let app = App::new().await;
    let call = json!({ "id": "c", "name": "old", "arguments": "{}" });
    let mut messages = vec![
        json!({ "role": "user", "text": "Hi" }),
        json!({ "role": "assistant", "calls": [call] }),
    ];
    let refusal =
        app.post("/v1/sessions", json!({ "messages": messages })).await.is(400, "invalid-request");
    assert!(refusal.contains("messages[1]"), "{refusal}");

    messages.push(json!({ "role": "tool", "callId": "c", "text": "Yes" }));
    let new = json!({ "id": "t", "messages": messages, "attributes": { "url": "a:b" }, "budget": { "tokens": 9 } });
    assert_eq!(app.post("/v1/sessions", new).await.ok()["status"], "idle");
    assert_eq!(app.column("/v1/sessions/t/messages", "type").await, ["user", "assistant"]);
    assert_eq!(app.column("/v1/sessions?attribute=url:a:b", "id").await, ["t"]);
    app.get("/v1/sessions?attribute=url").await.is(400, "invalid-request");

    let session = app.json("PUT", "/v1/sessions/t/budget", json!({ "costMicros": 5 })).await.ok();
    assert_eq!((&session["tokenBudget"], &session["costBudgetMicros"]), (&json!(9), &json!(5)));
}
