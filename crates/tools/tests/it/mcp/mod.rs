#![cfg(target_os = "linux")]

mod conformance;
mod quirks;
mod server;

use std::sync::Arc;

use abide_domain::ports::{Tool, ToolError};
use abide_schema::{EffectClass, ToolSpec};
use abide_tools::{Mcp, McpServer, Secrets};
use serde_json::{Value, json};

use crate::{
    harness::{Host, Session, subprocess, subprocess_directory, until},
    processes::{assert_kill_9_ends_the_tree, locked, running},
};

async fn connect<const N: usize>(servers: [(&str, Value); N]) -> Mcp {
    let parse = |(name, table): (&str, _)| (name.into(), serde_json::from_value(table).unwrap());
    Mcp::connect(servers.map(parse), &Secrets::default()).await
}

async fn over_stdio(session: &Session) -> Mcp {
    let mcp = connect([("s", server::stdio(session.directory()))]).await;
    assert_eq!(mcp.failures(), []);
    mcp
}

fn tool(mcp: &Mcp, name: &str) -> Arc<dyn Tool> {
    mcp.tools().into_iter().find(|tool| tool.spec().name.starts_with(name)).unwrap()
}

async fn echo(session: &Session, mcp: &Mcp) -> Value {
    serde_json::from_str(&session.text(&tool(mcp, "s__echo"), json!({"a": "é\0"})).await).unwrap()
}

#[tokio::test]
async fn tools_are_sorted_valid_unique_and_distrusted() {
    let url = server::http().await;
    let picked = json!({"url": url, "tools": ["fail", "echo"], "repeatable": ["echo"]});
    let mcp = connect([("z", picked), ("s", json!({"url": url}))]).await;
    let specs: Vec<ToolSpec> = mcp.tools().iter().map(|tool| tool.spec().clone()).collect();
    assert_eq!(specs.len(), 9 + 2);
    assert!(specs.is_sorted_by(|a, b| a.name < b.name));
    for spec in specs {
        assert!(ToolSpec::is_valid_name(&spec.name) && spec.needs_approval);
        assert_eq!(spec.effect == EffectClass::Repeatable, spec.name == "z__echo");
        let schema = json!({"type": "object", "anyOf": [{"required": ["a"]}], "properties": {}});
        assert_eq!(spec.input_schema, schema);
    }
    let renamed = Session::new().text(&tool(&mcp, "s__a_b_2e7336dc8eba"), json!({})).await;
    assert!(renamed.contains(r#""name":"a.b""#), "{renamed}");
}

#[tokio::test]
async fn both_transports_carry_calls_errors_and_images() {
    let session = Session::new();
    for table in [server::stdio(session.directory()), json!({"url": server::http().await})] {
        let mcp = connect([("s", table)]).await;
        let params = &echo(&session, &mcp).await["params"];
        assert_eq!(params["arguments"], json!({"a": "é\0"}));
        assert_eq!(params["_meta"]["abide/sessionId"], "s1");
        assert_eq!(params["_meta"]["abide/idempotencyKey"], "key-1");
        session.refuses(&tool(&mcp, "s__fail"), json!({}), "no such order").await;

        let output = session.call(&tool(&mcp, "s__picture"), json!({})).await.unwrap();
        assert!(output.text.starts_with("here\n[image of 2x1 pixels]\n[an image is left out"));
        assert_eq!(output.images.len(), 1);
        assert!(session.host.blobs.lock().unwrap().contains_key(&output.images[0].blob));

        let died = session.call(&tool(&mcp, "s__die"), json!({})).await;
        assert!(matches!(died, Err(ToolError::UnknownOutcome(_))), "{died:?}");
        assert_eq!(echo(&session, &mcp).await["params"]["name"], "echo");
    }
}

#[tokio::test]
async fn a_dead_or_silent_server_leaves_the_others_working() {
    let url = server::http().await;
    let mcp = connect([
        ("a", json!({"command": "/no/such/program"})),
        ("b", json!({"command": "sleep", "args": ["300"], "startup_timeout": "1ms"})),
        ("c", json!({"url": "localhost/mcp"})),
        ("d", json!({"url": url, "token_env": "ABIDE_TEST_UNSET"})),
        ("e", json!({"url": url, "repeatable": ["ehco"]})),
        ("f__g", json!({"url": url})),
        ("s", json!({"url": url})),
    ])
    .await;
    let expected = ["/no/such/program", "startup_timeout", "http://", "UNSET", "ehco", "letters"];
    assert_eq!(mcp.failures().len(), expected.len());
    for (failure, expected) in mcp.failures().iter().zip(expected) {
        assert!(failure.reason.contains(expected), "{failure}");
    }
    assert_eq!(echo(&Session::new(), &mcp).await["params"]["name"], "echo");
}

/// A server that exits at once, unless the file `up` exists. Each start adds a line to `starts`.
fn only_when_up(session: &Session) -> Value {
    let mut table = server::stdio(session.directory());
    let script = r#"echo >> starts; test -e up && exec "$0" "$@""#;
    let mut args = vec!["-c".into(), script.into(), table["command"].take()];
    args.append(table["args"].as_array_mut().unwrap());
    table["command"] = "sh".into();
    table["args"] = args.into();
    table
}

#[tokio::test]
async fn a_server_that_is_down_at_the_start_is_picked_up() {
    let session = Session::new();
    let mcp = connect([("s", only_when_up(&session))]).await.reconnect_in_background();
    assert_eq!((mcp.failures().len(), mcp.tools().len()), (1, 0));
    until(|| session.get("starts").len() > 1).await;
    session.put("up", "");
    until(|| !mcp.tools().is_empty()).await;
    assert_eq!(echo(&session, &mcp).await["params"]["name"], "echo");
}

#[tokio::test]
async fn a_call_waits_for_a_server_that_is_restarting() {
    let session = Session::new();
    session.put("up", "");
    let mcp = connect([("s", only_when_up(&session))]).await;
    std::fs::remove_file(session.path("up")).unwrap();
    session.refuses(&tool(&mcp, "s__die"), json!({}), "connects anew").await;
    let (echoed, ()) = tokio::join!(echo(&session, &mcp), async {
        until(|| session.get("starts").len() > 2).await;
        session.put("up", "");
    });
    assert_eq!(echoed["params"]["name"], "echo");
}

#[tokio::test]
async fn a_server_that_dies_leaves_its_log_and_no_process() {
    let session = Session::new();
    let mcp = over_stdio(&session).await;
    session.refuses(&tool(&mcp, "s__die"), json!({}), "Its log: out of cheese").await;
    assert_eq!(running(&session), 0);
}

#[tokio::test]
async fn a_server_that_forgot_the_connection_is_connected_anew() {
    let (session, mcp) =
        (Session::new(), connect([("s", json!({"url": server::http().await}))]).await);
    session.refuses(&tool(&mcp, "s__echo"), json!({"restart": true}), "No valid session").await;
    assert_eq!(echo(&session, &mcp).await["params"]["name"], "echo");
}

/// Interrupts a call of `name` once the server has reported progress.
async fn interrupt(session: &Session, mcp: &Mcp, name: &str) {
    let tool = tool(mcp, name);
    tokio::join!(session.refuses(&tool, json!({}), "may or may not have taken"), async {
        session.progress_reaches("1 of 2").await;
        session.host.cancel.cancel();
    });
}

#[tokio::test]
async fn an_interrupt_reaches_the_server() {
    let session = Session::new();
    let mcp = over_stdio(&session).await;
    interrupt(&session, &mcp, "s__wait").await;
    until(|| session.path("cancelled").exists()).await;
}

#[tokio::test]
async fn an_interrupt_ends_a_server_that_hangs() {
    let session = Session::new();
    let mcp = over_stdio(&session).await;
    interrupt(&session, &mcp, "s__hang").await;
    assert_eq!(running(&session), 0);
    assert_eq!(echo(&Session::new(), &mcp).await["params"]["name"], "echo");
}

#[tokio::test]
async fn closing_or_dropping_ends_the_servers() {
    let session = Session::new();
    let mcp = over_stdio(&session).await;
    assert_eq!(running(&session), 2);
    mcp.close().await;
    assert_eq!(running(&session), 0);
    drop(over_stdio(&session).await);
    until(|| running(&session) == 0).await;
}

#[tokio::test]
async fn after_kill_9_the_lock_is_free_only_once_the_server_is_gone() {
    assert_kill_9_ends_the_tree("mcp::owns_a_server", 2).await;
}

#[tokio::test]
#[ignore = "a subprocess of another test"]
async fn owns_a_server() {
    let Some(directory) = subprocess_directory() else { return };
    let host = locked(&directory.join("lock"));
    let session = Session::at(directory, host);
    session.text(&tool(&over_stdio(&session).await, "s__hang"), json!({})).await;
}

#[tokio::test]
async fn a_secret_reaches_only_the_server_that_names_it() {
    let session = Session::new();
    let mut process = subprocess("mcp::checks_its_secrets", session.directory());
    process.envs([("OPENAI_API_KEY", "key"), ("MINE", "m1"), ("THEIRS", "t1")]);
    assert!(process.status().await.unwrap().success() && session.path("pids").exists());
}

#[tokio::test]
#[ignore = "a subprocess of another test"]
async fn checks_its_secrets() {
    let Some(directory) = subprocess_directory() else { return };
    let mut local = server::stdio(&directory);
    local["secret_env"] = json!(["MINE"]);
    let remote =
        json!({"url": server::http().await, "token_env": "THEIRS", "headers": {"x-a": "b"}});
    let careless =
        json!({"command": "sh", "args": ["-c", "echo $MINE >&2"], "secret_env": ["MINE"]});
    let mcp = connect([("s", local), ("t", remote), ("u", careless)]).await;

    let session = Session::at(directory, Host::default());
    assert_eq!(echo(&session, &mcp).await["seen"], json!([null, "m1", null]));
    let head = session.text(&tool(&mcp, "t__echo"), json!({})).await;
    assert!(head.contains("authorization: Bearer t1") && head.contains("x-a: b"));
    assert!(mcp.failures()[0].reason.ends_with("Its log: [redacted]"));
}

#[test]
fn a_mistaken_configuration_is_named() {
    for (table, expected) in [
        (json!({"comand": "x"}), "unknown field `comand`"),
        (json!({}), "either `command`"),
        (json!({"command": "x", "url": "y"}), "either `command`"),
        (json!({"url": "y", "args": ["x"]}), "either `command`"),
        (json!({"url": "y", "timeout": "0s"}), "more than 0"),
        (json!({"url": "y", "startup_timeout": "31d"}), "at most 30 days"),
    ] {
        let error = serde_json::from_value::<McpServer>(table).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn a_configuration_prints_without_its_credentials() {
    for table in [
        json!({"command": "x", "args": ["hush"], "env": {"KEY": "hush"}}),
        json!({"url": "http://127.0.0.1/hush", "headers": {"x-key": "hush"}}),
    ] {
        let shown = format!("{:?}", serde_json::from_value::<McpServer>(table).unwrap());
        assert!(!shown.contains("hush"), "{shown}");
    }
}
