use std::convert::Infallible;

use abide_runner::Prompt;
use abide_testkit::{Gate, Reply};
use axum::body::{Body, Bytes};
use futures_util::stream;
use serde_json::json;

use crate::harness::{App, request};

#[tokio::test]
async fn oversized_input_is_413() {
    let app = App::new().await;
    let prompts = "/v1/sessions/s/prompts";
    let endless = stream::repeat(Ok::<_, Infallible>(Bytes::from(vec![b' '; 1 << 20])));
    for body in [Body::from(vec![b' '; (32 << 20) + 1]), Body::from_stream(endless)] {
        app.send(request("POST", prompts), body).await.is(413, "too-large");
    }
    let long = "x".repeat(Prompt::MAX_BYTES + 1);
    app.post(prompts, json!({ "text": long })).await.is(413, "too-large");
    app.post(prompts, json!({ "text": long[1..], "resume": false })).await.ok();
    app.get("/v1/sessions?limit=1000").await.ok();
    app.get("/v1/sessions?limit=1001").await.is(413, "too-large");
}

#[tokio::test]
async fn a_full_inbox_is_429() {
    let app = App::with(|runtime| runtime.policy(|it| it.max_pending = 1), |server| server).await;
    let send =
        |id| app.post("/v1/sessions/s/prompts", json!({ "id": id, "text": "Go", "resume": false }));
    send("a").await.ok();
    send("b").await.is(429, "inbox-full");
    send("a").await.ok();
}

#[tokio::test]
async fn at_the_limit_of_runs_only_a_prompt_that_adds_one_is_429() {
    let (app, gate) =
        (App::with(|runtime| runtime.max_runs(1), |server| server).await, Gate::new());
    let send = async |session: &str, id: &str| {
        let path = format!("/v1/sessions/{session}/prompts");
        app.post(&path, json!({ "id": id, "text": "Go" })).await
    };
    let earlier = app.runtime.session("t").await.unwrap().prompt("Go").id("earlier").await.unwrap();
    earlier.outcome().await.unwrap();
    app.model.push(Reply::new().wait(&gate).text("Done"));
    app.runtime.find("s").await.unwrap().prompt("Go").await.unwrap();
    gate.reached().await;

    send("t", "new").await.is(429, "too-many-runs");
    send("t", "earlier").await.ok();
    send("s", "steer").await.ok();
}

#[tokio::test]
async fn too_many_streams_is_429_until_one_closes() {
    let app = App::with(|runtime| runtime, |server| server.max_streams(1)).await;
    let events = || request("GET", "/v1/sessions/s/events");
    let open = app.follow(events()).await;
    let refused = app.raw(events(), ()).await;
    assert_eq!(
        (refused.status().as_u16(), refused.headers()["retry-after"].as_ref()),
        (429, &b"1"[..])
    );
    drop(open);
    app.follow(events()).await;
}
