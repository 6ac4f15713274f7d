//! Chat Completions and the quirks of its servers.

use abide_provider::Protocol;
use serde_json::{Value, json};

use crate::harness::{Ask, ask, assistant, call, user};

fn chat() -> Ask {
    ask(Protocol::OpenAiChat)
}

pub(crate) fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

pub(crate) fn finish(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

/// `keys` has the index and the id.
pub(crate) fn fragment(mut keys: Value, name: Option<&str>, arguments: &str) -> Value {
    keys["function"] = json!({"name": name, "arguments": arguments});
    delta(json!({"tool_calls": [keys]}))
}

async fn trace(events: &[Value]) -> String {
    chat().hear(events).await.trace()
}

#[tokio::test]
async fn text_streams_and_usage_follows_the_finish() {
    let usage = json!({
        "prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 4},
        "completion_tokens": 5, "completion_tokens_details": {"reasoning_tokens": 2},
    });
    let events = [
        json!({"choices": []}),
        json!({"choices": [{"delta": {"content": "café "}, "finish_reason": ""}], "error": null}),
        delta(json!({"content": "🙂"})),
        finish("stop"),
        json!({"choices": [], "usage": usage}),
        json!("[DONE]"),
    ];
    let heard = chat().hear(&events).await;
    assert_eq!(heard.trace(), "text | +café  | +🙂 | end | Stop");
    assert_eq!(heard.usage(), crate::harness::tokens([10, 5, 2, 4, 0]));
}

#[tokio::test]
async fn reasoning_that_is_counted_apart_is_output() {
    let cases = [
        (Some(45), Some(30), [10, 35, 30, 0, 0]),
        (Some(45), None, [10, 35, 30, 0, 0]),
        (None, Some(30), [10, 35, 30, 0, 0]),
        (Some(15), Some(3), [10, 5, 3, 0, 0]),
    ];
    for (total, reasoning, expected) in cases {
        let usage = json!({
            "prompt_tokens": 10, "completion_tokens": 5, "total_tokens": total,
            "completion_tokens_details": {"reasoning_tokens": reasoning},
        });
        let heard = chat().hear(&[json!({"usage": usage})]).await;
        assert_eq!(heard.usage(), crate::harness::tokens(expected), "{usage}");
    }
}

#[tokio::test]
async fn a_finish_reason_or_done_ends_an_answer_but_eof_does_not() {
    let text = || delta(json!({"content": "a"}));
    assert_eq!(trace(&[text(), finish("stop")]).await, "text | +a | end | Stop");
    assert_eq!(trace(&[text(), json!("[DONE]")]).await, "text | +a | end | Stop");
    assert_eq!(trace(&[text()]).await, "text | +a | error Transient");
    assert_eq!(trace(&[json!("[DONE]")]).await, "error Transient");
    assert_eq!(trace(&[text(), finish("length")]).await, "text | +a | end | Length");
    assert_eq!(trace(&[text(), finish("error")]).await, "text | +a | error Transient");
    assert_eq!(trace(&[finish("content_filter")]).await, "Refusal");
}

#[tokio::test]
async fn an_error_after_the_finish_reason_counts() {
    let events = [finish("stop"), json!({"error": {"code": 502, "message": "Upstream"}})];
    assert_eq!(trace(&events).await, "error Transient");
}

#[tokio::test]
async fn a_refusal_is_text_with_its_own_finish() {
    let events = [delta(json!({"refusal": "No."})), finish("stop")];
    assert_eq!(trace(&events).await, "text | +No. | end | Refusal");
}

#[tokio::test]
async fn parallel_calls_stay_apart_whatever_keys_they_have() {
    let cases = [
        (json!({"index": 1, "id": "a"}), json!({"index": 2, "id": "b"}), "a", "b"),
        (json!({"index": 0, "id": "a"}), json!({"index": 0, "id": "b"}), "a", "b"),
        (json!({"id": "a"}), json!({"id": "b"}), "a", "b"),
        (json!({"index": 0, "id": "a"}), json!({"index": 1, "id": "a"}), "a", "a_1"),
        (json!({"index": 0, "id": ""}), json!({"index": 0, "id": ""}), "call_0", "call_1"),
        (json!({}), json!({}), "call_0", "call_1"),
    ];
    for (first, second, a, b) in cases {
        let events = [
            fragment(first.clone(), Some("add"), r#"{"x":"#),
            fragment(json!({"index": first["index"]}), None, "1}"),
            fragment(second.clone(), Some("add"), ""),
            fragment(json!({"index": second["index"]}), None, r#"{"x":2}"#),
            finish("stop"),
        ];
        let expected = format!(
            r#"call {a} add | +{{"x": | +1}} | run {a} | call {b} add | +{{"x":2}} | run {b} | ToolCalls"#
        );
        assert_eq!(trace(&events).await, expected, "{first} {second}");
    }
}

#[tokio::test]
async fn interleaved_calls_each_run_when_they_are_whole() {
    let events = [
        fragment(json!({"index": 0, "id": "a"}), Some("add"), r#"{"x":"}"#),
        fragment(json!({"index": 1, "id": "b"}), Some("add"), r#"{"x":2}"#),
        fragment(json!({"index": 0}), None, r#""}"#),
    ];
    let expected = r#"call a add | +{"x":"} | call b add | +{"x":2} | run b | +"} | run a"#;
    assert_eq!(trace(&events).await, format!("{expected} | error Transient"));
}

#[tokio::test]
async fn a_call_survives_late_repeated_and_changing_keys() {
    let a = || json!({"index": 0, "id": "a"});
    let whole = r#"call a add | +{"x":1} | run a | ToolCalls"#;
    let split = r#"call a add | +{"x": | +1} | run a | ToolCalls"#;
    let head = || fragment(a(), Some("add"), r#"{"x":"#);
    let as_object = json!({"id": "a", "function": {"name": "add", "arguments": {"x": 1}}});
    let cases = [
        (
            vec![fragment(a(), None, r#"{"x":"#), fragment(json!({"index": 0}), Some("add"), "1}")],
            whole,
        ),
        (vec![fragment(a(), Some("add"), r#"{"x":1}"#); 2], whole),
        (vec![delta(json!({"tool_calls": [as_object]}))], whole),
        (vec![head(), fragment(a(), Some("add"), "1}")], split),
        (vec![head(), fragment(json!({"index": 0, "id": "z"}), None, "1}")], split),
        (vec![head(), fragment(json!({"index": 7}), None, "1}")], split),
        (vec![fragment(a(), None, "{}")], "error InvalidStream"),
    ];
    for (mut events, expected) in cases {
        events.push(finish("tool_calls"));
        assert_eq!(trace(&events).await, expected, "{events:?}");
    }
}

#[tokio::test]
async fn a_call_that_may_be_cut_off_never_ends() {
    let events =
        |arguments, reason| [fragment(json!({"id": "a"}), Some("add"), arguments), finish(reason)];
    assert_eq!(trace(&events(r#"{"x":"a"#, "length")).await, r#"call a add | +{"x":"a | Length"#);
    assert_eq!(trace(&events("", "length")).await, "call a add | Length");
    assert_eq!(trace(&events("", "content_filter")).await, "call a add | Refusal");
    assert_eq!(trace(&events("", "tool_calls")).await, "call a add | run a | ToolCalls");
    assert_eq!(trace(&events("{}", "")).await, "call a add | +{} | error Transient");
}

#[tokio::test]
async fn reasoning_returns_in_the_field_that_it_came_in() {
    for field in ["reasoning", "reasoning_content"] {
        let events = [delta(json!({field: "Hm"})), delta(json!({"content": "So"})), finish("stop")];
        let expected = json!({"role": "assistant", "content": "So", field: "Hm"});
        assert_eq!(chat().echo(&events).await[0], expected);
    }
}

#[tokio::test]
async fn content_can_be_a_list_of_parts() {
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]});
    let events =
        [delta(json!({"content": [thinking, {"type": "text", "text": "So"}]})), finish("stop")];
    assert_eq!(trace(&events).await, "reasoning | +Hm | end | text | +So | end | Stop");
}

#[tokio::test]
async fn reasoning_details_are_merged_and_stored_once() {
    let piece = |text: &str, signature: &str| {
        let detail =
            json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
        delta(json!({"reasoning": text, "reasoning_details": [detail]}))
    };
    let late = json!({"type": "reasoning.encrypted", "index": 0, "data": "enc"});
    let events = [
        piece("Ponder", ""),
        piece("ing", ""),
        piece("", "sig"),
        delta(json!({"content": "So"})),
        delta(json!({"reasoning_details": [late]})),
        finish("stop"),
    ];
    let stored = serde_json::to_string(&chat().hear(&events).await.parts()).unwrap();
    assert_eq!(stored.matches("Pondering").count(), 1, "{stored}");

    let signed =
        json!({"type": "reasoning.text", "index": 0, "text": "Pondering", "signature": "sig"});
    let expected =
        json!({"role": "assistant", "content": "So", "reasoning_details": [signed, late]});
    assert_eq!(chat().echo(&events).await[0], expected);
}

#[tokio::test]
async fn gemini_gets_its_signature_back_or_is_told_to_skip_it() {
    let signed = |signature| json!({"google": {"thought_signature": signature}});
    let keys = json!({"id": "a", "extra_content": signed("sig")});
    let gemini = chat().model("gemini-3-pro");

    let own =
        gemini.clone().echo(&[fragment(keys, Some("add"), r#"{"x":1}"#), finish("stop")]).await;
    assert_eq!(own[0]["tool_calls"][0]["extra_content"], signed("sig"));

    let late = json!([{"type": "reasoning.encrypted", "data": "enc"}]);
    let events = [
        fragment(json!({"id": "a"}), Some("add"), r#"{"x":1}"#),
        delta(json!({"reasoning_details": late})),
        finish("stop"),
    ];
    assert_eq!(gemini.clone().echo(&events).await[0]["reasoning_details"], late);

    let other = gemini.history([user("Hi"), assistant([call("a", "", "3")])]).conversation().await;
    assert_eq!(
        other[1]["tool_calls"][0]["extra_content"],
        signed("skip_thought_signature_validator")
    );
}

#[tokio::test]
async fn only_deepseek_gets_empty_reasoning_with_its_calls() {
    for (model, expected) in [("deepseek-v4", Some(&json!(""))), ("m", None)] {
        let history = [user("Hi"), assistant([call("a", "", "3")])];
        let messages = chat().model(model).history(history).conversation().await;
        assert_eq!(messages[1].get("reasoning_content"), expected);
    }
}

#[tokio::test]
async fn the_request_has_the_options_and_nothing_else() {
    let options = json!({"temperature": 0.5, "max_output_tokens": 9, "reasoning_effort": "low"});
    let ask = chat()
        .options(options)
        .history([user("Hi"), assistant([call("a", r#"{"x": 1}"#, "3")])])
        .with(|request| request.system = vec!["Agent".into(), "Baseline".into()]);
    let parameters = json!({"type": "object", "properties": {}});
    let called = json!({"name": "add", "arguments": r#"{"x":1}"#});
    let expected = json!({
        "model": "m", "stream": true, "stream_options": {"include_usage": true},
        "max_tokens": 9, "temperature": 0.5, "reasoning_effort": "low",
        "tools": [{
            "type": "function",
            "function": {"name": "add", "description": "Adds", "parameters": parameters},
        }],
        "messages": [
            {"role": "system", "content": "Agent\n\nBaseline"},
            {"role": "user", "content": "Hi"},
            {
                "role": "assistant", "content": null,
                "tool_calls": [{"id": "a", "type": "function", "function": called}],
            },
            {"role": "tool", "tool_call_id": "a", "content": "3"},
        ],
    });
    assert_eq!(ask.body().await, expected);
}
