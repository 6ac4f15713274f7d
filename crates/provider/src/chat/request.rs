//! The body of a request.

use abide_domain::{Block, ProviderRequest};
use abide_schema::ToolSpec;
use serde_json::{Value, json};

use super::reasoning;
use crate::{
    history::{CallResult, History, Turn, system_note},
    images::Picture,
    model::Model,
    wire::{Object, Toolset, cache_key, parameters, present, system_text},
};

/// What Gemini takes in place of the signature of a call that it did not make.
const NO_THOUGHT_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) fn body(model: &Model, request: &ProviderRequest, history: History) -> Object {
    let options = &model.options;
    let is_vendor = model.server.is_vendor;
    let limit_field = if is_vendor { "max_completion_tokens" } else { "max_tokens" };
    let toolset = Toolset::new(request, &history, None, tool);
    let mut body = present(json!({
        "model": model.name,
        "stream": true,
        "stream_options": {"include_usage": true},
        limit_field: options.max_output_tokens,
        "temperature": options.temperature,
        "reasoning_effort": options.reasoning_effort,
        "web_search_options": options.web_search.then(|| json!({})),
        "prompt_cache_key": options.caching.unwrap_or(is_vendor).then(|| cache_key(request)),
        "tools": toolset.declared(),
    }));
    body.insert("messages".into(), messages(model, request, history).into());
    if toolset.forbidden {
        body.insert("tool_choice".into(), json!("none"));
    }
    body
}

fn tool(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "function": {
            "name": tool.name,
            "description": tool.description,
            "parameters": parameters(tool),
        },
    })
}

fn messages(model: &Model, request: &ProviderRequest, history: History) -> Vec<Value> {
    let system = system_text(request).map(|text| json!({"role": "system", "content": text}));
    let mut messages = Vec::from_iter(system);
    for turn in history.turns {
        match turn {
            Turn::User(content) => messages.push(user(&content.text, &content.pictures)),
            Turn::System(text) => messages.push(user(&system_note(&text), &[])),
            Turn::Assistant { blocks, results } => {
                messages.extend(assistant(model, blocks));
                messages.extend(results.iter().map(result));
                let shown = results.into_iter().filter_map(CallResult::into_pictures);
                messages.extend(shown.map(|content| user(&content.text, &content.pictures)));
            }
        }
    }
    messages
}

fn user(text: &str, pictures: &[Picture]) -> Value {
    if pictures.is_empty() {
        return json!({"role": "user", "content": text});
    }
    let image = |it: &Picture| json!({"type": "image_url", "image_url": {"url": it.data_url()}});
    let mut content = vec![json!({"type": "text", "text": text})];
    content.extend(pictures.iter().map(image));
    json!({"role": "user", "content": content})
}

fn assistant(model: &Model, blocks: Vec<Block>) -> Option<Value> {
    let (mut content, mut calls, mut thoughts) = (String::new(), Vec::new(), Object::new());
    for block in blocks {
        match block {
            Block::Text { text, opaque } => {
                content += &text;
                reasoning::replay(opaque.unwrap_or_default(), "", &mut thoughts);
            }
            Block::Reasoning { text, opaque } => {
                reasoning::replay(opaque.unwrap_or_default(), &text, &mut thoughts);
            }
            Block::Call { id, name, input, opaque, .. } => {
                let opaque = opaque.unwrap_or_default();
                calls.push(present(json!({
                    "id": id,
                    "type": "function",
                    "function": {"name": name, "arguments": Value::from(input).to_string()},
                    "extra_content": opaque["extra_content"],
                })));
                reasoning::replay(opaque, "", &mut thoughts);
            }
            Block::Hosted { .. } | Block::Opaque(_) => {}
        }
    }
    if let Some(first) = calls.first_mut() {
        // These two refuse a turn with calls that does not show its reasoning.
        if model.is("deepseek") && thoughts.is_empty() {
            thoughts.insert("reasoning_content".into(), json!(""));
        }
        if model.is("gemini") && thoughts.is_empty() {
            let skip = json!({"google": {"thought_signature": NO_THOUGHT_SIGNATURE}});
            first.entry("extra_content").or_insert(skip);
        }
    } else if content.is_empty() {
        return None;
    }
    let content = (!content.is_empty()).then_some(content);
    let mut message = Object::from_iter([
        ("role".to_owned(), json!("assistant")),
        ("content".to_owned(), json!(content)),
    ]);
    message.extend(thoughts);
    if !calls.is_empty() {
        message.insert("tool_calls".into(), calls.into());
    }
    Some(message.into())
}

fn result(result: &CallResult) -> Value {
    json!({"role": "tool", "tool_call_id": result.id, "content": result.marked_text()})
}
