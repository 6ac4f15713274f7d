//! The body of a request.

use abide_domain::{Block, ProviderRequest};
use abide_schema::ToolSpec;
use serde_json::{Value, json};

use crate::{
    ModelOptions, Thinking,
    history::{CallResult, Content, History, Turn, system_note},
    images::Picture,
    model::Model,
    opaque::extend,
    wire::{Object, Toolset, filled, parameters, present, system_text},
};

/// The protocol requires a limit. Every current model allows this one.
const DEFAULT_OUTPUT_TOKENS: u64 = 32_000;

pub(super) fn body(model: &Model, request: &ProviderRequest, history: History) -> Object {
    let options = &model.options;
    let search = json!({"type": "web_search_20250305", "name": "web_search"});
    let toolset = Toolset::new(request, &history, options.web_search.then_some(search), tool);
    let mut body = present(json!({
        "model": model.name,
        "stream": true,
        "max_tokens": output_limit(options),
        "temperature": options.temperature,
        "thinking": options.thinking.map(thinking),
        "output_config": options.reasoning_effort.as_ref().map(|effort| json!({"effort": effort})),
        // At the top level the server moves the marker, so no message ever changes.
        "cache_control": options.caching.unwrap_or(true).then(|| json!({"type": "ephemeral"})),
        "tools": toolset.declared(),
        "system": system_text(request),
    }));
    body.insert("messages".into(), messages(history).into());
    if toolset.forbidden {
        body.insert("tool_choice".into(), json!({"type": "none"}));
    }
    body
}

fn output_limit(options: &ModelOptions) -> u64 {
    let share_of_window = options.context_window.map_or(u64::MAX, |window| window.div_ceil(4));
    let answer = DEFAULT_OUTPUT_TOKENS.min(share_of_window);
    options.max_output_tokens.unwrap_or(match options.thinking {
        Some(Thinking::Budget(budget)) => answer.max(budget.saturating_add(answer.div_ceil(4))),
        _ => answer,
    })
}

fn thinking(thinking: Thinking) -> Value {
    match thinking {
        Thinking::Off => json!({"type": "disabled"}),
        Thinking::Adaptive => json!({"type": "adaptive"}),
        Thinking::Budget(tokens) => json!({"type": "enabled", "budget_tokens": tokens}),
    }
}

fn tool(tool: &ToolSpec) -> Value {
    json!({"name": tool.name, "description": tool.description, "input_schema": parameters(tool)})
}

/// The server joins consecutive messages of one role, so a new one never changes the last.
fn messages(history: History) -> Vec<Value> {
    let mut messages = Vec::new();
    let mut push = |role: &str, content: Vec<Value>| {
        if !content.is_empty() {
            messages.push(json!({"role": role, "content": content}));
        }
    };
    let count = history.turns.len();
    for (index, turn) in history.turns.into_iter().enumerate() {
        match turn {
            Turn::User(user) => push("user", content(&user)),
            Turn::System(note) => push("user", vec![text(&system_note(&note))]),
            Turn::Assistant { blocks, results } => {
                push("assistant", assistant(blocks, index + 1 == count && results.is_empty()));
                push("user", results.iter().map(result).collect());
            }
        }
    }
    messages
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn content(content: &Content) -> Vec<Value> {
    let image = |picture: &Picture| {
        let Picture { media_type, base64 } = picture;
        json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": base64}})
    };
    content.pictures.iter().map(image).chain([text(&content.text)]).collect()
}

fn result(result: &CallResult) -> Value {
    let output = &result.content;
    let output =
        if output.pictures.is_empty() { json!(output.text) } else { content(output).into() };
    Value::Object(present(json!({
        "type": "tool_result",
        "tool_use_id": result.id,
        "content": output,
        "is_error": result.is_error.then_some(true),
    })))
}

/// `resumed` is for a paused response that ends the request.
fn assistant(blocks: Vec<Block>, resumed: bool) -> Vec<Value> {
    let mut content = Vec::new();
    // A citation is refused without its source, and that of an earlier turn may be compacted away.
    let mut has_sources = false;
    for block in blocks {
        match block {
            Block::Text { text: words, opaque } => {
                content.push(extend(text(&words), opaque.filter(|_| has_sources)));
            }
            Block::Reasoning { text, opaque } => content.extend(reasoning(&text, opaque)),
            Block::Call { id, name, input, opaque, .. } => {
                let call = json!({"type": "tool_use", "id": id, "name": name, "input": input});
                content.push(extend(call, opaque));
            }
            Block::Hosted { id, name, input, opaque, result } if result.is_some() || resumed => {
                has_sources |= result.is_some();
                let call =
                    json!({"type": "server_tool_use", "id": id, "name": name, "input": input});
                content.push(extend(call, opaque));
                content.extend(result);
            }
            Block::Hosted { .. } => {}
            Block::Opaque(block) => content.push(block),
        }
    }
    while content.pop_if(|block| is_thinking(block)).is_some() {}
    put_calls_last(&mut content);
    if resumed && let Some(Value::String(last)) = content.last_mut().and_then(|b| b.get_mut("text"))
    {
        last.truncate(last.trim_end().len());
    }
    content
}

/// Thinking without its signature is refused.
fn reasoning(text: &str, opaque: Option<Value>) -> Option<Value> {
    let opaque = opaque?;
    if opaque["type"] == "redacted_thinking" {
        return Some(opaque);
    }
    filled(&opaque["signature"])?;
    Some(extend(json!({"type": "thinking", "thinking": text}), Some(opaque)))
}

/// Only thinking and further calls may follow a call.
fn put_calls_last(content: &mut [Value]) {
    let is_call = |block: &Value| block["type"] == "tool_use";
    let mut after_first_call = content.iter().skip_while(|block| !is_call(block));
    if after_first_call.any(|block| !is_call(block) && !is_thinking(block)) {
        content.sort_by_key(is_call);
    }
}

fn is_thinking(block: &Value) -> bool {
    matches!(block["type"].as_str(), Some("thinking" | "redacted_thinking"))
}
