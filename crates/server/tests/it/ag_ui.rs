//! AG-UI runs. `tests/service` has the real client.

use abide_runner::FailureKind;
use abide_testkit::{Gate, Reply};
use serde_json::{Value, json};

use crate::harness::{App, Frames, call, request};

fn user(id: &str, text: &str) -> Value {
    json!({ "id": id, "role": "user", "content": text })
}

fn input(messages: &[Value], resume: Value) -> Value {
    json!({ "threadId": "s", "runId": "r", "messages": messages, "resume": resume, "tools": [] })
}

async fn start(app: &App, input: Value) -> Frames {
    app.follow_with(request("POST", "/v1/ag-ui"), input.to_string()).await
}

async fn run(app: &App, input: Value, last: &str) -> Vec<Value> {
    start(app, input).await.until(last).await.into_iter().map(|frame| frame.data).collect()
}

fn text(events: &[Value]) -> String {
    let contents = events.iter().filter(|event| event["type"] == "TEXT_MESSAGE_CONTENT");
    contents.map(|event| event["delta"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_closed_tab_stops_nothing_and_a_resent_history_gets_only_the_rest() {
    let (app, gate) = (App::new().await, Gate::new());
    app.model.push(Reply::new().text("Grüße").wait(&gate).text(" again"));
    let first = user("_not an id", "Hi");
    let seen =
        run(&app, input(std::slice::from_ref(&first), Value::Null), "TEXT_MESSAGE_CONTENT").await;
    gate.open();
    app.settle("s").await;

    let half =
        json!({ "id": seen.last().unwrap()["messageId"], "role": "assistant", "content": "Grü" });
    assert_eq!(
        text(&run(&app, input(&[first.clone(), half.clone()], Value::Null), "RUN_FINISHED").await),
        "ße again"
    );
    let next =
        run(&app, input(&[first, half, user("u2", "More")], Value::Null), "RUN_FINISHED").await;
    assert_eq!((text(&next).as_str(), app.model.requests().len()), ("Done", 2));
}

#[tokio::test]
async fn approvals_and_questions_are_interrupts_that_only_a_clear_answer_ends() {
    let app = App::new().await;
    app.model.push(call("refund", "7").call("ask", json!({ "text": "Which?" })));
    let history = [user("u1", "Refund it")];
    let last = run(&app, input(&history, Value::Null), "RUN_FINISHED").await.pop().unwrap();
    let of = |reason: &str| {
        last["outcome"]["interrupts"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["reason"] == reason)
            .unwrap()
    };
    let entry = |reason, payload| json!({ "interruptId": of(reason)["id"], "status": "resolved", "payload": payload });
    let vague = input(&history, json!([entry("tool_call", json!({ "approved": "no" }))]));
    app.post("/v1/ag-ui", vague).await.is(400, "invalid-request");

    let answers = json!([
        entry("tool_call", json!({ "approved": true })),
        entry("input_required", json!("This"))
    ]);
    for _ in 0..2 {
        let events = run(&app, input(&history, answers.clone()), "RUN_FINISHED").await;
        let result = |reason| {
            let is_its = |it: &&Value| {
                it["type"] == "TOOL_CALL_RESULT" && it["toolCallId"] == of(reason)["toolCallId"]
            };
            events.iter().find(is_its).unwrap()["content"].clone()
        };
        assert_eq!([result("tool_call"), result("input_required")], ["7", "This"]);
        assert_eq!(events.last().unwrap()["outcome"], json!({ "type": "success" }));
    }
}

#[tokio::test]
async fn a_failed_turn_is_an_error_and_no_url_is_fetched() {
    let app = App::new().await;
    app.model.push(Reply::new().fail(FailureKind::Auth, "bad key"));
    let last = run(&app, input(&[user("u1", "Hi")], Value::Null), "RUN_ERROR").await.pop().unwrap();
    assert!(last["message"].as_str().unwrap().contains("bad key"));

    let image = json!([{ "type": "image", "source": { "type": "url", "value": "http://127.0.0.1:1/a.png" } }]);
    let linked = input(&[json!({ "id": "u2", "role": "user", "content": image })], Value::Null);
    app.post("/v1/ag-ui", linked).await.is(400, "invalid-request");
}

#[tokio::test]
async fn a_run_does_not_wait_for_a_prompt_for_later() {
    let app = App::new().await;
    app.post("/v1/sessions/s/prompts", json!({ "text": "Later", "at": 99_000_000_000_000_i64 }))
        .await
        .ok();
    assert_eq!(run(&app, input(&[], Value::Null), "RUN_FINISHED").await.len(), 2);
}
