use std::convert::Infallible;

use abide_runner::Prompt;
use abide_testkit::{Gate, Reply};
use axum::body::{Body, Bytes};
use futures_util::{StreamExt, stream};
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

#[tokio::test]
async fn a_body_of_very_many_values_is_refused_before_it_is_parsed() {
    let app = App::new().await;
    // It is cut off, so a parser would call it invalid.
    let body = format!(r#"{{"text":"Go","outputSchema":{{"enum":[{}"#, "0,".repeat(1_000_000));
    let refused = app.send(request("POST", "/v1/sessions/s/prompts"), body).await;
    assert!(refused.is(413, "too-large").contains("JSON values"));
}

#[tokio::test(start_paused = true)]
async fn large_bodies_share_a_budget_and_a_stalled_one_gives_its_part_back() {
    let app = App::new().await;
    let create = async |body| app.send(request("POST", "/v1/sessions"), body).await;
    let stalled = || {
        let first = stream::iter([Ok::<_, Infallible>(Bytes::from(vec![b' '; 32 << 20]))]);
        create(Body::from_stream(first.chain(stream::pending())))
    };
    let large = || Body::from(vec![b' '; 1 << 20]);
    let meanwhile = async {
        create(large()).await.is(429, "overloaded");
        create(Body::from("{}")).await.ok();
    };
    let (first, ..) = tokio::join!(biased; stalled(), stalled(), stalled(), stalled(), meanwhile);
    first.is(408, "request-timeout");
    create(large()).await.ok();
}

#[tokio::test]
async fn pages_are_bounded_in_bytes_and_lose_no_entry() {
    let app = App::new().await;
    let (session, text) = (app.runtime.find("s").await.unwrap(), "x".repeat(1_000_000));
    for _ in 0..12 {
        session.synthetic(&text).await.unwrap();
        session.prompt(&text).resume(false).await.unwrap();
    }
    for (list, field, entries) in
        [("log", "seq", 25), ("messages", "seq", 12), ("prompts", "id", 12)]
    {
        let path = format!("/v1/sessions/s/{list}?limit=1000");
        assert!(app.get(&path).await.ok().to_string().len() < 6 << 20, "{list}");
        assert_eq!(app.column(&path, field).await.len(), entries, "{list}");
    }
}
