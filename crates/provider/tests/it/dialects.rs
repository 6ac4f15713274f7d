//! What differs between servers: guessed from the model's name, configured, or learned.

use abide_provider::Protocol;
use abide_schema::{
    FailureKind::{InvalidRequest, Transient},
    ToolSpec,
};
use serde_json::{Value, json};

use crate::{
    harness::{Ask, ask, assistant, call, sse, user},
    server::{Reply, Server},
};

fn chat(model: &'static str) -> Ask {
    ask(Protocol::OpenAiChat).model(model).options(json!({"max_output_tokens": 9}))
}

/// What recovery leaves: another server's ids, and a user message after a result.
fn recovered(ask: Ask) -> Ask {
    let calls = [call("call_Zx81kLmN0pQr", "{}", "1"), call("aB3dE6gH9", "{}", "2")];
    ask.history([user("Hi"), assistant(calls), user("Restarted"), user("Go on")])
}

fn refusal(message: &str) -> Reply {
    Reply::json(400, &json!({"error": {"message": message}}))
}

fn roles(body: &Value) -> Vec<&str> {
    body["messages"].as_array().unwrap().iter().map(|it| it["role"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_models_name_chooses_its_fields() {
    let cases = [
        ("gpt-5.5", "max_completion_tokens", json!(9)),
        ("o3-mini", "max_completion_tokens", json!(9)),
        ("gpt-oss-20b", "max_tokens", json!(9)),
        ("olmo", "max_tokens", json!(9)),
        ("gpt-5.6-sol", "reasoning_effort", json!("none")),
        ("gpt-6-luna", "reasoning_effort", json!("none")),
        ("gpt-5.5", "reasoning_effort", Value::Null),
        ("openai/gpt-6-luna", "reasoning_effort", Value::Null),
        ("anthropic/claude-sonnet-5", "cache_control", json!({"type": "ephemeral"})),
        ("qwen3", "cache_control", Value::Null),
    ];
    for (model, field, expected) in cases {
        assert_eq!(chat(model).body().await[field], expected, "{model}");
    }
    let without_tools = chat("gpt-6-luna").with(|request| request.tools = [].into());
    assert_eq!(without_tools.body().await.get("reasoning_effort"), None);
}

#[tokio::test]
async fn mistral_gets_short_ids_and_alternating_roles() {
    let body = recovered(chat("Devstral-Small")).body().await;
    assert_eq!(roles(&body), ["user", "assistant", "tool", "tool", "assistant", "user"]);
    assert_eq!(body["messages"][3]["tool_call_id"], "aB3dE6gH9");
    assert_eq!(body["messages"][5]["content"], "Restarted\n\nGo on");

    let other = recovered(chat("qwen3")).body().await;
    assert_eq!(roles(&other), ["user", "assistant", "tool", "tool", "user", "user"]);
    assert_eq!(other["messages"][2]["tool_call_id"], "call_Zx81kLmN0pQr");
}

#[tokio::test]
async fn a_short_id_is_stable_and_never_shared() {
    let first = [user("Hi"), assistant([call("call_1", "{}", "1")])];
    let before = chat("mistral").history(first.clone()).conversation().await;
    let taken = before[2]["tool_call_id"].as_str().unwrap();

    let longer = first.into_iter().chain([assistant([call(taken, "{}", "2")])]);
    let after = chat("mistral").history(longer).conversation().await;
    assert_eq!(after[2], before[2]);
    assert_ne!(after[4]["tool_call_id"], taken);
}

#[tokio::test]
async fn the_configuration_overrides_the_guess() {
    let dialect = json!({"max_completion_tokens": true, "stream_options": false});
    let body = chat("m").options(json!({"max_output_tokens": 9, "dialect": dialect})).body().await;
    assert_eq!((&body["max_completion_tokens"], body.get("stream_options")), (&json!(9), None));
}

/// What is learned is kept for the process, so each case has a model of its own.
#[tokio::test]
async fn a_refusal_that_names_a_difference_changes_the_next_request() {
    let cases = [
        ("a1", "Unexpected role 'user' after role 'tool'", "/messages/4/role"),
        ("a2", "Conversation roles must alternate user/assistant", "/messages/4/role"),
        ("a3", "Tool call id must be a-z, with a length of 9.", "/messages/2/tool_call_id"),
        ("a4", "'max_tokens' is not supported. Use 'max_completion_tokens'", "/max_tokens"),
        ("gpt-5-a5", "Unrecognized argument: max_completion_tokens", "/max_tokens"),
        ("a6", "stream_options: Extra inputs are not permitted", "/stream_options"),
        ("a7", "Function tools with reasoning_effort are not supported", "/reasoning_effort"),
        ("anthropic/claude-a8", "Unknown field cache_control", "/cache_control"),
        ("gpt-5-a9", "Invalid schema for response_format 'answer'", "/response_format"),
    ];
    for (model, message, changed) in cases {
        let schema = json!({"type": "object"});
        let ask = recovered(chat(model)).with(|request| request.output_schema = Some(schema));
        let mut server = Server::start([refusal(message), refusal(message)]).await.unwrap();
        let mut exchange = async || {
            let kind = ask.send_to(&server.url).await.error.unwrap().failure.kind;
            let body: Value =
                serde_json::from_str(&server.requests.try_recv().unwrap().body).unwrap();
            (kind, body.pointer(changed).cloned())
        };
        let (first, second) = (exchange().await, exchange().await);
        assert_eq!((first.0, second.0), (Transient, InvalidRequest), "{message}");
        assert_ne!(first.1, second.1, "{message}");
    }
}

#[tokio::test]
async fn nothing_is_learned_against_the_configuration_or_from_a_mere_mention() {
    let configured = chat("b1").options(json!({"dialect": {"strict_roles": false}}));
    let cases = [
        (configured, "Unexpected role 'user' after role 'tool'"),
        (chat("b2"), "temperature is out of range in {'stream_options': {}}"),
        (chat("gpt-5-b3"), "Invalid response_format"),
    ];
    for (ask, message) in cases {
        assert_eq!(ask.send(refusal(message)).await.error.unwrap().failure.kind, InvalidRequest);
    }
}

#[tokio::test]
async fn too_many_tools_are_refused_with_the_remedy() {
    let with_tools = |ask: Ask, count: usize| {
        let tools = (0..count).map(|n| ToolSpec::new(format!("t{n}"), "", json!({})));
        ask.with(|request| request.tools = tools.collect())
    };
    with_tools(chat("gpt-5.5"), 128).body().await;
    with_tools(chat("qwen3"), 129).body().await;

    let error = with_tools(chat("gpt-5.5"), 129).send(sse(&[])).await.error.unwrap();
    assert_eq!(error.failure.kind, InvalidRequest);
    assert!(error.to_string().contains("at most 128 tools, and the agent has 129"), "{error}");
}

#[tokio::test]
async fn thinking_is_shown_and_turned_off_as_each_model_allows() {
    let shown = json!({"type": "adaptive", "display": "summarized"});
    let cases = [
        ("claude-sonnet-5", None, shown.clone(), None),
        ("claude-haiku-4-5", None, Value::Null, None),
        ("claude-opus-4-8", Some("adaptive"), shown.clone(), None),
        ("claude-sonnet-5", Some("off"), json!({"type": "disabled"}), None),
        ("anthropic/claude-sonnet-5.5", Some("off"), json!({"type": "between_tools"}), None),
        ("claude-opus-5-5", Some("off"), shown.clone(), Some("low")),
        ("claude-fable-5-1", Some("off"), shown, Some("low")),
    ];
    for (model, option, thinking, effort) in cases {
        let ask = ask(Protocol::Anthropic).model(model).options(json!({"thinking": option}));
        let body = ask.body().await;
        let sent = (&body["thinking"], body["output_config"]["effort"].as_str());
        assert_eq!(sent, (&thinking, effort), "{model} {option:?}");
    }
}

#[test]
fn a_window_comes_from_the_catalogue_and_a_released_default_never_grows() {
    let local = "http://127.0.0.1:1/v1";
    let cases = [
        (local, "gpt-6-luna", Some(1_050_000)),
        (local, "openai/o3", Some(200_000)),
        (local, "gpt-5.3", Some(128_000)),
        (local, "gpt-5.5", Some(272_000)),
        (local, "claude-opus-5-5", Some(200_000)),
        (local, "claude-of-next-year", Some(200_000)),
        (local, "anthropic/claude-sonnet-5", Some(200_000)),
        (local, "my-own", None),
        ("https://api.groq.com/openai/v1", "qwen/qwen3-32b", Some(131_072)),
    ];
    for (url, model, window) in cases {
        assert_eq!(chat(model).provider(url).context_window(), window, "{model}");
    }
}
