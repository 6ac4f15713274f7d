use std::time::Duration;

use abide_testkit::{Gate, Reply};
use serde_json::json;

use crate::harness::{App, Frame, request};

const EVENTS: &str = "/v1/sessions/s/events";

fn ids(frames: &[Frame]) -> Vec<u64> {
    frames.iter().filter_map(|frame| frame.id).collect()
}

#[tokio::test]
async fn a_stream_replays_the_log_marks_that_and_goes_on_live() {
    let (app, gate) = (App::new().await, Gate::new());
    let mut stream = app.follow(request("GET", EVENTS)).await;
    let replayed = stream.until("caught-up").await;
    assert_eq!(ids(&replayed), [0]);
    assert_eq!(replayed[1], Frame { id: None, data: json!({ "type": "caught-up" }) });

    let text = "two\n\nlines\r\nid: 99";
    app.model.push(Reply::new().text(text).wait(&gate));
    app.post("/v1/sessions/s/prompts", json!({ "text": "Go" })).await.ok();
    let mut live = stream.until("text.delta").await;
    let delta = live.last().unwrap();
    assert_eq!((delta.id, &delta.data["text"]), (None, &json!(text)));
    gate.open();
    live.extend(stream.until("turn.ended.1").await);
    assert!(live.iter().all(|frame| frame.id == frame.data["seq"].as_u64()));
    assert_eq!(ids(&live), Vec::from_iter(1..=live.last().unwrap().id.unwrap()));
}

#[tokio::test]
async fn a_stream_begins_after_the_last_event_that_the_client_saw() {
    let app = App::new().await;
    app.say("Go").await;
    let head = app.get("/v1/sessions/s").await.ok()["head"].as_u64().unwrap();
    for seen in 0..=head {
        let by_header = request("GET", &format!("{EVENTS}?after=0")).header("last-event-id", seen);
        for request in [by_header, request("GET", &format!("{EVENTS}?after={seen}"))] {
            let frames = app.follow(request).await.until("caught-up").await;
            assert_eq!(ids(&frames), Vec::from_iter(seen + 1..=head));
        }
    }
    let after = |id: &str| request("GET", EVENTS).header("last-event-id", id);
    app.send(after(&(head + 1).to_string()), ()).await.is(409, "conflict");
    app.send(after("-1"), ()).await.is(400, "invalid-request");
}

#[tokio::test]
async fn a_stalled_client_holds_up_nothing_and_loses_no_event() {
    let app = App::new().await;
    let mut stream = app.follow(request("GET", EVENTS)).await;
    stream.until("caught-up").await;
    app.model.push((0..300).fold(Reply::new(), |reply, _| reply.text("More")));
    app.say("Go").await;
    let head = app.get("/v1/sessions/s").await.ok()["head"].as_u64().unwrap();
    assert_eq!(ids(&stream.until("turn.ended.1").await), Vec::from_iter(1..=head));
}

#[tokio::test(start_paused = true)]
async fn a_quiet_stream_gets_keep_alives_until_the_runtime_ends() {
    let app = App::new().await;
    let mut stream = app.follow(request("GET", EVENTS)).await;
    stream.until("caught-up").await;
    assert_eq!(stream.text().await.as_deref(), Some(":\n\n"));
    app.runtime.shutdown(Duration::ZERO).await;
    assert_eq!(stream.text().await, None);
}

#[tokio::test]
async fn the_stream_of_a_deleted_session_says_so_and_ends() {
    let app = App::new().await;
    let mut stream = app.follow(request("GET", EVENTS)).await;
    stream.until("caught-up").await;
    app.delete("/v1/sessions/s").await.ok();
    assert_eq!(stream.until("error").await[0].data["error"]["type"], "not-found");
    assert_eq!(stream.text().await, None);
}
