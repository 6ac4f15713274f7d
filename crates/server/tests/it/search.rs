use std::time::Duration;

use abide_testkit::ManualClock;
use serde_json::json;

use crate::harness::App;

/// Gives the session a title, if it has none, and the latest event of all.
async fn touch(app: &App, clock: &ManualClock, id: &str, text: &str) {
    clock.advance(Duration::from_secs(1));
    app.post("/v1/sessions", json!({ "id": id })).await.ok();
    let held = json!({ "text": text, "resume": false });
    app.post(&format!("/v1/sessions/{id}/prompts"), held).await.ok();
}

async fn app(clock: &ManualClock) -> App {
    let app = App::with(|runtime| runtime.clock(clock.clone()), |server| server).await;
    for (id, title) in [("a:1", "Refund 100%"), ("b", "Deploy"), ("c", "No refund"), ("s", "Hi")] {
        touch(&app, clock, id, title).await;
    }
    app
}

#[tokio::test]
async fn a_search_matches_ids_and_titles_on_every_page() {
    let app = app(&ManualClock::new()).await;
    assert_eq!(app.column("/v1/sessions?q=REFUND&limit=1", "id").await, ["c", "a:1"]);
    assert_eq!(app.column("/v1/sessions?q=a:&sort=updated", "id").await, ["a:1"]);
    assert_eq!(app.column("/v1/sessions?q=%25", "id").await, ["a:1"]);
    assert_eq!(app.column("/v1/sessions?q=refund&status=parked", "id").await, [""; 0]);
    assert_eq!(
        app.column("/v1/sessions?q=&sort=updated&limit=1", "id").await,
        ["s", "c", "b", "a:1"]
    );
}

#[tokio::test]
async fn a_page_by_update_goes_on_where_the_last_ended_whatever_became_of_that_session() {
    let clock = ManualClock::new();
    let app = app(&clock).await;
    let first = app.get("/v1/sessions?sort=updated&limit=2").await.ok();
    let rest = format!("/v1/sessions?sort=updated&cursor={}", first["next"].as_str().unwrap());

    touch(&app, &clock, "c", "Again").await;
    assert_eq!(app.column(&rest, "id").await, ["b", "a:1"]);
    app.delete("/v1/sessions/c").await.ok();
    assert_eq!(app.column(&rest, "id").await, ["b", "a:1"]);

    app.get("/v1/sessions?sort=updated&cursor=b").await.is(400, "invalid-request");
    app.get("/v1/sessions?sort=title").await.is(400, "invalid-request");
}
