//! Protocol revisions, changing lists, and servers that bend the rules.

use std::io::Write;

use abide_tools::Mcp;
use serde_json::{Value, json};

use super::{connect, server, tool};
use crate::harness::{Session, subprocess_directory, until};

/// Connects to [`serves_with_a_quirk`].
async fn with_quirk(session: &Session, quirk: &str) -> Mcp {
    connect_with_quirk(server::stdio(session.directory()), quirk).await
}

async fn connect_with_quirk(mut table: Value, quirk: &str) -> Mcp {
    table["args"][3] = "mcp::quirks::serves_with_a_quirk".into();
    table["env"]["QUIRK"] = quirk.into();
    let mcp = connect([("s", table)]).await;
    assert_eq!(mcp.failures(), [], "{quirk}");
    mcp
}

fn names(mcp: &Mcp) -> Vec<String> {
    mcp.tools().iter().map(|tool| tool.spec().name.clone()).collect()
}

/// What the model reads when the server gives `result`.
async fn shown(session: &Session, mcp: &Mcp, result: Value) -> String {
    session.text(&tool(mcp, "s__first"), json!({ "result": result })).await
}

#[tokio::test]
async fn a_bad_cursor_ends_the_list_and_loses_no_tool() {
    for quirk in ["stuck", "blank", "endless", "refused"] {
        let mcp = with_quirk(&Session::new(), quirk).await;
        let expected = if quirk == "refused" { 1 } else { 2 };
        assert_eq!(names(&mcp), ["s__first", "s__paged"][..expected], "{quirk}");
    }
    assert_eq!(names(&with_quirk(&Session::new(), "numeric").await), ["s__first"]);
}

#[tokio::test]
async fn a_server_that_exits_on_discovery_is_initialized() {
    for (handshake, is_asked) in [("automatic", true), ("initialize", false)] {
        let session = Session::new();
        let mut table = server::stdio(session.directory());
        table["handshake"] = handshake.into();
        assert_eq!(names(&connect_with_quirk(table, "exits").await), ["s__first"]);
        assert_eq!(session.path("exited").exists(), is_asked);
    }
}

#[tokio::test]
async fn a_change_that_a_call_announces_is_listed_before_its_result() {
    let session = Session::new();
    for quirk in ["none", "stateless"] {
        let mcp = with_quirk(&session, quirk).await;
        until(|| quirk == "none" || session.path("subscribed").exists()).await;
        session.text(&tool(&mcp, "s__first"), json!({"rename": "second"})).await;
        assert_eq!(names(&mcp), ["s__second"], "{quirk}");
    }
}

#[tokio::test]
async fn a_new_connection_lists_the_tools_again() {
    let session = Session::new();
    let mcp = with_quirk(&session, "none").await;
    session.text(&tool(&mcp, "s__first"), json!({"rename": "second"})).await;
    mcp.close().await;
    session.text(&tool(&mcp, "s__second"), json!({})).await;
    assert_eq!(names(&mcp), ["s__first"]);
}

#[tokio::test]
async fn structured_content_is_left_out_only_if_the_text_repeats_it() {
    let session = Session::new();
    let mcp = with_quirk(&session, "none").await;
    for (text, data, expected) in [
        ("1 item", json!({"items": ["a"]}), "1 item\n{\"items\":[\"a\"]}"),
        ("{\"a\": 1}", json!({"a": 1, "b": 2}), "{\"a\": 1}\n{\"a\":1,\"b\":2}"),
        ("{\"b\": 2, \"a\": 1}", json!({"a": 1, "b": 2}), "{\"b\": 2, \"a\": 1}"),
        ("plain", json!({"result": "plain"}), "plain"),
    ] {
        let result =
            json!({"content": [{"type": "text", "text": text}], "structuredContent": data});
        assert_eq!(shown(&session, &mcp, result).await, expected);
    }
}

#[tokio::test]
async fn a_form_is_declined_and_other_input_is_an_error() {
    let session = Session::new();
    let mcp = with_quirk(&session, "stateless").await;
    let needs = |request| json!({"resultType": "input_required", "inputRequests": {"q": request}, "requestState": "7"});
    let form = json!({"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}});
    let result = needs(json!({"method": "elicitation/create", "params": form}));
    assert_eq!(shown(&session, &mcp, result).await, r#"["7",{"q":{"action":"decline"}}]"#);
    let input = json!({"result": needs(json!({"method": "roots/list"}))});
    session.refuses(&tool(&mcp, "s__first"), input, "needs input").await;
}

/// Its one tool returns its argument `result`, or takes the name `rename`.
#[test]
#[ignore = "a subprocess of other tests"]
fn serves_with_a_quirk() {
    let Some(directory) = subprocess_directory() else { return };
    let quirk = std::env::var("QUIRK").unwrap();
    let send = |mut message: Value| {
        message["jsonrpc"] = "2.0".into();
        writeln!(std::io::stdout(), "{message}").unwrap();
    };
    let capabilities = json!({"tools": {"listChanged": true}});
    let mut name = json!("first");
    let mut subscription = json!({});
    for line in std::io::stdin().lines() {
        let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let (Some(id), params) = (message.get("id"), &message["params"]) else { continue };
        let is_stateless =
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] == "2026-07-28";
        let result = match (message["method"].as_str().unwrap(), quirk.as_str()) {
            (_, "stateless") if !is_stateless => None,
            ("server/discover", "exits") => return std::fs::write("exited", "").unwrap(),
            ("server/discover", "stateless") => Some(json!({
                "resultType": "complete",
                "supportedVersions": ["2026-07-28"],
                "capabilities": capabilities,
                "ttlMs": 0,
                "cacheScope": "private",
            })),
            ("initialize", _) => Some(json!({
                "protocolVersion": "2024-11-05",
                "capabilities": capabilities,
                "serverInfo": {"name": "test", "version": "1"},
            })),
            ("subscriptions/listen", _) => {
                subscription = json!({"io.modelcontextprotocol/subscriptionId": id});
                let params =
                    json!({"_meta": subscription, "notifications": params["notifications"]});
                send(
                    json!({"method": "notifications/subscriptions/acknowledged", "params": params}),
                );
                std::fs::write(directory.join("subscribed"), "").unwrap();
                continue;
            }
            ("tools/list", _) => page(&quirk, &name, &params["cursor"], id),
            ("tools/call", _) => {
                if let Some(new) = params["arguments"].get("rename") {
                    name = new.clone();
                    let params = json!({"_meta": subscription});
                    send(json!({"method": "notifications/tools/list_changed", "params": params}));
                }
                Some(call_result(params))
            }
            _ => None,
        };
        send(match result {
            Some(result) => json!({"id": id, "result": result}),
            None => json!({"id": id, "error": {"code": -32601, "message": "Refused"}}),
        });
    }
}

fn page(quirk: &str, name: &Value, cursor: &Value, id: &Value) -> Option<Value> {
    let next = match quirk {
        "refused" if !cursor.is_null() => return None,
        "stuck" | "refused" => json!("1"),
        "blank" => json!(""),
        "endless" => json!(id.to_string()),
        "numeric" => json!(0),
        _ => Value::Null,
    };
    let name = if cursor.is_null() { name } else { &json!("paged") };
    Some(json!({"tools": [{"name": name, "inputSchema": {"type": "object"}}], "nextCursor": next}))
}

fn call_result(params: &Value) -> Value {
    match params["arguments"].get("result") {
        Some(result) if params["requestState"].is_null() => result.clone(),
        _ => {
            let text = json!([params["requestState"], params["inputResponses"]]).to_string();
            json!({"content": [{"type": "text", "text": text}]})
        }
    }
}
