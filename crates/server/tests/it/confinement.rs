//! Sessions that someone with more rights put into the same store.

use abide_runner::{Agent, RuntimeBuilder, Session, Setup};
use serde_json::{Value, json};

use crate::harness::{App, call, filled, operations, request};

const SECRET_URL: &str = "http://127.0.0.1:1/v1?key=hunter2";

fn setup(directory: Option<&str>, allow: &[&str]) -> Setup {
    let mut setup = Setup::default();
    setup.directory = directory.map(Into::into);
    setup.settings.insert("baseUrl".into(), SECRET_URL.into());
    setup.settings.insert("allow".into(), allow.into());
    setup
}

async fn app() -> App {
    let ours = setup(Some("/srv/app"), &[]);
    App::with(|runtime| runtime.agent("admin", Agent::new()), |server| server.setup(ours)).await
}

/// A session that waits for an approval, and the id of that.
async fn waiting(app: &App, id: &str, its: Setup) -> (Session, String) {
    let session = app.runtime.session(id).setup(|setup| *setup = its).await.unwrap();
    app.model.push(call("refund", "7"));
    session.prompt("Go").id("p").await.unwrap().settled().await.unwrap();
    let request = session.requests().await.unwrap()[0].id.to_string();
    (session, request)
}

/// Calls every route that names a session or a request, and checks that each is refused.
async fn all_refuse(app: &App, (session, asked): &(Session, String), code: &str, but: &[&str]) {
    let before = session.info().await.unwrap();
    for (method, path, operation) in operations().filter(|(_, path, _)| path.contains("{id}")) {
        // A call's key is tried in `waits`.
        if path.starts_with("/v1/calls")
            || but.contains(&&*method)
            || but.iter().any(|name| operation["operationId"] == *name)
        {
            continue;
        }
        let id = if path.starts_with("/v1/requests") { asked } else { session.id().as_str() };
        app.json(&method, &filled(path, id), json!({ "type": "deny" })).await.is(403, code);
    }
    assert_eq!(session.info().await.unwrap(), before);
}

#[tokio::test]
async fn a_session_of_another_directory_can_be_neither_seen_nor_used() {
    let app = app().await;
    for (id, directory) in [("up", "/srv"), ("twin", "/srv/app2"), ("dots", "/srv/app/../etc")] {
        let foreign = waiting(&app, id, setup(Some(directory), &[])).await;
        all_refuse(&app, &foreign, "other-directory", &[]).await;
        app.post("/v1/sessions", json!({ "id": id })).await.is(403, "other-directory");
        app.get(&format!("/v1/requests?session={id}")).await.is(403, "other-directory");
    }
    let (_, asked) = waiting(&app, "below", setup(Some("/srv/app/web"), &[])).await;
    assert_eq!(app.column("/v1/sessions?limit=1", "id").await, ["below", "s"]);
    assert_eq!(app.column("/v1/requests?limit=1", "session").await, ["below"]);
    app.post(&format!("/v1/requests/{asked}"), json!({ "type": "allow" })).await.ok();
}

#[tokio::test]
async fn a_session_with_more_rights_can_only_be_read_and_interrupted() {
    let app = app().await;
    let wider = waiting(&app, "wider", setup(Some("/srv/app"), &["bash"])).await;
    let homeless = waiting(&app, "homeless", setup(None, &[])).await;
    let admin = waiting(&app, "admin", setup(Some("/srv/app"), &[])).await;
    admin.0.switch_agent(Some("admin")).await.unwrap();
    for foreign in [wider, homeless, admin] {
        all_refuse(&app, &foreign, "read-only", &["GET", "interruptSession"]).await;
        let path = format!("/v1/sessions/{}", foreign.0.id());
        assert_eq!(app.get(&path).await.ok()["writable"], false);
        assert_eq!(app.column(&format!("{path}/messages?"), "type").await, ["user", "assistant"]);
        assert_eq!(app.post(&format!("{path}/interrupt"), json!({})).await.ok()["status"], "idle");
    }
}

#[tokio::test]
async fn a_stream_ends_when_its_session_moves_to_another_directory() {
    let app = app().await;
    let mut stream = app.follow(request("GET", "/v1/sessions/s/events")).await;
    stream.until("caught-up").await;
    let session = app.runtime.find("s").await.unwrap();
    session.configure(|setup| setup.directory = Some("/etc".into())).await.unwrap();
    assert_eq!(stream.until("error").await[0].data["error"]["type"], "other-directory");
    assert_eq!(stream.text().await, None);
}

#[tokio::test]
async fn a_default_agent_replaces_the_runtimes_own() {
    let narrow = |runtime: RuntimeBuilder| runtime.agent("reader", Agent::new().tools([]));
    let app = App::with(narrow, |server| server.default_agent("reader")).await;
    let reset = app.json("PUT", "/v1/sessions/s/agent", json!({ "agent": null })).await;
    assert_eq!(reset.ok()["agent"], "reader");
    app.runtime.session("t").await.unwrap();
    app.post("/v1/sessions/t/prompts", json!({ "text": "Go" })).await.is(403, "read-only");
}

#[tokio::test]
async fn a_session_of_another_pool_is_read_only() {
    let app = App::with(|runtime| runtime, |server| server.writable_if(|_| true)).await;
    let mut log = app.runtime.find("s").await.unwrap().events(0, 1).await.unwrap();
    log[0].data = json!({ "profile": { "id": "t", "pool": "other" } }).to_string();
    app.runtime.replay(&log).await.unwrap();
    app.post("/v1/sessions/t/prompts", json!({ "text": "Go" })).await.is(403, "read-only");
}

#[tokio::test]
async fn a_request_cannot_set_up_a_session() {
    let app = app().await;
    for field in ["directory", "settings", "setup", "tokenBudget", "pool", "allow"] {
        app.post("/v1/sessions", json!({ field: "/" })).await.is(400, "invalid-request");
    }
    let info = app.runtime.find("s").await.unwrap().info().await.unwrap();
    assert_eq!(info.profile.setup, setup(Some("/srv/app"), &[]));
}

#[tokio::test]
async fn no_response_shows_a_credential_in_the_settings() {
    let app = app().await;
    let session = app.runtime.find("s").await.unwrap();
    session.configure(|setup| setup.token_budget = Some(9)).await.unwrap();
    let frames = app.follow(request("GET", "/v1/sessions/s/events")).await.until("caught-up").await;
    let mut shown: Vec<Value> = frames.into_iter().map(|frame| frame.data).collect();
    assert_eq!(shown[1]["data"], json!({ "setup": { "directory": "/srv/app", "tokenBudget": 9 } }));
    shown.push(app.post("/v1/sessions/s/fork", json!({ "id": "f" })).await.ok());
    for path in ["/v1/sessions", "/v1/sessions/s", "/v1/sessions/s/log", "/v1/sessions/f/log"] {
        shown.push(app.get(path).await.ok());
    }
    shown.push(app.export("s").await.into());
    let shown = Value::from(shown).to_string();
    assert!(shown.contains("/srv/app") && !shown.contains("hunter2"), "{shown}");
}
