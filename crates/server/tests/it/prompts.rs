use std::time::Duration;

use abide_testkit::{Gate, Reply};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::harness::{App, call};

const PROMPTS: &str = "/v1/sessions/s/prompts";

#[tokio::test]
async fn one_id_gives_one_receipt_and_one_turn() {
    let app = App::new().await;
    let send = || app.post(PROMPTS, json!({ "id": "p", "text": "Go" }));
    let answers = join_all((0..20).map(|_| send())).await;
    assert_eq!(answers.iter().filter(|answer| answer.status == 202).count(), 1);
    assert!(answers.iter().all(|answer| answer.body == answers[0].body));

    let outcome = &app.get(&format!("{PROMPTS}/p?wait=60")).await.ok()["outcome"];
    assert_eq!((&outcome["status"], &outcome["text"]), (&json!("completed"), &json!("Done")));
    assert_eq!(send().await.ok(), answers[0].body);
    assert_eq!(app.model.requests().len(), 1);
    app.post(PROMPTS, json!({ "id": "p", "text": "Stop" })).await.is(409, "prompt-conflict");
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_runs_out_gives_no_outcome() {
    let app = App::new().await;
    app.post(PROMPTS, json!({ "id": "p", "text": "Go", "resume": false })).await.ok();
    assert_eq!(app.get(&format!("{PROMPTS}/p?wait=2")).await.ok()["outcome"], Value::Null);
    app.get(&format!("{PROMPTS}/p?wait=301")).await.is(400, "invalid-request");
}

#[tokio::test]
async fn pending_input_can_be_listed_cancelled_and_resumed() {
    let app = App::new().await;
    for id in ["a", "b", "c"] {
        let prompt = json!({ "id": id, "text": id, "resume": false, "delivery": "queue" });
        app.post(PROMPTS, prompt).await.ok();
    }
    assert_eq!(app.get("/v1/sessions/s").await.ok()["status"], "idle");
    assert_eq!(app.delete(&format!("{PROMPTS}/b")).await.ok()["verdict"]["status"], "cancelled");
    assert_eq!(app.column(&format!("{PROMPTS}?limit=1"), "id").await, ["a", "c"]);

    app.post("/v1/sessions/s/resume", json!({})).await.ok();
    app.settle("s").await;
    assert_eq!(app.column("/v1/sessions/s/messages?type=user", "id").await, ["a", "c"]);
    app.delete(&format!("{PROMPTS}/a")).await.is(409, "conflict");
}

#[tokio::test]
async fn a_prompt_can_carry_an_image_and_demand_a_schema() {
    let app = App::new().await;
    app.model.push(r#"{"cats":2}"#);
    let image = |data| json!([{ "mediaType": "image/png", "data": data }]);
    let mut prompt =
        json!({ "id": "p", "text": "Count", "outputSchema": { "required": ["cats"] } });
    prompt["images"] = image("not base64");
    app.post(PROMPTS, prompt.clone()).await.is(400, "invalid-request");
    prompt["images"] = image("iVBORw0KGgo=");
    app.post(PROMPTS, prompt).await.ok();
    let state = app.get(&format!("{PROMPTS}/p?wait=60")).await.ok();
    assert_eq!(state["outcome"]["value"], json!({ "cats": 2 }));
    assert_eq!(state["prompt"]["images"][0]["mediaType"], "image/png");
}

#[tokio::test]
async fn the_first_answer_wins() {
    let app = App::new().await;
    app.model.push(call("refund", "7").call("ask", json!({ "text": "Which?" })));
    app.say("Go").await;
    assert_eq!(app.column("/v1/requests?limit=1", "kind").await, ["approval", "question"]);
    let ids = app.column("/v1/requests?limit=1&session=s", "id").await;
    let [approval, question] = [0, 1].map(|n| format!("/v1/requests/{}", ids[n].as_str().unwrap()));

    app.post(&question, json!({ "type": "allow" })).await.is(400, "invalid-request");
    app.post(&question, json!({ "type": "text", "text": "Blue" })).await.ok();
    let answered = app.post(&approval, json!({ "type": "allow", "by": "Ann" })).await.ok();
    assert_eq!(answered["resolution"]["by"], "Ann");
    assert_eq!(app.post(&approval, json!({ "type": "allow" })).await.ok(), answered);
    assert_eq!(app.get(&approval).await.ok(), answered);
    app.post(&approval, json!({ "type": "deny" })).await.is(409, "answer-conflict");

    app.settle("s").await;
    let parts = &app.column("/v1/sessions/s/messages?type=assistant", "parts").await[0];
    assert_eq!([0, 1].map(|n| &parts[n]["state"]["output"]["text"]), ["7", "Blue"]);
}

#[tokio::test]
async fn a_shutdown_refuses_new_prompts_while_running_work_finishes() {
    let (app, gate) = (App::new().await, Gate::new());
    app.model.push(Reply::new().wait(&gate).text("Just in time"));
    app.post(PROMPTS, json!({ "id": "p", "text": "Go" })).await.ok();
    gate.reached().await;
    tokio::join!(biased; app.runtime.shutdown(Duration::from_secs(60)), async {
        app.post(PROMPTS, json!({ "text": "More" })).await.is(503, "unavailable");
        gate.open();
    });
    assert_eq!(app.get(&format!("{PROMPTS}/p")).await.ok()["outcome"]["text"], "Just in time");
}

#[tokio::test]
async fn a_failed_turn_is_retried_once_for_each_id() {
    let app = App::new().await;
    let retry = |id| app.post("/v1/sessions/s/retry", json!({ "id": id }));
    retry("early").await.is(409, "conflict");
    app.model.push(abide_testkit::Reply::new().fail(abide_runner::FailureKind::Auth, "No"));
    app.say("Go").await;

    let (first, again) = (retry("r").await, retry("r").await);
    assert_eq!((first.status, again.status, &first.body), (202, 200, &again.body));
    assert_eq!(app.get("/v1/sessions/s/prompts/r?wait=60").await.ok()["outcome"]["text"], "Done");
    assert_eq!(app.column("/v1/sessions/s/messages?type=user", "seq").await.len(), 1);
}
