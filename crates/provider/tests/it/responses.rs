//! OpenAI Responses.

use abide_provider::Protocol;
use abide_schema::Part;
use serde_json::{Value, json};

use crate::harness::{Ask, ask, assistant, user};

fn openai() -> Ask {
    ask(Protocol::OpenAi)
}

/// An item as it is when done, the type of its delta, and the delta.
pub(crate) type Item = (Value, &'static str, String);

pub(crate) fn response(items: impl IntoIterator<Item = Item>, last: Value) -> Vec<Value> {
    let mut events = vec![json!({"type": "response.created"})];
    for (index, (item, kind, delta)) in items.into_iter().enumerate() {
        let mut added = item.clone();
        added["encrypted_content"] = json!("partial");
        events.extend([
            json!({"type": "response.output_item.added", "output_index": index, "item": added}),
            json!({"type": format!("response.{kind}.delta"), "output_index": index, "delta": delta}),
            json!({"type": "response.output_item.done", "output_index": index, "item": item}),
        ]);
    }
    events.push(last);
    events
}

pub(crate) fn completed() -> Value {
    json!({"type": "response.completed", "response": {}})
}

pub(crate) fn incomplete(reason: &str) -> Value {
    json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": reason}}})
}

pub(crate) fn message(id: &str, text: &str) -> Item {
    let item = json!({
        "type": "message", "id": id, "role": "assistant", "status": "completed", "phase": "commentary",
        "content": [{"type": "output_text", "text": text, "annotations": [{"type": "url_citation"}]}],
    });
    (item, "output_text", text.into())
}

pub(crate) fn reasoning(id: &str, text: &str, encrypted: &str) -> Item {
    let summary = json!([{"type": "summary_text", "text": text}]);
    let item =
        json!({"type": "reasoning", "id": id, "summary": summary, "encrypted_content": encrypted});
    (item, "reasoning_summary_text", text.into())
}

pub(crate) fn function(id: &str, name: &str, arguments: &str) -> Item {
    let item = json!({
        "type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name,
        "arguments": arguments,
    });
    (item, "function_call_arguments", arguments.into())
}

pub(crate) fn search(id: &str, status: &str) -> Item {
    let item =
        json!({"type": "web_search_call", "id": id, "status": status, "action": {"query": "q"}});
    (item, "web_search_call", String::new())
}

async fn trace(events: &[Value]) -> String {
    openai().hear(events).await.trace()
}

/// Each item's type and id.
fn outline(items: &Value) -> Vec<String> {
    let line = |item: &Value| {
        [&item["type"], &item["id"]]
            .into_iter()
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
            .join(" ")
    };
    items.as_array().unwrap().iter().map(line).filter(|line| !line.is_empty()).collect()
}

#[tokio::test]
async fn a_turn_is_stored_once_and_goes_back_as_it_came() {
    let items = [
        reasoning("rs_1", "Pondering", "enc"),
        search("ws_1", "completed"),
        (json!({"type": "novel", "id": "n_1", "encrypted_content": "e"}), "novel", String::new()),
        message("msg_1", "Answering"),
        function("a", "add", r#"{"summand":1}"#),
    ];
    let events = response(items.clone(), completed());
    let stored = serde_json::to_string(&openai().hear(&events).await.parts()).unwrap();
    for content in ["Pondering", "query", "Answering", "summand"] {
        assert_eq!(stored.matches(content).count(), 1, "{content} in {stored}");
    }
    let output = json!({"type": "function_call_output", "call_id": "a", "output": "ok"});
    let expected: Value = items.into_iter().map(|item| item.0).chain([output]).collect();
    assert_eq!(openai().echo(&events).await, expected);
}

#[tokio::test]
async fn reasoning_and_the_ids_after_it_are_sent_together_or_not_at_all() {
    let items = |encrypted| [reasoning("rs_1", "Hm", encrypted), message("msg_1", "So")];
    let echo = openai().echo(&response(items(""), completed())).await;
    assert_eq!(outline(&echo), ["message"]);

    let parts = openai().hear(&response(items("enc"), completed())).await.parts();
    let send = async |turns: Vec<Vec<Part>>| {
        let history = turns.into_iter().flat_map(|parts| [user("Hi"), assistant(parts)]);
        outline(&openai().history(history).conversation().await)
    };
    let hosted = (json!({"type": "file_search_call", "id": "fs_1"}), "none", String::new());
    let events = response([hosted, search("ws_1", "completed")], completed());
    assert_eq!(outline(&openai().echo(&events).await), ["web_search_call"]);

    let odd_id = response([reasoning("rs_1", "Hm", "enc"), message("msg.1", "So")], completed());
    assert_eq!(outline(&openai().echo(&odd_id).await), ["message"]);

    let cut_off = Part::text("S");
    assert_eq!(send(vec![vec![parts[0].clone(), cut_off]]).await, ["message"]);
    assert_eq!(send(vec![parts[1..].to_vec()]).await, ["message"]);
    assert_eq!(
        send(vec![parts.clone(), parts]).await,
        ["reasoning rs_1", "message msg_1", "message"]
    );
}

#[tokio::test]
async fn plain_reasoning_goes_back_without_encryption() {
    let content = json!([{"type": "reasoning_text", "text": "Hm"}]);
    let plain = json!({"type": "reasoning", "id": "r", "summary": [], "content": content});
    let mut call = function("a", "add", "{}");
    call.0["id"] = json!("62bf");
    let events = response([(plain.clone(), "reasoning_text", "Hm".into()), call], completed());
    let echo = openai().echo(&events).await;
    assert_eq!((&echo[0], echo[1].get("id")), (&plain, None));
}

#[tokio::test]
async fn each_ending_has_its_finish() {
    let failed =
        json!({"type": "response.failed", "response": {"error": {"code": "server_error"}}});
    let cases = [
        (completed(), "Stop"),
        (incomplete("max_output_tokens"), "Length"),
        (incomplete("content_filter"), "Refusal"),
        (failed, "error Transient"),
        (json!({"type": "response.in_progress"}), "error Transient"),
        (json!("[DONE]"), "error Transient"),
    ];
    for (last, expected) in cases {
        let events = response([message("m", "a")], last);
        assert_eq!(trace(&events).await, format!("text | +a | end | {expected}"));
    }
    let refusal = json!({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]});
    let events = response([(refusal, "refusal", "No.".into())], completed());
    assert_eq!(trace(&events).await, "text | +No. | end | Refusal");
}

#[tokio::test]
async fn a_failed_search_is_an_error_result() {
    let expected = r#"hosted w web_search | +{"action":{"query":"q"}} | run w | result w Err("The call ended as failed.") | Stop"#;
    assert_eq!(trace(&response([search("w", "failed")], completed())).await, expected);
}

#[tokio::test]
async fn a_call_that_the_limit_cut_off_never_ends() {
    let mut cut = function("b", "add", r#"{"x":1"#);
    let expected = r#"call a add | +{} | run a | call b add | +{"x":1 | Length"#;

    // llama.cpp calls this complete, and only the usage shows otherwise.
    let at_limit =
        json!({"type": "response.completed", "response": {"usage": {"output_tokens": 16}}});
    let events = response([function("a", "add", "{}"), cut.clone()], at_limit);
    let limited = openai().options(json!({"max_output_tokens": 16}));
    assert_eq!(limited.hear(&events).await.trace(), expected);

    cut.0["status"] = json!("incomplete");
    let events = response([function("a", "add", "{}"), cut], incomplete("max_output_tokens"));
    assert_eq!(trace(&events).await, expected);
}

#[tokio::test]
async fn items_need_no_index_no_id_no_start_and_no_deltas() {
    let item = json!({"type": "function_call", "call_id": "a", "name": "add", "arguments": "{}"});
    let added = json!({"type": "response.output_item.added", "item": item});
    let delta =
        json!({"type": "response.function_call_arguments.delta", "item_id": "a", "delta": "{}"});
    let done = json!({"type": "response.output_item.done", "item": item});
    let only = json!({"type": "response.completed", "response": {"output": [item]}});
    for events in
        [vec![added, delta.clone(), done.clone(), completed()], vec![done, completed()], vec![only]]
    {
        assert_eq!(trace(&events).await, "call a add | +{} | run a | ToolCalls");
    }
    assert_eq!(trace(&[delta]).await, "error InvalidStream");
}

#[tokio::test]
async fn usage_has_its_shares() {
    let usage = json!({
        "input_tokens": 10, "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 1},
        "output_tokens": 5, "output_tokens_details": {"reasoning_tokens": 2},
    });
    let heard =
        openai().hear(&[json!({"type": "response.completed", "response": {"usage": usage}})]).await;
    assert_eq!(heard.usage(), crate::harness::tokens([10, 5, 2, 4, 1]));
}

#[tokio::test]
async fn the_request_has_the_options_and_nothing_else() {
    let options = json!({"reasoning_effort": "low", "web_search": true, "max_output_tokens": 99});
    let ask = openai().options(options).with(|request| request.system = vec!["Agent".into()]);
    let parameters = json!({"type": "object", "properties": {}});
    let expected = json!({
        "model": "m", "stream": true, "store": false, "include": ["reasoning.encrypted_content"],
        "max_output_tokens": 99, "reasoning": {"effort": "low", "summary": "auto"},
        "prompt_cache_key": "e8bc163c82eee18733288c7d4ac636db3a6deb013ef2d37b68322be20edc45cc",
        "tools": [
            {"type": "function", "name": "add", "description": "Adds", "parameters": parameters, "strict": false},
            {"type": "web_search"},
        ],
        "instructions": "Agent",
        "input": [{"role": "user", "content": "Hi"}],
    });
    assert_eq!(ask.body().await, expected);
}
