//! Definitions, and the routes that workers use.

use abide_runner::{Agent, Definition, RemoteTool};
use abide_testkit::Reply;
use serde_json::{Value, json};

use crate::harness::App;

/// An app whose session `w` has offered a call of `pay`, a tool with these further fields.
async fn offering(fields: Value) -> App {
    let mut tool = json!({ "name": "pay", "description": "", "inputSchema": { "type": "object" } });
    tool.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let app = App::new().await;
    app.model.push(Reply::new().call("pay", json!({ "order": 7 })));
    let session = json!({ "id": "w", "tools": [tool], "attributes": { "user": "ann" } });
    app.post("/v1/sessions", session).await.ok();
    app.post("/v1/sessions/w/prompts", json!({ "text": "Go" })).await.ok();
    app.settle("w").await;
    app
}

/// The claimed call, and the start of its routes.
async fn claim(app: &App, id: &str) -> (Value, String) {
    let claimed = app.post("/v1/calls/claim", json!({ "id": id, "waitMs": 60_000 })).await.ok();
    let call = claimed["items"][0].clone();
    let path = format!("/v1/calls/{}", call["id"].as_str().unwrap());
    (call, path)
}

#[tokio::test]
async fn a_worker_guards_releases_and_finishes_a_call() {
    let app = offering(json!({ "guarded": true })).await;
    let reason = json!({ "type": "no-worker", "queue": "default", "tool": "pay" });
    assert_eq!(app.get("/v1/sessions/w").await.ok()["reason"], reason);

    let (guard, path) = claim(&app, "r1").await;
    let expected = json!({
        "id": guard["id"], "stage": "guard", "session": "w", "tenant": null, "tool": "pay",
        "input": { "order": 7 }, "attributes": { "user": "ann" }, "token": guard["token"],
    });
    assert_eq!(guard, expected);
    app.post(&format!("{path}/verdict"), json!({ "token": guard["token"], "verdict": "allow" }))
        .await
        .ok();
    let (released, _) = claim(&app, "r2").await;
    app.post(&format!("{path}/release"), json!({ "token": released["token"] })).await.ok();
    let (call, _) = claim(&app, "r3").await;

    let heartbeat = async |call: &Value| {
        let body = json!({ "token": call["token"], "progress": "Paying" });
        app.post(&format!("{path}/heartbeat"), body).await.ok()["cancelled"].clone()
    };
    assert_eq!((heartbeat(&call).await, heartbeat(&released).await), (json!(false), json!(true)));
    let result = format!("{path}/result");
    app.post(&result, json!({ "output": "paid" })).await.is(409, "conflict");
    app.post(&result, json!({ "token": released["token"], "output": "paid" }))
        .await
        .is(409, "result-conflict");
    app.post(&result, json!({ "token": call["token"], "output": "paid" })).await.ok();
    app.settle("w").await;
    assert_eq!(app.get("/v1/sessions/w").await.ok()["status"], "idle");
}

#[tokio::test]
async fn a_deferred_call_takes_a_callback_and_an_interrupt_cancels_a_claim() {
    let app = offering(json!({ "defers": true })).await;
    let (call, path) = claim(&app, "r").await;
    for _ in 0..2 {
        app.post(&format!("{path}/defer"), json!({ "token": call["token"], "timeoutMs": 60_000 }))
            .await
            .ok();
    }
    assert_eq!(app.get("/v1/sessions/w").await.ok()["reason"]["type"], "callback");
    app.post(&format!("{path}/result"), json!({ "output": "paid" })).await.ok();

    let app = offering(json!({})).await;
    let (call, path) = claim(&app, "r").await;
    app.post("/v1/sessions/w/interrupt", json!({})).await.ok();
    let reply =
        app.post(&format!("{path}/heartbeat"), json!({ "token": call["token"] })).await.ok();
    assert_eq!(reply, json!({ "cancelled": true }));
}

#[tokio::test]
async fn a_definition_is_replaced_whole_and_bad_input_is_named() {
    let app = App::new().await;
    let path = "/v1/sessions/s/definition";
    app.get(path).await.is(404, "not-found");
    for definition in [json!({ "system": "Be kind.", "queue": "q" }), json!({})] {
        app.json("PUT", path, definition.clone()).await.ok();
        assert_eq!(app.get(path).await.ok(), definition);
    }

    let misspelt = json!({ "tools": [{ "name": "a", "inputSchema": {}, "needs_approval": true }] });
    assert!(
        app.json("PUT", path, misspelt).await.is(400, "invalid-request").contains("needs_approval")
    );
    for (field, value) in [
        ("id", json!("")),
        ("leaseMs", json!(0)),
        ("limit", json!(1001)),
        ("waitMs", json!(300_001)),
        ("tools", json!(["a b"])),
        ("queue", json!("\0")),
    ] {
        let mut request = json!({ "id": "r" });
        request[field] = value;
        app.post("/v1/calls/claim", request).await.is(400, "invalid-request");
    }
    app.post("/v1/calls/0a/heartbeat", json!({ "token": "t" })).await.is(404, "not-found");
}

#[tokio::test]
async fn a_definition_does_not_get_the_default_agent() {
    let app = App::with(|it| it.agent("admin", Agent::new()), |it| it.default_agent("admin")).await;
    let created = app.post("/v1/sessions", json!({ "id": "w", "tools": [] })).await.ok();
    let switched = app.json("PUT", "/v1/sessions/w/agent", json!({ "agent": null })).await.ok();
    for session in [created, switched] {
        assert_eq!((&session["agent"], &session["writable"]), (&Value::Null, &json!(true)));
    }
    app.post("/v1/sessions/w/prompts", json!({ "text": "Go" })).await.ok();
    app.settle("w").await;
    assert!(app.model.requests()[0].tools.is_empty());
}

#[tokio::test]
async fn a_worker_cannot_reach_a_session_that_requests_cannot_write_to() {
    let app = App::new().await;
    app.model.push(Reply::new().call("pay", json!({})));
    let definition = Definition::new([RemoteTool::new("pay", "", Default::default())]);
    let session = app.runtime.session("host").definition(definition).directory("/").await.unwrap();
    session.prompt("Go").await.unwrap().settled().await.unwrap();

    assert_eq!(app.post("/v1/calls/claim", json!({ "id": "r" })).await.ok()["items"], json!([]));

    let call = app.runtime.claim_calls("own").await.unwrap().remove(0);
    assert_eq!(app.post("/v1/calls/claim", json!({ "id": "own" })).await.ok()["items"], json!([]));
    let result = json!({ "token": call.token, "output": "" });
    app.post(&format!("/v1/calls/{}/result", call.id), result).await.is(403, "read-only");
}
