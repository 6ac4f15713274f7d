//! The feed, usage and CORS.

use abide_runner::Setup;
use abide_server::Origin;
use abide_testkit::Reply;
use axum::http::Request;
use serde_json::json;

use crate::harness::{App, call, request};

#[tokio::test]
async fn the_feed_goes_on_after_the_last_event_id() {
    let app = App::new().await;
    app.model.push(call("refund", "7"));
    app.say("Refund it").await;
    let opened =
        app.follow(request("GET", "/v1/feed")).await.until("request.opened").await.remove(0).data;
    assert_eq!((&opened["session"], &opened["tenant"]), (&json!("s"), &json!(null)));

    let mut rest = app
        .follow(request("GET", "/v1/feed").header("last-event-id", opened["id"].as_str().unwrap()))
        .await;
    app.post(
        &format!("/v1/requests/{}", opened["request"].as_str().unwrap()),
        json!({ "type": "deny" }),
    )
    .await
    .ok();
    let statuses =
        rest.until("prompt.ended").await.into_iter().map(|frame| frame.data["status"].clone());
    assert_eq!(Vec::from_iter(statuses), ["denied", "completed"]);
    app.get("/v1/feed?after=99").await.is(410, "cursor-expired");
    app.get("/v1/feed?after=soon").await.is(400, "invalid-request");
}

#[tokio::test]
async fn the_feed_and_usage_leave_out_other_directories() {
    let mut setup = Setup::default();
    setup.directory = Some("/srv/app".into());
    let app = App::with(|runtime| runtime, |server| server.setup(setup)).await;
    app.model.push(Reply::new().text("Done").usage(100, 1));
    let outside = app.runtime.session("outside").directory("/srv/apple").await.unwrap();
    outside.prompt("Hi").await.unwrap().outcome().await.unwrap();
    app.model.push(Reply::new().text("Done").usage(7, 1));
    app.say("Hi").await;

    let first = app.follow(request("GET", "/v1/feed")).await.until("prompt.ended").await.remove(0);
    assert_eq!(first.data["session"], "s");
    assert_eq!(
        app.get("/v1/usage?by=tenant&from=0").await.ok()["items"],
        json!([{ "key": null, "input": 7, "output": 1, "cacheRead": 0, "cacheWrite": 0, "estimated": 0, "costMicros": null }])
    );
    assert_eq!(app.get("/v1/usage?to=0").await.ok()["items"], json!([]));
}

#[tokio::test]
async fn only_a_listed_origin_may_read_responses_and_refusals() {
    let origins = ["HTTP://Localhost:3000/".parse().unwrap()];
    let (open, closed) =
        (App::with(|runtime| runtime, |server| server.cors(origins)).await, App::new().await);
    let allowed = async |app: &App, method, origin| {
        let request =
            Request::builder().method(method).uri("/v1/sessions").header("origin", origin);
        let request = request.header("access-control-request-method", "POST");
        app.raw(request, ()).await.headers().contains_key("access-control-allow-origin")
    };
    for method in ["OPTIONS", "POST"] {
        assert!(allowed(&open, method, "http://localhost:3000").await);
        assert!(!allowed(&open, method, "http://localhost:3001").await);
        assert!(!allowed(&closed, method, "http://localhost:3000").await);
    }
    for mistake in ["localhost:3000", "http://a.test/app", "https://*.a.test", "null"] {
        assert!(mistake.parse::<Origin>().is_err(), "{mistake}");
    }
}
