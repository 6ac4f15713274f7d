//! The rules by which each protocol's strictest servers refuse a history. They share no code with
//! the adapters.

use std::collections::HashSet;

use abide_provider::Protocol;
use serde_json::{Value, json};

type Verdict = Result<(), &'static str>;

pub(crate) fn check(protocol: Protocol, body: &Value) -> Verdict {
    rule(body["tools"] != json!([]), "the tools are an empty list")?;
    rule(body["tool_choice"].is_null() || body["tools"].is_array(), "a tool choice has no tools")?;
    fields(protocol, body)?;
    match protocol {
        Protocol::Anthropic => anthropic(body),
        Protocol::OpenAi => responses(body),
        _ => chat(body),
    }
}

/// The rules for everything but the history.
fn fields(protocol: Protocol, body: &Value) -> Verdict {
    let model = string(&body["model"]);
    let is = |families: &[&str]| families.iter().any(|family| model.starts_with(family));
    for tool in list(&body["tools"]) {
        for schema in [&tool["input_schema"], &tool["parameters"], &tool["function"]["parameters"]]
        {
            let combines = ["oneOf", "anyOf", "allOf"].iter().any(|key| schema.get(key).is_some());
            rule(!combines, "a tool's schema has alternatives at its root")?;
            let has_items = |it: &Value| it["type"] != "array" || it["items"].is_object();
            rule(holds_throughout(schema, &has_items), "an array has no items")?;
        }
    }
    rule(!is(&["gpt-"]) || list(&body["tools"]).len() <= 128, "there are too many tools")?;

    let is_closed = |it: &Value| it["type"] != "object" || it["additionalProperties"] == false;
    let is_strict = |it: &Value| {
        let count = it["properties"].as_object().map_or(0, |properties| properties.len());
        is_closed(it) && list(&it["required"]).len() == count
    };
    let anthropics = &body["output_config"]["format"]["schema"];
    rule(holds_throughout(anthropics, &is_closed), "an answer's object is open")?;
    for format in [&body["text"]["format"], &body["response_format"]["json_schema"]] {
        let fits = format["strict"] != true || holds_throughout(&format["schema"], &is_strict);
        rule(fits, "a strict object is open or has an optional property")?;
    }

    let always_thinks = is(&["claude-fable", "claude-opus-5-5", "claude-sonnet-5-5"]);
    rule(!always_thinks || body["thinking"]["type"] != "disabled", "thinking cannot be disabled")?;
    if protocol == Protocol::OpenAiChat {
        rule(
            !is(&["gpt-5", "gpt-6", "o3"]) || body["max_tokens"].is_null(),
            "max_tokens is refused",
        )?;
        let reasons = is(&["gpt-5.6", "gpt-6"]) && body["reasoning_effort"] != "none";
        rule(!reasons || body["tools"].is_null(), "tools come with reasoning")?;
    }
    Ok(())
}

fn holds_throughout(schema: &Value, holds: &dyn Fn(&Value) -> bool) -> bool {
    let properties = schema["properties"].as_object().into_iter().flat_map(|it| it.values());
    let mut parts = properties.chain(schema.get("items")).chain(list(&schema["anyOf"]));
    holds(schema) && parts.all(|part| holds_throughout(part, holds))
}

fn rule(holds: bool, fault: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(fault) }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_word(value: &Value, longest: usize) -> bool {
    let word = string(value);
    (1..=longest).contains(&word.len())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

/// A string that is not blank, or a list of parts whose texts are not.
fn says_something(content: &Value) -> bool {
    match content {
        Value::Array(parts) => {
            !parts.is_empty()
                && parts.iter().filter_map(|part| part.get("text")).all(says_something)
        }
        other => !string(other).trim().is_empty(),
    }
}

fn holds_an_object(arguments: &Value) -> bool {
    serde_json::from_str::<Value>(string(arguments)).is_ok_and(|value| value.is_object())
}

/// The calls so far, and those that wait for their results.
#[derive(Default)]
struct Pairs<'a> {
    seen: HashSet<&'a str>,
    open: HashSet<&'a str>,
}

impl<'a> Pairs<'a> {
    fn call(&mut self, id: &'a Value, name: &Value, longest_id: usize) -> Verdict {
        rule(is_word(id, longest_id), "a call id is not valid")?;
        rule(is_word(name, 64), "a tool name is not valid")?;
        self.open.insert(string(id));
        rule(self.seen.insert(string(id)), "a call id repeats")
    }

    fn result(&mut self, id: &Value) -> Verdict {
        rule(self.open.remove(string(id)), "a result has no call")
    }

    fn all_answered(&self) -> Verdict {
        rule(self.open.is_empty(), "a call has no result")
    }
}

fn chat(body: &Value) -> Verdict {
    let messages = list(&body["messages"]);
    let is_mistral = string(&body["model"]).to_lowercase().contains("stral");
    let mut calls = Pairs::default();
    let mut previous = "";
    for message in messages {
        let role = string(&message["role"]);
        if role == "tool" {
            calls.result(&message["tool_call_id"])?;
        } else {
            calls.all_answered()?;
        }
        rule(role != "system" || previous.is_empty(), "a system message is not first")?;
        rule(
            role != "assistant" || matches!(previous, "user" | "tool"),
            "the model speaks out of turn",
        )?;
        let follows_user = matches!(previous, "user" | "tool");
        rule(!(is_mistral && role == "user" && follows_user), "the user speaks out of turn")?;
        for call in list(&message["tool_calls"]) {
            let id = string(&call["id"]);
            let is_short = id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
            rule(!is_mistral || is_short, "a call id is not nine letters or digits")?;
            calls.call(&call["id"], &call["function"]["name"], 40)?;
            rule(holds_an_object(&call["function"]["arguments"]), "arguments are not an object")?;
            rule(body["tools"].is_array(), "there are calls but no tools")?;
        }
        let only_calls = message["content"].is_null() && !list(&message["tool_calls"]).is_empty();
        rule(only_calls || says_something(&message["content"]), "a message is blank")?;
        previous = role;
    }
    calls.all_answered()?;
    rule(matches!(previous, "user" | "tool"), "the history does not end on the user's side")
}

fn anthropic(body: &Value) -> Verdict {
    let messages = list(&body["messages"]);
    rule(body["system"].is_null() || says_something(&body["system"]), "the system text is blank")?;
    rule(body["messages"][0]["role"] == "user", "the first message is not the user's")?;
    let (mut calls, mut hosted) = (Pairs::default(), Pairs::default());
    let mut previous = "";
    for message in messages {
        let (role, blocks) = (string(&message["role"]), list(&message["content"]));
        rule(says_something(&message["content"]), "a message is blank")?;
        let results = blocks.iter().take_while(|block| block["type"] == "tool_result");
        // A hosted call can wait for the next response, with only local results in between.
        if role == "user" && (results.clone().count() < blocks.len() || previous == "user") {
            hosted.all_answered()?;
        }
        for result in results.clone() {
            calls.result(&result["tool_use_id"])?;
            rule(says_something(&result["content"]), "a result is blank")?;
        }
        calls.all_answered()?;
        let rest = &blocks[results.count()..];
        match role {
            "user" => {
                let is_input =
                    |block: &Value| ["text", "image", "document"].contains(&string(&block["type"]));
                rule(rest.iter().all(is_input), "a user message has a misplaced block")?;
            }
            "assistant" => {
                rule(previous == "user", "the model speaks out of turn")?;
                let postponed = hosted.open.clone();
                anthropic_turn(rest, &mut calls, &mut hosted)?;
                rule(hosted.open.is_disjoint(&postponed), "a call has no result")?;
            }
            _ => return Err("a role is not allowed"),
        }
        previous = role;
    }
    calls.all_answered()?;
    rule(calls.seen.is_empty() || body["tools"].is_array(), "there are calls but no tools")?;
    rule(calls.seen.is_disjoint(&hosted.seen), "a call id repeats")?;
    if previous == "assistant" {
        let blocks = list(&messages[messages.len() - 1]["content"]);
        let is_pause = blocks.iter().any(|block| block["type"] == "server_tool_use");
        rule(is_pause, "the history does not end on the user's side")?;
        let last = string(&blocks[blocks.len() - 1]["text"]);
        rule(last == last.trim_end(), "the history ends in whitespace")?;
    }
    Ok(())
}

fn anthropic_turn<'a>(
    blocks: &'a [Value],
    calls: &mut Pairs<'a>,
    hosted: &mut Pairs<'a>,
) -> Verdict {
    let mut kind = "";
    for block in blocks {
        kind = string(&block["type"]);
        match kind {
            "thinking" => rule(says_something(&block["signature"]), "thinking has no signature")?,
            "redacted_thinking" => rule(says_something(&block["data"]), "thinking has no data")?,
            "tool_use" => calls.call(&block["id"], &block["name"], 64)?,
            _ => rule(calls.open.is_empty(), "a block follows a call")?,
        }
        if kind == "server_tool_use" {
            hosted.call(&block["id"], &block["name"], 64)?;
        } else if kind.ends_with("_tool_result") {
            hosted.result(&block["tool_use_id"])?;
        }
        rule(
            !kind.ends_with("tool_use") || block["input"].is_object(),
            "arguments are not an object",
        )?;
    }
    rule(!kind.ends_with("thinking"), "a message ends in thinking")
}

fn responses(body: &Value) -> Verdict {
    let items = list(&body["input"]);
    let (mut calls, mut ids) = (Pairs::default(), HashSet::new());
    let mut behind_reasoning = false;
    for (index, item) in items.iter().enumerate() {
        let kind = item["type"].as_str().unwrap_or("input");
        let next = items.get(index + 1).unwrap_or(&Value::Null);
        if let Some(id) = item.get("id") {
            rule(is_word(id, 64) && ids.insert(string(id)), "an item id is not valid, or repeats")?;
            let is_tied = matches!(kind, "message" | "function_call" | "web_search_call");
            rule(behind_reasoning || !is_tied, "an item has its id but not its reasoning")?;
        }
        match kind {
            "input" => {
                calls.all_answered()?;
                rule(says_something(&item["content"]), "a message is blank")?;
                behind_reasoning = false;
            }
            "message" => rule(says_something(&item["content"]), "a message is blank")?,
            "reasoning" => {
                let is_encrypted = says_something(&item["encrypted_content"]);
                rule(is_encrypted || says_something(&item["content"]), "reasoning is not stored")?;
                rule(item["summary"].is_array(), "reasoning has no summary")?;
                let is_output = next["type"].is_string() && next["type"] != "function_call_output";
                let is_followed = if is_encrypted { next["id"].is_string() } else { is_output };
                rule(is_followed, "reasoning lacks its following item")?;
                behind_reasoning = true;
            }
            "function_call" => {
                calls.call(&item["call_id"], &item["name"], 64)?;
                rule(holds_an_object(&item["arguments"]), "arguments are not an object")?;
                let id = item["id"].as_str();
                rule(id.is_none_or(|id| id.starts_with("fc")), "a call's item id is not valid")?;
            }
            "function_call_output" => {
                calls.result(&item["call_id"])?;
                rule(item["output"].is_string(), "a result is not text")?;
                rule(says_something(&item["output"]), "a result is blank")?;
                behind_reasoning = false;
            }
            _ => {}
        }
    }
    calls.all_answered()?;
    let is_input = |item: &Value| item["type"].is_null() || item["type"] == "function_call_output";
    rule(items.last().is_some_and(is_input), "the history does not end on the user's side")
}

#[test]
fn the_validators_know_the_rules_of_models_and_schemas() {
    let hi = json!({"role": "user", "content": "Hi"});
    let tools = |schema| json!({"tools": [{"input_schema": schema}]});
    let call = json!({"role": "assistant", "tool_calls": [{"id": "call_1"}]});
    let open = json!({"format": {"strict": true, "schema": {"type": "object"}}});
    let cases = [
        (tools(json!({"oneOf": []})), "a tool's schema has alternatives at its root"),
        (tools(json!({"properties": {"a": {"type": "array"}}})), "an array has no items"),
        (json!({"model": "gpt-4o", "tools": vec![json!({}); 129]}), "there are too many tools"),
        (json!({"output_config": open}), "an answer's object is open"),
        (json!({"text": open}), "a strict object is open or has an optional property"),
        (
            json!({"model": "claude-fable-5", "thinking": {"type": "disabled"}}),
            "thinking cannot be disabled",
        ),
        (json!({"model": "gpt-5", "max_tokens": 1}), "max_tokens is refused"),
        (json!({"model": "gpt-6", "tools": [{}]}), "tools come with reasoning"),
        (json!({"model": "mistral", "messages": [hi, hi]}), "the user speaks out of turn"),
        (
            json!({"model": "mistral", "messages": [hi, call]}),
            "a call id is not nine letters or digits",
        ),
    ];
    for (body, fault) in cases {
        assert_eq!(check(Protocol::OpenAiChat, &body), Err(fault));
    }
}

#[test]
fn the_validators_refuse_what_servers_refuse() {
    let hi = json!({"role": "user", "content": [{"type": "text", "text": "Hi"}]});
    let said = |blocks: Value| json!({"role": "assistant", "content": blocks});
    let text = json!({"type": "text", "text": "So"});
    let used = json!({"type": "tool_use", "id": "a", "name": "add", "input": {}});
    let search = json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}});
    let thought = |signature| json!({"type": "thinking", "thinking": "", "signature": signature});
    let called = |id, arguments| {
        let call = json!({"id": id, "function": {"name": "add", "arguments": arguments}});
        json!({"role": "assistant", "tool_calls": [call]})
    };
    let result = json!({"role": "tool", "tool_call_id": "a", "content": "3"});
    let reasoning =
        json!({"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "e"});
    let message = json!({"type": "message", "id": "msg", "role": "assistant", "content": "So"});

    let (anthropic, chat) = (Protocol::Anthropic, Protocol::OpenAiChat);
    let cases = [
        (anthropic, json!([said(json!([used]))]), "a call has no result"),
        (anthropic, json!([said(json!([used, text]))]), "a block follows a call"),
        (anthropic, json!([said(json!([search]))]), "a call has no result"),
        (anthropic, json!([said(json!([thought(""), text]))]), "thinking has no signature"),
        (anthropic, json!([said(json!([text, thought("s")]))]), "a message ends in thinking"),
        (anthropic, json!([said(json!([{"type": "text", "text": " "}]))]), "a message is blank"),
        (chat, json!([result]), "a result has no call"),
        (chat, json!([called("a", "{\"x")]), "arguments are not an object"),
        (chat, json!([called("a.b", "{}")]), "a call id is not valid"),
        (chat, json!([called("a", "{}"), result, called("a", "{}")]), "a call id repeats"),
        (Protocol::OpenAi, json!([reasoning]), "reasoning lacks its following item"),
        (Protocol::OpenAi, json!([message]), "an item has its id but not its reasoning"),
    ];
    for (protocol, middle, fault) in cases {
        let history: Vec<&Value> = [&hi].into_iter().chain(list(&middle)).chain([&hi]).collect();
        let body = json!({"tools": [{}], "messages": history, "input": history});
        assert_eq!(check(protocol, &body), Err(fault), "{middle}");
    }
}
