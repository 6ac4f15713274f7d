//! Anthropic Messages.

use abide_provider::Protocol;
use abide_schema::Part;
use serde_json::{Value, json};

use crate::harness::{Ask, ask, assistant, call, text, user};

fn anthropic() -> Ask {
    ask(Protocol::Anthropic)
}

/// A block's start and its deltas.
pub(crate) type Block = (Value, Vec<Value>);

pub(crate) fn response(blocks: impl IntoIterator<Item = Block>, reason: &str) -> Vec<Value> {
    let mut events = vec![json!({"type": "message_start", "message": {}}), json!({"type": "ping"})];
    for (index, (start, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        let delta = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        events.extend(deltas.into_iter().map(delta));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}}));
    events.push(json!({"type": "message_stop"}));
    events
}

pub(crate) fn words(text: &str) -> Block {
    (json!({"type": "text", "text": ""}), vec![json!({"type": "text_delta", "text": text})])
}

pub(crate) fn thinking(text: &str, signature: &str) -> Block {
    let deltas = vec![
        json!({"type": "thinking_delta", "thinking": text}),
        json!({"type": "signature_delta", "signature": signature}),
    ];
    (json!({"type": "thinking", "thinking": "", "signature": ""}), deltas)
}

pub(crate) fn tool(kind: &str, id: &str, name: &str, arguments: &str) -> Block {
    let delta = json!({"type": "input_json_delta", "partial_json": arguments});
    (json!({"type": kind, "id": id, "name": name, "input": {}}), vec![delta])
}

pub(crate) fn search(id: &str) -> Block {
    tool("server_tool_use", id, "web_search", r#"{"query":"q"}"#)
}

pub(crate) fn found(id: &str, content: Value) -> Block {
    (json!({"type": "web_search_tool_result", "tool_use_id": id, "content": content}), Vec::new())
}

fn add(id: &str, arguments: &str) -> Block {
    tool("tool_use", id, "add", arguments)
}

async fn trace(events: &[Value]) -> String {
    anthropic().hear(events).await.trace()
}

fn types(message: &Value) -> Vec<&str> {
    message["content"].as_array().unwrap().iter().map(|it| it["type"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_turn_goes_back_as_it_came() {
    let redacted = json!({"type": "redacted_thinking", "data": "enc"});
    let events = response(
        [
            thinking("Hm", "sig"),
            (redacted.clone(), vec![]),
            words("Só"),
            add("a", r#"{"x":1}"#),
            add("b", ""),
        ],
        "tool_use",
    );
    let expected = json!([
        {"role": "assistant", "content": [
            {"type": "thinking", "thinking": "Hm", "signature": "sig"},
            redacted,
            {"type": "text", "text": "Só"},
            {"type": "tool_use", "id": "a", "name": "add", "input": {"x": 1}},
            {"type": "tool_use", "id": "b", "name": "add", "input": {}},
        ]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "a", "content": "ok"},
            {"type": "tool_result", "tool_use_id": "b", "content": "ok"},
        ]},
    ]);
    assert_eq!(anthropic().echo(&events).await, expected);
}

#[tokio::test]
async fn stop_reasons_have_their_finish() {
    let cases = [
        ("end_turn", "Stop"),
        ("stop_sequence", "Stop"),
        ("max_tokens", "Length"),
        ("model_context_window_exceeded", "Length"),
        ("pause_turn", "Pause"),
        ("refusal", "Refusal"),
        ("novel", "Other"),
    ];
    for (reason, finish) in cases {
        assert_eq!(
            trace(&response([words("a")], reason)).await,
            format!("text | +a | end | {finish}")
        );
    }
}

#[tokio::test]
async fn a_whole_call_runs_early_and_eof_is_still_a_failure() {
    let mut events = response([add("a", ""), add("b", r#"{"x":1}"#)], "tool_use");
    events.pop();
    let expected = r#"call a add | run a | call b add | +{"x":1} | run b | error Transient"#;
    assert_eq!(trace(&events).await, expected);
}

#[tokio::test]
async fn a_call_that_the_limit_cut_off_never_ends_even_if_its_block_stops() {
    for (arguments, expected) in
        [(r#"{"x"#, r#"call a add | +{"x | Length"#), ("", "call a add | Length")]
    {
        let mut events = response([add("a", arguments)], "max_tokens");
        assert_eq!(trace(&events).await, expected);
        events.retain(|event| event["type"] != "content_block_stop");
        assert_eq!(trace(&events).await, expected);
    }
}

#[tokio::test]
async fn input_can_come_whole_in_the_start_event() {
    let block = json!({"type": "tool_use", "id": "a", "name": "add", "input": {"x": 1}});
    let events = response([(block, vec![])], "tool_use");
    assert_eq!(trace(&events).await, r#"call a add | +{"x":1} | run a | ToolCalls"#);
}

#[tokio::test]
async fn misplaced_events_fail_the_stream() {
    let events = response([words("a")], "end_turn");
    assert_eq!(trace(&events[3..]).await, "error InvalidStream");
    assert_eq!(trace(&[&events[..3], &events[2..]].concat()).await, "text | error InvalidStream");
}

#[tokio::test]
async fn usage_is_overwritten_and_input_includes_the_cache() {
    let first = json!({
        "input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300,
        "output_tokens": 1,
    });
    let last = json!({"input_tokens": null, "output_tokens": 9, "output_tokens_details": {"thinking_tokens": 4}});
    let events = [
        json!({"type": "message_start", "message": {"usage": first}}),
        json!({"type": "message_delta", "usage": last}),
    ];
    let expected = crate::harness::tokens([321, 9, 4, 20, 300]);
    assert_eq!(anthropic().hear(&events).await.usage(), expected);
}

#[tokio::test]
async fn a_search_goes_back_inline_with_its_citations() {
    let citation = json!({"type": "web_search_result_location", "encrypted_index": "i"});
    let mut cited = words("So");
    cited.1.push(json!({"type": "citations_delta", "citation": citation}));
    let hits = found("s", json!([{"encrypted_content": "e"}]));

    let echo =
        anthropic().echo(&response([search("s"), hits.clone(), cited.clone()], "end_turn")).await;
    let expected = json!([
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        hits.0,
        {"type": "text", "text": "So", "citations": [citation]},
    ]);
    assert_eq!(echo[0]["content"], expected);

    let without_source = anthropic().echo(&response([cited], "end_turn")).await;
    assert_eq!(without_source[0]["content"], json!([{"type": "text", "text": "So"}]));
}

#[tokio::test]
async fn a_resumed_response_can_open_with_a_failed_search() {
    let events = response([found("s", json!({"error_code": "unavailable"}))], "end_turn");
    assert_eq!(trace(&events).await, r#"result s Err("unavailable") | Stop"#);
}

#[tokio::test]
async fn a_pause_is_resumed_with_nothing_after_it() {
    let resume = async |blocks: Vec<Block>, resumes_pause: bool| {
        let parts = anthropic().hear(&response(blocks, "pause_turn")).await.parts();
        let ask = anthropic().history([user("Hi"), assistant(parts)]);
        ask.with(|request| request.resumes_pause = resumes_pause).conversation().await
    };
    let paused = resume(vec![words("So"), search("s")], true).await;
    assert_eq!((types(&paused[1]), paused.get(2)), (vec!["text", "server_tool_use"], None));

    let abandoned = resume(vec![words("So"), search("s")], false).await;
    assert_eq!((types(&abandoned[1]), types(&abandoned[2])), (vec!["text"], vec!["text"]));

    let spaced = resume(vec![search("s"), found("s", json!([])), words("So \n")], true).await;
    assert_eq!(spaced[1]["content"][2]["text"], "So");

    let mixed = resume(vec![add("a", "{}"), thinking("Hm", "sig"), search("s")], true).await;
    assert_eq!((types(&mixed[1]), types(&mixed[2])), (vec!["tool_use"], vec!["tool_result"]));
}

#[tokio::test]
async fn an_unknown_block_is_kept_with_its_deltas() {
    let novel =
        (json!({"type": "novel", "note": "a"}), vec![json!({"type": "note_delta", "note": "b"})]);
    let echo = anthropic().echo(&response([novel, words("So")], "end_turn")).await;
    assert_eq!(echo[0]["content"][0], json!({"type": "novel", "note": "ab"}));
}

#[tokio::test]
async fn unsigned_thinking_is_left_out_and_text_moves_before_calls() {
    let unsigned = Part::reasoning("Hm");
    let history = [user("Hi"), assistant([unsigned, call("a", "", "3"), text("So")])];
    assert_eq!(types(&anthropic().history(history).conversation().await[1]), ["text", "tool_use"]);
}

#[tokio::test]
async fn the_request_has_the_options_and_nothing_else() {
    let options = json!({
        "thinking": 2048, "reasoning_effort": "low", "web_search": true, "context_window": 40_000,
    });
    let ask = anthropic().options(options).with(|request| request.system = vec!["Agent".into()]);
    let expected = json!({
        "model": "m", "stream": true, "max_tokens": 10_000,
        "thinking": {"type": "enabled", "budget_tokens": 2048},
        "output_config": {"effort": "low"},
        "cache_control": {"type": "ephemeral"},
        "tools": [
            {"name": "add", "description": "Adds", "input_schema": {"type": "object", "properties": {}}},
            {"type": "web_search_20250305", "name": "web_search"},
        ],
        "system": "Agent",
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
    });
    assert_eq!(ask.body().await, expected);

    let body = anthropic().options(json!({"caching": false, "thinking": 50_000})).body().await;
    assert_eq!((body.get("cache_control"), &body["max_tokens"]), (None, &json!(58_000)));
}
